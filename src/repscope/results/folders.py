"""The results in a folder, where the user may keep other files too."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from repscope.errors import RepscopeError, first_line
from repscope.results.files import NotAResult, open_numbers

Stored = dict[Path, xr.Dataset]


def results_in(folder: Path) -> Stored:
    """Those at the top of a folder, without their pictures."""
    return results_among(sorted(folder.glob("[!.]*.nc")))


def results_among(files: Iterable[Path]) -> Stored:
    """Without other programs' files, or a saved part of another result, which would count twice."""
    found: Stored = {}
    for file in files:
        try:
            found[file] = open_numbers(file)
        except NotAResult:
            continue
    wholes: dict[tuple[str, str], list[Path]] = {}
    for file in sorted(found, key=lambda file: -found[file].nbytes):
        alike = wholes.setdefault((found[file].analysis, found[file].settings), [])
        if any(_is_part(found[file], found[other]) for other in alike):
            del found[file]
        else:
            alike.append(file)
    return found


def _is_part(part: xr.Dataset, whole: xr.Dataset) -> bool:
    """Whether the whole has every value of its variables."""
    return all(
        name in whole.variables and np.isin(_texts(values), _texts(whole[name].variable)).all()
        for name, values in part.variables.items()
    )


def _texts(values: xr.Variable) -> np.ndarray:
    return np.ravel(values).astype(str)  # in which NaN equals NaN


def from_usable[Made](files: Sequence[Path], make: Callable[[Sequence[Path]], Made]) -> Made:
    """`make` of the files, less any that it fails on, such as a selection that a user saved."""
    try:
        return make(files)
    except RepscopeError, OSError, Warning:
        raise
    except Exception as error:
        causes = {file: cause for file in files if (cause := _failure(make, file))}
        if not causes:
            raise
        notes = [f"{file} is not a whole result ({cause})" for file, cause in causes.items()]
        if len(causes) == len(files):
            raise RepscopeError(f"{notes[0]}.") from error
    for note in notes:
        warnings.warn(f"{note}, and is left out.", stacklevel=2)
    return make([file for file in files if file not in causes])


def _failure(make: Callable[[Sequence[Path]], object], file: Path) -> str:
    try:
        make([file])
    except Exception as error:
        return first_line(error)
    return ""
