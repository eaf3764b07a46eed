"""Stimulus spaces: a search moves a point z on a sphere, and the model sees the pattern Wz.

A pattern has a channel axis, and any number of others.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor

from repscope.models.inputs import InputMapping
from repscope.models.windows import Window
from repscope.search.sphere import dot
from repscope.small_maps import SmallMap

# As results record them. Amplitude falls as 1/f to the exponent. The gains are the relative
# contrast of photographs along luminance, red against blue, and green against both.
SPACES: dict[str, dict[str, Any]] = {
    "pixel": {"name": "pixel"},
    "natural": {"name": "natural", "exponent": 0.75, "colour_gains": [1.0, 0.3, 0.15]},
}
# Those of noise images: from white to very smooth.
NOISE_EXPONENTS = (0.0, 0.75, 1.5, 2.0)
SOLVER_STEPS, SOLVED = 500, 1e-12


class Space:
    """Pixel space, where W is the identity, as in the paper."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.size = shape, math.prod(shape)

    def __getitem__(self, targets: Tensor) -> Space:
        """The space of each of these targets, for a batch with a row for each."""
        return self

    def patterns(self, points: Tensor) -> Tensor:
        """Wz, differentiably."""
        return points.unflatten(-1, self.shape)

    def points(self, patterns: Tensor) -> Tensor:
        """The z of each pattern."""
        return patterns.flatten(-len(self.shape))

    def filtered(self, patterns: Tensor) -> Tensor:
        """W as a symmetric filter, from patterns to patterns."""
        return patterns

    def masked(self, patterns: Tensor) -> Tensor:
        """What is shown of each pattern."""
        return patterns

    @cached_property
    def rounded(self) -> Space:
        """The same in bfloat16, for patterns that are about to be rounded further."""
        return self


class NaturalSpace(Space):
    """z holds cosine-transform coefficients, and W gives them a photograph's amplitudes.

    W is invertible, and scaled so that white noise in z keeps its energy in the pattern.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        exponent: float,
        colour_gains: Sequence[float],
        device: torch.device | None = None,
        shown: Sequence[int] | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__(shape)
        self._like = partial(NaturalSpace, shape, exponent, colour_gains, device, shown)
        channels, *sides = shape
        shown = range(channels) if shown is None else shown
        frequency = reduce(np.hypot, np.ix_(*(np.arange(side) / side for side in sides)))
        spectrum = frequency.clip(min=1 / max(sides)) ** -exponent
        weights, colours = np.ones(channels), np.eye(channels)
        if len(shown) == len(colour_gains):
            # Over red, green and blue, the cosine transform's axes are the three opponent ones.
            weights[sorted(shown)], colours[np.ix_(sorted(shown), shown)] = (
                colour_gains,
                _cosines(3),
            )
        gains = np.multiply.outer(weights if np.ptp(weights) else [1], spectrum)
        self._gains, mixing, *bases = (
            torch.tensor(array, dtype=torch.float32, device=device)
            for array in (gains / np.sqrt(np.mean(gains**2)), colours, *map(_cosines, sides))
        )
        self._bases = [mixing, *(basis.to(dtype) for basis in bases)]
        self._inverses = [basis.T.contiguous() for basis in self._bases]

    def patterns(self, points: Tensor) -> Tensor:
        return (self._of_rows if points.ndim == 2 else self._patterns)(points)

    def _patterns(self, points: Tensor) -> Tensor:
        coefficients = points.unflatten(-1, self.shape) * self._gains
        return _Orthogonal.apply(coefficients, self._inverses, self._bases)

    @cached_property
    def _of_rows(self) -> SmallMap:
        return SmallMap(self._patterns, self.size, self.size)

    def points(self, patterns: Tensor) -> Tensor:
        return super().points(_transform(patterns, self._bases) / self._gains)

    def filtered(self, patterns: Tensor) -> Tensor:
        coefficients = _Orthogonal.apply(patterns, self._bases, self._inverses)
        return self.patterns(super().points(coefficients))

    @cached_property
    def rounded(self) -> Space:
        return self._like(torch.bfloat16)


class MaskedSpace(Space):
    """The one place where a mask is applied.

    A point is an image that is zero wherever its mask is, and `inner` filters it. So W is still
    linear and invertible, and no energy can hide behind the mask. Each row has its own mask,
    over one channel or over all.
    """

    def __init__(self, inner: Space, masks: Tensor) -> None:
        super().__init__(inner.shape)
        self._inner, self._masks = inner, masks

    def __getitem__(self, targets: Tensor) -> MaskedSpace:
        return MaskedSpace(self._inner, self._masks[targets])

    def masked(self, patterns: Tensor) -> Tensor:
        return patterns * self._beside(patterns)

    def patterns(self, points: Tensor) -> Tensor:
        return self._inner.filtered(self._open_part(super().patterns(points)))

    def points(self, patterns: Tensor) -> Tensor:
        """The z that gives each pattern wherever the mask is open, by conjugate gradients."""
        residual = super().points(self._open_part(patterns))
        points, heading, error = torch.zeros_like(residual), residual, dot(residual, residual)
        enough = SOLVED * error
        for _ in range(SOLVER_STEPS):
            if not (unsolved := error > enough).any():
                break
            shown = super().points(self._open_part(self.patterns(heading)))
            stride = torch.where(unsolved, error / dot(heading, shown), 0)
            points, residual = points + stride * heading, residual - stride * shown
            before, error = error, dot(residual, residual)
            heading = residual + torch.where(unsolved, error / before, 0) * heading
        return points

    def _open_part(self, patterns: Tensor) -> Tensor:
        return patterns.where(self._beside(patterns) > 0, 0)

    def _beside(self, patterns: Tensor) -> Tensor:
        """The masks, to broadcast against patterns (row, ..., channel, *axes)."""
        between = [1] * (patterns.ndim - len(self.shape) - 1)
        masks = self._masks.view(-1, *between, *self._masks.shape[1:])
        return masks.to(patterns.device)


def space_of(
    mapping: InputMapping, window: Window, record: Mapping[str, Any], device: torch.device | None
) -> Space:
    """The space that a record describes, in a window of a model's input."""
    shape, parameters = (mapping.frame[0], *window.size), dict(record)
    if parameters.pop("name") == "pixel":
        return Space(shape)
    return NaturalSpace(shape, device=device, shown=mapping.shown, **parameters)


def noise_images(count: int, shape: tuple[int, ...], seed: int) -> Tensor:
    """About `count` images (n, *shape). Half are the negatives of the rest."""
    size = (len(NOISE_EXPONENTS), max(count // (2 * len(NOISE_EXPONENTS)), 1), math.prod(shape))
    white = torch.from_numpy(np.random.default_rng(seed).standard_normal(size, np.float32))
    spaces = (NaturalSpace(shape, exponent, (1.0, 0.6, 0.6)) for exponent in NOISE_EXPONENTS)
    images = torch.cat([space.patterns(z) for space, z in zip(spaces, white, strict=True)])
    return torch.cat([images, -images])


def _cosines(size: int) -> np.ndarray:
    return dct(np.eye(size), axis=0, norm="ortho")


class _Orthogonal(torch.autograd.Function):
    """`_transform`, whose gradient is its inverse. oneDNN's product has none of its own."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, bases: list[Tensor], inverses: list[Tensor]) -> Tensor:
        ctx.inverses = inverses
        return _transform(values, bases)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[override]
        return _transform(gradient, ctx.inverses), None, None


def _transform(values: Tensor, bases: list[Tensor]) -> Tensor:
    """A matrix applied along each of the last axes, the channel's first."""
    # Matrix products beat an FFT here: receptive fields are small, and often of prime size.
    colours, *others = bases
    mixed = (colours @ values.flatten(-len(others))).view(values.shape).to(others[0].dtype)
    for basis in reversed(others):
        mixed = _along_rows(mixed, basis).movedim(-1, -len(others))
    return mixed.contiguous().to(values.dtype)


def _along_rows(values: Tensor, matrix: Tensor) -> Tensor:
    if not (values.is_cpu and torch.backends.mkldnn.is_available()):
        return values @ matrix.T
    # oneDNN uses every processor's widest vectors. MKL, behind `@`, takes twice as long on AMD's.
    both = (values.contiguous(), matrix.contiguous())
    return torch.ops.mkldnn._linear_pointwise(*both, None, "none", [], "")
