"""The two loops that touch every response, on the CPU.

Both are bound by memory, not arithmetic. So the sums take the features a block at a time, and run
the whole batch through a block while it is in the cache. A batch is float32, float64, or bfloat16
as its uint16 bits: NumPy has no such type, and converting it first would double the traffic.
"""

import numba
import numpy as np

from repscope.jit import kernel

BLOCK = 512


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
    part: int,
    parts: int,
) -> None:
    """Add one of `parts` sets of a batch's features, less `origin`, to the sums of `LevelSums`.

    `levels` has each image's rows of `inner`. `closes` is the outer level's count at its last
    image, and otherwise 0. Each level that closes has a row of `cross`, and gets a row of `means`.
    """
    real = inner.dtype.type
    values = np.zeros(BLOCK, real)
    new_squares = np.zeros(BLOCK, real)
    new_level = np.zeros(BLOCK, real)
    images, features = batch.shape
    for start in range(0, features, BLOCK):
        if start // (16 * BLOCK) % parts != part:  # dealt out in turn, as some regions are idle
            continue
        stop = min(start + BLOCK, features)
        size = stop - start
        zero = origin[start:stop]
        squares, level = running[0, start:stop], running[1, start:stop]
        grand, outer = running[2, start:stop], running[3, start:stop]
        closed, pending = 0, False
        for i in range(images):
            response, moved = batch[i, start:stop], False
            for j in range(size):
                values[j] = real(as_float(response[j])) - real(zero[j])
                moved |= values[j] != 0
            # A plain background adds nothing, and its sums can stay where they are.
            if moved:
                pending = True
                for j in range(size):
                    new_squares[j] += values[j] * values[j]
                    new_level[j] += values[j]
                for k in range(levels.shape[1]):
                    sums = inner[levels[i, k], start:stop]
                    for j in range(size):
                        sums[j] += values[j]
            if pending and (closes[i] or i == images - 1):
                pending = False
                for j in range(size):
                    squares[j] += new_squares[j]
                    level[j] += new_level[j]
                    new_squares[j] = new_level[j] = 0
            if closes[i] == 0:
                continue
            mean, scale = means[closed, start:stop], 1 / closes[i]
            for row in range(absorbed.shape[0]):
                weight, fitted = cross[closed, row] * scale, absorbed[row, start:stop]
                for j in range(size if weight else 0):
                    fitted[j] += weight * level[j]
            for j in range(size):
                mean[j] = level[j] * scale
                outer[j] += level[j] * level[j] * scale
                grand[j] += level[j]
                level[j] = 0
            closed += 1


@kernel
def fold(
    batch: np.ndarray, origin: np.ndarray, signs: np.ndarray, out: np.ndarray, part: int, parts: int
) -> None:
    """Add feature j of some rows, less `origin` and times its sign, to column j mod width."""
    width = out.shape[1]
    for i in range(part, batch.shape[0], parts):
        for start in range(0, batch.shape[1], width):
            stop = min(start + width, batch.shape[1])
            response, zero, sign = batch[i, start:stop], origin[start:stop], signs[start:stop]
            for j in range(stop - start):
                out[i, j] += (as_float(response[j]) - zero[j]) * np.float32(sign[j])
