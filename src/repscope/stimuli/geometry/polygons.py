"""Polygons of any size, convex or not, cut into triangles."""

import mapbox_earcut
import numpy as np


def gather(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """``table[indices]``, for indices that came from a file."""
    if len(indices) and not (indices.min() >= 0 and indices.max() < len(table)):
        raise ValueError("a face names a vertex that it does not have")
    return table[indices.astype(np.int64)]


def triangulate(points: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut polygons into triangles. Those with fewer than three corners are dropped.

    Parameters
    ----------
    points
        (corners, xyz): the corners of every polygon, one polygon after another.
    sizes
        How many corners each polygon has.

    Returns
    -------
    corners
        (triangles, 3) rows of `points`.
    polygon
        The polygon that each triangle came from.
    """
    if not np.isfinite(points).all():
        raise ValueError("some of its coordinates are not finite")
    starts = np.cumsum(sizes) - sizes
    pieces = [np.empty((0, 3), np.int64)]
    for size in np.unique(sizes[sizes >= 3]):
        rings = starts[sizes == size, None] + np.arange(size)
        pieces += [rings] if size == 3 else _cut(points[rings], rings)
    corners = np.concatenate(pieces)
    return corners, np.repeat(np.arange(len(sizes)), sizes)[corners[:, 0]]


def fan(count: int) -> np.ndarray:
    """The triangles that join the first of `count` points to each later pair."""
    middle = np.arange(1, count - 1)
    return np.stack([np.zeros_like(middle), middle, middle + 1], axis=1)


def _cut(outlines: np.ndarray, rings: np.ndarray) -> list[np.ndarray]:
    """The triangles of polygons that have the same number of corners."""
    outlines = outlines - outlines[:, :1]
    areas = np.cross(outlines[:, 1:-1], outlines[:, 2:])
    normals = areas.sum(axis=1)
    # A fan covers a polygon exactly unless one of its triangles folds back.
    folded = (np.einsum("pti,pi->pt", areas, normals) < 0).any(axis=1)
    pieces = [rings[~folded][:, fan(rings.shape[1])].reshape(-1, 3)]
    for outline, normal, ring in zip(outlines[folded], normals[folded], rings[folded], strict=True):
        flat = np.ascontiguousarray(np.delete(outline, np.abs(normal).argmax(), axis=1))
        ears = mapbox_earcut.triangulate_float64(flat, np.array([len(ring)], np.uint32))
        corners = ears.reshape(-1, 3)
        first, second, third = outline[corners.T]
        # They must face the way that their polygon does.
        is_turned = np.cross(second - first, third - first) @ normal < 0
        pieces.append(ring[np.where(is_turned[:, None], corners[:, ::-1], corners)])
    return pieces
