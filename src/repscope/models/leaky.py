"""A stand-in for a network whose rectifiers pass no gradient."""

from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

RECTIFIERS = {
    *("clamp", "clamp_min", "clip", "hardsigmoid", "hardswish", "hardtanh", "max", "maximum"),
    *("relu", "relu6", "threshold"),
}
LEAK, FLOOR = 0.05, 0.01


class Leaky(TorchFunctionMode):
    """Inside this block, every rectifier passes a little gradient where it cuts its input off."""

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
        if not isinstance(rectified, Tensor) or rectified.shape != source.shape:
            return rectified  # a maximum over an axis
        leaky = rectified + _leak(source, rectified)
        return source.copy_(leaky) if rectified is scratch else leaky


def _leak(source: Tensor, rectified: Tensor) -> Tensor:
    """A small positive value, so that a power after it has a slope, and a small gradient.

    The gradient is largest nearest the threshold. Of several pooled inputs that cannot all fire,
    one then does.
    """
    cut = (rectified - source).detach().abs()
    near = 0.1 * cut.mean(list(range(1, cut.ndim)), keepdim=True) if cut.ndim > 1 else cut
    slope = LEAK * (near / (near + cut + 1e-30)) ** 4
    return FLOOR * (cut > 0).to(cut) + slope * (source - source.detach())
