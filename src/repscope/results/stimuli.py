"""The stimuli in a result."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import xarray as xr

from repscope.errors import RepscopeError, unknown
from repscope.models.ranges import displayable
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


def input_values(result: xr.Dataset, variable: str) -> np.ndarray:
    """Stimuli as the model takes them. Only a `picture` is stored otherwise, from 0 to 1."""
    if variable != "picture":
        return result[variable].to_numpy()
    model = settings(result)["model"]
    black, white = displayable(model["mean"], model["std"], model["value_range"])[..., None, None]
    return black + (white - black) * result[variable].to_numpy()


def departures(result: xr.Dataset, variable: str) -> Iterator[np.ndarray]:
    """Each unit's or reference's stimuli, cut to its window, as differences from the blank."""
    blank = np.asarray(settings(result)["model"]["blank"], np.float32)
    rows = zip(input_values(result, variable), result["window"].to_numpy().astype(int), strict=True)
    for stimuli, (top, left, height, width) in rows:
        behind = (
            blank[:, None, None]
            if blank.ndim == 1
            else blank[:, top : top + height, left : left + width]
        )
        yield stimuli[..., :height, :width] - behind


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
        corners = result[kind].to_numpy()[..., 0, 0, 0].reshape(len(result["window"]), -1)
        is_awake = (result["status"] != "silent").to_numpy()[:, None]
        rows, indices = np.nonzero(~np.isnan(corners) & is_awake)
        angle = KINDS[kind]
        angles = np.broadcast_to(result[angle] if isinstance(angle, str) else angle, corners.shape)
        columns = {"row": rows, "kind": kind, "index": indices, "angle": angles[rows, indices]}
        parts.append(pd.DataFrame(columns))
    if not sum(map(len, parts)):
        raise RepscopeError("There are no stimuli to show: the units are silent or unconverged.")
    return pd.concat(parts).sort_values("row", kind="stable", ignore_index=True)


def frames(result: xr.Dataset, lines: pd.DataFrame, blank: np.ndarray) -> np.ndarray:
    """Some lines of a `listing`, each at its window in a `blank` input (channel, y, x)."""
    inputs, windows = np.repeat(blank[None], len(lines), 0), result["window"].to_numpy().astype(int)
    arrays = {kind: input_values(result, kind) for kind in set(lines["kind"])}
    for frame, row, kind, index in zip(
        inputs, lines["row"], lines["kind"], lines["index"], strict=True
    ):
        top, left, height, width = windows[row]
        stimulus = arrays[kind][row] if arrays[kind].ndim == 4 else arrays[kind][row, index]
        frame[:, top : top + height, left : left + width] = stimulus[:, :height, :width]
    return inputs
