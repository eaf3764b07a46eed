"""Responses as users hold them, in arrays, tables and files, as one labelled array."""

from collections.abc import Iterable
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
_SYNONYMS = {"image": "stimulus", "neuron": "unit", "trial": "repeat"}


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
    if axes is not None:
        if len(names := factor_names(axes)) != array.ndim or not {*AXES[:2]} <= set(names):
            raise RepscopeError(
                f"axes must name each of the axes {array.shape}, stimulus and unit among them."
            )
        array = array.rename(dict(zip(array.dims, names, strict=True)))
    array = array.rename(
        {a: b for a, b in _SYNONYMS.items() if a in array.dims and b not in array.dims}
    )
    if array.ndim == 3 and not {*AXES[:2]} <= set(array.dims):
        raise RepscopeError(
            f"The responses have three axes, {array.shape}, whose order cannot be guessed. Name "
            "them, as in --axes unit,stimulus,repeat, or with the dims of an xarray.DataArray."
        )
    if "stimulus" not in array.dims and "repeat" in array.dims:  # a row for each trial
        array = array.rename(repeat="stimulus").drop_vars("stimulus", errors="ignore")
    for axis in (name for name in AXES[:2] if name not in array.dims):
        other = next((name for name in array.dims if name not in AXES), None)
        array = array.expand_dims(axis) if other is None else array.rename({other: axis})
    return array.transpose(*AXES[:2], ...)


def _from_frame(frame: pd.DataFrame, factors: list[str]) -> xr.DataArray:
    for name in (name for name in factors if name not in frame):
        raise unknown("column", name, frame)
    numeric = frame.select_dtypes(["number", "bool"])
    units = [name for name in numeric if not _describes_rows(name, factors)]
    if not units:
        raise RepscopeError("This table has no column of responses.")
    coordinates = {
        "image" if name == "stimulus" else name: ("stimulus", frame[name].to_numpy())
        for name in frame
        if name not in units
    }
    values = frame[units].to_numpy(float, na_value=np.nan)
    return xr.DataArray(values, coordinates | {"unit": np.array(units, object)}, AXES[:2])


def _describes_rows(column: str, factors: list[str]) -> bool:
    return column in factors or column.lower() in (*IMAGE_COLUMNS, *REPEAT_COLUMNS)


def _from_text(file: Path, factors: list[str]) -> xr.DataArray:
    table, columns = read_table(file), {}
    for name, cells in table.items():
        # Any number makes it a unit, so that a typo in one is an error and not a lost unit.
        has_numbers = cells.str.fullmatch(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?").any()
        is_unit = has_numbers or cells.str.fullmatch(r"(?i)|nan?").all()
        is_unit &= not _describes_rows(str(name), factors)
        columns[name] = numbers(cells, file) if is_unit else cells
    return _from_frame(pd.DataFrame(columns), factors)
