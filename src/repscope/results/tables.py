"""Results as tables."""

import os
from collections.abc import Iterator

import pandas as pd
import xarray as xr

from repscope.errors import RepscopeError
from repscope.results.catalogue import ANALYSES
from repscope.results.files import atomic


def has_table(result: xr.Dataset) -> bool:
    analysis = ANALYSES.get(result.attrs.get("analysis", ""))
    return analysis is not None and analysis.rows is not None


def table(result: xr.Dataset) -> pd.DataFrame:
    """A result's numbers without its stimuli: one row for each unit, reference or term."""
    if not has_table(result):
        raise RepscopeError("This dataset is not a repscope result with a table.")
    rows = ANALYSES[result.attrs["analysis"]].rows or ()
    rows = ("reference",) if "reference" in result.coords else rows
    # A result with a single row, such as a comparison of two arrays, has no dimension for it.
    result = result.expand_dims([name for name in rows or ("model",) if name not in result.dims])
    labels = [name for name in ("model", "layer") if name in result.coords and name not in rows]
    order = [name for name in (*labels, *rows) if name in result.dims]
    narrow = result.drop_dims(set(result.dims) - set(order))
    frame = narrow.to_dataframe(dim_order=order).reset_index()
    if "top_source" in result:
        frame = _with_survey_columns(frame, result)
    first = [*labels, *rows, *(["unit_name"] if "unit_name" in frame else [])]
    return frame[[*first, *frame.columns.drop(first)]]


def _with_survey_columns(frame: pd.DataFrame, result: xr.Dataset) -> pd.DataFrame:
    """Each unit's first photograph and its tolerances, without the units that pad a layer."""
    own = result[["top_source"]].isel(rank=0).transpose("layer", "unit")
    frame = frame.assign(top_source=own["top_source"].data.ravel())
    if "tolerance" in result:
        frame = frame.join(tolerance_columns(result).add_prefix("tolerance "))
    return frame[frame["mean"].notna()].reset_index(drop=True)


def tolerance_columns(survey: xr.Dataset, variable: str = "tolerance") -> pd.DataFrame:
    """A row for each layer's units, or its median, and a column for each change and amount."""
    values = survey[variable].transpose(..., "transformation", "level")
    amounts, units = survey["amount"].to_series().dropna(), survey["amount_unit"].to_series()
    names = [f"{name} {x:g}" if units[name] else name for (name, _), x in amounts.items()]
    is_used = survey["amount"].notnull().data
    return pd.DataFrame(values.data[..., is_used].reshape(-1, len(names)), columns=names)


def unit_names(result: xr.Dataset) -> dict[int, str]:
    """Of one layer's units, if they are classes. A concatenation gives the others NaN."""
    return result["unit_name"].to_series().dropna().to_dict() if "unit_name" in result else {}


def layers_of(result: xr.Dataset) -> Iterator[xr.Dataset]:
    """Each model's and layer's part of a concatenation, without the items that padded it."""
    if axes := [axis for axis in ("model", "layer") if axis in result.dims]:
        for index in range(result.sizes[axes[0]]):
            yield from layers_of(result.isel({axes[0]: index}))
    elif "window" not in result or (held := result["window"].notnull().all("edge")).all():
        yield result
    elif held.any():  # only then, as it copies all the others
        yield result.isel({held.dims[0]: held.to_numpy()})


def _as_text(cell: object) -> object:
    """Keep a spreadsheet from running a name as a formula."""
    if not isinstance(cell, str) or not cell.startswith(("=", "+", "-", "@", "\t", "\r")):
        return cell
    return cell if pd.notna(pd.to_numeric(cell, errors="coerce")) else f"'{cell}"


def as_csv(frame: pd.DataFrame) -> bytes:
    """A table's columns, without its index, as UTF-8."""
    safe = frame.rename(columns=_as_text)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(_as_text)
    return safe.to_csv(index=False).encode()


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    with atomic(path) as draft:
        draft.write_bytes(as_csv(frame))
