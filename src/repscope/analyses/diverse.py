"""How different can stimuli be that all drive a unit nearly as well as its optimum?"""

import math
from typing import Any

import numpy as np
import xarray as xr

from repscope.errors import RepscopeError, check_count
from repscope.models.model import Model
from repscope.presentation.keywords import with_options
from repscope.presentation.selection import Units
from repscope.progress import Progress
from repscope.search.found import Found
from repscope.search.problem import values_of
from repscope.search.repulsion import FIRST_STEP, diversity, spread
from repscope.search.sphere import angle_between, unit
from repscope.synthesis.base import Batch, Variables, Workload
from repscope.synthesis.chunks import collect
from repscope.synthesis.units import UnitResponses, UnitSynthesis

SHARE, COUNT = 0.85, 8
SPREADING = 0.7  # of the effort's steps


@with_options
def diverse(
    model: Model,
    layer: str | None = None,
    units: Units = None,
    *,
    share: float = SHARE,
    count: int = COUNT,
    progress: Progress | None = None,
    **options: Any,
) -> xr.Dataset:
    """Find, for each unit, stimuli as different as possible that each keep most of its response.

    Parameters
    ----------
    model, layer, units, progress
        As in `optimal`.
    share
        The least that each keeps, on the scale from the blank's response to the optimum's.
    count
        How many stimuli to find.

    Returns
    -------
    xarray.Dataset
        The variables of `optimal`; `diverse_set`, with each member's normalised
        `diverse_set_response` and its `diverse_set_angle` from the optimum; and `diversity`, the
        mean angle from a member to the nearest other one.
    """
    work = Diverse(model, layer, units=units, share=share, count=count, **options)
    return collect(work, progress)


class Diverse(UnitSynthesis):
    analysis, recorded = "diverse", ("share", "count")
    share, count = SHARE, COUNT

    def _prepare(self) -> list[int]:
        if not isinstance(share := self.share, float | np.floating) or not 0 < share < 1:
            raise RepscopeError(f"share must lie between 0 and 1, such as 0.85, not {share!r}.")
        check_count("count", self.count, 2)
        if not self.model.gradients:
            raise RepscopeError("diverse needs gradients. For a black box, use tuning's paths.")
        return super()._prepare()

    def _workload(self) -> Workload:
        return Workload(1 + self.count, stimuli=1 + self.count)

    def _measure(self, batch: Batch) -> Variables:
        units, targets = UnitResponses(self, batch), batch.targets
        landscape, baseline = units.landscape, units.baseline
        centres, responses = units.optima().found
        gain, found = responses - baseline, Found.nothing(centres, self.count)
        if (ok := units.exceeds(gain, centres)).any():
            noise = batch.noise.normal("diverse", targets[ok], self.count, centres.shape[1])
            safe, floors = centres[ok, None].expand_as(noise), (baseline + self.share * gain)[ok]
            starts = safe + FIRST_STEP * unit(noise)
            steps = math.ceil(SPREADING * self.settings.effort.steps)
            points = spread(landscape, safe, starts, targets[ok], floors, gain[ok], steps)
            found.put(ok, Found(points, values_of(landscape, points, targets[ok])))
        kept = (found.values - baseline[:, None]) / gain[:, None]
        return units.variables(centres, responses) | {
            "diverse_set": (("sample", *batch.axes), batch.presentation.inputs(found.points)),
            "diverse_set_response": (("sample",), kept),
            "diverse_set_angle": (("sample",), angle_between(found.points, centres[:, None])),
            "diversity": ((), diversity(found.points)),
        }
