"""What is a unit invariant to? Named changes of its optimum, in the space that was searched."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from repscope.analyses.conditions import Variables
from repscope.analyses.landscapes import Landscape
from repscope.measures import TRANSFORMATIONS
from repscope.measures import units as measures
from repscope.search.paths import SET_ANGLE, Found
from repscope.search.sphere import length, reject, unit
from repscope.stimuli.transformations import Transformations

# The largest amount of each smooth transformation. Its levels halve from there, on both sides.
REACH = {"shift": 1, "rotation": 90, "scale": 1, "phase": 180, "hue": 180, "contrast": 1}
_LADDER = np.concatenate([-(0.5 ** np.arange(6)), 0.5 ** np.arange(6)[::-1]])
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

    def __init__(self, landscape: Landscape, centres: Tensor, targets: Tensor) -> None:
        self._landscape, self._centres, self._targets = landscape, centres, targets
        black, white = torch.from_numpy(landscape.evaluator.model.mapping.displayable)
        self._images = Transformations(landscape.stimuli(centres), (white - black).to(centres))
        self._names = [name for name in TRANSFORMATIONS if self._images.applies(name)]
        self._exists = np.isin(list(TRANSFORMATIONS), self._names)[:, None] & ~np.isnan(AMOUNTS)
        names = np.broadcast_to(COORDINATES["transformation"][:, None], AMOUNTS.shape)
        levels = zip(names[self._exists], AMOUNTS[self._exists], strict=True)
        points = [self._points(getattr(self._images, name), amount) for name, amount in levels]
        stacked = torch.stack(points, 1)
        values = landscape.value(stacked.flatten(0, 1), targets.repeat_interleave(len(points)))
        self.found = Found(stacked, values.view(len(targets), -1))

    def variables(self, invariant_set: Tensor) -> Variables:
        """Each level's angle and raw response, and what explains the points of the set."""
        landscape, centres = self._landscape, self._centres
        directions = unit(reject(invariant_set, centres[:, None]))
        spans = {name: self._span(name) for name in self._names}
        explained = np.full((len(centres), len(TRANSFORMATIONS)), np.nan)
        for name, span in spans.items():
            explained[:, list(TRANSFORMATIONS).index(name)] = _share(directions, span)
        together = torch.cat(list(spans.values()), 1)
        dimensions = measures.rank((together @ together.mT).cpu().numpy())
        stimuli = landscape.stimuli(centres)
        scaled = [
            landscape.score(landscape.responses(gain * stimuli), stimuli, self._targets)
            for gain in GAINS
        ]
        levels = ("transformation", "level")
        angles = angle_between(self.found.points, centres[:, None])
        return {
            "transformation_angle": (levels, self._by_level(angles)),
            "transformation_response": (levels, self._by_level(self.found.values)),
            "contrast_response": (("gain",), torch.stack(scaled, 1).cpu().numpy()),
            "explained": (("transformation",), explained),
            "unexplained": ((), 1 - _share(directions, together)),
            "explained_chance": ((), dimensions / (centres.shape[1] - 1)),
        }

    def _points(self, change: Callable[[Tensor], Tensor], amounts: Tensor | float) -> Tensor:
        each = torch.as_tensor(amounts).to(self._centres).expand(len(self._centres))
        return self._landscape.nearest(change(each), self._targets, through_mask=False)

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
        nudge = reach / 256
        speed = angle_between(self._points(change, nudge), self._centres) / nudge
        amounts = (SET_ANGLE / speed).clamp_max(reach / 2)
        return [self._points(change, sign * amounts) for sign in (1, -1)]

    def _by_level(self, values: Tensor) -> np.ndarray:
        table = np.full((len(values), *AMOUNTS.shape), np.nan, np.float32)
        table[:, self._exists] = values.cpu().numpy()
        return table


def _share(directions: Tensor, span: Tensor) -> np.ndarray:
    return measures.explained(*((span @ other.mT).cpu().numpy() for other in (span, directions)))


def angle_between(a: Tensor, b: Tensor) -> Tensor:
    """The angle between unit vectors. Unlike acos of their product, it is precise near 0."""
    return 2 * torch.atan2(length(a - b), length(a + b))[..., 0]
