"""A stand-in for a network whose rectifiers pass no gradient."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

RECTIFIERS = {
    *("clamp", "clamp_min", "clip", "hardsigmoid", "hardswish", "hardtanh", "max", "maximum"),
    *("relu", "relu6", "threshold"),
}
POOLINGS = ("max_pool1d", "max_pool2d", "max_pool3d")
_POOLING = ("input", "kernel_size", "stride", "padding", "dilation", "ceil_mode")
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


class Spread(TorchFunctionMode):
    """Inside this block, a max pooling passes its gradient to every place that it could choose."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        pooled = function(*args, **kwargs or {})
        if getattr(function, "__name__", "") not in POOLINGS or not args[0].requires_grad:
            return pooled
        given = dict(zip(_POOLING, args, strict=False)) | (kwargs or {})
        options = {
            name: given[name] for name in given.keys() & ({*_POOLING} - {"input", "dilation"})
        }
        average = getattr(torch.nn.functional, function.__name__.replace("max", "avg"))
        mean = average(args[0], **options)
        return pooled + (mean - mean.detach()) if mean.shape == pooled.shape else pooled


def _leak(source: Tensor, rectified: Tensor) -> Tensor:
    """A small positive value, so that a power after it has a slope, and a small gradient.

    The gradient is largest nearest the threshold. Of several pooled inputs that cannot all fire,
    one then does.
    """
    cut = (rectified - source).detach().abs()
    near = 0.1 * cut.mean(list(range(1, cut.ndim)), keepdim=True) if cut.ndim > 1 else cut
    slope = LEAK * (near / (near + cut + 1e-30)) ** 4
    return FLOOR * (cut > 0).to(cut) + slope * (source - source.detach())
