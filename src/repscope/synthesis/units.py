"""What the searches of single units share: their optima, and the natural images beside those."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models.class_names import first_name
from repscope.presentation.calibration import unit_energy
from repscope.presentation.energy import Energy
from repscope.presentation.fixed_energy import Aperture, aperture
from repscope.presentation.objectives import Objective, Response
from repscope.search.found import Climbed
from repscope.search.problem import Task
from repscope.search.sphere import Sphere
from repscope.synthesis.base import Batch, Synthesis, Variables, Workload, statuses, stopped
from repscope.synthesis.starts import from_natural, from_noise, top_images

ROUNDING = 1e-5  # of the blank's response


class UnitSynthesis(Synthesis):
    stimuli_each = 20

    def _prepare(self) -> list[int]:
        self.faulty: set[int] = set()  # the units that could not be searched
        if self.evaluator.site.position == "all":
            raise RepscopeError('A unit has one position: give (row, column), "cls" or "mean".')
        return self.screening.choose(self.units)

    def _default_energy(self) -> Energy:
        return unit_energy(self.evaluator, self.settings)

    def aperture(self, item: int) -> Aperture:
        field = self.evaluator.field(item)
        return aperture(self.evaluator, self.settings, field, f"unit {item}", unit=item)

    def _branch(self, item: int) -> Any:
        return self.evaluator.branch(item)

    def _workload(self) -> Workload:
        return Workload(1)

    def _coordinates(self, items: list[int]) -> dict[str, Any]:
        if not (ids := self.evaluator.site.layer.ids):
            return {}
        kind = object if isinstance(ids[0], str) else np.int64
        return {"unit_id": ("unit", np.array([ids[item] for item in items], kind))}


class UnitResponses:
    """The `landscape` of a batch's responses, with those to the blank and to natural images."""

    def __init__(self, work: UnitSynthesis, batch: Batch) -> None:
        self._work, self._batch, evaluator, shown = work, batch, work.evaluator, batch.presentation
        self.objective = Response(units := batch.targets.new_tensor(batch.items))
        self.landscape = batch.landscape(evaluator.focused(units), self.objective)
        blank = (0 * shown.blanks[:1], shown.windows[0])
        self.baseline = evaluator.responses(*blank, repeats=batch.repeats)[0, units]
        self._causes = np.full(len(units), "", object)
        self._require_finite(self.baseline, "the blank")
        self.natural = top_images(batch, self.landscape) if batch.work.settings.images else None

    def starts(self) -> Tensor:
        """Points (unit, start, size): the best noise images, and last the best natural one."""
        batch, landscape, targets = self._batch, self.landscape, self._batch.targets
        starts, worst = from_noise(batch)
        if (stuck := landscape.lacks_gradient(starts[:, 0], targets)).any():
            self._require_finite(values := landscape.value(starts[:, 0], targets), "noise")
            # A unit that noise moves, and that has no gradient, is not merely silent.
            stuck &= values > landscape.value(worst, targets)
            error = landscape.evaluator.no_gradient(f"unit {batch.items[0]}'s is zero")
            self._fail(stuck, "no gradient", error)
        if self.natural:
            starts[:, -1] = from_natural(
                batch, landscape, self.baseline, self.natural, starts[:, 0]
            )
        return starts

    def optima(self, starts: Tensor | None = None, objective: Objective | None = None) -> Climbed:
        """Each unit's climb from its starts, by default for its response."""
        batch, climbed = self._batch, replace(self.landscape, objective=objective or self.objective)
        starts = self.starts() if starts is None else starts
        found = batch.optimiser.climb(climbed, Sphere(), starts, batch.targets, Task.OPTIMUM)
        self._stopped = stopped(found)
        return found

    def exceeds(self, gains: Tensor, points: Tensor) -> Tensor:
        """Whether each gain over the blank is more than rounding, and than noise at its point."""
        self._require_finite(gains, "the stimuli searched")
        margin = self.landscape.margin(points, self._batch.targets)
        return gains > ROUNDING * self.baseline.abs() + margin

    def give_up(self, units: Tensor, cause: str) -> None:
        """Mark some units as unconverged. Each keeps its first cause."""
        self._causes[units.cpu().numpy() & (self._causes == "")] = cause

    def variables(
        self, points: Tensor, responses: Tensor, awake: Tensor | None = None
    ) -> Variables:
        """Those that describe each unit's optimum."""
        optima: Variables = {"optimal": (self._batch.axes, self._batch.presentation.inputs(points))}
        return optima | self.summary(points, responses, awake) | {"stopped": ((), self._stopped)}

    def summary(self, points: Tensor, responses: Tensor, awake: Tensor | None = None) -> Variables:
        """Responses beside natural images'. By default a unit is `awake` if it is driven."""
        natural, baseline = self.natural, self.baseline
        driven = self.exceeds(responses - baseline, points)
        natural_max = natural.responses[:, 0] if natural else responses * torch.nan
        # Where no natural image drives a unit, there is nothing to divide by.
        compares = driven & (natural_max - baseline > ROUNDING * baseline.abs())
        ratio = ((responses - baseline) / (natural_max - baseline)).where(compares, torch.nan)
        status = statuses(driven if awake is None else awake, "silent")
        variables: Variables = {
            "response": ((), responses),
            "baseline": ((), baseline),
            "natural_max": ((), natural_max),
            "natural_ratio": ((), ratio),
            "status": ((), np.where(self._causes == "", status, "unconverged")),
            "cause": ((), self._causes),
        }
        if names := self.landscape.evaluator.site.layer.names:
            # No coordinate, which a concatenation would need every other layer to have too.
            own = [first_name(names[item]) for item in self._batch.items]
            variables["unit_name"] = ((), np.array(own, object))
        if natural:
            variables["natural_response"] = (("rank",), natural.responses)
            variables["natural_source"] = (("rank",), natural.sources)
            if self._batch.work.keeps("rank"):
                shown = self._batch.presentation
                inputs = shown.space.masked(natural.patterns) + shown.blanks[:, None]
                variables["natural_top"] = (("rank", *self._batch.axes), inputs)
        return variables

    def _require_finite(self, responses: Tensor, shown: str) -> None:
        unit, layer = self._batch.items[0], self.landscape.evaluator.site.layer
        error = RepscopeError(
            f"Unit {unit} of layer {layer.name!r} gives NaN or infinity for {shown}. Look for a "
            "division by zero in the model."
        )
        self._fail(~responses.isfinite(), "not finite", error)

    def _fail(self, units: Tensor, cause: str, error: RepscopeError) -> None:
        """Give up on some units. It is an error only once all that were asked for have failed."""
        self.give_up(units, cause)
        self._work.faulty.update(compress(self._batch.items, units.tolist()))
        if len(self._work.faulty) == len(self._work.items):
            raise error
