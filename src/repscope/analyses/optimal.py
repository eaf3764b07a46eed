"""What drives each unit most?"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from repscope.analyses.chunks import Meter, Progress, collect
from repscope.analyses.searching.apertures import Aperture
from repscope.analyses.searching.choosing import Units
from repscope.analyses.searching.conditions import IMAGE, Conditions, Variables
from repscope.analyses.searching.energies import size_name
from repscope.analyses.searching.keeping import KEEP, kept_dimensions
from repscope.analyses.searching.landscapes import UnitLandscape
from repscope.analyses.searching.options import Options
from repscope.analyses.searching.screening import TOP
from repscope.analyses.searching.starting import Favourites, Starts, require_finite
from repscope.errors import RepscopeError
from repscope.models.devices import measuring
from repscope.models.inputs import Window
from repscope.models.model import Model
from repscope.search.limits import NoRoom
from repscope.search.problem import Optimiser


def optimal(
    model: Model,
    layer: str | None = None,
    units: Units = None,
    *,
    keep: str = "all",
    progress: Progress | None = None,
    **conditions: Unpack[Options],
) -> xr.Dataset:
    """Find the stimulus of fixed energy that drives each unit most.

    Parameters
    ----------
    model, layer
        What to measure. The layer is the model's output by default.
    units
        Channel numbers, the model's `unit_ids`, "all", or `MostActive(count)` on the `images`.
        By default up to 32, evenly spaced. Whole numbers that could be ids or channel numbers
        must come as `Ids` or `Numbers`.
    position
        (row, column), "cls" or "mean". By default the centre.
    space
        "pixel" searches the input values, as the paper does. "natural" favours the spectrum and
        colours of photographs, and is the default for a model with `mean` and `std`.
    energy
        The length of a stimulus in that space, measured from the blank.
    like
        A result whose space and energy to reuse, so that the two can be compared.
    images
        Natural images: a folder, or an array of inputs. By default some bundled photographs.
    mask
        Where stimuli may differ from the blank, from 0 to 1: a (y, x) array or an image file, a
        (unit, y, x) array for the whole layer, or {unit: mask}, by id if there are ids.
    in_range
        Hold every stimulus between the model's black and white. This searches pixel space.
    effort
        "quick", "standard" (the default) or "thorough".
    budget
        Without gradients, the evaluations in one run to an optimum: by default 100 for each value
        of the stimulus. Each run at an angle gets a fifth of it.
    seed
        Fixes the random draws: 0 by default. A unit's do not depend on which others are measured.
    keep
        "optimal" leaves out the pictures of each unit's top natural images.
    progress
        Called now and then with the units done and the units in all.

    Returns
    -------
    xarray.Dataset
        `optimal`, `window`, `energy`, `response`, `baseline`, `evaluations` and `status`; and
        `natural_max`, `natural_ratio`, `natural_top`, `natural_response` and `natural_source`.
    """
    return collect(Optimal(Conditions(model, layer, **conditions), units, keep), progress)


@dataclass
class Field:
    """A batch of units, each at its own place, whose windows have one size."""

    landscape: UnitLandscape
    optimiser: Optimiser
    apertures: list[Aperture]
    baseline: Tensor  # of every unit of the layer
    natural: Favourites | None


class Optimal:
    """The search for optimal stimuli, a few units at a time."""

    analysis, dimension = "optimal", "unit"
    stimuli_each = 20  # about how many a unit holds at once

    def __init__(self, conditions: Conditions, units: Units = None, keep: str = "all") -> None:
        if conditions.site.position == "all":
            raise RepscopeError('A unit has one position: give (row, column), "cls" or "mean".')
        self.conditions, self.keep = conditions, keep
        self.items = conditions.choose(units)
        self._starts = Starts(conditions)
        size = conditions.size(conditions.evaluator.window(self.items[0]))
        kept_dimensions(keep, {"rank": TOP}, 1, len(self.items), max(size, 2))

    def record(self) -> dict[str, Any]:
        return self.conditions.record() | {"keep": self.keep}

    def chunks(
        self, skip: Collection[int] = (), progress: Progress | None = None
    ) -> Iterator[xr.Dataset]:
        todo = [number for number in self.items if number not in skip]
        meter = Meter(progress, len(todo))
        for apertures in self._by_size(todo):
            window = next(iter(apertures.values())).window
            for targets in self.conditions.batches(list(apertures), window, self.stimuli_each):
                field = self._field({n: apertures[n] for n in targets.tolist()}, targets, meter)
                meter.start(len(targets), self._evaluations_each(field.landscape.window))
                try:
                    variables = self._measure(field, targets)
                except NoRoom as error:
                    shown = ", ".join(map(str, targets[:8].tolist()))
                    where = f"The windows of units {shown} are {size_name(window)}."
                    raise RepscopeError(f"{error} {where}") from None
                variables["evaluations"] = ((), field.landscape.evaluations(targets))
                yield self.conditions.result(
                    self, variables, unit=targets.tolist(), **self._coordinates()
                )
        meter.start(0, 1)

    @measuring()
    def _by_size(self, numbers: list[int]) -> list[dict[int, Aperture]]:
        """The units' apertures, in groups that can share a batch wherever their windows lie."""
        groups: dict[tuple[int, ...], dict[int, Aperture]] = defaultdict(dict)
        for number in numbers:
            aperture = self.conditions.aperture(self.conditions.evaluator.window(number), number)
            groups[aperture.window[2:]][number] = aperture
        return list(groups.values())

    def _evaluations_each(self, window: Window) -> float:
        climb = self.conditions.run_lengths(window)[0]
        return (1.3 if self.conditions.model.gradients else 2) * climb

    @measuring()
    def _field(self, apertures: dict[int, Aperture], targets: Tensor, meter: Meter) -> Field:
        conditions = self.conditions
        landscape = conditions.landscape(UnitLandscape, apertures, meter)
        nothing = torch.zeros(1, *landscape.space.shape, device=targets.device)
        baseline = landscape.responses(nothing, targets[:1])[0]
        require_finite(landscape, baseline[targets], targets, "the blank")
        return Field(
            landscape,
            conditions.optimiser(landscape),
            list(apertures.values()),
            baseline,
            self._starts.favourites(landscape, apertures, targets) if conditions.natural else None,
        )

    def _search(self, field: Field, targets: Tensor) -> Tensor:
        """Each unit's optimal point, from the best noise images and the best natural one."""
        starts = self._starts.from_noise(field.landscape, field.apertures, targets)
        if field.natural:
            starts[:, -1] = self._starts.from_natural(
                field.landscape, field.natural, targets, field.baseline[targets], starts[:, 0]
            )
        return field.optimiser.optimum(starts, targets)

    @measuring()
    def _measure(self, field: Field, targets: Tensor) -> Variables:
        points = self._search(field, targets)
        return self._optimum(field, targets, points, field.landscape.value(points, targets))

    def _optimum(
        self, field: Field, targets: Tensor, points: Tensor, responses: Tensor
    ) -> Variables:
        """The variables that describe each unit's optimum."""
        windows, masks, energies = zip(*field.apertures, strict=True)
        driven, baseline = self._driven(field, targets, points, responses), field.baseline[targets]
        natural_max = field.natural.responses[:, 0] if field.natural else responses * torch.nan
        # Where no natural image drives a unit, there is nothing to divide by.
        compares = driven & (natural_max - baseline > 1e-5 * baseline.abs())
        ratio = ((responses - baseline) / (natural_max - baseline)).where(compares, torch.nan)
        variables: Variables = {
            "optimal": (IMAGE, field.landscape.inputs(points)),
            "window": (("edge",), np.array(windows)),
            "energy": ((), np.array(energies)),
            "response": ((), responses),
            "baseline": ((), baseline),
            "natural_max": ((), natural_max),
            "natural_ratio": ((), ratio),
            "status": ((), np.where(driven.cpu().numpy(), "ok", "silent").astype(object)),
        }
        if self.conditions.masks:
            variables["mask"] = (("y", "x"), torch.stack(masks))
        if field.natural:
            variables["natural_response"] = (("rank",), field.natural.responses)
            variables["natural_source"] = (("rank",), field.natural.sources)
            if "rank" in KEEP[self.keep]:
                variables["natural_top"] = (("rank", *IMAGE), field.natural.inputs)
        return variables

    def _driven(self, field: Field, targets: Tensor, points: Tensor, responses: Tensor) -> Tensor:
        """Whether each response exceeds the blank's by more than rounding and noise."""
        landscape, baseline = field.landscape, field.baseline[targets]
        require_finite(landscape, responses, targets, "the stimuli searched")
        return responses - baseline > 1e-5 * baseline.abs() + landscape.margin(points, targets)

    def _coordinates(self) -> dict[str, Any]:
        return {}
