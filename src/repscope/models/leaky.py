"""A stand-in for a network whose rectifiers pass no gradient."""

from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

RECTIFIERS = {
    *("clamp", "clamp_min", "clip", "hardsigmoid", "hardswish", "hardtanh", "maximum"),
    *("relu", "relu6", "threshold"),
}
LEAK = 0.05


class Leaky(TorchFunctionMode):
    """Inside this block, every rectifier lets a little of what it cuts off through."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "").partition(".")[0].strip("_")
        source = args[0] if args else kwargs.get("self")
        if name not in RECTIFIERS or not (isinstance(source, Tensor) and source.requires_grad):
            return function(*args, **kwargs)
        scratch = source.clone()
        if args:
            rectified = function(scratch, *args[1:], **kwargs)
        else:
            rectified = function(**kwargs | {"self": scratch})
        leaky = (1 - LEAK) * rectified + LEAK * source
        return source.copy_(leaky) if rectified is scratch else leaky
