"""The conditions of a search: its site, space, energy and natural images."""

import math
from dataclasses import asdict
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from repscope.analyses.chunks import Chunked, Meter
from repscope.analyses.searching.apertures import Aperture, Apertures
from repscope.analyses.searching.choosing import MostActive, Units, choose_units
from repscope.analyses.searching.energies import (
    borrowed,
    check_room,
    displayable_contrast,
    patch_energy,
    size_name,
)
from repscope.analyses.searching.landscapes import Landscape, UnitLandscape
from repscope.analyses.searching.masks import Mask, Masks
from repscope.analyses.searching.natural import Images, NaturalPatches
from repscope.analyses.searching.screening import Screening
from repscope.errors import RepscopeError, unknown
from repscope.models import devices
from repscope.models.devices import measuring
from repscope.models.evaluator import Evaluator
from repscope.models.inputs import Window
from repscope.models.layers import Position, site
from repscope.models.model import Model, checked_model
from repscope.results import stamp
from repscope.search.ascent import Ascent
from repscope.search.effort import Effort, effort_of
from repscope.search.evolution import BUDGET, RING_SHARE, Evolution
from repscope.search.paths import path_runs
from repscope.search.problem import Draws, Optimiser
from repscope.search.spaces import PixelSpace, make_space

# Raised whenever the same settings would give other numbers, so that stored work is not reused.
ALGORITHM = 4
SPACES = ("pixel", "natural")
LEAST_BUDGET = 500

IMAGE = ("channel", "y", "x")
Variables = dict[str, tuple[tuple[str, ...], Any]]  # dimensions after the first, and the data
Kind = TypeVar("Kind", bound=Landscape)


class Conditions:
    """What `optimal`, `tuning` and `population` share. See `optimal` for the parameters."""

    def __init__(
        self,
        model: Model,
        layer: str | None = None,
        *,
        position: Position = None,
        space: str | None = None,
        energy: float | None = None,
        like: xr.Dataset | None = None,
        images: Images = None,
        mask: Mask = None,
        in_range: bool = False,
        effort: str | Effort = "standard",
        budget: int | None = None,
        seed: int = 0,
    ) -> None:
        checked_model(model)
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise RepscopeError(f"seed must be a whole number, 0 or more, not {seed!r}.")
        if energy is not None and not (
            isinstance(energy, int | float | np.number) and 0 < float(energy) < math.inf
        ):
            raise RepscopeError(f"energy must be a positive number, not {energy!r}.")
        if space is not None and space not in SPACES:
            raise unknown("space", space, SPACES)
        if budget is not None and model.gradients:
            raise RepscopeError("budget is for a model with gradients=False: set effort instead.")
        if budget is not None and not (
            isinstance(budget, int | np.integer) and budget >= LEAST_BUDGET
        ):
            raise RepscopeError(f"budget must be {LEAST_BUDGET} evaluations or more, not {budget}.")
        self.budget = budget
        self.model, self.seed, self.effort = model, int(seed), effort_of(effort)
        self.site = site(model.layer(layer), position)
        self.draws = Draws(self.seed)
        self.natural = NaturalPatches(model.mapping, images, model.preprocess)
        self.masks = None if mask is None else Masks(mask, self.site.layer, model.mapping)
        self.in_range = bool(in_range)
        self._energy: float | dict[str, float] | None = None if energy is None else float(energy)
        is_normalised = model.mapping.mean is not None and model.mapping.takes_pictures
        default = "natural" if is_normalised and model.gradients and not in_range else "pixel"
        self.space = make_space((1, 1, 1), space or default).record()
        if like is not None:
            if space is not None or energy is not None:
                raise RepscopeError("like= sets the space and the energy: leave those two out.")
            self.space, self._energy = borrowed(like)
        if in_range and model.mapping.mean is None and model.mapping.value_range is None:
            raise RepscopeError("in_range needs a model with a value_range, or a mean and std.")
        if in_range and self.space["name"] != "pixel":
            raise RepscopeError('in_range limits each pixel, so it needs space="pixel".')
        self._patch_norms: dict[Window, float] = {}
        self._blank_is_flat = bool((model.mapping.blank == model.mapping.blank[:, :1, :1]).all())

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.model, self.site)

    @cached_property
    def screening(self) -> Screening:
        return Screening(self.evaluator, self.natural, self.effort.patches)

    @measuring()
    def choose(self, units: Units) -> list[int]:
        """The numbers of the chosen units."""
        if isinstance(units, MostActive):
            return self.screening.most_active(units.count)
        return choose_units(units, self.site.layer)

    def record(self) -> dict[str, Any]:
        """The settings that decide a result."""
        return {
            "model": self.model.record(),
            "layer": self.site.layer.name,
            "depth": self.site.layer.depth,
            "position": self.site.position,
            "space": self.space,
            "energy": self._energy,
            "images": self.natural.record,
            "preprocessed": self.natural.preprocessed,
            "mask": self.masks and self.masks.record,
            "in_range": self.in_range,
            "effort": asdict(self.effort),
            "budget": self.budget,
            "seed": self.seed,
            "algorithm": ALGORITHM,
        }

    def optimiser(self, landscape: Landscape) -> Optimiser:
        if self.model.gradients:
            return Ascent(landscape, self.effort)
        return Evolution(landscape, self._budget(landscape.window), self.evaluator.is_noisy)

    @measuring()
    def batches(self, items: list[int], window: Window, stimuli_each: int) -> list[Tensor]:
        """Items in even groups that just fill a batch, so that finished ones are stored early."""
        fitting = devices.room(self.model.device) // (4 * stimuli_each * self.size(window))
        # Without gradients an item is slow, and a generation already fills a batch.
        at_once = max(min(self.evaluator.batch_size, fitting), 1) if self.model.gradients else 1
        targets = torch.tensor(items, device=self.model.device)
        return list(targets.tensor_split(math.ceil(len(items) / at_once)))

    def run_lengths(self, window: Window) -> tuple[float, float, float]:
        """About how many evaluations reach an optimum, an angle of both paths, and one sample."""
        runs = path_runs(self.size(window))
        if not self.model.gradients:
            budget = self._budget(window)
            return budget, 2 * runs * RING_SHARE * budget, RING_SHARE * budget
        effort = self.effort
        angle = runs * (effort.invariant_steps + effort.selective_steps)
        return effort.steps, angle, effort.sample_steps

    def repeats(self, window: Window) -> int:
        """The evaluations behind each reported response."""
        return max(self._budget(window) // 10, 100) if self.evaluator.is_noisy else 1

    def _budget(self, window: Window) -> int:
        return self.budget or max(BUDGET * self.size(window), LEAST_BUDGET)

    def size(self, window: Window) -> int:
        """The number of values in a stimulus."""
        return self.model.mapping.frame[0] * window.height * window.width

    def result(self, work: Chunked, variables: Variables, **coordinates: Any) -> xr.Dataset:
        """A chunk of a result, from variables that have a row for each item."""
        arrays = {
            name: (
                (work.dimension, *axes),
                data.cpu().numpy() if isinstance(data, Tensor) else data,
            )
            for name, (axes, data) in variables.items()
        }
        layer = self.site.layer
        coordinates |= {"model": self.model.name, "layer": layer.name, "depth": layer.depth}
        if layer.ids and work.dimension == "unit":
            ids = [layer.ids[number] for number in coordinates["unit"]]
            is_text = isinstance(ids[0], str)
            coordinates["unit_id"] = ("unit", np.array(ids, object if is_text else np.int64))
        dataset = xr.Dataset(arrays, coordinates | {"edge": list(Window._fields)})
        # Numbered, so that results with other windows can be aligned.
        dataset = dataset.assign_coords({axis: range(dataset.sizes[axis]) for axis in ("y", "x")})
        return stamp(dataset, work.analysis, work.record()).assign_attrs(
            evaluator=self.evaluator.method,
            precision=self.evaluator.precisions[-1],
            device=self.model.device.type,
        )

    def space_in(self, window: Window) -> PixelSpace:
        shape = (self.model.mapping.frame[0], window.height, window.width)
        return make_space(shape, device=self.model.device, **self.space)

    def energy(self, window: Window, calibrated: bool = True) -> float:
        """The length of every point searched in a window without a mask.

        Unless the user set it, this is the mean length of natural patches. In the natural space,
        optimal stimuli would then leave the displayable range, so they take a `calibrated` one.
        """
        if isinstance(self._energy, dict):
            if (size := size_name(window)) not in self._energy:
                raise RepscopeError(f"like= has several energies, and none for a {size} window.")
            return self._energy[size]
        if self._energy is not None:
            return self._energy
        calibrated &= self.space["name"] == "natural" and self.model.gradients
        if calibrated and self.natural:
            return self._contrast * math.sqrt(self.size(window))
        return self.natural_energy(window)

    def natural_energy(self, window: Window) -> float:
        """The mean length of natural patches, or without any the square root of their size."""
        if not self.natural:
            return math.sqrt(self.size(window))
        if self._blank_is_flat:
            window = window._replace(top=0, left=0)
        if window not in self._patch_norms:
            self._patch_norms[window] = patch_energy(self, window)
        return self._patch_norms[window]

    @cached_property
    def _contrast(self) -> float:
        return displayable_contrast(self)

    def aperture(
        self, field: Window, number: int | None = None, calibrated: bool = True
    ) -> Aperture:
        """Where, in a receptive field, a unit's stimuli go. With no number, a population's."""
        window, mask = field, None
        if self.masks:
            # A unit whose field the mask misses is still measured, and is then silent.
            window, mask = self.masks.within(number, field, self.evaluator.window())
        energy = self.energy(window, calibrated)
        if mask is not None and not isinstance(self._energy, float):
            energy *= math.sqrt(int(mask.count_nonzero()) / mask.numel())
        aperture = Aperture(window, mask, energy)
        if self.in_range:
            check_room(aperture, self.model.mapping)
        return aperture

    def landscape(
        self, kind: type[Kind], apertures: dict[int, Aperture], meter: Meter, **own: Any
    ) -> Kind:
        """The landscape of some targets whose apertures have one size."""
        model, (first, *_) = self.model, apertures.values()
        places = Apertures([*apertures.values()], [*apertures], model.mapping, model.device)
        evaluator = self.evaluator
        if kind is UnitLandscape:
            evaluator = evaluator.focused([*apertures])
        return kind(
            evaluator, first.window, self.space_in(first.window), first.energy, meter.count,
            self.repeats(first.window), apertures=places, in_range=self.in_range, **own,
        )  # fmt: skip
