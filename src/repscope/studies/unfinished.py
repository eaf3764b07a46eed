"""An unfinished pass of `factors`, kept in a file so that the same command continues it."""

import hashlib
import time
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from repscope import results
from repscope.errors import RepscopeError, first_line
from repscope.progress import Saved
from repscope.results.provenance import as_json
from repscope.studies.folder import Folder, next_turn

PAUSE = 60.0
"""The fewest seconds between two saves, and before the first."""


class UnfinishedPass:
    """Holds the pass's parts as plain arrays, after a hash of the settings that they came from."""

    def __init__(self, folder: Folder, name: str) -> None:
        self.path = folder.path / f"{name}.unfinished"

    def restore(self, settings: dict[str, Any], *parts: Saved) -> None:
        """Load the parts, if they were stored with these settings."""
        self._parts, self._due = parts, time.monotonic() + PAUSE
        self._key = hashlib.sha256((version("repscope") + as_json(settings)).encode()).digest()
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            if file.read(len(self._key)) != self._key:
                return
            try:
                for part in parts:
                    part.load(file)
            except RepscopeError:
                raise
            except (ValueError, EOFError) as error:
                raise RepscopeError(
                    f"{self.path} is damaged ({first_line(error)}): delete it to start again."
                ) from error

    def offer(self) -> None:
        """Store them, if it is time."""
        if (start := time.monotonic()) < self._due:
            return
        # With no room for this, the pass can still finish, and its result is far smaller.
        with (
            suppress(results.WriteError),
            results.atomic(self.path) as draft,
            draft.open("wb") as file,
        ):
            file.write(self._key)
            for part in self._parts:
                part.save(file)
        self._due = max(next_turn(start), start + PAUSE)

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
