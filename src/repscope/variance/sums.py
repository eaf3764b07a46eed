"""Exact sums of squares from one pass over the images."""

from typing import IO

import numpy as np

from repscope.variance.backends import HOST, Array, Host
from repscope.variance.layout import Layout

# Float32 has 16 bits more than bfloat16, so it loses next to nothing in a sum this long.
_SHORT_SUM = 2**14


class LevelSums:
    """Running sums for each inner level, and for the outer level now being shown.

    Responses are measured from the first one, so that a mean that dwarfs the variation cancels
    before anything is squared.

    Parameters
    ----------
    layout
        Its cells are in the order that they will be added, sorted by the outer factor.
    features
        How many values a response has.
    reduced
        Whether the responses will be bfloat16. Short sums of those are float32, all else float64.
    """

    def __init__(
        self, layout: Layout, features: int, reduced: bool = False, on: Host = HOST
    ) -> None:
        outer = layout.cells[:, layout.outer]
        if (np.diff(outer) < 0).any():
            raise ValueError("The cells must be sorted by the outer factor.")
        self.layout, self.seen, self._on = layout, 0, on
        self.origin = on.zeros((features,), np.float32)
        levels = len(layout.level_counts) - layout.first_inner
        self._running = on.zeros((4, features), float)  # squares, this outer level, grand, outer
        self.inner = on.zeros((levels, features), _inner_type(layout, reduced))
        self._absorbed = on.zeros((levels if layout.confounded else 0, features), float)
        self._means = on.zeros((0, features), np.float32)
        self._starts = np.array([layout.inner_rows[k][0] for k in layout.inner], np.int64)
        self._last = np.cumsum(layout.counts[layout.outer]) - 1

    @staticmethod
    def bytes_needed(layout: Layout, features: int, reduced: bool) -> int:
        """The memory that the sums take."""
        levels = len(layout.level_counts) - layout.first_inner
        each = _inner_type(layout, reduced).itemsize + 8 * layout.confounded
        return features * (40 + levels * each)

    def add(self, batch: Array) -> Array:
        """Add the next (images, features) responses, as `Host.take` gives them.

        Returns the mean, less `origin`, of each outer level that they complete, which the next
        call overwrites.
        """
        layout = self.layout
        if not self.seen:
            self.origin = self._on.first(batch)
        cells = layout.cells[self.seen : self.seen + len(batch)]
        if batch.shape != (len(cells), len(self.origin)):
            raise ValueError(f"A batch of shape {batch.shape} does not fit the sums.")
        outer = cells[:, layout.outer]
        last = self._last[outer] == self.seen + np.arange(len(batch))
        closing = outer[last]
        if len(closing) > len(self._means):  # kept, as fresh pages cost more than filling them
            self._means = self._on.zeros((len(closing), len(self.origin)), np.float32)
        means = self._means[: len(closing)]
        self._on.accumulate(
            batch,
            self.origin,
            np.ascontiguousarray(cells[:, layout.inner] + self._starts),
            layout.counts[layout.outer][outer] * last,
            layout.cross[closing].toarray() if len(self._absorbed) else np.empty((0, 0)),
            self._running,
            self.inner,
            self._absorbed,
            means,
        )
        self.seen += len(batch)
        return means

    def save(self, file: IO[bytes]) -> None:
        """Write the sums so far, for `load`."""
        np.save(file, self.seen)
        for array in self._arrays():
            np.save(file, self._on.get(array))

    def load(self, file: IO[bytes]) -> None:
        self.seen = int(np.load(file))
        arrays = [self._on.put(np.load(file)) for _ in self._arrays()]
        self.origin, self._running, self.inner, self._absorbed = arrays

    def _arrays(self) -> tuple[Array, ...]:
        return self.origin, self._running, self.inner, self._absorbed

    def split(self, channels: int) -> np.ndarray:
        """`Layout.split`, added over the features of each channel: feature j is channel j mod c.

        From here on the sums are in main memory.
        """
        if self.seen != self.layout.images:
            raise ValueError(f"Only {self.seen} of {self.layout.images} responses were added.")
        self.origin, self._running, self.inner, self._absorbed = map(self._on.get, self._arrays())
        self._on = HOST
        squares, _, grand, outer = self._running
        parts = np.zeros((self.layout.factors + 2, channels))
        step = channels * max(2**16 // (channels * (len(self.inner) + 1)), 1)
        for start in range(0, len(grand), step):
            at = slice(start, start + step)
            inner, absorbed = self.inner[:, at].astype(float, copy=False), self._absorbed[:, at]
            block = self.layout.split(squares[at], grand[at], outer[at], inner, absorbed)
            parts += block.reshape(len(parts), -1, channels).sum(axis=1)
        return parts

    def rounding(self, channels: int) -> np.ndarray:
        """Each channel's sum of squares if only its last bit flickered, as a constant's can."""
        steps = np.square(np.spacing(self.origin), dtype=np.float64)
        return self.seen * steps.reshape(-1, channels).sum(axis=0) / 4

    def channel_shares(self, parts: np.ndarray, least: np.ndarray | float = 0) -> np.ndarray:
        """(channels, terms) from `split`: NaN where a value's mean variance is `least` or less."""
        channels = parts.shape[1]
        values = self.seen * len(self.origin) / channels
        return shares_of(parts, np.maximum(self.rounding(channels), least * values)).T


def _inner_type(layout: Layout, reduced: bool) -> np.dtype:
    longest = layout.level_counts[layout.first_inner :].max(initial=0)
    return np.dtype(np.float32 if reduced and longest <= _SHORT_SUM else np.float64)


def shares_of(parts: np.ndarray, rounding: np.ndarray | float = 0) -> np.ndarray:
    """Each row's part of the column's total. Where nothing varies there are no shares."""
    total = parts.sum(axis=0)
    return parts / np.where(total > rounding, total, np.nan)
