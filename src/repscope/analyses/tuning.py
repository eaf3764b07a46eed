"""How invariant and how selective is each unit, and to what?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from repscope.measures import units as measures
from repscope.models.model import Model
from repscope.presentation.keywords import with_options
from repscope.presentation.selection import Units
from repscope.progress import Progress
from repscope.search.found import Climbed, Found
from repscope.search.paths import ANGLES, SELECTIVE, SET_SIZE, Around, checked_angles
from repscope.search.peaks import Peaks
from repscope.search.problem import Task
from repscope.search.sphere import unit
from repscope.synthesis.base import Batch, Variables, Workload
from repscope.synthesis.bounds import with_bounds
from repscope.synthesis.chunks import collect
from repscope.synthesis.transformed import COORDINATES, Transformed
from repscope.synthesis.units import UnitResponses, UnitSynthesis

# Where noise could hide a path that beats the optimum by more than this, the areas mean little.
NOISIEST = 0.01


@with_options
def tuning(
    model: Model,
    layer: str | None = None,
    units: Units = None,
    *,
    angles: Sequence[float] = ANGLES,
    progress: Progress | None = None,
    **options: Any,
) -> xr.Dataset:
    """Find each unit's optimal stimulus and the paths that leave it, and measure them.

    Parameters
    ----------
    model, layer, units, progress
        As in `optimal`.
    angles
        Where the paths are searched: rising, in radians, up to pi/2.

    Returns
    -------
    xarray.Dataset
        The variables of `optimal`, and these. Responses are normalised: 1 is the optimum's, and 0
        the blank's.

        - ``invariance``, ``selectivity``, ``half_angle``, ``complexity``, ``capacity``,
          ``explanation_power``: the measures, each with bounds such as ``invariance_low``. NaN
          unless ``status`` is "ok".
        - ``invariant_path``, ``selective_path``: stimuli, by ``angle`` in radians.
        - ``invariance_curve``, ``selectivity_curve``: their responses.
        - ``random_curve``: the mean response in eight random directions, or two in a field of over
          50,000 values.
        - ``invariant_set``, ``invariant_set_response``: by sample, 20 separate searches at 0.1 pi.
        - ``invariant_path_stopped`` and the like: why each search stopped. ``stopped`` is of the
          first climb to the optimum, before any path beat it.
        - ``transformation_angle``, ``transformation_response``: by transformation and level, at
          each ``transformation_amount``. NaN where one does not apply.
        - ``explained``, ``unexplained``, ``explained_chance``: the share of the invariant set that
          lies in each transformation's span, outside all of them, and inside all of them by chance.
        - ``contrast_response``: by gain, the response to the optimum times 1/8 to 2.
        - ``reversed_response``: for video, the response to the optimum played backwards.

    Notes
    -----
    The transformations reach up to: shift, the optimum's root-mean-square radius; rotation, 90
    degrees; scale, an octave; phase and hue, 180 degrees; and contrast, which raises each value's
    size to a power from 0.5 to 2. Each has 1, 3, 8, 20, 50 and 100% of its reach, each way. Mirror
    flips left to right (amount 0), or top to bottom (90).

    A span is that of the directions in which a transformation leaves the optimum, at about 0.1 pi.
    A share is the mean squared length, inside a span, of the directions from the optimum to the
    invariant set.
    """
    return collect(Tuning(model, layer, units=units, angles=angles, **options), progress)


class Tuning(UnitSynthesis):
    analysis, recorded, stimuli_each = "tuning", ("angles",), 250
    angles: Sequence[float] = ANGLES

    def _prepare(self) -> list[int]:
        self.angles = checked_angles(self.angles)
        return super()._prepare()

    def _coordinates(self, items: list[int]) -> dict[str, Any]:
        return super()._coordinates(items) | {"angle": self.angles} | COORDINATES

    def _workload(self) -> Workload:
        return super()._workload()._replace(angles=len(self.angles), samples=SET_SIZE)

    def _measure(self, batch: Batch) -> Variables:
        units, angles, targets = UnitResponses(self, batch), self.angles, batch.targets
        landscape, baseline, optima = units.landscape, units.baseline, units.optima()
        points, responses = optima.found
        around = Around(batch.optimiser, landscape, batch.noise, points, targets)

        def changes(centres: Tensor, among: Tensor) -> Found:
            return Transformed(batch, landscape, centres, among).found()

        count = Transformed(batch, landscape, points, targets).count
        peaks = Peaks(around, responses, baseline, angles, changes, count)
        driven = units.exceeds(peaks.values - baseline, points)
        # Both move the optima. One that reached the cap has already taken its finest steps.
        peaks.climb(targets[driven & ~optima.capped], Task.POLISH)
        peaks.settle(targets[driven])
        gain, selective = peaks.values - baseline, Climbed.at(Found.nothing(points, len(angles)))
        walk, half = selective.values.clone(), gain.new_full((len(gain), 2), torch.nan)
        if (rows := peaks.stands).any():
            standing = around.of(rows)
            path = standing.path(SELECTIVE, angles, hints=peaks.guesses.of(rows))
            selective.put(rows, path)
            half[rows] = standing.crossing((baseline + gain / 2)[rows], path.found, angles)
            walk[rows] = standing.random_walk(angles).nanmean(-1)
        # A peak that was still rising was also narrowing.
        half[:, 1] *= 1 + ((peaks.values - optima.earlier_values) / gain).clamp(0, 1)

        def normalised(responses: Tensor) -> np.ndarray:
            shares = (responses.movedim(0, -1) - baseline) / gain.where(peaks.stands, torch.nan)
            return shares.movedim(-1, 0).cpu().numpy()

        transformed = Transformed(batch, landscape, points, targets)
        away, kept = transformed.by_level(peaks.guesses)
        curves: Variables = {
            "invariance_curve": (("angle",), normalised(peaks.path.values)),
            "selectivity_curve": (("angle",), normalised(selective.values)),
            "random_curve": (("angle",), normalised(walk)),
            "invariant_set_response": (("sample",), normalised(peaks.solutions.values)),
            "transformation_angle": (("transformation", "level"), away),
            "transformation_response": (("transformation", "level"), normalised(kept)),
            "contrast_response": (("gain",), normalised(transformed.scaled())),
        }
        if (mapping := self.model.mapping).has_time:
            backwards = batch.presentation.placed(
                batch.presentation.stimuli(points).flip(2), targets
            )
            curves["reversed_response"] = ((), normalised(landscape.score(backwards, targets)))
        stimuli = batch.presentation.stimuli(optima.stages.points)
        high, low = (normalised(path.stages.values) for path in (peaks.path, selective))
        sets = peaks.solutions.stages.points.nan_to_num_(0)
        measured = {
            "complexity": measures.complexity(
                stimuli[:, :, sorted(mapping.shown)].cpu().numpy(), len(batch.axes) - 1
            ),
            "invariance": measures.invariance(high, angles),
            "selectivity": measures.selectivity(low, angles),
            "half_angle": half.cpu().numpy(),
            "capacity": measures.capacity(sets.cpu().numpy()),
            "explanation_power": self._explanation_power(batch, stimuli),
        }
        numbers = with_bounds(batch, measured) | transformed.explain(sets[:, 0])
        units.give_up(driven & ~peaks.stands, "beaten")
        units.give_up(driven & (landscape.margin(points, targets) > NOISIEST * gain), "noise")
        variables = units.variables(points, peaks.values)
        for _, values in numbers.values():
            values[variables["status"][1] != "ok"] = np.nan
        variables |= batch.stimuli("invariant_path", "angle", peaks.path)
        variables |= batch.stimuli("selective_path", "angle", selective)
        variables |= batch.stimuli("invariant_set", "sample", peaks.solutions)
        return variables | numbers | curves

    def _explanation_power(self, batch: Batch, stimuli: Tensor) -> np.ndarray:
        """Of stimuli (unit, k, ...), from natural patches as each unit sees them behind a mask."""
        if not self.settings.images:
            return np.full(stimuli.shape[:2], np.nan)
        masked, stimuli = batch.presentation.space.masked, stimuli.cpu()
        # A mask is its own transpose, so it can be applied to the optima and not to each patch.
        directions = masked(unit(stimuli.flatten(2)).view_as(stimuli)).flatten(0, 1).flatten(1).T
        squares = masked(torch.ones_like(stimuli)).flatten(0, 1).flatten(1).square().T

        def cosines(patches: Tensor) -> Tensor:
            rows = patches.flatten(1)
            return rows @ directions / (rows.square() @ squares).sqrt().clamp_min(1e-30)

        found = self.settings.images.map(cosines, batch.presentation.windows[0], measures.PATCHES)
        return measures.explanation_power(found.T.numpy()).reshape(stimuli.shape[:2])
