"""The two loops that touch every response.

Both are bound by memory, not arithmetic. So they take the features a block at a time, and run the
whole batch through a block while it is in the cache. A batch is float32, float64, or bfloat16 as
its uint16 bits: NumPy has no such type, and converting it first would double the traffic.
"""

import numba
import numpy as np

from repscope.stimuli.rendering.jit import kernel

_BLOCK = 2048


def as_float(values: np.ndarray) -> np.ndarray:
    """The numbers that a batch stands for. In a kernel, it takes one value."""
    if values.dtype == np.uint16:
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values


@numba.extending.overload(as_float)
def _as_float(values):  # type: ignore[no-untyped-def]  # Numba matches this to the lambdas
    if values == numba.uint16:
        return lambda values: np.uint32(np.uint32(values) << np.uint32(16)).view(np.float32)
    return lambda values: values


@kernel
def accumulate(
    batch: np.ndarray,
    origin: np.ndarray,
    levels: np.ndarray,
    closes: np.ndarray,
    cross: np.ndarray,
    running: np.ndarray,
    inner: np.ndarray,
    absorbed: np.ndarray,
    means: np.ndarray,
) -> None:
    """Add a batch, less `origin`, to the float64 sums of `LevelSums`.

    `levels` has each image's rows of `inner`. `closes` is the outer level's count at its last
    image, and otherwise 0. Each level that closes has a row of `cross`, and gets a row of `means`.
    """
    values = np.empty(_BLOCK)
    for start in range(0, batch.shape[1], _BLOCK):
        stop = min(start + _BLOCK, batch.shape[1])
        size = stop - start
        zero = origin[start:stop]
        squares, level = running[0, start:stop], running[1, start:stop]
        grand, outer = running[2, start:stop], running[3, start:stop]
        closed = 0
        for i in range(batch.shape[0]):
            response = batch[i, start:stop]
            for j in range(size):
                value = np.float64(as_float(response[j])) - np.float64(zero[j])
                values[j] = value
                squares[j] += value * value
                level[j] += value
            for k in range(levels.shape[1]):
                sums = inner[levels[i, k], start:stop]
                for j in range(size):
                    sums[j] += values[j]
            if closes[i] == 0:
                continue
            mean, scale = means[closed, start:stop], 1 / closes[i]
            for j in range(size):
                values[j] = level[j] * scale
                mean[j] = values[j]
                outer[j] += level[j] * values[j]
                grand[j] += level[j]
                level[j] = 0
            for row in range(absorbed.shape[0]):
                count, sums = cross[closed, row], absorbed[row, start:stop]
                for j in range(size if count else 0):
                    sums[j] += count * values[j]
            closed += 1


@kernel
def fold(batch: np.ndarray, origin: np.ndarray, signs: np.ndarray, out: np.ndarray) -> None:
    """Add feature j of each row, less `origin` and times its sign, to column j mod width."""
    width = out.shape[1]
    for start in range(0, batch.shape[1], width):
        stop = min(start + width, batch.shape[1])
        zero, sign = origin[start:stop], signs[start:stop]
        for i in range(batch.shape[0]):
            response, row = batch[i, start:stop], out[i]
            for j in range(stop - start):
                row[j] += (as_float(response[j]) - zero[j]) * np.float32(sign[j])
