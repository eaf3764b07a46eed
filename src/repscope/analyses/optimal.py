"""What drives each unit most?"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from repscope.analyses.chunks import Meter, Progress, collect
from repscope.analyses.conditions import IMAGE, Conditions, Variables, spaced
from repscope.analyses.landscapes import UnitLandscape
from repscope.analyses.natural import Images
from repscope.errors import RepscopeError
from repscope.models.devices import measuring
from repscope.models.inputs import Window
from repscope.models.layers import Position
from repscope.models.model import Model
from repscope.search.effort import Effort
from repscope.search.problem import Optimiser
from repscope.search.sphere import length, unit
from repscope.search.starts import noise_images

Units = Iterable[int] | int | Literal["all"] | None
DEFAULT_UNITS = 32


def optimal(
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
    budget: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Find the stimulus of fixed energy that drives each unit most.

    Parameters
    ----------
    model, layer
        What to measure. The layer is the model's output by default.
    units
        Channel numbers, or "all". By default up to 32, evenly spaced.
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
    effort
        "quick", "standard" or "thorough".
    budget
        Without gradients, the evaluations in one run to an optimum: by default 100 for each value
        of the stimulus. Each run at an angle gets a fifth of it.
    seed
        Fixes the random draws. A unit's do not depend on which others are measured.
    progress
        Called now and then with the units done and the units in all.

    Returns
    -------
    xarray.Dataset
        `optimal`, `window`, `energy`, `response`, `baseline`, `natural_max`, `evaluations`
        and `status`.
    """
    conditions = Conditions(
        model, layer, position=position, space=space, energy=energy, like=like, images=images,
        effort=effort, budget=budget, seed=seed,
    )  # fmt: skip
    return collect(Optimal(conditions, units), progress)


@dataclass
class Field:
    """One window, and how every unit of the layer responds to some stimuli in it."""

    landscape: UnitLandscape
    optimiser: Optimiser
    baseline: Tensor  # (unit)
    noise: Tensor  # points
    noise_responses: Tensor  # (point, unit)
    natural_responses: Tensor  # (patch, unit)


class Optimal:
    """The search for optimal stimuli, a few units at a time."""

    analysis, dimension = "optimal", "unit"
    rows_each = 1  # in the narrowest part of the search

    def __init__(self, conditions: Conditions, units: Units = None) -> None:
        if conditions.site.position == "all":
            raise RepscopeError('A unit has one position: give (row, column), "cls" or "mean".')
        self.conditions = conditions
        self.items = choose_units(units, conditions.site.layer.shape[0])

    def record(self) -> dict[str, Any]:
        return self.conditions.record()

    def chunks(
        self, skip: Collection[int] = (), progress: Progress | None = None
    ) -> Iterator[xr.Dataset]:
        evaluator = self.conditions.evaluator
        by_window = defaultdict(list)
        for number in self.items:
            if number not in skip:
                by_window[evaluator.window(number)].append(number)
        meter = Meter(progress, sum(map(len, by_window.values())))
        for window, units in by_window.items():
            field = self._field(window, meter)
            for targets in self.conditions.batches(units, self.rows_each):
                meter.start(len(targets), self._evaluations_each(window))
                variables = self._measure(field, targets)
                variables["evaluations"] = ((), field.landscape.evaluations(targets))
                yield self.conditions.result(
                    self, variables, unit=targets.tolist(), **self._coordinates()
                )
        meter.start(0, 1)

    def _evaluations_each(self, window: Window) -> float:
        return (1.3 if self.conditions.model.gradients else 2) * self.conditions.run_lengths(
            window
        )[0]

    @measuring()
    def _field(self, window: Window, meter: Meter) -> Field:
        conditions, evaluator = self.conditions, self.conditions.evaluator
        space, device = conditions.space_in(window), conditions.model.device
        energy, repeats = conditions.energy(window), conditions.repeats(window)
        landscape = UnitLandscape(evaluator, window, space, energy, meter.count, repeats)
        images = noise_images(conditions.effort.noise, space.shape, conditions.seed)
        noise = unit(space.points(images.to(device)))
        patches = conditions.natural.batches(window, conditions.effort.patches)
        natural = [evaluator.responses(batch, window, rough=True) for batch in patches]
        baseline = landscape.responses(torch.zeros(1, *space.shape, device=device))[0]
        return Field(
            landscape,
            conditions.optimiser(landscape),
            baseline,
            noise,
            evaluator.responses(landscape.stimuli(noise), window, rough=True),
            torch.cat(natural) if natural else baseline[None][:0],
        )

    def _best_patches(self, field: Field, targets: Tensor) -> Tensor:
        """The natural patch that each unit responds to most."""
        numbers = field.natural_responses[:, targets].nan_to_num(-torch.inf).argmax(0).cpu().numpy()
        return self.conditions.natural.patches(field.landscape.window, numbers).to(targets.device)

    def _search(self, field: Field, targets: Tensor) -> Tensor:
        """Each unit's optimal point, from the best noise images and the best natural patch."""
        count = min(self.conditions.effort.starts, len(field.noise))
        ranked = field.noise_responses[:, targets].nan_to_num(-torch.inf)
        starts = field.noise[ranked.argsort(dim=0, descending=True, stable=True)[:count].T]
        varies = ranked.amax(0) > ranked.amin(0)
        if (stuck := varies & field.landscape.lacks_gradient(starts[:, 0], targets)).any():
            raise self.conditions.evaluator.no_gradient(f"unit {int(targets[stuck][0])}'s is zero")
        if self.conditions.natural:
            patches = field.landscape.space.points(self._best_patches(field, targets))
            starts[:, -1] = torch.where(length(patches) > 0, unit(patches), starts[:, -1])
        return field.optimiser.optimum(starts, targets)

    @measuring()
    def _measure(self, field: Field, targets: Tensor) -> Variables:
        points = self._search(field, targets)
        return self._optimum(field, targets, points, field.landscape.value(points, targets))

    def _optimum(
        self, field: Field, targets: Tensor, points: Tensor, responses: Tensor
    ) -> Variables:
        """The variables that describe each unit's optimum."""
        landscape, count = field.landscape, len(targets)
        natural_max = torch.full_like(responses, torch.nan)
        if self.conditions.natural:
            patches = self._best_patches(field, targets)
            natural_max = landscape.score(landscape.responses(patches), patches, targets)
        driven = self._driven(field, targets, points, responses).cpu().numpy()
        return {
            "optimal": (IMAGE, landscape.inputs(points)),
            "window": (("edge",), np.tile(landscape.window, (count, 1))),
            "energy": ((), np.full(count, landscape.energy)),
            "response": ((), responses),
            "baseline": ((), field.baseline[targets]),
            "natural_max": ((), natural_max),
            "status": ((), np.where(driven, "ok", "silent").astype(object)),
        }

    def _driven(self, field: Field, targets: Tensor, points: Tensor, responses: Tensor) -> Tensor:
        """Whether each response exceeds the blank's by more than rounding and noise."""
        baseline = field.baseline[targets]
        broken = ~(responses.isfinite() & baseline.isfinite())
        if broken.any():
            first = int(broken.int().argmax())
            stimulus = "the blank" if responses[first].isfinite() else "the stimuli searched"
            raise RepscopeError(
                f"Unit {int(targets[first])} of layer {self.conditions.site.layer.name!r} gives "
                f"NaN or infinity for {stimulus}. Look for a division by zero in the model."
            )
        return responses - baseline > 1e-5 * baseline.abs() + field.landscape.margin(
            points, targets
        )

    def _coordinates(self) -> dict[str, Any]:
        return {}


def choose_units(units: Units, count: int) -> list[int]:
    """The numbers of the chosen units, out of `count`."""
    if units is None:
        return spaced(count, DEFAULT_UNITS)
    if isinstance(units, str) and units == "all":
        return list(range(count))
    given: Any = units.tolist() if hasattr(units, "tolist") else units
    chosen = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    numbers: dict[int, None] = {}
    for number in chosen:
        if (
            isinstance(number, bool)
            or not isinstance(number, Integral)
            or not 0 <= int(number) < count
        ):
            raise RepscopeError(f"There is no unit {number!r}: this layer has 0 to {count - 1}.")
        numbers[int(number)] = None
    if not numbers:
        raise RepscopeError("No units were chosen.")
    return list(numbers)
