"""Untrained networks of Cox and Pinto's family (2011), which Tsai and Cox measured."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from repscope.errors import RepscopeError, unknown
from repscope.models.pooling import lp_pool

SIZES = (3, 5, 7, 9)
ORDERS = (1, 2, 10)
NORMALISATIONS = (None, "subtractive", "divisive", "both")
THRESHOLDS = (0.1, 1.0, 10.0)
SIDE = 100
ATTEMPTS = 100_000


class LpPool(nn.Module):
    """(sum of x^order)^(1/order) over square windows, for values that are not negative."""

    def __init__(self, size: int, order: int, stride: int = 1) -> None:
        super().__init__()
        self.size, self.order, self.stride = size, order, stride

    def extra_repr(self) -> str:
        return f"size={self.size}, order={self.order}, stride={self.stride}"

    def forward(self, x: Tensor) -> Tensor:
        return lp_pool(x, self.size, self.stride, self.order)


class LocalNorm(nn.Module):
    """Each value against its neighbourhood: a square window, over all channels.

    "subtractive" takes away the neighbourhood's mean, "divisive" divides by its length where that
    is above `threshold`, and "both" does one and then the other.
    """

    def __init__(self, size: int, kind: str, threshold: float = 1.0) -> None:
        super().__init__()
        self.size, self.kind, self.threshold = size, kind, threshold

    def extra_repr(self) -> str:
        return f"size={self.size}, kind={self.kind}, threshold={self.threshold}"

    def forward(self, x: Tensor) -> Tensor:
        centre = F.pad(x, (-(self.size // 2),) * 4)
        if self.kind == "subtractive":
            return centre - self._mean(x)
        power = self._mean(x * x)
        if self.kind == "both":
            mean = self._mean(x)
            centre, power = centre - mean, power - mean * mean
        return centre * (power * (x.shape[1] * self.size**2)).clamp_min(self.threshold**2).rsqrt()

    def _mean(self, x: Tensor) -> Tensor:
        box = torch.full((1, 1, self.size, self.size), self.size**-2, device=x.device)
        return F.conv2d(x.mean(1, keepdim=True), box)


@dataclass(frozen=True)
class Family:
    """What a random network is drawn from. A level is convolution, ReLU and Lp pooling.

    Attributes
    ----------
    filters
        For each level, the numbers of filters to choose from.
    field
        The side of the last level's receptive field, or None for any.
    sizes, orders, strides
        The choices of every window's side, and of each pooling's exponent and stride.
    input_norm, level_norm
        The choices of local normalisation at the input and after each level: None,
        "subtractive", "divisive" or "both".

    Examples
    --------
    >>> family = Family(filters=[[16], [32], [64]], strides=[2], level_norm=["both"])
    >>> network = family.draw(seed=0)
    """

    filters: Sequence[Sequence[int]]
    field: int | None = None
    sizes: Sequence[int] = SIZES
    orders: Sequence[int] = ORDERS
    strides: Sequence[int] = (1,)
    input_norm: Sequence[str | None] = (None,)
    level_norm: Sequence[str | None] = (None,)

    def __post_init__(self) -> None:
        for kind in (*self.input_norm, *self.level_norm):
            if kind not in NORMALISATIONS:
                raise unknown("normalisation", kind, map(str, NORMALISATIONS))
        lists = (*self.filters, self.sizes, self.orders, self.strides)
        if not self.filters or not all(np.ndim(x) == 1 and len(x) and min(x) >= 1 for x in lists):
            raise RepscopeError(
                "sizes, orders, strides and each level of filters must list positive numbers."
            )
        if any(size % 2 == 0 or size < 3 for size in self.sizes):
            raise RepscopeError(f"Window sizes must be odd and at least 3, not {self.sizes}.")

    def draw(self, seed: int) -> nn.Sequential:
        """A network for grey images, with layers conv1, relu1, pool1, norm1, conv2 and so on."""
        # With the depth in the seed, a shallow network shares no filters with a deep one.
        rng = np.random.default_rng([seed, len(self.filters)])

        def pick(choices: Sequence[Any]) -> Any:
            return choices[int(rng.integers(len(choices)))]

        sizes, strides, kinds = self._windows(pick)
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        channels = 1
        for level, kind in enumerate(kinds):
            if level:
                filters = pick(self.filters[level - 1])
                layers[f"conv{level}"] = _convolution(channels, filters, sizes.pop(0), rng)
                layers[f"relu{level}"] = nn.ReLU()
                layers[f"pool{level}"] = LpPool(sizes.pop(0), pick(self.orders), strides.pop(0))
                channels = filters
            if kind:
                layers[f"norm{level}"] = LocalNorm(sizes.pop(0), kind, pick(THRESHOLDS))
        return nn.Sequential(layers)

    def _windows(self, pick: Any) -> tuple[list[int], list[int], list[str | None]]:
        """Window sizes in order, strides and normalisations, drawn until they give the field."""
        for _ in range(ATTEMPTS):
            kinds = [pick(self.input_norm), *(pick(self.level_norm) for _ in self.filters)]
            strides = [pick(self.strides) for _ in self.filters]
            steps = [1] * bool(kinds[0])
            for stride, kind in zip(strides, kinds[1:], strict=True):
                steps += [1, stride] + [1] * bool(kind)
            sizes = [pick(self.sizes) for _ in steps]
            field = 1
            for size, step in zip(sizes[::-1], steps[::-1], strict=True):
                field = (field - 1) * step + size
            if self.field in (None, field):
                return sizes, strides, kinds
        raise RepscopeError(f"No network of this family has a field of {self.field} pixels.")


FAMILIES = {
    "shallow": Family(filters=[[32]], field=11),
    "deep": Family(filters=[[8, 16, 32, 64], [32]], field=21),
}


def _convolution(channels: int, filters: int, size: int, rng: np.random.Generator) -> nn.Conv2d:
    """Uniform random filters, made zero-mean and of unit length."""
    weights = rng.random((filters, channels * size * size))
    weights -= weights.mean(1, keepdims=True)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    # On the meta device, the layer's own initialisation draws nothing from the user's generator.
    layer = nn.Conv2d(channels, filters, size, bias=False, device="meta")
    layer.weight = nn.Parameter(torch.from_numpy(weights).float().view(layer.weight.shape))
    return layer


def named_network(name: str, published: bool, shape: Any) -> tuple[nn.Module, dict[str, Any]]:
    """The source behind `random:shallow:SEED` and `random:deep:SEED`."""
    family, _, seed = name.partition(":")
    if family not in FAMILIES:
        raise unknown("family of random networks", family, FAMILIES)
    if not seed.isdecimal():
        raise RepscopeError(f"A random network needs a seed, as in random:{family}:7.")
    # Grey is the blank, and with no mean and std the searches use the paper's pixel space.
    known = {"input_shape": (1, SIDE, SIDE), "value_range": (-1.0, 1.0)}
    return FAMILIES[family].draw(int(seed)), known
