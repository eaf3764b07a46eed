"""A folder of results, which a later run continues and never silently replaces."""

import json
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from repscope import results
from repscope.analyses.chunks import Chunked, Progress, join
from repscope.errors import RepscopeError

# Saving finished work takes at most about this share of a run's time.
SAVING_SHARE = 0.05


def result_name(*parts: str) -> str:
    """A file name, without its suffix, that every system accepts."""
    return "-".join(re.sub(r"[^\w.@#]+", "_", part)[-80:] for part in parts)


class Folder:
    """Holds each result as NAME.nc, with its table as NAME.csv."""

    def __init__(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        self.path, self.overwrite = Path(path), overwrite

    def stored(self, name: str, settings: Mapping[str, Any]) -> xr.Dataset | None:
        """The result of that name if it was made with these settings, or None if there is none.

        One made with other settings is an error, unless it may be overwritten.
        """
        file = self.path / f"{name}.nc"
        if self.overwrite or not file.exists():
            return None
        result = results.open(file)
        wanted = json.loads(json.dumps(settings, default=lambda array: array.tolist()))
        differing = _differences(results.settings(result), wanted)
        if differing:
            raise RepscopeError(
                f"{file} holds a run that differs in {', '.join(differing[:4])}. "
                "Choose another folder, or replace it with --overwrite."
            )
        return result

    def write(self, name: str, result: xr.Dataset) -> None:
        # The table first: a stored result is never computed again, so it must mean both are there.
        results.write_csv(results.table(result), self.path / f"{name}.csv")
        results.save(result, self.path / f"{name}.nc")

    def complete(self, name: str, work: Chunked, progress: Progress | None = None) -> xr.Dataset:
        """Run what is not stored yet. Whatever ends the run, finished items are kept."""
        earlier = self.stored(name, work.record())
        chunks = [] if earlier is None else [earlier]
        done = set() if earlier is None else set(earlier[work.dimension].to_numpy().tolist())
        saved, next_save = len(chunks), 0.0

        def save() -> None:
            nonlocal saved
            chunks[:] = [join(chunks, work.dimension, work.items)]
            self.write(name, chunks[0])
            saved = 1

        try:
            for chunk in work.chunks(done, progress):
                chunks.append(chunk)
                if (start := time.monotonic()) >= next_save:
                    saved = 0
                    save()
                    next_save = start + (time.monotonic() - start) / SAVING_SHARE
        finally:
            if len(chunks) > saved:
                save()
        return chunks[0]


def _differences(stored: Any, wanted: dict[str, Any]) -> list[str]:
    """The names of the wanted settings that are stored with other values."""
    names = []
    for name, value in wanted.items():
        theirs = stored.get(name)
        if isinstance(value, dict) and isinstance(theirs, dict) and name == "model":
            names += [f"the model's {inner}" for inner in _differences(theirs, value)]
        elif theirs != value:
            names.append(name)
    return names
