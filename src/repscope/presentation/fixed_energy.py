"""The paper's presentation: a stimulus of fixed energy in a window of a blank input."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models.evaluator import Evaluator
from repscope.models.inputs import InputMapping
from repscope.models.windows import Window
from repscope.presentation.landscape import Presentation
from repscope.presentation.settings import Settings
from repscope.presentation.spaces import MaskedSpace, space_of
from repscope.search.bounds import Bounded
from repscope.search.limits import Limited
from repscope.search.sphere import Sphere, unit


class Aperture(NamedTuple):
    """One target's window, the mask that fills it if any, and the energy shown there."""

    window: Window
    mask: Tensor | None
    energy: float


def aperture(
    evaluator: Evaluator, settings: Settings, field: Window, item: str = "", unit: int | None = None
) -> Aperture:
    """Where in a receptive field an item's stimuli go, and with what energy."""
    mapping = evaluator.model.mapping
    if settings.mask is None:
        return Aperture(field, None, settings.energy.of(mapping.values_in(field), item))
    # A unit whose field the mask misses is still measured, and is then silent.
    window, mask = settings.mask.within(unit, field, evaluator.field())
    values = len(mapping.shown) * int(mask.count_nonzero())
    return Aperture(window, mask, settings.energy.of(values, item))


class FixedEnergy(Presentation):
    """Each target has an aperture. Their windows have one size, and may lie anywhere.

    A point becomes a pattern in `space`, a stimulus behind its mask, and then part of the `frame`.
    Methods take a row for each of `targets`, which by default are all of them.
    """

    def __init__(
        self,
        apertures: Sequence[Aperture],
        space: Mapping[str, Any],
        mapping: InputMapping,
        device: torch.device | None = None,
        in_range: bool = False,
    ) -> None:
        self.windows, masks, self.energies = zip(*apertures, strict=True)
        self.frame = Window.around(self.windows)
        self.targets = torch.arange(len(apertures), device=device)
        self.blanks = torch.stack([window.of(mapping.blank) for window in self.windows]).to(device)
        self.space = space_of(mapping, self.windows[0], space, device)
        self.masks = None if masks[0] is None else torch.stack(masks).to(device)
        if self.masks is not None or mapping.fixed_channels:
            open_ = (
                torch.ones_like(self.blanks[:, :1]) if self.masks is None else self.masks[:, None]
            )
            if mapping.fixed_channels:
                open_ = open_ * mapping.free.to(open_)
            self.space = MaskedSpace(self.space, open_)
        self._energies = torch.tensor(self.energies, device=device)
        self._range = mapping.limits.to(device) if in_range else None
        # In pixel space the range bounds each value of a point. In another, only its stimulus.
        is_pixel = space["name"] == "pixel"
        self._bounds = self._find_bounds(self._room(self._range if is_pixel else None))
        self._limits = self._room(self._range) if in_range and not is_pixel else None

    def __call__(self, points: Tensor, targets: Tensor) -> Tensor:
        return self.placed(self.stimuli(points, targets), targets)

    def stimuli(self, points: Tensor, targets: Tensor | None = None) -> Tensor:
        """What points (row, ..., size) show in their windows, as differences from the blank."""
        targets = self.targets if targets is None else targets
        space = self.space[targets]
        return space.masked(space.patterns(_beside(self._energies[targets], points) * points))

    def placed(self, stimuli: Tensor, targets: Tensor) -> Tensor:
        """Each stimulus at its window in the frame."""
        if stimuli.shape[2:] == self.frame.size:
            return stimuli
        values = stimuli.flatten(2)
        frames = values.new_zeros(*values.shape[:2], self.frame.area)
        places = self._places[targets, None].expand_as(values)
        return frames.scatter_(2, places, values).unflatten(2, self.frame.size)

    def inputs(self, points: Tensor) -> Tensor:
        """What the points show, in the model's input values."""
        stimuli = self.stimuli(points)
        inputs = stimuli + _beside(self.blanks, stimuli)
        # Only rounding can have left the range.
        return (inputs if self._range is None else inputs.clamp(*self._range)).cpu()

    def points(self, patterns: Tensor, targets: Tensor | None = None) -> Tensor:
        """The points, of any length, that give these patterns where the mask is open."""
        targets = self.targets if targets is None else targets
        points = self.space[targets].points(patterns.to(targets.device))
        return points / _beside(self._energies[targets], points)

    def nearest(self, patterns: Tensor, targets: Tensor | None = None) -> Tensor:
        """The same, as far as the energy and the value range allow."""
        targets = self.targets if targets is None else targets
        return self.allowed(Sphere(), targets).enter(unit(self.points(patterns, targets)))

    def as_shown(self, patterns: Tensor, target: int) -> Tensor:
        """The stimuli that stand for these patterns in one target's window."""
        targets = self.targets[target].expand(len(patterns))
        return self.stimuli(self.nearest(patterns, targets), targets)

    def allowed(self, sphere: Sphere, targets: Tensor) -> Sphere:
        if self._bounds is not None:
            sphere = Bounded(sphere, *self._bounds[:, targets])
        if self._limits is not None:
            sphere = Limited(sphere, self.stimuli, targets, *self._limits[:, targets].flatten(2))
        return sphere

    @cached_property
    def rounded(self) -> FixedEnergy:
        rounded = copy.copy(self)
        rounded.space = self.space.rounded
        return rounded

    @cached_property
    def _places(self) -> Tensor:
        """Where the values (target, place) of a channel lie in the flattened frame."""
        places = torch.arange(self.frame.area, device=self.targets.device).view(self.frame.size)
        return torch.stack([each.inside(self.frame).of(places).flatten() for each in self.windows])

    def _room(self, limits: Tensor | None) -> Tensor:
        """The lowest and the highest (2, target, ...) of each value of a stimulus."""
        ends = (-torch.inf, torch.inf) if limits is None else limits
        low, high = (end - self.blanks for end in ends)
        room = torch.stack([low.clamp_max(0), high.clamp_min(0)])
        return room.where(self.space.masked(torch.ones_like(low)) > 0, 0)

    def _find_bounds(self, around: Tensor) -> Tensor | None:
        """The same (2, target, size) of each value of a point, if it has any."""
        gains = self.space.masked(_beside(self._energies, self.blanks).expand_as(self.blanks))
        if around.isinf().all():
            return None
        low, high = (around / gains).where(gains > 0, 0).flatten(2)
        room = torch.maximum(-low, high).norm(dim=1).cpu().numpy()
        if room.min() <= 1:
            energy = self.energies[np.argmin(room)]
            raise RepscopeError(
                f"An energy of {energy:.4g} does not fit the value range: in a {self.windows[0]} "
                f"window, pure black and white has {energy * room.min():.4g}. Lower it."
            )
        return torch.stack([low, high])


def _beside(values: Tensor, rows: Tensor) -> Tensor:
    """A value for each row, with the axes that let it broadcast against `rows`."""
    return values.view(len(values), *[1] * (rows.ndim - values.ndim), *values.shape[1:])
