"""What the searches of single units share: their optima, and the natural images beside those."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models.model import Model
from repscope.presentation.calibration import unit_energy
from repscope.presentation.energy import Energy
from repscope.presentation.fixed_energy import Aperture, aperture
from repscope.presentation.objectives import Objective, Response
from repscope.presentation.screening import TOP
from repscope.presentation.selection import Units
from repscope.search.problem import Found
from repscope.synthesis.base import IMAGE, Batch, Synthesis, Variables, statuses
from repscope.synthesis.starts import Starts, require_finite

ROUNDING = 1e-5  # of the blank's response


class UnitSynthesis(Synthesis):
    stimuli_each = 20

    def __init__(self, model: Model, layer: str | None, units: Units, **options: Any) -> None:
        self._units = units
        super().__init__(model, layer, **options)
        self.starts = Starts(self.evaluator, self.settings, self.screening)

    def _choose(self) -> list[int]:
        if self.evaluator.site.position == "all":
            raise RepscopeError('A unit has one position: give (row, column), "cls" or "mean".')
        return self.screening.choose(self._units)

    def _default_energy(self) -> Energy:
        return unit_energy(self.evaluator, self.settings)

    def aperture(self, item: int) -> Aperture:
        field = self.evaluator.field(item)
        return aperture(self.evaluator, self.settings, field, f"unit {item}", unit=item)

    def _stimuli(self) -> dict[str, int]:
        return {"": 1, "rank": TOP}

    def _runs(self) -> tuple[float, int, int]:
        return 1.3 if self.model.gradients else 2, 0, 0

    def _coordinates(self, items: list[int]) -> dict[str, Any]:
        if not (ids := self.evaluator.site.layer.ids):
            return {}
        kind = object if isinstance(ids[0], str) else np.int64
        return {"unit_id": ("unit", np.array([ids[item] for item in items], kind))}


class UnitResponses:
    """The `landscape` of a batch's responses, with those to the blank and to natural images."""

    def __init__(self, work: UnitSynthesis, batch: Batch) -> None:
        self._work, self._batch, units = work, batch, batch.targets.new_tensor(batch.items)
        self.objective = Response(units)
        self.landscape = batch.landscape(work.evaluator.focused(units), self.objective)
        nothing = torch.zeros_like(batch.presentation.blanks[:1])
        blank = work.evaluator.responses(
            nothing, batch.presentation.windows[0], repeats=batch.repeats
        )
        self.baseline = blank[0, units]
        require_finite(self.landscape, self.baseline, batch.items, "the blank")
        self.natural = work.starts.top_images(batch, self.landscape)

    def starts(self) -> Tensor:
        """Points (unit, start, size): the best noise images, and last the best natural one."""
        return self._work.starts.points(self._batch, self.landscape, self.baseline, self.natural)

    def optima(self, starts: Tensor | None = None, objective: Objective | None = None) -> Found:
        """Each unit's best point, by default for its response, and its response there."""
        batch, climbed = self._batch, replace(self.landscape, objective=objective or self.objective)
        starts = self.starts() if starts is None else starts
        points = batch.optimiser.optimum(climbed, starts, batch.targets)
        return Found(points, self.landscape.value(points, batch.targets))

    def exceeds(self, gains: Tensor, points: Tensor) -> Tensor:
        """Whether each gain over the blank is more than rounding, and than noise at its point."""
        require_finite(self.landscape, gains, self._batch.items, "the stimuli searched")
        margin = self.landscape.margin(points, self._batch.targets)
        return gains > ROUNDING * self.baseline.abs() + margin

    def variables(self, points: Tensor, responses: Tensor) -> Variables:
        """Those that describe each unit's optimum."""
        natural, baseline = self.natural, self.baseline
        driven = self.exceeds(responses - baseline, points)
        natural_max = natural.responses[:, 0] if natural else responses * torch.nan
        # Where no natural image drives a unit, there is nothing to divide by.
        compares = driven & (natural_max - baseline > ROUNDING * baseline.abs())
        ratio = ((responses - baseline) / (natural_max - baseline)).where(compares, torch.nan)
        variables: Variables = {
            "optimal": (IMAGE, self._batch.presentation.inputs(points)),
            "response": ((), responses),
            "baseline": ((), baseline),
            "natural_max": ((), natural_max),
            "natural_ratio": ((), ratio),
            "status": ((), statuses(driven, "silent")),
        }
        if natural:
            variables["natural_response"] = (("rank",), natural.responses)
            variables["natural_source"] = (("rank",), natural.sources)
            if self._work.keeps("rank"):
                shown = self._batch.presentation
                inputs = shown.space.masked(natural.patterns) + shown.blanks[:, None]
                variables["natural_top"] = (("rank", *IMAGE), inputs)
        return variables
