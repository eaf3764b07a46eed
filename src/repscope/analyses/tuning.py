"""How invariant and how selective is each unit, and to what?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from repscope.analyses.chunks import Progress, collect
from repscope.analyses.conditions import IMAGE, Conditions, Variables
from repscope.analyses.keeping import kept_dimensions
from repscope.analyses.optimal import Field, Optimal, Units
from repscope.analyses.screening import TOP
from repscope.analyses.transformations import COORDINATES, Transformed
from repscope.measures import units as measures
from repscope.models.devices import measuring
from repscope.models.inputs import Window
from repscope.models.model import Model
from repscope.search.paths import (
    ANGLES,
    INVARIANT,
    RUNS,
    SELECTIVE,
    SET_SIZE,
    Around,
    Found,
    checked_angles,
)
from repscope.search.problem import best
from repscope.search.sphere import unit

# A normalised response above this shows that the optimum was a poor local maximum.
BEATEN = 1.001
# Where noise could hide a path that beats the optimum by more than this, the areas mean little.
NOISIEST = 0.01


def tuning(
    model: Model,
    layer: str | None = None,
    units: Units = None,
    *,
    angles: Sequence[float] = ANGLES,
    keep: str = "all",
    progress: Progress | None = None,
    **conditions: Any,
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
    return collect(Tuning(Conditions(model, layer, **conditions), units, angles, keep), progress)


class Tuning(Optimal):
    analysis = "tuning"
    rows_each = RUNS

    def __init__(
        self,
        conditions: Conditions,
        units: Units = None,
        angles: Sequence[float] = ANGLES,
        keep: str = "all",
    ) -> None:
        super().__init__(conditions, units, keep)
        self.angles = checked_angles(angles)
        counts = {"rank": TOP, "angle": 2 * len(self.angles), "sample": SET_SIZE}
        size = conditions.size(conditions.evaluator.window(self.items[0]))
        self._kept = kept_dimensions(keep, counts, 1, len(self.items), size)

    def record(self) -> dict[str, Any]:
        return super().record() | {"angles": self.angles}

    def _evaluations_each(self, window: Window) -> float:
        _, angle, sample = self.conditions.run_lengths(window)
        searches = RUNS * len(self.angles) * angle + SET_SIZE * sample
        return super()._evaluations_each(window) + searches

    @measuring()
    def _measure(self, field: Field, targets: Tensor) -> Variables:
        landscape, angles = field.landscape, self.angles
        points, responses, invariant, invariant_set, ok = self._settle(field, targets)
        selective = Found.nothing(points, len(angles))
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
        named = Transformed(landscape, points, targets).variables(
            invariant_set.points.nan_to_num(0)
        )
        for name in ("transformation_response", "contrast_response"):
            axes, raw = named[name]
            named[name] = (
                axes,
                curve(torch.from_numpy(raw).to(points).flatten(1)).reshape(raw.shape),
            )
        searched = {
            "invariant_path": ("angle", invariant),
            "selective_path": ("angle", selective),
            "invariant_set": ("sample", invariant_set),
        }
        variables = self._optimum(field, targets, points, responses)
        gain = responses - field.baseline[targets]
        is_ok = (ok & (landscape.margin(points, targets) <= NOISIEST * gain)).cpu().numpy()
        status = variables["status"][1]
        status[(status == "ok") & ~is_ok] = "unconverged"
        for name, (axis, found) in searched.items():
            if axis in self._kept:
                variables[name] = ((axis, *IMAGE), landscape.inputs(found.points))
        return (
            variables
            | named
            | {name: ((), np.where(is_ok, values, np.nan)) for name, values in measured.items()}
            | {
                "invariance_curve": (("angle",), curve(invariant.values)),
                "selectivity_curve": (("angle",), curve(selective.values)),
                "random_curve": (("angle",), curve(walk)),
                "invariant_set_response": (("sample",), curve(invariant_set.values)),
            }
        )

    def _settle(self, field: Field, targets: Tensor) -> tuple[Tensor, Tensor, Found, Found, Tensor]:
        """Optima, their responses, invariant paths and sets, and which optima stand unbeaten."""
        landscape, points = field.landscape, self._search(field, targets)
        responses = landscape.value(points, targets)
        path, solutions = Found.nothing(points, len(self.angles)), Found.nothing(points, SET_SIZE)
        ok = torch.zeros_like(targets, dtype=torch.bool)
        rows = self._driven(field, targets, points, responses).nonzero()[:, 0]
        for _ in range(self.conditions.effort.rounds + 1):
            if not len(rows):
                break
            units = targets[rows]
            points[rows] = centres = field.optimiser.polish(points[rows], units)
            responses[rows] = peaks = landscape.value(centres, units)
            baseline = field.baseline[units]
            bar = baseline + BEATEN * (peaks - baseline) + landscape.margin(centres, units)
            tried = self._invariant_searches(field, centres, units, bar)
            rivals, heights = best(*(torch.cat(both, 1) for both in zip(*tried, strict=True)))
            beaten = heights > bar
            standing, rows = rows[~beaten], rows[beaten]
            ok[standing] = True
            for kept, found in zip((*path, *solutions), (*tried[0], *tried[1]), strict=True):
                kept[standing] = found[~beaten]
            points[rows], responses[rows] = rivals[beaten], heights[beaten]
        return points, responses, path, solutions, ok

    def _invariant_searches(
        self, field: Field, centres: Tensor, targets: Tensor, bar: Tensor
    ) -> tuple[Found, Found]:
        """The path, and the set too unless the path has already passed the `bar`."""
        path = self._around(field, centres, targets).path(INVARIANT, self.angles, bar)
        solutions = Found.nothing(centres, SET_SIZE)
        if (rows := ~(path.values > bar[:, None]).any(1)).any():
            around = self._around(field, centres[rows], targets[rows])
            solutions.points[rows], solutions.values[rows] = around.solutions(INVARIANT)
        return path, solutions

    def _around(self, field: Field, points: Tensor, targets: Tensor) -> Around:
        return Around(field.optimiser, self.conditions.draws, points, targets)

    def _explanation_power(self, field: Field, stimuli: Tensor) -> np.ndarray:
        if not self.conditions.natural:
            return np.full(len(stimuli), np.nan)
        directions = unit(stimuli.flatten(1)).cpu()
        patches = self.conditions.natural.batches(field.landscape.window, measures.PATCHES)
        cosines = torch.cat([unit(batch.flatten(1)) @ directions.T for batch in patches])
        return measures.explanation_power(cosines.T.numpy())

    def _coordinates(self) -> dict[str, Any]:
        return {"angle": self.angles} | COORDINATES
