"""How different can stimuli be that all drive a unit nearly as well as its optimum?"""

from typing import Any, Unpack

import numpy as np
import xarray as xr
from torch import Tensor

from repscope.analyses.chunks import Progress, collect
from repscope.analyses.optimal import Field, Optimal
from repscope.analyses.searching.choosing import Units
from repscope.analyses.searching.conditions import IMAGE, Conditions, Variables
from repscope.analyses.searching.keeping import kept_dimensions
from repscope.analyses.searching.options import Options
from repscope.analyses.searching.screening import TOP
from repscope.errors import RepscopeError
from repscope.models.devices import measuring
from repscope.models.inputs import Window
from repscope.models.model import Model
from repscope.search.paths import Found
from repscope.search.sphere import angle_between
from repscope.search.spreading import spread

SHARE, COUNT = 0.85, 8


def diverse(
    model: Model,
    layer: str | None = None,
    units: Units = None,
    *,
    share: float = SHARE,
    count: int = COUNT,
    keep: str = "all",
    progress: Progress | None = None,
    **conditions: Unpack[Options],
) -> xr.Dataset:
    """Find, for each unit, stimuli as different as possible that each keep most of its response.

    Parameters
    ----------
    share
        The least that each keeps, on the scale from the blank's response to the optimum's.
    count
        How many stimuli to find.

    The other parameters are those of `optimal`.

    Returns
    -------
    xarray.Dataset
        The variables of `optimal`; `diverse_set`, with each member's normalised
        `diverse_set_response` and its `diverse_set_angle` from the optimum; and `diversity`, the
        mean angle from a member to the nearest other one.
    """
    work = Diverse(Conditions(model, layer, **conditions), units, share, count, keep)
    return collect(work, progress)


class Diverse(Optimal):
    analysis = "diverse"

    def __init__(
        self,
        conditions: Conditions,
        units: Units = None,
        share: float = SHARE,
        count: int = COUNT,
        keep: str = "all",
    ) -> None:
        if not isinstance(share, float | np.floating) or not 0 < share < 1:
            raise RepscopeError(f"share must lie between 0 and 1, such as 0.85, not {share!r}.")
        if not isinstance(count, int | np.integer) or count < 2:
            raise RepscopeError(f"count must be a whole number, 2 or more, not {count!r}.")
        if not conditions.model.gradients:
            raise RepscopeError("diverse needs gradients. For a black box, use tuning's paths.")
        super().__init__(conditions, units, keep)
        self.share, self.count = float(share), int(count)
        self._steps = 2 * conditions.effort.invariant_steps
        size = conditions.size(conditions.evaluator.window(self.items[0]))
        kept_dimensions(keep, {"rank": TOP}, 1 + self.count, len(self.items), size)

    def record(self) -> dict[str, Any]:
        return super().record() | {"share": self.share, "count": self.count}

    def _evaluations_each(self, window: Window) -> float:
        return super()._evaluations_each(window) + 2 * self.count * self._steps

    @measuring()
    def _measure(self, field: Field, targets: Tensor) -> Variables:
        landscape, baseline = field.landscape, field.baseline[targets]
        centres = field.optimiser.polish(self._search(field, targets), targets)
        responses = landscape.value(centres, targets)
        gain, found = responses - baseline, Found.nothing(centres, self.count)
        if (ok := self._driven(field, targets, centres, responses)).any():
            noise = self.conditions.draws.normal("diverse", targets, self.count, centres.shape[1])
            floors = baseline + self.share * gain
            found.points[ok] = points = spread(
                landscape, centres[ok], noise[ok], targets[ok], floors[ok], gain[ok], self._steps
            )
            values = landscape.value(
                points.flatten(0, 1), targets[ok].repeat_interleave(self.count)
            )
            found.values[ok] = values.view(-1, self.count)
        apart = (found.points @ found.points.mT).clamp(-1, 1).acos()
        apart.diagonal(dim1=1, dim2=2).fill_(np.pi)
        return self._optimum(field, targets, centres, responses) | {
            "diverse_set": (("sample", *IMAGE), landscape.inputs(found.points)),
            "diverse_set_response": (
                ("sample",),
                (found.values - baseline[:, None]) / gain[:, None],
            ),
            "diverse_set_angle": (("sample",), angle_between(found.points, centres[:, None])),
            "diversity": ((), apart.amin(2).mean(1)),
        }
