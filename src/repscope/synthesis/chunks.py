"""Long work in pieces that a caller can store as they finish."""

from collections.abc import Collection, Iterator, Sequence
from threading import Lock
from typing import Any, Protocol

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from repscope.progress import Progress


class Chunked(Protocol):
    """An analysis of independent items: units, or references."""

    dimension: str
    items: list[Any]

    def record(self) -> dict[str, Any]:
        """The settings that decide each item's numbers."""

    def chunks(
        self, skip: Collection[Any] = (), progress: Progress | None = None
    ) -> Iterator[xr.Dataset]:
        """Results for a few items at a time."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during an analysis. `result` holds what had finished, or None."""

    def __init__(self, result: xr.Dataset | None) -> None:
        super().__init__("Interrupted. This exception's `result` holds what had finished.")
        self.result = result


def join(chunks: Sequence[xr.Dataset], dimension: str, order: Sequence[Any]) -> xr.Dataset:
    """One result, with the items in `order` first. Smaller windows are padded with zeros."""
    result = chunks[0]
    if len(chunks) > 1:
        sides = {"t", "y", "x"} & set(result.dims)
        largest = {axis: range(max(chunk.sizes[axis] for chunk in chunks)) for axis in sides}
        parts = [chunk.reindex(largest, fill_value=0, copy=False) for chunk in chunks]
        result = xr.concat(parts, dimension, "minimal", "minimal", "override", join="override")
    rank = {item: index for index, item in enumerate(order)}
    ranks = [rank.get(item, len(rank)) for item in result[dimension].to_numpy().tolist()]
    in_order = ranks == sorted(ranks)
    return result if in_order else result.isel({dimension: np.argsort(ranks, kind="stable")})


def collect(work: Chunked, progress: Progress | None = None) -> xr.Dataset:
    """Run an analysis to its end."""
    chunks: list[xr.Dataset] = []
    try:
        for chunk in work.chunks(progress=progress):
            chunks.append(chunk)  # one by one, to have them at Ctrl-C
    except KeyboardInterrupt:
        raise Interrupted(join(chunks, work.dimension, work.items) if chunks else None) from None
    return join(chunks, work.dimension, work.items)


class Meter:
    """Counts each target's evaluations, and turns those into progress, measured in items."""

    def __init__(self, progress: Progress | None, items: int) -> None:
        self._progress, self._total, self._each = progress, items, 1.0
        self._lock = Lock()
        self._done = self._running = self._count = 0

    def start(self, items: int, evaluations_each: float) -> None:
        """Begin a chunk. The one before is done."""
        self._done, self._running, self._count = self._done + self._running, items, 0
        self._each = evaluations_each
        self._shown: list[Tensor] = []
        self._report(0)

    def count(self, targets: Tensor) -> None:
        self._shown.append(targets)
        self._report(len(targets))

    def evaluations(self) -> Tensor:
        """Of each target of this chunk."""
        return torch.cat(self._shown).bincount(minlength=self._running)

    def _report(self, evaluations: int) -> None:
        if not self._progress:
            return
        with self._lock:  # streams count at once, and a caller's bar need not expect that
            self._count += evaluations
            # The number that a search needs is only an estimate, so stop short of the end.
            share = min(self._count / self._each, 0.98 * self._running)
            self._progress(self._done + share, self._total)
