"""What does each unit look for, as a picture that a person can read?"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import xarray as xr
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models.inputs import Window
from repscope.models.model import Model
from repscope.presentation.energy import Energy
from repscope.presentation.keywords import with_options
from repscope.presentation.landscape import Landscape
from repscope.presentation.selection import Units
from repscope.presentation.settings import OF_PICTURES
from repscope.presentation.spaces import SPACES
from repscope.presentation.views import RandomViews
from repscope.progress import Progress
from repscope.search.runs import Schedule, run
from repscope.search.sphere import Sphere, unit
from repscope.synthesis.base import IMAGE, Batch, Variables
from repscope.synthesis.chunks import collect
from repscope.synthesis.units import UnitResponses, UnitSynthesis

STEPS = 2 / 3  # of the effort's
# The gradient stays soft to the end. An exact one adds detail that only this network can see.
STRIDE, SOFTNESS = 0.5, 1.2
# Views can average a fine pattern away. So a picture that gains less than this share of what the
# best photograph does is drawn again, in views that move it less.
WEAK, REACHES = 0.5, (1, 0.3, 0.05)
PROBES = 4  # gradients that show where in its field a unit looks


@partial(with_options, names=OF_PICTURES)
def visualize(
    model: Model,
    layer: str | None = None,
    units: Units = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> xr.Dataset:
    """Find, for each unit, a picture that drives it however it is shifted, scaled or tinted.

    Parameters
    ----------
    model, layer, units, progress
        As in `optimal`.

    Returns
    -------
    xarray.Dataset
        `picture`, from 0 for black to 1 for white, in its `window`; `opacity`, which is how much
        each pixel matters; `steadiness`, the share of the response that new views keep; and
        `response`, `baseline`, `status` and the natural images, as in `optimal`.
    """
    return collect(Visualize(model, layer, units=units, **options), progress)


class Visualize(UnitSynthesis):
    analysis = "visualize"

    def _prepare(self) -> list[int]:
        model = self.model
        if not model.gradients:
            raise RepscopeError("visualize needs gradients. For a black box, use optimal.")
        if not model.mapping.takes_pictures:
            raise RepscopeError(
                f"An input of shape {model.input_shape} is not a grey or colour image: use optimal."
            )
        self.settings = replace(self.settings, space=SPACES["natural"])
        return super()._prepare()

    def _default_energy(self) -> Energy:
        """That of the starts. A picture's contrast does not depend on it."""
        black, white = self.model.mapping.displayable
        return Energy(float((white - black).mean()) / 8, "default", 1)

    def evaluations_each(self, window: Window) -> float:
        return self._schedule.steps + PROBES + RandomViews.views

    @property
    def _schedule(self) -> Schedule:
        return Schedule(math.ceil(STEPS * self.settings.effort.steps), STRIDE, SOFTNESS, SOFTNESS)

    def _measure(self, batch: Batch) -> Variables:
        units, shown, targets = UnitResponses(self, batch), batch.presentation, batch.targets
        views = RandomViews(shown, self.model.mapping, self.settings.seed, batch.items)
        landscape = replace(units.landscape, presentation=views)
        starts = unit(batch.noise.normal("picture", targets, shown.space.size))
        if (stuck := landscape.lacks_gradient(starts, targets)).any():
            starts[stuck] = units.starts()[stuck, -1]
        for _ in range(PROBES - 1):
            landscape.guides[0].slope(starts, targets, SOFTNESS)
        views.recentre()

        def gains_of(points: Tensor) -> tuple[Tensor, Tensor]:
            """Over the blank: of each picture as it is, and of new views of it."""
            frames = shown.placed(views.stimuli(views.pictures(points, targets)), targets)
            both = (landscape.score(frames, targets), landscape.value(points, targets))
            return both[0] - units.baseline, both[1] - units.baseline

        points, todo = starts.clone(), targets
        best = (units.natural.responses[:, 0] - units.baseline).clamp_min(0) if units.natural else 0
        for reach in REACHES:
            views.reach[todo] = reach
            points[todo] = self._climb(landscape, starts[todo], todo)
            gains, kept = gains_of(points)
            if not len(todo := todo[(gains.minimum(kept) <= WEAK * best)[todo]]):
                break
        if reach < 1:  # steadiness is in the same views for every unit
            views.reach.fill_(1)
            gains, kept = gains_of(points)
        pictures, responses = views.pictures(points, targets), units.baseline + gains
        return units.summary(points, responses) | {
            "picture": (IMAGE, pictures),
            "opacity": (IMAGE[1:], views.opacity()),
            "steadiness": ((), kept / gains.where(units.exceeds(gains, points), torch.nan)),
        }

    def _climb(self, landscape: Landscape, starts: Tensor, targets: Tensor) -> Tensor:
        def part(rows: slice) -> Tensor:
            return run(landscape, Sphere(), starts[rows], targets[rows], self._schedule)

        return torch.cat(landscape.in_batches(part, len(starts)))

    def _result(self, batch: Batch, variables: Variables) -> xr.Dataset:
        return super()._result(batch, variables).drop_vars("energy")
