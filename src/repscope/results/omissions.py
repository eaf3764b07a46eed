"""Why a folder lacks some results, kept beside the others so that its report can say so."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

from repscope.errors import RepscopeError, first_line
from repscope.results.files import atomic

FILE = "not-measured.json"


def read(folder: Path) -> dict[str, str]:
    """A sentence for each result that was left out, by its name, unless it has been made since."""
    file = folder / FILE
    if not file.exists():
        return {}
    try:
        reasons = dict(json.loads(file.read_text("utf-8")))
    except (ValueError, TypeError) as error:
        raise RepscopeError(f"{file} is damaged ({first_line(error)}): delete it.") from error
    return {name: why for name, why in reasons.items() if not (folder / f"{name}.nc").exists()}


def add(folder: Path, reasons: Mapping[str, str]) -> None:
    if reasons:
        _write(folder, read(folder) | dict(reasons))


def drop(folder: Path, names: Collection[str]) -> None:
    if (reasons := read(folder)).keys() & names:
        _write(folder, {name: why for name, why in reasons.items() if name not in names})


def _write(folder: Path, reasons: Mapping[str, str]) -> None:
    with atomic(folder / FILE) as draft:
        draft.write_text(json.dumps(reasons, indent=1), "utf-8")
