"""The conditions of a search: its site, space, energy and natural images."""

import math
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from repscope.analyses.chunks import Chunked
from repscope.analyses.landscapes import Landscape, UnitLandscape
from repscope.analyses.natural import Images, NaturalPatches
from repscope.errors import RepscopeError, unknown
from repscope.models.devices import measuring
from repscope.models.evaluator import Evaluator
from repscope.models.inputs import Window
from repscope.models.layers import Position, site
from repscope.models.model import Model
from repscope.results import settings, stamp
from repscope.search.ascent import Ascent
from repscope.search.effort import EFFORTS, Effort, effort_of
from repscope.search.evolution import BUDGET, RING_SHARE, Evolution
from repscope.search.problem import Draws, Optimiser
from repscope.search.spaces import PixelSpace, make_space
from repscope.search.sphere import unit

# Raised whenever the same settings would give other numbers, so that stored work is not reused.
ALGORITHM = 2
SPACES = ("pixel", "natural")
ENERGY_PATCHES = 1000
LEAST_BUDGET = 500
CALIBRATION_UNITS, DISPLAYABLE = 6, 0.999

IMAGE = ("channel", "y", "x")
Variables = dict[str, tuple[tuple[str, ...], Any]]  # dimensions after the first, and the data


def spaced(count: int, most: int) -> list[int]:
    """Up to `most` evenly spaced indices below `count`."""
    return (np.arange(min(count, most)) * count // min(count, most)).tolist()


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
        effort: str | Effort = "standard",
        budget: int | None = None,
        seed: int = 0,
    ) -> None:
        if not isinstance(model, Model):
            raise RepscopeError(
                "Make the model with rs.load(name) or rs.Model(module, input_shape)."
            )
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
        self.natural = NaturalPatches(model.mapping, images)
        self._energy: float | dict[str, float] | None = None if energy is None else float(energy)
        is_normalised = model.mapping.mean is not None and model.mapping.takes_pictures
        default = "natural" if is_normalised and model.gradients else "pixel"
        self.space = make_space((1, 1, 1), space or default).record()
        if like is not None:
            if space is not None or energy is not None:
                raise RepscopeError("like= sets the space and the energy: leave those two out.")
            self.space, self._energy = _borrowed(like)
        self._patch_norms: dict[Window, float] = {}

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.model, self.site)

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
    def batches(self, items: list[int], rows_each: int) -> list[Tensor]:
        """Items in even groups that just fill a batch, so that finished ones are stored early."""
        # Without gradients an item is slow, and a generation already fills a batch.
        at_once = math.ceil(self.evaluator.batch_size / rows_each) if self.model.gradients else 1
        targets = torch.tensor(items, device=self.model.device)
        return list(targets.tensor_split(math.ceil(len(items) / at_once)))

    def run_lengths(self, window: Window) -> tuple[float, float, float]:
        """About how many evaluations reach an optimum, an angle of both paths, and one sample."""
        if not self.model.gradients:
            budget = self._budget(window)
            return budget, 2 * RING_SHARE * budget, RING_SHARE * budget
        effort = self.effort
        return effort.steps, effort.invariant_steps + effort.selective_steps, effort.sample_steps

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
        dataset = xr.Dataset(arrays, coordinates | {"edge": list(Window._fields)})
        # Numbered, so that results with other windows can be aligned.
        dataset = dataset.assign_coords({axis: range(dataset.sizes[axis]) for axis in ("y", "x")})
        return stamp(dataset, work.analysis, work.record()).assign_attrs(
            evaluator=self.evaluator.method,
            precision=self.evaluator.precision,
            device=self.model.device.type,
        )

    def space_in(self, window: Window) -> PixelSpace:
        shape = (self.model.mapping.frame[0], window.height, window.width)
        return make_space(shape, device=self.model.device, **self.space)

    def energy(self, window: Window, calibrated: bool = True) -> float:
        """The length of every point searched in a window.

        Unless the user set it, this is the mean length of natural patches. In the natural space,
        optimal stimuli would then leave the displayable range, so they take a `calibrated` one.
        """
        if isinstance(self._energy, dict):
            if (size := _size(*window[2:])) not in self._energy:
                raise RepscopeError(f"like= has several energies, and none for a {size} window.")
            return self._energy[size]
        if self._energy is not None:
            return self._energy
        values = self.size(window)
        if not self.natural:
            return math.sqrt(values)
        if calibrated and self.space["name"] == "natural" and self.model.gradients:
            return self._displayable_contrast * math.sqrt(values)
        if window not in self._patch_norms:
            space, device = self.space_in(window), self.model.device
            batches = self.natural.batches(window, ENERGY_PATCHES)
            norms = torch.cat([space.points(batch.to(device)).norm(dim=1) for batch in batches])
            if not norms.any():
                raise RepscopeError("The images are all blank, so they cannot set the energy.")
            # Rounded, so that it does not depend on the device or the number of threads.
            self._patch_norms[window] = float(f"{norms.mean():.4g}")
        return self._patch_norms[window]

    @cached_property
    def _displayable_contrast(self) -> float:
        """The energy per value at which a typical optimum of this layer just fits the display.

        It comes from short searches of fixed units, whatever the units, seed and effort asked for.
        """
        window, mapping = self.evaluator.window(), self.model.mapping
        space = self.space_in(window)
        size = math.prod(space.shape)
        units = spaced(self.site.layer.shape[0], CALIBRATION_UNITS)
        targets = torch.tensor(units, device=self.model.device)
        points = unit(Draws(0).normal("calibration", targets, size))
        black, white = torch.from_numpy(mapping.displayable)[:, :, None, None]
        blank = window.of(mapping.blank)
        # Half the range each way, if the blank sits at an edge of it.
        least = (white - black) / 4
        below, above = torch.maximum(blank - black, least), torch.maximum(white - blank, least)
        contrast = float(least.mean()) / 2
        for _ in range(3):
            landscape = UnitLandscape(self.evaluator, window, space, contrast * math.sqrt(size))
            points = Ascent(landscape, EFFORTS["quick"].longer(0.4)).optimum(
                points[:, None], targets
            )
            stimuli = landscape.stimuli(points).cpu()
            reach = torch.maximum(stimuli / above, -stimuli / below).flatten(1).numpy()
            contrast /= float(np.median(np.quantile(reach, DISPLAYABLE, axis=1)))
        return float(f"{contrast:.2g}")


def _size(height: int, width: int) -> str:
    return f"{height} x {width}"


def _borrowed(like: xr.Dataset) -> tuple[dict[str, Any], float | dict[str, float]]:
    """A result's space, and its energy: one, or one for each size of window."""
    if not isinstance(like, xr.Dataset) or "energy" not in like:
        raise RepscopeError("like= takes a result of optimal, tuning or population.")
    energies = like["energy"].to_numpy().ravel().tolist()
    if len(set(energies)) == 1:
        return settings(like)["space"], energies[0]
    sizes = (_size(*window[2:]) for window in like["window"].to_numpy().reshape(-1, 4))
    return settings(like)["space"], dict(zip(sizes, energies, strict=True))
