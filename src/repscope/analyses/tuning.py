"""How invariant and how selective is each unit, and to what?"""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from repscope.analyses.chunks import Progress, collect
from repscope.analyses.optimal import Field, Optimal
from repscope.analyses.searching.choosing import Units
from repscope.analyses.searching.conditions import IMAGE, Conditions, Variables
from repscope.analyses.searching.keeping import kept_dimensions
from repscope.analyses.searching.options import Options
from repscope.analyses.searching.peaks import Peaks
from repscope.analyses.searching.screening import TOP
from repscope.analyses.searching.transformations import COORDINATES, Transformed
from repscope.measures import units as measures
from repscope.models.devices import measuring
from repscope.models.inputs import Window
from repscope.models.model import Model
from repscope.search.paths import ANGLES, SELECTIVE, SET_SIZE, Found, checked_angles
from repscope.search.sphere import unit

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
    **conditions: Unpack[Options],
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
        The variables of `optimal`; the paths, the invariant set, and the curves of these and of
        each transformation; and `complexity`, `invariance`, `selectivity`, `capacity`,
        `explanation_power`, `explained` and `unexplained`, which are NaN unless `status` is "ok".
    """
    return collect(Tuning(Conditions(model, layer, **conditions), units, angles, keep), progress)


class Tuning(Optimal):
    analysis = "tuning"
    stimuli_each = 200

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
        return super()._evaluations_each(window) + len(self.angles) * angle + SET_SIZE * sample

    @measuring()
    def _measure(self, field: Field, targets: Tensor) -> Variables:
        landscape, angles, draws = field.landscape, self.angles, self.conditions.draws
        peaks = Peaks(field, draws, angles, targets, self._search(field, targets))
        driven = self._driven(field, targets, peaks.points, peaks.responses)
        peaks.settle(driven.nonzero()[:, 0], self.conditions.effort.rounds)
        selective = Found.nothing(peaks.points, len(angles))
        walk = selective.values.clone()
        if (rows := peaks.stands).any():
            around = peaks.around(rows)
            selective.put(rows, around.path(SELECTIVE, angles, hints=peaks.changed.of(rows)))
            walk[rows] = around.random_walk(angles).nanmean(-1)

        baseline = field.baseline[targets]
        gain = peaks.responses - baseline

        def normalised(responses: Tensor) -> np.ndarray:
            shares = (responses.movedim(0, -1) - baseline) / gain.where(peaks.stands, torch.nan)
            return shares.movedim(-1, 0).cpu().numpy()

        stimuli, solutions = landscape.stimuli(peaks.points), peaks.solutions.points.nan_to_num(0)
        transformed = Transformed(landscape, peaks.points, targets)
        away, kept = transformed.by_level(peaks.changed)
        curves: Variables = {
            "invariance_curve": (("angle",), invariance := normalised(peaks.path.values)),
            "selectivity_curve": (("angle",), selectivity := normalised(selective.values)),
            "random_curve": (("angle",), normalised(walk)),
            "invariant_set_response": (("sample",), normalised(peaks.solutions.values)),
            "transformation_angle": (("transformation", "level"), away),
            "transformation_response": (("transformation", "level"), normalised(kept)),
            "contrast_response": (("gain",), normalised(transformed.scaled())),
        }
        measured: Variables = {
            "complexity": ((), measures.complexity(stimuli.cpu().numpy())),
            "invariance": ((), measures.invariance(invariance, angles)),
            "selectivity": ((), measures.selectivity(selectivity, angles)),
            "capacity": ((), measures.capacity(solutions.cpu().numpy())),
            "explanation_power": ((), self._explanation_power(field, stimuli)),
        } | transformed.explain(solutions)

        variables = self._optimum(field, targets, peaks.points, peaks.responses)
        is_sure = landscape.margin(peaks.points, targets) <= NOISIEST * gain
        is_ok, status = (peaks.stands & is_sure).cpu().numpy(), variables["status"][1]
        status[(status == "ok") & ~is_ok] = "unconverged"
        for _, values in measured.values():
            values[~is_ok] = np.nan
        for name, axis, found in (
            ("invariant_path", "angle", peaks.path),
            ("selective_path", "angle", selective),
            ("invariant_set", "sample", peaks.solutions),
        ):
            if axis in self._kept:
                variables[name] = ((axis, *IMAGE), landscape.inputs(found.points))
        return variables | measured | curves

    def _explanation_power(self, field: Field, stimuli: Tensor) -> np.ndarray:
        if not self.conditions.natural:
            return np.full(len(stimuli), np.nan)
        directions = unit(stimuli.flatten(1)).cpu()
        natural, window = self.conditions.natural, field.landscape.window
        cosines = natural.map(lambda x: unit(x.flatten(1)) @ directions.T, window, measures.PATCHES)
        return measures.explanation_power(cosines.T.numpy())

    def _coordinates(self) -> dict[str, Any]:
        return {"angle": self.angles} | COORDINATES
