"""Rows kept on disk: whole where they fit, and otherwise as a random projection."""

import math
import tempfile

import numpy as np

from repscope.variance.kernels import fold


class Projection:
    """A count sketch: features get random signs and are folded onto fewer columns.

    Inner products between rows are unbiased, with a relative error of about 1 / sqrt(width), for
    one addition a feature. With no more features than `width`, nothing is changed.
    """

    def __init__(self, features: int, width: int, seed: int) -> None:
        self.exact = features <= width
        if self.exact:
            self.width, self._signs = features, np.ones(features, np.int8)
        else:
            # A prime width, so that the features folded together are not all one channel or place.
            self.width = _prime_at_most(width)
            self._signs = np.random.default_rng(seed).integers(0, 2, features, np.int8) * 2 - 1

    def __call__(self, rows: np.ndarray, origin: np.ndarray | None = None) -> np.ndarray:
        """Project (n, features) rows, less `origin`, to (n, width) float32."""
        out = np.zeros((len(rows), self.width), np.float32)
        origin = np.zeros(rows.shape[1], rows.dtype) if origin is None else origin
        fold(np.ascontiguousarray(rows), origin, self._signs, out)
        return out


class Sketch:
    """A (rows, features) matrix that is written a few rows at a time, and read back once.

    It is exact up to `size` values, and never takes much more than twice that. It waits on disk,
    so that only one layer's is in memory at a time.
    """

    def __init__(self, rows: int, features: int, size: int, seed: int) -> None:
        width = min(math.isqrt(2 * size), max(2 * size // rows, 64))
        self._project = Projection(features, features if rows * features <= size else width, seed)
        self.exact = self._project.exact
        self._file = tempfile.TemporaryFile(prefix="repscope-")  # noqa: SIM115 (see `close`)

    def add(self, rows: np.ndarray, origin: np.ndarray | None = None) -> np.ndarray:
        """Append rows, less `origin`, and return them as they were stored."""
        stored = self._project(rows, origin)
        self._file.write(stored.data)
        return stored

    def read(self) -> np.ndarray:
        """Every row, as float32."""
        self._file.seek(0)
        return np.fromfile(self._file, np.float32).reshape(-1, self._project.width)

    def close(self) -> None:
        """Delete the file."""
        self._file.close()


def _prime_at_most(number: int) -> int:
    while any(number % divisor == 0 for divisor in range(2, math.isqrt(number) + 1)):
        number -= 1
    return number
