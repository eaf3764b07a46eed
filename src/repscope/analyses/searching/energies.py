"""The energy of a search: the user's, another result's, or that of natural images."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import xarray as xr

from repscope.analyses.searching.apertures import Aperture, Apertures
from repscope.analyses.searching.choosing import spaced
from repscope.analyses.searching.landscapes import UnitLandscape
from repscope.errors import RepscopeError
from repscope.models.evaluator import Evaluator
from repscope.models.inputs import InputMapping, Window
from repscope.results import settings
from repscope.search.ascent import Ascent
from repscope.search.effort import EFFORTS
from repscope.search.problem import Draws
from repscope.search.sphere import unit

if TYPE_CHECKING:
    from repscope.analyses.searching.conditions import Conditions

ENERGY_PATCHES = 1000
CALIBRATION_UNITS, DISPLAYABLE = 6, 0.999


def patch_energy(conditions: "Conditions", window: Window) -> float:
    """The mean length of natural patches."""
    space, device = conditions.space_in(window), conditions.model.device
    norms = conditions.natural.map(
        lambda patches: space.points(patches.to(device)).norm(dim=1), window, ENERGY_PATCHES
    )
    if not norms.any():
        raise RepscopeError("The images are all blank, so they cannot set the energy.")
    # Rounded, so that it does not depend on the device or the number of threads.
    return float(f"{norms.mean():.4g}")


def displayable_contrast(conditions: "Conditions") -> float:
    """The energy per value at which a typical optimum of this layer just fits the display.

    It comes from short searches of fixed units, whatever the units, seed and effort asked for.
    A read-out takes that of the layer under it, as its own units may all be silent on noise.
    """
    evaluator, mapping, layer = (
        conditions.evaluator,
        conditions.model.mapping,
        conditions.site.layer,
    )
    while layer.source:
        layer = layer.source
    if layer is not conditions.site.layer:
        evaluator = Evaluator(conditions.model, replace(conditions.site, layer=layer))
    device, effort = conditions.model.device, EFFORTS["quick"].longer(0.4)
    by_size: dict[tuple[int, ...], dict[int, Window]] = defaultdict(dict)
    for number in spaced(layer.shape[0], CALIBRATION_UNITS):
        window = evaluator.window(number)
        by_size[window[2:]][number] = window
    black, white = torch.from_numpy(mapping.displayable)[:, :, None, None]
    # Half the range each way, if the blank sits at an edge of it.
    least = (white - black) / 4
    contrast, points = float(least.mean()) / 2, {}
    for _ in range(3):
        reaches = []
        for size, windows in by_size.items():
            first, targets = next(iter(windows.values())), torch.tensor([*windows], device=device)
            space, values = conditions.space_in(first), conditions.size(first)
            energy = contrast * math.sqrt(values)
            each = [Aperture(window, None, energy) for window in windows.values()]
            places = Apertures(each, [*windows], mapping, device)
            landscape = UnitLandscape(evaluator, first, space, energy, apertures=places)
            if size not in points:
                points[size] = unit(Draws(0).normal("calibration", targets, values))
            points[size] = Ascent(landscape, effort).optimum(points[size][:, None], targets)
            stimuli, blanks = landscape.stimuli(points[size]).cpu(), places.blanks.cpu()
            below, above = (blanks - black).maximum(least), (white - blanks).maximum(least)
            reach = torch.maximum(stimuli / above, -stimuli / below).flatten(1).numpy()
            reaches += np.quantile(reach, DISPLAYABLE, axis=1).tolist()
        contrast /= float(np.median(reaches))
    return float(f"{contrast:.2g}")


def check_room(aperture: Aperture, mapping: InputMapping) -> None:
    """Refuse an energy that no stimulus inside the value range has."""
    black, white = torch.from_numpy(mapping.displayable)[:, :, None, None]
    blank = aperture.window.of(mapping.blank)
    if ((blank < black) | (blank > white)).any():
        raise RepscopeError("The model's blank lies outside its value range: set blank=.")
    room = torch.maximum(white - blank, blank - black)
    if aperture.mask is not None:
        room = torch.where(aperture.mask > 0, room / aperture.mask, 0)
    if aperture.energy >= (most := float(room.norm())):
        raise RepscopeError(
            f"An energy of {aperture.energy:.4g} does not fit the value range: in a "
            f"{size_name(aperture.window)} window, pure black and white has {most:.4g}. Lower it."
        )


def size_name(window: Any) -> str:
    return f"{window[2]} x {window[3]}"


def borrowed(like: xr.Dataset) -> tuple[dict[str, Any], float | dict[str, float]]:
    """A result's space, and its energy: one, or one for each size of unmasked window."""
    if not isinstance(like, xr.Dataset) or "energy" not in like:
        raise RepscopeError("like= takes a result of optimal, tuning or population.")
    energies, windows = like["energy"].to_numpy().ravel(), like["window"].to_numpy().reshape(-1, 4)
    if len(set(energies)) == 1:
        return settings(like)["space"], float(energies[0])
    if "mask" in like:
        shares = (like["mask"] > 0).sum(["y", "x"]).to_numpy().ravel() / windows[:, 2:].prod(1)
        energies = np.array([float(f"{energy:.9g}") for energy in energies / np.sqrt(shares)])
    sizes = map(size_name, windows)
    return settings(like)["space"], dict(zip(sizes, energies.tolist(), strict=True))
