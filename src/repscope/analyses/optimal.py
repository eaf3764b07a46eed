"""What drives each unit most?"""

import math
from numbers import Real
from typing import Any

import torch
import xarray as xr

from repscope.errors import RepscopeError
from repscope.models.model import Model
from repscope.presentation.keywords import with_options
from repscope.presentation.objectives import Level
from repscope.presentation.selection import Units
from repscope.progress import Progress
from repscope.search.problem import values_of
from repscope.synthesis.base import Batch, Variables, statuses
from repscope.synthesis.chunks import collect
from repscope.synthesis.units import UnitResponses, UnitSynthesis

# A response within this share of the unit's range has reached its goal. The search goes on until
# it is a hundred times nearer.
REACHED = 0.01


@with_options
def optimal(
    model: Model,
    layer: str | None = None,
    units: Units = None,
    *,
    goal: str | float = "max",
    progress: Progress | None = None,
    **options: Any,
) -> xr.Dataset:
    """Find the stimulus of fixed energy that drives each unit most, or least, or to a set response.

    Parameters
    ----------
    model, layer
        What to measure. The layer is the model's output by default.
    units
        Channel numbers, the model's `unit_ids`, "all", or `MostActive(count)` on the `images`.
        By default up to 32, evenly spaced. Whole numbers that could be ids or channel numbers
        must come as `Ids` or `Numbers`.
    goal
        "max", "min", or the response to aim at. A unit that cannot reach it is "unconverged".
    progress
        Called now and then with the units done and the units in all.
    **options
        Those of every search, such as `energy`, `mask` and `effort`: see `Settings`.

    Returns
    -------
    xarray.Dataset
        `optimal`, `window`, `energy`, `response`, `baseline`, `evaluations` and `status`; and
        `natural_max`, `natural_ratio`, `natural_top`, `natural_response` and `natural_source`.
    """
    return collect(Optimal(model, layer, units=units, goal=goal, **options), progress)


class Optimal(UnitSynthesis):
    analysis, recorded = "optimal", ("goal",)
    goal: str | float = "max"

    def _choose(self) -> list[int]:
        if isinstance(self.goal, Real) and math.isfinite(self.goal):
            self.goal = float(self.goal)
        elif not isinstance(self.goal, str) or self.goal not in ("max", "min"):
            raise RepscopeError(f'goal must be "max", "min" or a response, not {self.goal!r}.')
        return super()._choose()

    def _measure(self, batch: Batch) -> Variables:
        units = UnitResponses(batch)
        if self.goal != "max":
            return self._for_another_goal(batch, units)
        return units.variables(*units.optima())

    def _for_another_goal(self, batch: Batch, units: UnitResponses) -> Variables:
        # The starts are those that drive a unit, as a silent one would show no way down.
        starts, targets = units.starts(), batch.targets
        span = (values_of(units.landscape, starts, targets).T - units.baseline).abs().amax(0)
        if isinstance(self.goal, float):
            tolerance = REACHED * span.maximum((self.goal - units.baseline).abs()).clamp_min(1e-30)
            points, responses = units.optima(starts, Level(units.objective, self.goal, tolerance))
            allowed = tolerance + units.landscape.margin(points, targets)
            status = statuses((responses - self.goal).abs() <= allowed, "unconverged")
        else:
            points, responses = units.optima(starts, units.objective.least())
            moved = span.maximum(units.baseline - responses)
            status = statuses(units.exceeds(moved, points), "silent")
        own: Variables = {"status": ((), status), "natural_ratio": ((), torch.nan * responses)}
        return units.variables(points, responses) | own
