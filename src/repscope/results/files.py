"""Results as netCDF files."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from repscope.errors import RepscopeError, first_line
from repscope.results.provenance import FORMAT_VERSION, settings


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path that replaces `path` only once the block has written it whole."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def save(result: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write a result as netCDF. A failed or interrupted write leaves an existing file intact."""
    settings(result)  # refuses a dataset that `open` would refuse
    with atomic(path) as draft:
        result.drop_encoding().to_netcdf(draft, engine="h5netcdf")


def open(path: str | os.PathLike[str]) -> xr.Dataset:
    """Read a stored result into memory."""
    if not Path(path).is_file():
        raise RepscopeError(f"There is no file {path}.")
    try:
        result = xr.load_dataset(path, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise RepscopeError(f"{path} is damaged or not netCDF ({first_line(error)}).") from error
    if "format_version" not in result.attrs:
        raise RepscopeError(f"{path} is not a repscope result.")
    if result.attrs["format_version"] > FORMAT_VERSION:
        raise RepscopeError(f"{path} was written by a newer repscope: upgrade to read it.")
    # Text comes back at a fixed width, which would cut any longer value assigned to it.
    for name, variable in list(result.variables.items()):
        if variable.dtype.kind == "U":
            result[name] = variable.to_base_variable().astype(object)
    return result.drop_encoding()
