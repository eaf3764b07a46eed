"""Pictures that a monitor can show, each seen through a new random view at every step."""

import copy
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from repscope.models.inputs import InputMapping
from repscope.presentation.fixed_energy import FixedEnergy
from repscope.presentation.landscape import Presentation

CONTRAST = 1.7  # before the sigmoid, where the picture has its detail
FADE = 0.5  # of the contrast, with the squared distance from the picture's centre
DARKEST = 0.1  # the nearest that a background comes to an end of the sigmoid
# A view spans this much of the picture. Wide ones favour one large subject over many small ones.
SPANS = (0.75, 1.7)
SIDE = 224  # Networks for smaller inputs have seen their subjects at fewer sizes.
SHIFT = 0.06  # the most, as a share of the side
# Standard deviations: of the log of a view's contrast, and of its tint.
GAIN, TINT = 0.25, 0.06
NOISE_FIELDS = 1 << 16  # overlapping parts of one array, as new noise would slow each step
BLUR, OPAQUE = 0.02, 0.9  # of the opacity: its share of the side, and the quantile that is 1


class RandomViews(Presentation):
    """A picture for each window of `shown`. Each target's views depend on its key and the seed.

    Each value of a view has `noise`, as a share of the range from black to white. Backward passes
    add up where in each picture the gradient is large.
    """

    views = 8

    def __init__(
        self,
        shown: FixedEnergy,
        mapping: InputMapping,
        seed: int,
        keys: Sequence[int],
        noise: float,
    ) -> None:
        self._shown, self._space, self.frame = shown, shown.space, shown.frame
        self._black, white = mapping.limits.to(device := shown.targets.device)
        self._range, self._dtype = white - self._black, torch.float32
        self._blanks = (shown.blanks - self._black) / self._range
        # A sigmoid has no slope at its ends. So for a blank near black or white, it spans more.
        self._below = (DARKEST - self._blanks).clamp_min(0) / (1 - DARKEST)
        self._whole = 1 + self._below + (self._blanks + DARKEST - 1).clamp_min(0) / (1 - DARKEST)
        self._backgrounds = ((self._blanks + self._below) / self._whole).logit()
        # From a dark background it is further to the other end of the range.
        self._contrasts = CONTRAST + self._backgrounds.mean((1, 2, 3), keepdim=True).abs()
        self._spans = np.power(SPANS, min(max(mapping.frame[1:]) / SIDE, 1)).tolist()
        self._generators = [np.random.default_rng([seed, key]) for key in keys]
        drawn = np.random.default_rng(seed).normal(0, noise, self._space.size + NOISE_FIELDS)
        self._noise = torch.tensor(drawn, dtype=torch.float32, device=device)
        # Along each axis, in sides from the middle.
        self._places = [
            (torch.arange(n, device=device) + 0.5) / n - 0.5 for n in shown.windows[0].size
        ]
        self._centres = self._blanks.new_zeros(len(keys), 2, 1)
        self.reach = self._blanks.new_ones(len(keys), 1)  # the share of its spans and shifts
        self._slopes = torch.zeros_like(self._blanks[:, 0])

    def __call__(self, points: Tensor, targets: Tensor) -> Tensor:
        pictures = self.pictures(points, targets)
        if pictures.requires_grad:
            pictures.register_hook(partial(self._add_slopes, targets))
        generators, size = [self._generators[n] for n in targets.tolist()], self._space.size
        uniform = points.new_tensor(np.array([each.random(3) for each in generators]))
        normal = points.new_tensor(np.array([each.normal(size=4) for each in generators]))
        noise = [self._noise[each.integers(NOISE_FIELDS) :][:size] for each in generators]
        narrowest, widest = self._spans
        reach, centres = self.reach[targets], self._centres[targets]
        spans = (narrowest * (widest / narrowest) ** uniform[:, :1]) ** reach
        shifts = (SHIFT * reach * (2 * uniform[:, 1:] - 1))[..., None]
        down, across = (
            _resampling(places, centre + shift + spans * (places - centre), spans).to(self._dtype)
            for places, centre, shift in zip(
                self._places, centres.unbind(1), shifts.unbind(1), strict=True
            )
        )
        seen = down @ (pictures - self._blanks[targets]).to(self._dtype) @ across.mT
        gains, tints = normal[..., None, None].split([1, 3], dim=1)
        added = torch.stack(noise).view_as(seen).add_(TINT * tints[:, : seen.shape[1]])
        return self._shown.placed(added.addcmul(seen, (GAIN * gains).exp()) * self._range, targets)

    def pictures(self, points: Tensor, targets: Tensor) -> Tensor:
        """From 0 for black to 1 for white."""
        down, across = (
            (-FADE * (2 * (places - centre)).square()).exp()
            for places, centre in zip(self._places, self._centres[targets].unbind(1), strict=True)
        )
        patterns = self._space.patterns(points) * (down[:, None, :, None] * across[:, None, None])
        # Weighted by itself, so that a small subject is not burnt out. It has no gradient: each
        # value must then earn its share of the point's length, which keeps the background calm.
        power = patterns.detach().square().mean(1, keepdim=True)
        gains = (
            self._contrasts[targets]
            * (power.sum((2, 3)) / power.square().sum((2, 3))).sqrt()[..., None, None]
        )
        shares = self._backgrounds[targets].addcmul(patterns, gains).sigmoid()
        return _Clipped.apply(shares * self._whole[targets] - self._below[targets])

    def unchanged(self, points: Tensor, targets: Tensor) -> Tensor:
        """The frames that show each picture just as it is."""
        stimuli = (self.pictures(points, targets) - self._blanks[targets]) * self._range
        return self._shown.placed(stimuli, targets)

    def recentre(self) -> None:
        """Centre each picture and its views where its gradient has been, and forget that."""
        weights = self._slopes.square()
        for axis, places in enumerate(self._places):
            centres = weights.sum(2 - axis) @ places / weights.sum((1, 2))
            self._centres[:, axis, 0] = centres.nan_to_num(0)
        self._slopes.zero_()

    def opacity(self) -> np.ndarray:
        """How much each pixel (target, y, x) has mattered, from 0 to 1."""
        slopes = self._slopes.cpu().numpy()
        slopes = gaussian_filter(slopes, BLUR * max(slopes.shape[1:]), axes=(1, 2))
        full = np.quantile(slopes, OPAQUE, axis=(1, 2), keepdims=True)
        return (slopes / full.clip(1e-30)).clip(0, 1)

    @cached_property
    def rounded(self) -> RandomViews:
        rounded = copy.copy(self)
        rounded._space, rounded._dtype = self._space.rounded, torch.bfloat16
        return rounded

    def _add_slopes(self, targets: Tensor, gradient: Tensor) -> None:
        """Every view counts alike, whatever the size of its gradient."""
        sizes = gradient.abs().sum(1)
        self._slopes.index_add_(
            0, targets, sizes / sizes.sum((1, 2), keepdim=True).clamp_min(1e-37)
        )


class _Clipped(torch.autograd.Function):
    """Between 0 and 1. A value beyond them keeps the gradient that would lead it back."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        ctx.excess = values - (clipped := values.clamp(0, 1))
        return clipped

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:  # type: ignore[override]
        return gradient.masked_fill(gradient * ctx.excess > 0, 0)


def _resampling(places: Tensor, wanted: Tensor, spans: Tensor) -> Tensor:
    """Matrices (row, 1, wanted, place) that interpolate, and average where a view shrinks."""
    widths = spans.clamp_min(1)[..., None]
    apart = (wanted[..., None] - places).abs_().mul_(len(places) / widths)
    return (1 - apart).clamp_min_(0).div_(widths)[:, None]
