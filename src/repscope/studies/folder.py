"""A folder of results, which a later run continues and never silently replaces."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import xarray as xr
from filelock import FileLock, Timeout

from repscope import results
from repscope.errors import RepscopeError
from repscope.results.files import Damaged, result_name
from repscope.results.folders import from_usable, results_in
from repscope.results.identity import differing
from repscope.results.ownership import remove_own, write_own
from repscope.results.provenance import as_json, with_command
from repscope.results.tables import as_csv, has_table
from repscope.synthesis.chunks import join

# Saving finished work takes at most about this share of a run's time.
SAVING_SHARE = 0.05
_PROBE_BYTES = 2**16
_DRAFT = f".{32 * '[0-9a-f]'}.*"


def unit_file_name(row: Mapping[Any, Any], *parts: str) -> str:
    """The same for a table's unit or reference. Its number leads, as two ids can give one name."""
    dimension = "unit" if "unit" in row else "reference"
    labels = [f"{dimension}{row[dimension]:04d}"]
    labels += [f"id{row['unit_id']}"[:50]] if "unit_id" in row else []
    labels += [row["unit_name"][:50]] if isinstance(row.get("unit_name"), str) else []
    return result_name(*labels, *parts)


class Folder:
    """Holds each result as NAME.nc, with its table as NAME.csv."""

    def __init__(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        self.path, self.overwrite = Path(path).expanduser(), overwrite

    @contextmanager
    def held(self) -> Iterator[Self]:
        """Keep other runs out. The system frees the lock, however this process ends."""
        with ExitStack() as locks:
            with results.writing(f"to the folder {self.path}"):
                self.path.mkdir(parents=True, exist_ok=True)
                try:
                    locks.enter_context(FileLock(self.path / ".lock", timeout=0))
                except Timeout:
                    raise RepscopeError(
                        f"Another run is writing to {self.path}: wait for it, or choose another "
                        "folder."
                    ) from None
            # What `results.atomic` was writing when a run was killed. A subfolder with a lock
            # belongs to another run.
            for pattern in (_DRAFT, f"*/{_DRAFT}"):
                for draft in self.path.glob(pattern):
                    if draft.parent == self.path or not (draft.parent / ".lock").exists():
                        draft.unlink()
            # A full disk still takes the empty lock file. Find out before the work, not after.
            with (
                results.writing(f"to the folder {self.path}"),
                tempfile.TemporaryFile(dir=self.path) as probe,
            ):
                probe.write(bytes(_PROBE_BYTES))
            yield self

    def stored(self, name: str, settings: Mapping[str, Any]) -> xr.Dataset | None:
        """The result of that name, without its pictures, or None if there is none.

        One made with other settings is an error, unless it may be overwritten.
        """
        file = self.path / f"{name}.nc"
        if not file.exists():
            return None
        if self.overwrite:
            with suppress(Damaged):
                results.open_numbers(file)  # refuses another program's file
            return None
        result = results.open_numbers(file)
        if names := _differences(result, settings):
            raise RepscopeError(
                f"{file} holds a run that differs in {names}. "
                "Choose another folder, or replace it with --overwrite."
            )
        return result

    def settings(self, name: str) -> dict[str, Any] | None:
        """Those of a stored result that a run would continue."""
        file = self.path / f"{name}.nc"
        is_kept = file.exists() and not self.overwrite
        return results.settings(results.open_numbers(file)) if is_kept else None

    def from_numbers[Made](self, make: Callable[[list[xr.Dataset]], Made]) -> Made:
        """`make` of every result at the top of the folder, without its pictures."""
        found = results_in(self.path)
        return from_usable(list(found), lambda files: make([found[file] for file in files]))

    def read(self, name: str) -> xr.Dataset:
        """A stored result, whatever its settings."""
        return results.open(self.path / f"{name}.nc")

    def write(self, name: str, result: xr.Dataset) -> None:
        """Store a result, with its table if its analysis has one.

        Raises
        ------
        WriteError
            If it cannot. The message says where else the result is kept, if any place took it.
        """
        try:
            self._write(name, result)
        except results.WriteError as error:
            # The temporary folder is often on another disk, and the result may have taken hours.
            with suppress(OSError):
                spare = Folder(tempfile.mkdtemp(prefix="repscope-"))
                with ExitStack() as on_failure:
                    on_failure.callback(shutil.rmtree, spare.path)
                    spare._write(name, result)
                    on_failure.pop_all()
                error.args = (
                    f"{error} The result is kept in {spare.path}: once there is room, copy that "
                    f"folder's contents into {self.path}, and the same command goes on.",
                )
            raise

    def _write(self, name: str, result: xr.Dataset) -> None:
        # The table first: a stored result is never computed again, so it must mean both are there.
        if has_table(result):
            table = as_csv(results.table(result))
            write_own(self.path / f"{name}.csv", table, partial(self._is_table, name))
        results.save(with_command(result), self.path / f"{name}.nc")

    def _is_table(self, name: str, content: bytes) -> bool:
        """Whether this is the table of the stored result."""
        with suppress(RepscopeError):
            return content == as_csv(results.table(results.open_numbers(self.path / f"{name}.nc")))
        return False

    def discard(self, name: str) -> None:
        """Delete a result and its table."""
        remove_own(self.path / f"{name}.csv", partial(self._is_table, name))
        (self.path / f"{name}.nc").unlink(missing_ok=True)

    def extend(
        self,
        name: str,
        settings: Mapping[str, Any],
        chunks: Iterable[xr.Dataset],
        dimension: str,
        order: Sequence[Any],
    ) -> xr.Dataset:
        """Add chunks to a result as they come. Whatever ends the run, finished ones are kept."""
        start = time.monotonic()
        held = [self.read(name)] if (self.path / f"{name}.nc").exists() else []
        unsaved, next_save = False, next_turn(start) if held else start

        def save() -> None:
            nonlocal unsaved
            held[:] = [join(held, dimension, order)]
            try:
                self.write(name, held[0])
            except results.WriteError:
                unsaved = False  # A second try would fail too.
                raise
            unsaved = False

        try:
            for chunk in chunks:
                # A worker with another version of repscope would make other numbers.
                if names := _differences(chunk, settings):
                    raise RepscopeError(f"{name} came back with another {names}.")
                unsaved = True
                held.append(chunk)
                if (start := time.monotonic()) >= next_save:
                    save()
                    next_save = next_turn(start)
        finally:
            if unsaved:
                save()
        return held[0]


def next_turn(start: float) -> float:
    """When saving that began at `start`, and ends now, may begin again.

    Each save rewrites the whole file. Waiting in proportion keeps the total linear in its size.
    """
    return start + (time.monotonic() - start) / SAVING_SHARE


def _differences(result: xr.Dataset, settings: Mapping[str, Any]) -> str:
    """The first few `settings` that the result was not made with, in words."""
    wanted = json.loads(as_json(settings))
    return ", ".join(differing(results.settings(result), wanted)[:4])
