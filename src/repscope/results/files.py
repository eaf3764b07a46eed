"""Results as netCDF files."""

import os
import re
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from operator import attrgetter
from pathlib import Path

import xarray as xr

from repscope.errors import RepscopeError, first_line
from repscope.results.dataset import as_result
from repscope.results.provenance import FORMAT_VERSION, settings

_HDF5 = b"\x89HDF\r\n\x1a\n"  # how every result starts
_STATE = attrgetter("st_dev", "st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")
_NAME_BYTES = 240  # of the 255 that file systems allow, leaving room for a suffix


def result_name(*parts: str) -> str:
    """A file name, without its suffix, that every system accepts."""
    name = "-".join(re.sub(r"[^\w.@#]+", "_", part)[-80:] for part in parts).encode()
    if len(name) > _NAME_BYTES:
        name = name[: _NAME_BYTES - 9] + f"-{zlib.crc32(name):08x}".encode()
    return name.decode(errors="ignore")


class WriteError(RepscopeError, OSError):
    """A file could not be written: the disk is full, or its folder is closed to this user."""


class NotAResult(RepscopeError):
    """A file is another program's."""


class Damaged(RepscopeError):
    """A file starts as a result does, but cannot be read."""


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn the system's refusal to write in this block into an error that names `path`."""
    try:
        yield
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path that replaces `path` only once the block has written it whole."""
    target = Path(path).expanduser()
    draft = target.parent / f".{uuid.uuid4().hex}{target.suffix}"
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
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
    # Made in memory, as HDF5 crashes the process when a disk fills under it.
    with result.drop_encoding().to_netcdf(engine="h5netcdf") as content, atomic(path) as draft:
        draft.write_bytes(content)


def open(path: str | os.PathLike[str]) -> xr.Dataset:
    """Read a stored result into memory."""
    return _read(path, [])


def open_numbers(path: str | os.PathLike[str]) -> xr.Dataset:
    """A stored result without its pictures, so that those of many models fit in memory."""
    file = Path(path).expanduser()
    state = _STATE(file.stat()) if file.is_file() else None
    return _numbers(os.fspath(path), state).copy(deep=True)


@lru_cache(128)  # A profile looks through its folder many times, and a file takes 0.1 to 0.2 s.
def _numbers(path: str, state: object) -> xr.Dataset:
    return _read(path, ["x", "byte"])


def _read(path: str | os.PathLike[str], unread: list[str]) -> xr.Dataset:
    file = Path(path).expanduser()
    if not file.is_file():
        raise RepscopeError(f"There is no file {path}.")
    try:
        # Through a file object, as HDF5 would otherwise refuse whatever another program has open.
        with file.open("rb") as opened:
            start = opened.read(len(_HDF5))
            if start.strip(b"\0") and not _HDF5.startswith(start):
                raise NotAResult(f"{path} is not a repscope result.")
            opened.seek(0)
            with xr.open_dataset(opened, engine="h5netcdf", decode_cf=False) as raw:
                _check_format(raw, path)
                result = xr.decode_cf(raw.drop_dims(unread, errors="ignore")).load()
    except PermissionError as error:
        raise RepscopeError(
            f"{path} cannot be read ({error.strerror}). If another program has it open, close it."
        ) from error
    except RepscopeError, MemoryError:
        raise
    except Exception as error:  # On a damaged file, HDF5 raises errors of every kind.
        raise Damaged(
            f"{path} is damaged ({first_line(error)}). Copy it again, or delete it and repeat the "
            "command that made it."
        ) from error
    # Text comes back at a fixed width, which would cut any longer value assigned to it.
    for name, variable in list(result.variables.items()):
        if variable.dtype.kind == "U":
            result[name] = variable.to_base_variable().astype(object)
    return as_result(result.drop_encoding())


def _check_format(result: xr.Dataset, path: str | os.PathLike[str]) -> None:
    if not {"format_version", "analysis", "settings"} <= result.attrs.keys():
        raise NotAResult(f"{path} is not a repscope result.")
    if (found := result.attrs["format_version"]) > FORMAT_VERSION:
        raise RepscopeError(
            f"{path} was written by a newer repscope, in format {found}. This one reads up to "
            f"format {FORMAT_VERSION}: upgrade it."
        )
