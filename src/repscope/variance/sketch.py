"""Rows kept on disk: whole where they fit, and otherwise as a random projection."""

import math
import tempfile
from typing import IO

import numpy as np

from repscope.errors import RepscopeError
from repscope.variance.backends import HOST, Array, Host


class Projection:
    """A count sketch: features get random signs and are folded onto fewer columns.

    Inner products between rows are unbiased, with a relative error of about 1 / sqrt(width), for
    one addition a feature. With no more features than `width`, nothing is changed.
    """

    def __init__(self, features: int, width: int, seed: int, on: Host = HOST) -> None:
        self.exact, self._on = features <= width, on
        if self.exact:
            self.width, signs = features, np.ones(features, np.int8)
        else:
            # A prime width, so that the features folded together are not all one channel or place.
            self.width = _prime_at_most(width)
            signs = np.random.default_rng(seed).integers(0, 2, features, np.int8) * 2 - 1
        self._signs, self._zero = on.put(signs), on.zeros((features,), np.float32)

    def __call__(self, rows: Array, origin: Array | None = None) -> Array:
        """Project (n, features) rows, less `origin`, to (n, width) float32."""
        out = self._on.zeros((len(rows), self.width), np.float32)
        self._on.fold(rows, self._zero if origin is None else origin, self._signs, out)
        return out


def columns(size: int, features: int, rows: int, wide: bool = False) -> int:
    """The width of a sketch: all the features up to `size` values, and then at most twice `size`.

    A `wide` one keeps its columns however many rows it has.
    """
    if rows * features <= size:
        return features
    most = math.isqrt(2 * size)
    return min(features, most if wide else min(most, max(2 * size // rows, 64)))


class Sketch:
    """A matrix that is projected and written a few rows at a time, and read back at the end.

    It waits on disk, so that only one layer's is in memory at a time.
    """

    def __init__(self, features: int, width: int, seed: int, on: Host = HOST) -> None:
        self._project, self._on = Projection(features, width, seed, on), on
        self.exact, self.width = self._project.exact, self._project.width
        self.noise = 1 / self.width - 1 / features  # the variance of a product of unit vectors
        self._waiting: list[Array] = []
        self._added = self._written = 0
        # Without a buffer, a full disk shows at the write and not when the file is closed.
        self._file = tempfile.TemporaryFile(prefix="repscope-", buffering=0)  # noqa: SIM115

    def add(self, rows: Array, origin: Array | None = None) -> None:
        """Append rows, less `origin`."""
        if not len(rows):
            return
        self._waiting.append(self._project(rows, origin))
        self._added += len(rows)
        if (self._added - self._written) * self.width > self._on.waiting_values:
            self.flush()

    def flush(self) -> None:
        """Write the rows that wait."""
        while self._waiting:
            self._write(self._on.get(self._waiting.pop(0)))

    def _write(self, rows: np.ndarray) -> None:
        try:
            rows.tofile(self._file)
        except OSError as error:
            raise RepscopeError(
                f"Cannot write a temporary file in {tempfile.gettempdir()} ({error}): make room "
                "there, or set TMPDIR to another folder."
            ) from error
        self._written += len(rows)

    def mapped(self) -> np.ndarray:
        """Every row, left on disk until it is used."""
        self.flush()
        shape = (self._written, self.width)
        if not self._written:
            return np.empty(shape, np.float32)
        return np.asarray(np.memmap(self._file, np.float32, "r", shape=shape))

    def save(self, file: IO[bytes]) -> None:
        """Write the rows so far, for `load`."""
        np.save(file, self.mapped())

    def load(self, file: IO[bytes]) -> None:
        self._write(np.load(file))
        self._added = self._written

    def close(self) -> None:
        """Delete the file."""
        self._file.close()


def _prime_at_most(number: int) -> int:
    while any(number % divisor == 0 for divisor in range(2, math.isqrt(number) + 1)):
        number -= 1
    return number
