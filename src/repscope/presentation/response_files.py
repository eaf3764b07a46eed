"""Responses as users hold them, in arrays, tables and files, as one labelled array."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from repscope.errors import RepscopeError, first_line, unknown
from repscope.stimuli.files import AnyPath
from repscope.stimuli.levels import factor_names
from repscope.stimuli.tables import numbers, read_table

SUFFIXES = (".npy", ".csv", ".tsv")
AXES = ("stimulus", "unit", "repeat")
# Columns that say which stimulus a row is for, and which of its repeats.
IMAGE_COLUMNS, REPEAT_COLUMNS = ("image", "path", "stimulus", "photo"), ("repeat", "trial")
_SYNONYMS = {
    **dict.fromkeys(("image", "images", "stimuli"), "stimulus"),
    **dict.fromkeys(("neuron", "neurons", "units"), "unit"),
    **dict.fromkeys(("trial", "trials", "repeats"), "repeat"),
}


def read_responses(
    path: AnyPath, factors: str | Iterable[str] = (), *, axes: str | Iterable[str] | None = None
) -> xr.DataArray:
    """Read recorded responses from a .npy or CSV file. A missing trial is NaN, or an empty cell.

    Parameters
    ----------
    path
        A CSV file has a row for each trial and a column for each unit. Its columns of words, and
        any called image, path, stimulus, trial or repeat, describe the rows instead.
    factors
        Further columns of a CSV file that describe the rows, though they hold numbers.
    axes
        The order of a .npy file's axes, such as ``"unit,stimulus,repeat"``. Three axes need it.

    Returns
    -------
    xarray.DataArray
        (stimulus, unit), and any repeat. What describes the rows is in its coordinates.
    """
    file = Path(path).expanduser()
    if file.suffix.lower() not in SUFFIXES:
        raise RepscopeError(f"Responses are read from .npy and .csv files, not {file.name}.")
    if file.suffix.lower() != ".npy":
        if axes is not None:
            raise RepscopeError("axes is for a .npy file: a table has a column for each unit.")
        return _from_text(file, factor_names(factors)).rename(file.stem)
    try:
        values = np.load(file, mmap_mode="c")
    except (OSError, ValueError, EOFError) as error:
        raise RepscopeError(f"{path} is no array of numbers ({first_line(error)}).") from error
    return labelled(values, axes=axes).rename(file.stem)


def labelled(
    given: Any, factors: Iterable[str] = (), axes: str | Iterable[str] | None = None
) -> xr.DataArray:
    """Any array or table of responses, with the axes stimulus and unit first."""
    if isinstance(given, pd.DataFrame):
        return _from_frame(given.rename(columns=str), list(factors))
    if isinstance(given, torch.Tensor):
        given = (given.float() if given.dtype == torch.bfloat16 else given).numpy(force=True)
    if isinstance(given, np.ma.MaskedArray):
        given = np.ma.filled(given.astype(float), np.nan)
    array = given if isinstance(given, xr.DataArray) else xr.DataArray(np.asarray(given))
    if array.dtype.kind not in "fiub" or not array.ndim or not array.size:
        raise RepscopeError(
            f"Responses must be an array of numbers, not {array.dtype} of shape {array.shape}."
        )
    names = list(map(str, array.dims)) if axes is None else factor_names(axes)
    for name in filter(_SYNONYMS.__contains__, list(names)):
        if _SYNONYMS[name] not in names:
            names[names.index(name)] = _SYNONYMS[name]
    if axes is not None and (len(names) != array.ndim or not {*AXES[:2]} <= set(names)):
        raise RepscopeError(
            f"axes must name each of the axes {array.shape}, stimulus and unit among them."
        )
    array = array.rename({a: b for a, b in zip(array.dims, names, strict=True) if a != b})
    if array.ndim == 3 and not {*AXES[:2]} <= set(array.dims):
        raise RepscopeError(
            f"The responses have three axes, {array.shape}, whose order cannot be guessed. Name "
            "them, as in --axes unit,stimulus,repeat, or with the dims of an xarray.DataArray."
        )
    if "stimulus" not in array.dims and "repeat" in array.dims:  # a row for each trial
        array = array.drop_vars(["repeat", "stimulus"], errors="ignore").rename(repeat="stimulus")
    for axis in (name for name in AXES[:2] if name not in array.dims):
        other = next((name for name in array.dims if name not in AXES), None)
        array = array.expand_dims(axis) if other is None else array.rename({other: axis})
    return array.transpose(*AXES[:2], ...)


def _from_frame(frame: pd.DataFrame, factors: list[str]) -> xr.DataArray:
    for name in frame.columns[frame.columns.duplicated()]:
        raise RepscopeError(f"The table has two columns called {name!r}.")
    if frame.index.names == [None] and frame.index.inferred_type == "string":
        frame = frame.rename_axis("image")
    # An index with a name says what each row is.
    indexed = [name for name in frame.index.names if isinstance(name, str) and name not in frame]
    frame = frame.reset_index(indexed)
    for name in (name for name in factors if name not in frame):
        raise unknown("column", name, frame)
    numeric = frame.select_dtypes(["number", "bool"])
    units = [name for name in numeric if not _describes_rows(name, factors + indexed)]
    if not units:
        raise RepscopeError("This table has no column of responses.")
    coordinates = {
        "image" if name == "stimulus" and name not in factors else name: ("stimulus", x.to_numpy())
        for name, x in frame.drop(columns=units).items()
    }
    values = frame[units].to_numpy(float, na_value=np.nan)
    return xr.DataArray(values, coordinates | {"unit": np.array(units, object)}, AXES[:2])


def with_factors(array: xr.DataArray, names: Collection[str]) -> xr.DataArray:
    """Any units with one of these names are taken for factors."""
    found = [name for name in names if array.ndim == 2 and name in array.indexes.get("unit", ())]
    levels = {name: ("stimulus", array.sel(unit=name).data) for name in found}
    return array.drop_sel(unit=found).assign_coords(levels) if found else array


def check_units_alike(array: xr.DataArray) -> None:
    """Among units such as n1 and n2, a few whose names have no number may well be factors."""
    names = list(map(str, array.indexes.get("unit", ())))
    odd = [name for name in names if not any(map(str.isdigit, name))]
    if 0 < 2 * len(odd) < len(names):
        raise RepscopeError(
            f"Are {', '.join(odd[:5])} units like the others, or factors? Name any factors, with "
            "--vary or rs.read_responses(file, factors). Put a number in each unit's name."
        )


def _describes_rows(column: str, factors: list[str]) -> bool:
    return column in factors or column.lower() in (*IMAGE_COLUMNS, *REPEAT_COLUMNS)


def _from_text(file: Path, factors: list[str]) -> xr.DataArray:
    table, columns = read_table(file, row_names="image"), {}
    for name, cells in table.items():
        # Any number makes it a unit, so that a typo in one is an error and not a lost unit.
        has_numbers = cells.str.fullmatch(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?").any()
        is_unit = has_numbers or cells.str.fullmatch(r"(?i)|nan?").all()
        is_unit &= not _describes_rows(str(name), factors)
        columns[name] = numbers(cells, file) if is_unit else cells
    return _from_frame(pd.DataFrame(columns).reset_index(drop=True), factors)
