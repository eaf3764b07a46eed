"""How long work reports its progress, and keeps it."""

from collections.abc import Callable
from typing import IO, Any, Protocol

Progress = Callable[[float, float], None]  # the work done, and the work in all
Bars = Callable[[str], Progress | None]  # makes a progress bar with that description


def counter(progress: Progress | None, total: int, done: int = 0) -> Callable[[int], None]:
    """A function that takes the size of each piece of the work, and reports the sum so far."""

    def count(more: int) -> None:
        nonlocal done
        done += more
        if progress:
            progress(done, total)

    return count


class Saved(Protocol):
    """Something that a pass fills."""

    def save(self, file: IO[bytes]) -> None: ...
    def load(self, file: IO[bytes]) -> None: ...


class Resumable(Protocol):
    """Where a caller stores an unfinished pass."""

    def restore(self, settings: dict[str, Any], *parts: Saved) -> None:
        """Load the parts, if they were stored with these settings."""

    def offer(self) -> None:
        """Those parts could be stored now."""
