"""Exact sums of squares from one pass over the images."""

import numpy as np

from repscope.variance.kernels import accumulate, as_float
from repscope.variance.layout import Layout


class LevelSums:
    """Running float64 sums for each inner level, and for the outer level now being shown.

    Responses are measured from the first one, so that a mean that dwarfs the variation cancels
    before anything is squared.

    Parameters
    ----------
    layout
        Its cells are in the order that they will be added, sorted by the outer factor.
    features
        How many values a response has.
    """

    def __init__(self, layout: Layout, features: int) -> None:
        outer = layout.cells[:, layout.outer]
        if (np.diff(outer) < 0).any():
            raise ValueError("The cells must be sorted by the outer factor.")
        self.layout, self.seen = layout, 0
        self.origin = np.zeros(features, np.float32)
        levels = len(layout.level_counts) - layout.first_inner
        self._running = np.zeros((4, features))  # squares, this outer level, grand, outer
        self.inner = np.zeros((levels, features))
        self._absorbed = np.zeros((levels if layout.confounded else 0, features))
        self._means = np.empty((0, features), np.float32)
        self._starts = np.array([layout.inner_rows[k][0] for k in layout.inner], np.int64)
        self._last = np.cumsum(layout.counts[layout.outer]) - 1

    @staticmethod
    def bytes_needed(layout: Layout, features: int) -> int:
        """The memory that the sums take."""
        levels = len(layout.level_counts) - layout.first_inner
        return 8 * features * (5 + levels * (1 + layout.confounded))

    def add(self, batch: np.ndarray) -> np.ndarray:
        """Add the next (images, features) responses: float32, float64 or bfloat16 bits.

        Returns the mean, less `origin`, of each outer level that they complete, which the next
        call overwrites.
        """
        layout = self.layout
        if not self.seen:
            self.origin = as_float(batch[0]).copy()
        cells = layout.cells[self.seen : self.seen + len(batch)]
        if batch.shape != (len(cells), len(self.origin)):
            raise ValueError(f"A batch of shape {batch.shape} does not fit the sums.")
        outer = cells[:, layout.outer]
        last = self._last[outer] == self.seen + np.arange(len(batch))
        closing = outer[last]
        if len(closing) > len(self._means):  # kept, as fresh pages cost more than filling them
            self._means = np.empty((len(closing), len(self.origin)), np.float32)
        means = self._means[: len(closing)]
        accumulate(
            np.ascontiguousarray(batch),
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

    def split(self, channels: int) -> np.ndarray:
        """`Layout.split`, added over the features of each channel: feature j is channel j mod c."""
        if self.seen != self.layout.images:
            raise ValueError(f"Only {self.seen} of {self.layout.images} responses were added.")
        squares, _, grand, outer = self._running
        parts = np.zeros((self.layout.factors + 2, channels))
        step = channels * max(2**17 // (channels * (len(self.inner) + 1)), 1)
        for start in range(0, len(grand), step):
            at = slice(start, start + step)
            block = self.layout.split(
                squares[at], grand[at], outer[at], self.inner[:, at], self._absorbed[:, at]
            )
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


def shares_of(parts: np.ndarray, rounding: np.ndarray | float = 0) -> np.ndarray:
    """Each row's part of the column's total. Where nothing varies there are no shares."""
    total = parts.sum(axis=0)
    return parts / np.where(total > rounding, total, np.nan)
