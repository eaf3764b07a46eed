"""What is a unit invariant to? Named changes of its optimum, in the space that was searched."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from repscope.measures import TRANSFORMATIONS
from repscope.measures import units as measures
from repscope.presentation.landscape import Landscape
from repscope.search.found import Found
from repscope.search.paths import SET_ANGLE
from repscope.search.problem import values_of
from repscope.search.sphere import angle_between, length, reject, unit
from repscope.stimuli.transformations import Transformations
from repscope.synthesis.base import Batch, Variables

# The largest amount of each smooth transformation. Its levels are shares of that, both ways.
REACH = {"shift": 1, "rotation": 90, "scale": 1, "phase": 180, "hue": 180, "contrast": 1}
_RUNGS = np.array([0.01, 0.03, 0.08, 0.2, 0.5, 1])
_LADDER = np.concatenate([-_RUNGS[::-1], _RUNGS])
_MIRRORS = np.pad([0.0, 90.0], (0, len(_LADDER) - 2), constant_values=np.nan)
AMOUNTS = np.stack([REACH[n] * _LADDER if n in REACH else _MIRRORS for n in TRANSFORMATIONS])
GAINS = (0.125, 0.25, 0.5, 1.0, 2.0)
# A transformation that moves a stimulus by less than this angle leaves it as it is.
UNMOVED = 0.02

COORDINATES = {
    "transformation": np.array(list(TRANSFORMATIONS), object),
    "transformation_amount": (("transformation", "level"), AMOUNTS),
    "gain": list(GAINS),
}


class Transformed:
    """The transformations of some optima, each brought back to the energy of the search."""

    def __init__(
        self, batch: Batch, landscape: Landscape, centres: Tensor, targets: Tensor
    ) -> None:
        self._presentation, self._landscape = batch.presentation, landscape
        self._centres, self._targets = centres, targets
        mapping = landscape.evaluator.model.mapping
        self._channels = sorted(mapping.shown)
        black, white = torch.from_numpy(mapping.displayable[:, self._channels])
        # The patterns change, and any mask stays where it is.
        self._patterns = self._presentation.space[targets].patterns(centres)
        free = self._patterns[:, self._channels].flatten(1, -3)
        self._images = Transformations(free, (white - black).to(centres))
        self._names = [name for name in TRANSFORMATIONS if self._images.applies(name)]
        self._exists = np.isin(list(TRANSFORMATIONS), self._names)[:, None] & ~np.isnan(AMOUNTS)
        self.count = int(self._exists.sum())

    def found(self) -> Found:
        """Every level of every transformation that applies, with its response."""
        names = np.broadcast_to(np.array([*TRANSFORMATIONS])[:, None], AMOUNTS.shape)
        levels = zip(names[self._exists], AMOUNTS[self._exists], strict=True)
        changed = [self._points(getattr(self._images, name), amount) for name, amount in levels]
        points = torch.stack(changed, 1)
        return Found(points, values_of(self._landscape, points, self._targets))

    def by_level(self, found: Found) -> tuple[Tensor, Tensor]:
        """Those points' angles and responses, as (centre, transformation, level)."""
        both = found.values.new_full((2, len(self._targets), *AMOUNTS.shape), torch.nan)
        away = [angle_between(*pair) for pair in zip(found.points, self._centres, strict=True)]
        both[:, :, torch.as_tensor(self._exists)] = torch.stack([torch.stack(away), found.values])
        return both[0], both[1]

    def scaled(self) -> Tensor:
        """The responses (centre, gain) to the optima at other energies."""
        points = self._centres.new_tensor(GAINS)[:, None] * self._centres[:, None]
        return values_of(self._landscape, points, self._targets)

    def explain(self, points: Tensor) -> Variables:
        """How much of the way from each centre to its `points` the transformations span."""
        directions = unit(reject(points, self._centres[:, None]))
        spans = {name: self._span(name) for name in self._names}
        missing = np.full(len(points), np.nan)
        each = [_share(directions, spans[n]) if n in spans else missing for n in TRANSFORMATIONS]
        together = torch.cat(list(spans.values()), 1)
        dimensions = measures.rank((together @ together.mT).cpu().numpy())
        # Behind a mask, a point's closed values are zero.
        room = (points != 0).any(1).sum(1).cpu().numpy() - 1
        return {
            "explained": (("transformation",), np.stack(each, 1)),
            "unexplained": ((), 1 - _share(directions, together)),
            "explained_chance": ((), dimensions / room.clip(1)),
        }

    def _points(self, change: Callable[[Tensor], Tensor], amounts: Tensor | float) -> Tensor:
        each = torch.as_tensor(amounts).to(self._centres).expand(len(self._centres))
        patterns = torch.zeros_like(self._patterns)
        patterns[:, self._channels] = change(each).unflatten(1, (-1, *patterns.shape[2:-2]))
        return self._presentation.nearest(patterns, self._targets)

    def _span(self, name: str) -> Tensor:
        """The directions (centre, k, size) in which a transformation leaves each centre."""
        change = getattr(self._images, name)
        if name == "mirror":
            points = [self._points(change, degrees) for degrees in _MIRRORS[:2]]
        else:
            changes = [change, partial(change, along=True)] if name == "shift" else [change]
            points = [p for one in changes for p in self._at_set_angle(one, REACH[name])]
        directions = reject(torch.stack(points, 1), self._centres[:, None])
        return unit(directions) * (length(directions) > UNMOVED)

    def _at_set_angle(self, change: Callable[[Tensor], Tensor], reach: float) -> list[Tensor]:
        """The stimuli that lie about as far away as the invariant set, one on each side."""
        nudge = reach / 1000
        speed = angle_between(self._points(change, nudge), self._centres) / nudge
        amounts = (SET_ANGLE / speed).clamp_max(reach / 2)
        return [self._points(change, sign * amounts) for sign in (1, -1)]


def _share(directions: Tensor, span: Tensor) -> np.ndarray:
    return measures.explained(*((span @ other.mT).cpu().numpy() for other in (span, directions)))
