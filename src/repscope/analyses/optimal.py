"""What drives each unit most?"""

from typing import Any

import numpy as np
import torch
import xarray as xr

from repscope.errors import RepscopeError
from repscope.models.model import Model
from repscope.presentation.keywords import with_options
from repscope.presentation.objectives import Level
from repscope.presentation.selection import Units
from repscope.progress import Progress
from repscope.synthesis.base import Batch, Variables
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
        "max", "min", or the response to aim at. A unit that is not brought to it is "unconverged".
    progress
        Called now and then with the units done and the units in all.

    Returns
    -------
    xarray.Dataset
        Each variable runs over unit. A stimulus is (channel, y, x), or (channel, t, y, x) for
        video, in the model's input values. Smaller ones are padded with zeros below and to the
        right.

        - ``optimal``: the stimulus, which belongs at its ``window`` in a blank input.
        - ``window``: top, left, height and width. For video: start, top, left, frames, height and
          width.
        - ``response``, ``baseline``: the response to it, and to the blank.
        - ``energy``, ``evaluations``, ``mask``: its length, the stimuli shown, and any mask's part
          in the window.
        - ``status``: "ok"; "silent" if nothing drove the unit; or "unconverged".
        - ``cause``: why it is unconverged. "beaten": paths kept finding better optima. "noise": it
          needs a larger budget. "goal missed": by over 1% of the unit's range. "no gradient": use
          ``gradients=False``. "not finite": it gives NaN or infinity.
        - ``stopped``: "tolerance", or "cap" if the search was still gaining.
        - ``natural_top``, ``natural_response``, ``natural_source``: by rank, the four best natural
          images, each from another file. ``natural_max`` is the highest response.
        - ``natural_ratio``: the optimum's gain over the blank, divided by the best natural image's.
        - ``unit_id``, ``unit_name``: where the layer has ids or class names.

    Notes
    -----
    Many stimuli silence a unit that ends in a ReLU, so "min" gives the one whose value before the
    ReLU is lowest. Many also give one set response, and each seed finds another.

    Each of your own images is shown whole and read at every position. A unit's best are moved so
    that their best position is the one measured. Patches are cut from at most 1,000 of them.
    """
    return collect(Optimal(model, layer, units=units, goal=goal, **options), progress)


class Optimal(UnitSynthesis):
    analysis, recorded = "optimal", ("goal",)
    goal: str | float = "max"

    def _prepare(self) -> list[int]:
        goal = np.asarray(self.goal)
        if goal.shape == () and goal.dtype.kind in "iuf" and np.isfinite(goal):
            self.goal = float(goal)
        elif goal.tolist() not in ("max", "min"):
            raise RepscopeError(f'goal must be "max", "min" or a response, not {self.goal!r}.')
        return super()._prepare()

    def _measure(self, batch: Batch) -> Variables:
        units, targets = UnitResponses(self, batch), batch.targets
        points, responses = units.optima(starts := units.starts()).found
        if self.goal == "max":
            return units.variables(points, responses)
        # The optimum gives the unit's range, and is a start from which any response can be reached.
        span = (responses - units.baseline).abs()
        starts = torch.cat([starts, points[:, None]], 1)
        if isinstance(self.goal, float):
            tolerance = REACHED * span.maximum((self.goal - units.baseline).abs()).clamp_min(1e-30)
            points = units.optima(starts, Level(units.objective, self.goal, tolerance)).points
            responses = units.landscape.value(points, targets)
            allowed = tolerance + units.landscape.margin(points, targets)
            units.give_up((responses - self.goal).abs() > allowed, "goal missed")
            awake = torch.ones_like(targets, dtype=torch.bool)
        else:
            points, responses = units.optima(starts, units.objective.least()).signed(-1).found
            awake = units.exceeds(span.maximum(units.baseline - responses), points)
        no_ratio: Variables = {"natural_ratio": ((), torch.nan * responses)}
        return units.variables(points, responses, awake) | no_ratio
