"""Which triangle is nearest at each sample."""

import math

import numpy as np

from repscope.jit import kernel
from repscope.stimuli.rendering.camera import Camera

# Of two faces in one plane the first wins everywhere, instead of rounding errors choosing.
_CLEARLY_NEARER = 1 + 1e-6
# But of two that lie back to back, as in ShapeNet, the one that faces the camera wins.
_BEHIND = 1 - 5e-6

_Point = tuple[float, float, float]


def rasterise(triangles: np.ndarray, camera: Camera, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Project triangles that lie in the unit sphere. Both sides of each are visible.

    Returns
    -------
    face
        (side, side): the nearest triangle's index plus one, and 0 for the background.
    nearness
        (side, side): the reciprocal of its depth along the camera's axis, and 0 for the background.
    """
    face, nearness = np.zeros((side, side), np.uint32), np.zeros((side, side), np.float32)
    _draw(triangles, camera.projection(side), face, nearness)
    return face, nearness


@kernel
def project(triangles: np.ndarray, index: int, corner: int, matrix: np.ndarray) -> _Point:
    """A corner's column, row and nearness. Unlike depth, nearness is linear across the picture."""
    x, y, z = triangles[index, corner, 0], triangles[index, corner, 1], triangles[index, corner, 2]
    nearness = 1 / (matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3])
    column = matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3]
    row = matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3]
    return column * nearness, row * nearness, nearness


@kernel
def _draw(
    triangles: np.ndarray, matrix: np.ndarray, face: np.ndarray, nearness: np.ndarray
) -> None:
    side = len(face)
    for index in range(len(triangles)):
        top = project(triangles, index, 0, matrix)
        middle = project(triangles, index, 1, matrix)
        bottom = project(triangles, index, 2, matrix)
        turn = (middle[0] - top[0]) * (bottom[1] - top[1])
        faces_away = turn > (bottom[0] - top[0]) * (middle[1] - top[1])
        # Every edge is then walked downwards, so two triangles agree exactly on one they share.
        if middle[1] < top[1]:
            top, middle = middle, top
        if bottom[1] < middle[1]:
            middle, bottom = bottom, middle
        if middle[1] < top[1]:
            top, middle = middle, top
        (x0, y0, near0), (x1, y1, near1), (x2, y2, near2) = top, middle, bottom
        if faces_away:
            near0, near1, near2 = near0 * _BEHIND, near1 * _BEHIND, near2 * _BEHIND
        first_row, end_row = max(math.ceil(y0), 0), min(math.ceil(y2), side)
        area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        if first_row >= end_row or area == 0:
            continue
        per_column = ((near1 - near0) * (y2 - y0) - (near2 - near0) * (y1 - y0)) / area
        per_row = ((near2 - near0) * (x1 - x0) - (near1 - near0) * (x2 - x0)) / area
        long, upper, lower = (x2 - x0) / (y2 - y0), (x1 - x0) / (y1 - y0), (x2 - x1) / (y2 - y1)
        for row in range(first_row, end_row):
            one = x0 + (row - y0) * long
            other = x0 + (row - y0) * upper if row < y1 else x1 + (row - y1) * lower
            start = max(math.ceil(min(one, other)), 0)
            end = min(math.ceil(max(one, other)), side)
            at_start = near0 + (row - y0) * per_row + (start - x0) * per_column
            for step in range(end - start):
                column = np.uint64(start + step)  # Unsigned, so that Numba checks for no wrap.
                near = at_start + step * per_column
                if near > nearness[row, column] * _CLEARLY_NEARER:
                    nearness[row, column] = near
                    face[row, column] = index + 1
