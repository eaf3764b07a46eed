"""Maps to and from the tiles of Winograd's convolution F(4 x 4, 3 x 3) (Lavin & Gray, 2016).

Maps are (image, y, x, channel), and tiles (6, 6, tile, channel).
"""

import numpy as np

from repscope.jit import kernel

type Pair = tuple[int, int]
type Vectors = tuple[np.ndarray, ...]
TWO, FOUR, FIVE, EIGHT = map(np.float32, (2, 4, 5, 8))  # as Python's would widen the sums


@kernel
def to_tiles(maps: np.ndarray, tiles: np.ndarray, first: int, grid: Pair, padding: Pair) -> None:
    """Fill whole rows of tiles, from row `first` on. Each image has a `grid` of them."""
    strip = np.zeros((6, 4 * grid[1] + 2, maps.shape[3]), np.float32)
    half = np.empty_like(strip)
    for row in range(tiles.shape[2] // grid[1]):
        image, down = divmod(first + row, grid[0])
        for i in range(6):
            y = 4 * down + i - padding[0]
            if 0 <= y < maps.shape[1]:
                _copy(maps[image, y], strip[i, padding[1] :])
            else:
                strip[i] = 0
        _transform(_six(strip.reshape(6, -1), 0), _six(half.reshape(6, -1), 0))
        for i, across in np.ndindex(6, grid[1]):
            _transform(_six(half[i], 4 * across), _of_tile(tiles[i], row * grid[1] + across))


@kernel
def from_tiles(tiles: np.ndarray, maps: np.ndarray, first: int, grid: Pair) -> None:
    """Write the 4 x 4 outputs of each of those tiles into the maps."""
    half = np.zeros((6, 4 * grid[1] + 2, maps.shape[3]), np.float32)
    strip = np.empty_like(half)
    for row in range(tiles.shape[2] // grid[1]):
        image, down = divmod(first + row, grid[0])
        for i, across in np.ndindex(6, grid[1]):
            _untransform(_of_tile(tiles[i], row * grid[1] + across), _six(half[i], 4 * across))
        _untransform(_six(half.reshape(6, -1), 0), _six(strip.reshape(6, -1), 0))
        for y in range(4 * down, min(4 * down + 4, maps.shape[1])):
            _copy(strip[y % 4, : maps.shape[2]], maps[image, y])


@kernel
def _transform(inputs: Vectors, outputs: Vectors) -> None:
    """The paper's B', along six vectors."""
    a, b, c, d, e, f = inputs
    for k in range(len(a)):
        even, odd = e[k] - FOUR * c[k], d[k] - FOUR * b[k]
        far_even, far_odd = e[k] - c[k], TWO * (d[k] - b[k])
        first, last = FOUR * a[k] - FIVE * c[k] + e[k], FOUR * b[k] - FIVE * d[k] + f[k]
        outputs[0][k], outputs[1][k], outputs[2][k] = first, even + odd, even - odd
        outputs[3][k], outputs[4][k], outputs[5][k] = far_even + far_odd, far_even - far_odd, last


@kernel
def _untransform(inputs: Vectors, outputs: Vectors) -> None:
    """The paper's A', from six vectors to the first four of the outputs."""
    a, b, c, d, e, f = inputs
    for k in range(len(a)):
        even, odd, far_even, far_odd = b[k] + c[k], b[k] - c[k], d[k] + e[k], d[k] - e[k]
        outputs[0][k], outputs[1][k] = a[k] + even + far_even, odd + TWO * far_odd
        outputs[2][k], outputs[3][k] = even + FOUR * far_even, odd + EIGHT * far_odd + f[k]


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Into the target's first rows."""
    flat = target.reshape(-1)
    for k, value in enumerate(source.reshape(-1)):
        flat[k] = value


# Six views, because a slice with a stride would hide from the compiler that each is contiguous.
@kernel
def _six(x: np.ndarray, i: int) -> Vectors:
    return x[i], x[i + 1], x[i + 2], x[i + 3], x[i + 4], x[i + 5]


@kernel
def _of_tile(x: np.ndarray, tile: int) -> Vectors:
    return x[0, tile], x[1, tile], x[2, tile], x[3, tile], x[4, tile], x[5, tile]
