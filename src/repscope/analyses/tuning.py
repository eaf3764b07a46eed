"""How invariant and how selective is each unit, and to what?"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import psutil
import torch
import xarray as xr
from torch import Tensor

from repscope.analyses.chunks import Progress, collect
from repscope.analyses.conditions import Conditions
from repscope.analyses.natural import Images
from repscope.analyses.optimal import IMAGE, Field, Optimal, Units, Variables
from repscope.errors import RepscopeError, unknown
from repscope.measures import units as measures
from repscope.models.layers import Position
from repscope.models.model import Model
from repscope.search.effort import Effort
from repscope.search.paths import ANGLES, INVARIANT, RUNS, SELECTIVE, SET_SIZE, Around, Found
from repscope.search.problem import best
from repscope.search.sphere import unit

# A normalised response above this shows that the optimum was a poor local maximum.
BEATEN = 1.001
KEEP = {
    "all": ("invariant_path", "selective_path", "invariant_set"),
    "paths": ("invariant_path", "selective_path"),
    "optimal": (),
}


def tuning(
    model: Model,
    layer: str | None = None,
    units: Units = None,
    *,
    position: Position = None,
    space: str | None = None,
    energy: float | None = None,
    like: xr.Dataset | None = None,
    images: Images = None,
    effort: str | Effort = "standard",
    seed: int = 0,
    angles: Sequence[float] = ANGLES,
    keep: str = "all",
    progress: Progress | None = None,
) -> xr.Dataset:
    """Find each unit's optimal stimulus and the paths that leave it, and measure them.

    Parameters
    ----------
    angles
        Where the paths are searched: rising, in radians, up to pi/2.
    keep
        The stimuli to return: "all", "paths" (without the invariant set) or "optimal" alone.

    The other parameters are those of `optimal`.

    Returns
    -------
    xarray.Dataset
        The variables of `optimal`; the paths, the invariant set and the three curves; and
        `complexity`, `invariance`, `selectivity`, `capacity` and `explanation_power`, which are
        NaN unless `status` is "ok".
    """
    conditions = Conditions(
        model, layer, position=position, space=space, energy=energy, like=like, images=images,
        effort=effort, seed=seed,
    )  # fmt: skip
    return collect(Tuning(conditions, units, angles, keep), progress)


def checked_angles(angles: Sequence[float]) -> list[float]:
    values = np.asarray(angles, float)
    rising = values.ndim == 1 and len(values) and (np.diff(values, prepend=0) > 0).all()
    if not rising or values[-1] > math.pi / 2 + 1e-6:
        raise RepscopeError(f"angles must rise from above 0 to at most pi/2 radians, not {angles}.")
    return values.tolist()


def check_memory(stimuli: int, values_each: int) -> None:
    """Refuse at the start a result that could not be held at the end."""
    # Joining the chunks holds each stimulus twice.
    needed, memory = 2 * 4 * stimuli * values_each, psutil.virtual_memory().total
    if needed > memory:
        raise RepscopeError(
            f"The stimuli would need {needed / 1e9:.0f} GB of memory, and this machine has "
            f'{memory / 1e9:.0f}. Keep fewer (keep="paths" or "optimal"), or measure fewer at once.'
        )


class Tuning(Optimal):
    analysis = "tuning"

    def __init__(
        self,
        conditions: Conditions,
        units: Units = None,
        angles: Sequence[float] = ANGLES,
        keep: str = "all",
    ) -> None:
        super().__init__(conditions, units)
        if keep not in KEEP:
            raise unknown("choice of keep", keep, KEEP)
        self.angles, self.keep = checked_angles(angles), keep
        stimuli = 1 + sum(SET_SIZE if "set" in name else len(self.angles) for name in KEEP[keep])
        window = conditions.evaluator.window(self.items[0])
        self._size = conditions.model.mapping.frame[0] * window.height * window.width
        if self._size < 2:
            raise RepscopeError("These units see a single value, so no path leaves their optimum.")
        check_memory(len(self.items) * stimuli, self._size)

    def record(self) -> dict[str, Any]:
        return super().record() | {"angles": self.angles, "keep": self.keep}

    def _units_at_once(self) -> int:
        return max(super()._units_at_once() // RUNS, 2)

    def _evaluations_each(self) -> float:
        effort = self.conditions.effort
        paths = 2 * RUNS * len(self.angles) * effort.angle_steps
        return super()._evaluations_each() + paths + SET_SIZE * effort.sample_steps

    def _measure(self, field: Field, targets: Tensor) -> Variables:
        landscape, angles = field.landscape, self.angles
        points, responses, invariant, invariant_set, ok = self._settle(field, targets)
        selective = _nothing(points, len(angles))
        walk = selective.values.clone()
        if ok.any():
            around = self._around(field, points[ok], targets[ok])
            selective.points[ok], selective.values[ok] = around.path(SELECTIVE, angles)
            walk[ok] = around.random_walk(angles).nanmean(-1)

        def curve(values: Tensor) -> np.ndarray:
            baseline = field.baseline[targets, None]
            return ((values - baseline) / (responses[:, None] - baseline)).cpu().numpy()

        stimuli = landscape.stimuli(points)
        measured = {
            "complexity": measures.complexity(stimuli.cpu().numpy()),
            "invariance": measures.invariance(curve(invariant.values), angles),
            "selectivity": measures.selectivity(curve(selective.values), angles),
            "capacity": measures.capacity(invariant_set.points.nan_to_num(0).cpu().numpy()),
            "explanation_power": self._explanation_power(field, stimuli),
        }
        searched = {
            "invariant_path": ("angle", invariant),
            "selective_path": ("angle", selective),
            "invariant_set": ("sample", invariant_set),
        }
        variables = self._optimum(field, targets, points, responses)
        status, is_ok = variables["status"][1], ok.cpu().numpy()
        status[(status == "ok") & ~is_ok] = "unconverged"
        for name in KEEP[self.keep]:
            axis, found = searched[name]
            variables[name] = ((axis, *IMAGE), landscape.inputs(found.points))
        return (
            variables
            | {name: ((), np.where(is_ok, values, np.nan)) for name, values in measured.items()}
            | {
                "invariance_curve": (("angle",), curve(invariant.values)),
                "selectivity_curve": (("angle",), curve(selective.values)),
                "random_curve": (("angle",), curve(walk)),
                "invariant_set_response": (("sample",), curve(invariant_set.values)),
            }
        )

    def _settle(self, field: Field, targets: Tensor) -> tuple[Tensor, Tensor, Found, Found, Tensor]:
        """Optima, their responses, invariant paths and sets, and which optima none of those beat."""
        points = self._search(field, targets)
        responses = field.landscape.value(points, targets)
        path, solutions = _nothing(points, len(self.angles)), _nothing(points, SET_SIZE)
        driven = self._driven(field, targets, responses)
        pending = driven.clone()
        for _ in range(self.conditions.effort.rounds + 1):
            if not pending.any():
                break
            points[pending] = field.optimiser.polish(points[pending], targets[pending])
            responses[pending] = field.landscape.value(points[pending], targets[pending])
            baseline = field.baseline[targets]
            bar = baseline + BEATEN * (responses - baseline)
            standing, better = pending.clone(), points.clone()
            for store in (path, solutions):
                if standing.any():
                    around = self._around(field, points[standing], targets[standing])
                    store.points[standing], store.values[standing] = (
                        around.path(INVARIANT, self.angles)
                        if store is path
                        else around.solutions(INVARIANT)
                    )
                    rival, value = best(*store)
                    beaten = standing & (value > bar)
                    better[beaten] = rival[beaten]
                    standing &= ~beaten
            pending &= ~standing
            points = better
        if pending.any():
            responses[pending] = field.landscape.value(points[pending], targets[pending])
            for part in (*path, *solutions):
                part[pending] = torch.nan
        return points, responses, path, solutions, driven & ~pending

    def _around(self, field: Field, points: Tensor, targets: Tensor) -> Around:
        return Around(field.optimiser, self.conditions.draws, points, targets)

    def _explanation_power(self, field: Field, stimuli: Tensor) -> np.ndarray:
        if not self.conditions.natural:
            return np.full(len(stimuli), np.nan)
        directions = unit(stimuli.flatten(1)).cpu()
        patches = self.conditions.natural.batches(field.landscape.window, measures.PATCHES)
        cosines = torch.cat([unit(batch.flatten(1)) @ directions.T for batch in patches])
        return measures.explanation_power(cosines.T.numpy())

    def _dataset(self, field: Field, targets: Tensor, variables: Variables) -> xr.Dataset:
        return super()._dataset(field, targets, variables).assign_coords(angle=self.angles)


def _nothing(points: Tensor, count: int) -> Found:
    """NaN in place of `count` stimuli for each point."""
    rows, size = points.shape
    return Found(*(points.new_full(s, torch.nan) for s in ((rows, count, size), (rows, count))))
