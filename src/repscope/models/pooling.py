"""Lp pooling as one operation, with finite gradients at zero and no underflow at any scale."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.grad import conv2d_input

# Each map is scaled to this peak first. Its tenth power then fits a float, as does that of any
# value down to a 400,000th of it.
PEAK = 64.0
# On that scale, a window fainter than this has its slope understated, and not overflowed.
FAINT = 1e-3


@torch.library.custom_op("repscope::lp_pool", mutates_args=())
def lp_pool(x: Tensor, kernel_size: int, stride: int, order: int) -> Tensor:
    """(sum of x^order)^(1/order) over square windows of rectified maps, with no padding."""
    if order == 1:
        return _window_sums(x, kernel_size, stride)
    scale = _scale(x)
    sums = _window_sums(_power(x / scale, order), kernel_size, stride)
    if order == 2:
        return sums.sqrt_().mul_(scale)
    # Several times faster than pow. bfloat16 would round the logarithm too coarsely.
    return sums.float().log_().div_(order).exp_().to(x.dtype).mul_(scale)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0], output)
    ctx.settings = inputs[1:]


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
    """The slope of a window's y along one of its x is (x / y)^(order - 1)."""
    x, y = ctx.saved_tensors
    size, stride, order = ctx.settings
    if order == 1:
        return _spread(gradient, size, stride, x.shape), None, None, None
    scale = _scale(y)
    shares = gradient / _power((y / scale).clamp_min_(FAINT), order - 1)
    slopes = _power(x / scale, order - 1).mul_(_spread(shares, size, stride, x.shape))
    # A value that no window covers may be far above the scale.
    return slopes if stride == 1 else slopes.nan_to_num_(0), None, None, None


lp_pool.register_autograd(_backward, setup_context=_remember)


def _scale(maps: Tensor) -> Tensor:
    # Pooling reads channels-last maps several times faster than amax does.
    return F.max_pool2d(maps, maps.shape[2:]).clamp_min_(1e-30).div_(PEAK)


def _power(x: Tensor, order: int) -> Tensor:
    """By repeated squaring, which beats pow. It may overwrite x."""
    if order == 1:
        return x
    if order % 2:
        return _power(x * x, order // 2).mul_(x)
    return _power(x.mul_(x), order // 2)


def _window_sums(x: Tensor, size: int, stride: int) -> Tensor:
    """A box filter is separable: down, then across."""
    if x.shape[2:] == (size, size):
        return x.sum((2, 3), keepdim=True)
    channels = x.shape[1]
    down = F.conv2d(x, x.new_ones(channels, 1, size, 1), stride=(stride, 1), groups=channels)
    return F.conv2d(down, x.new_ones(channels, 1, 1, size), stride=(1, stride), groups=channels)


def _spread(y: Tensor, size: int, stride: int, shape: torch.Size) -> Tensor:
    """The transpose of `_window_sums`: each value goes to every place in its window."""
    if shape[2:] == (size, size):
        return y.expand(shape)
    box = y.new_ones(shape[1], 1, size, size)
    return conv2d_input(shape, box, y, stride, groups=shape[1])
