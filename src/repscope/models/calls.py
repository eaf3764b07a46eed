"""What a pass does outside its submodules: functions it calls, and gradients it stops."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

PREFIX = "F_"  # of the layer that such a function returns
_LAYERS = re.compile(
    r"relu6?|leaky_relu|[cgs]?elu|silu|mish|softplus|tanh|sigmoid|hard(swish|tanh)"
    r"|(adaptive_)?(max|avg|lp)_pool[123]d"
)


def is_functional(path: str) -> bool:
    last = path.rpartition(".")[2]
    return last.startswith(PREFIX) and bool(_LAYERS.fullmatch(last.removeprefix(PREFIX)))


class Functional(TorchFunctionMode):
    """Reports each activation and pooling, under the path of the module that `callers` ends on."""

    def __init__(self, report: Callable[[str, Any], None]) -> None:
        super().__init__()
        self._report, self.callers = report, [""]

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        name = getattr(function, "__name__", "").removesuffix("_with_indices").strip("_")
        if _LAYERS.fullmatch(name):
            self._report(f"{self.callers[-1]}.{PREFIX}{name}".lstrip("."), result)
        return result


class KeepGradients(TorchFunctionMode):
    """Undoes `no_grad`, and with `detaches` also `detach`. They freeze weights in training, and
    here would hide part of how the responses depend on the input."""

    def __init__(self, detaches: bool) -> None:
        super().__init__()
        self._detaches = detaches

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        is_inference = torch.is_inference_mode_enabled()
        # Inside an autograd.Function, which has its own backward pass.
        if not (torch._C._is_fwd_grad_enabled() or is_inference):
            return function(*args, **kwargs)
        if self._detaches and (name == "detach" or function == Tensor.data.__get__):  # type: ignore[attr-defined]
            return args[0]
        if name in ("numpy", "__array__", "__float__"):
            return function(args[0].detach(), *args[1:], **kwargs)
        if torch.is_grad_enabled() or name == "_set_grad_enabled":
            return function(*args, **kwargs)
        with torch.inference_mode(False), torch.enable_grad():
            return function(*args, **kwargs)
