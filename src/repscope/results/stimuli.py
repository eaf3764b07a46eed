"""The stimuli in a result."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from repscope.errors import RepscopeError, unknown
from repscope.models.ranges import displayable, shown_channels
from repscope.results.catalogue import SEARCHES
from repscope.results.provenance import settings

# Each variable of stimuli, with their angle from the optimum or reference, or where that is stored.
KINDS: dict[str, float | str] = {
    "optimal": 0.0,
    "stimulus": 0.0,
    "picture": math.nan,
    "invariant_path": "angle",
    "selective_path": "angle",
    "invariant_set": 0.1 * math.pi,
    "selective_set": 0.1 * math.pi,
    "diverse_set": "diverse_set_angle",
    "inversion": math.nan,
    "natural_top": math.nan,
}


def stimulus_axes(sides: int) -> tuple[str, ...]:
    """The dimensions of a stimulus that has so many besides its channels."""
    return ("channel", *("t", "y", "x")[-sides:])


def edges(sides: int) -> list[str]:
    """The names of a window's corner, and then of its size."""
    return [*("start", "top", "left")[-sides:], *("frames", "height", "width")[-sides:]]


def boxes(result: xr.Dataset) -> list[tuple[slice, ...]]:
    """Each unit's or reference's window, along each axis of the input after its channels."""
    windows = result["window"].to_numpy().astype(int).reshape(len(result["window"]), 2, -1)
    return [tuple(map(slice, corner, corner + size)) for corner, size in windows]


def unpadded(box: tuple[slice, ...]) -> tuple[Any, ...]:
    """The index of a window's stimulus, in an array that is padded to the largest."""
    return (..., *(slice(side.stop - side.start) for side in box))


def shown(result: xr.Dataset) -> list[int]:
    """The channels that are red, green and blue, or else all that a stimulus changes."""
    model = settings(result)["model"]
    count = len(model["blank"])
    return shown_channels(count, model.get("channel_order"), model.get("fixed_channels"))


def each_channel(values: Any, result: xr.Dataset) -> np.ndarray:
    """Values (..., channel), to broadcast against the result's stimuli."""
    values = np.asarray(values, np.float32)
    return values.reshape(*values.shape, *[1] * (result.sizes["edge"] // 2))


def limits(result: xr.Dataset) -> np.ndarray:
    """The input values of black and white, in that form."""
    model = settings(result)["model"]
    ends = displayable(model["mean"], model["std"], model["value_range"])
    return each_channel(np.broadcast_to(ends, (2, len(model["blank"]))), result)


def blanks(result: xr.Dataset) -> list[np.ndarray]:
    """What lies behind each window."""
    blank = np.asarray(settings(result)["model"]["blank"], np.float32)
    return [
        each_channel(blank, result) if blank.ndim == 1 else blank[:, *box] for box in boxes(result)
    ]


def _in_windows(result: xr.Dataset, variable: str, rows: Iterable[int]) -> Iterator[np.ndarray]:
    """Some rows' stimuli as the model takes them. Only a `picture` is stored as RGB from 0 to 1."""
    stored, windows = result[variable].to_numpy(), boxes(result)
    for row in rows:
        stimuli = stored[row][unpadded(windows[row])]
        if variable == "picture":
            (black, white), channels = limits(result), shown(result)
            inputs = blanks(result)[row] + np.zeros_like(stimuli[:1])
            inputs[channels] = black[channels] + (white - black)[channels] * stimuli
            stimuli = inputs
        yield stimuli


def departures(result: xr.Dataset, variable: str) -> Iterator[np.ndarray]:
    """Each unit's or reference's stimuli, cut to its window, as differences from the blank."""
    behind = blanks(result)
    return map(np.subtract, _in_windows(result, variable, range(len(behind))), behind)


def listing(result: xr.Dataset, kinds: Iterable[str] | str | None = None) -> pd.DataFrame:
    """A line for each stimulus: its `row` in the result, `kind`, `index` and `angle`.

    A silent unit's stimuli mean nothing, and are left out. So are paths that were never searched.
    """
    if not isinstance(result, xr.Dataset) or result.attrs.get("analysis") not in SEARCHES:
        raise RepscopeError(f"Only a result of {', '.join(SEARCHES)} holds stimuli.")
    if result["window"].ndim != 2:
        raise RepscopeError(
            "Give one model's and one layer's result, with its units or references as a dimension: "
            "select with a list, as in result.sel(unit=[3])."
        )
    stored = [kind for kind in KINDS if kind in result]
    chosen = stored if kinds is None else [kinds] if isinstance(kinds, str) else list(kinds)
    parts = []
    for kind in dict.fromkeys(chosen):
        if kind not in stored:
            raise unknown("stored kind of stimulus", kind, stored)
        corners = corners_of(result, kind).to_numpy().reshape(len(result["window"]), -1)
        is_awake = (result["status"] != "silent").to_numpy()[:, None]
        rows, indices = np.nonzero(~np.isnan(corners) & is_awake)
        angle = KINDS[kind]
        angles = np.broadcast_to(result[angle] if isinstance(angle, str) else angle, corners.shape)
        columns = {"row": rows, "kind": kind, "index": indices, "angle": angles[rows, indices]}
        parts.append(pd.DataFrame(columns))
    if not sum(map(len, parts)):
        raise RepscopeError("There are no stimuli to show: the units are silent or unconverged.")
    return pd.concat(parts).sort_values("row", kind="stable", ignore_index=True)


def corners_of(result: xr.Dataset, kind: str) -> xr.DataArray:
    """One value of each stimulus of that kind."""
    return result[kind].isel(dict.fromkeys(stimulus_axes(result.sizes["edge"] // 2), 0), drop=True)


def frames(result: xr.Dataset, lines: pd.DataFrame, blank: np.ndarray) -> np.ndarray:
    """Some lines of a `listing`, each at its window in a `blank` frame."""
    inputs, windows = np.repeat(blank[None], len(lines), 0), boxes(result)
    for kind, own in lines.reset_index(drop=True).groupby("kind"):
        found = _in_windows(result, str(kind), own["row"])
        for line, row, index, stimuli in zip(
            own.index, own["row"], own["index"], found, strict=True
        ):
            inputs[line][:, *windows[row]] = (
                stimuli if stimuli.ndim == blank.ndim else stimuli[index]
            )
    return inputs
