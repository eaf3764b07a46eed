"""The conditions of a search: its site, space, energy and natural images."""

import math
from dataclasses import asdict
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
import xarray as xr

from repscope.analyses.landscapes import UnitLandscape
from repscope.analyses.natural import Images, NaturalPatches
from repscope.errors import RepscopeError, unknown
from repscope.models.evaluator import Evaluator
from repscope.models.inputs import Window
from repscope.models.layers import Position, site
from repscope.models.model import Model
from repscope.results import settings
from repscope.search.ascent import Ascent
from repscope.search.effort import EFFORTS, Effort, effort_of
from repscope.search.problem import Draws
from repscope.search.spaces import PixelSpace, make_space
from repscope.search.sphere import unit

# Raised whenever the same settings would give other numbers, so that stored work is not reused.
ALGORITHM = 1
SPACES = ("pixel", "natural")
ENERGY_PATCHES = 1000
CALIBRATION_UNITS, DISPLAYABLE = 6, 0.999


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
        seed: int = 0,
    ) -> None:
        if not isinstance(model, Model):
            raise RepscopeError(
                "Make the model with rs.load(name) or rs.Model(module, input_shape)."
            )
        if not isinstance(seed, Integral) or seed < 0:
            raise RepscopeError(f"seed must be a whole number, 0 or more, not {seed!r}.")
        if energy is not None and not (isinstance(energy, Real) and 0 < float(energy) < math.inf):
            raise RepscopeError(f"energy must be a positive number, not {energy!r}.")
        if space is not None and space not in SPACES:
            raise unknown("space", space, SPACES)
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
            "seed": self.seed,
            "algorithm": ALGORITHM,
        }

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
        values = self.model.mapping.frame[0] * window.height * window.width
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
