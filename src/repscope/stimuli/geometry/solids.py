"""Simple solids as (faces, corner, xyz) triangles, for the built-in meshes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

Point = Sequence[float]

_SEGMENTS = 24


def loft(rings: ArrayLike) -> np.ndarray:
    """The skin over (rings, points, xyz) closed outlines, with both ends capped."""
    inner = np.asarray(rings, float)
    centres = np.broadcast_to(inner.mean(axis=1, keepdims=True), inner.shape)
    grid = np.concatenate([centres[:1], inner, centres[-1:]])
    beside = np.roll(grid, -1, axis=1)
    a, b, c, d = grid[:-1], beside[:-1], beside[1:], grid[1:]
    return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, 3)


def outline(centre: Point, width: float, depth: float, squareness: float = 2) -> np.ndarray:
    """A horizontal superellipse: an ellipse at squareness 2, and nearly a rectangle at 10."""
    angles = np.linspace(0, 2 * np.pi, _SEGMENTS, endpoint=False)
    cos, sin = np.cos(angles), np.sin(angles)
    radius = (np.abs(cos) ** squareness + np.abs(sin) ** squareness) ** (-1 / squareness) / 2
    return np.stack([width * radius * cos, 0 * angles, depth * radius * sin], axis=1) + centre


def box(centre: Point, size: Point, rounding: float = 0) -> np.ndarray:
    """A box along the axes, its edges rounded with up to that radius."""
    half = np.array(size) / 2
    radius = min(rounding, half.min())
    steps = np.linspace(0, np.pi / 2, 4) if radius else np.zeros(1)
    around = np.concatenate([steps + quarter * np.pi / 2 for quarter in range(4)])
    corners = np.repeat([[1, 1], [-1, 1], [-1, -1], [1, -1]], len(steps), axis=0)
    rings = []
    for side, slope in [(-1, s) for s in steps[::-1]] + [(1, s) for s in steps]:
        spread = radius * np.cos(slope) * np.stack([np.cos(around), np.sin(around)], axis=1)
        x, z = (corners * (half[::2] - radius) + spread).T
        y = side * (half[1] - radius + radius * np.sin(slope))
        rings.append(np.stack([x, np.full_like(x, y), z], axis=1))
    return loft(rings) + centre


def rod(start: Point, end: Point, radius: float, taper: float = 1, sides: int = 12) -> np.ndarray:
    """A prism between two points, whose radius at the end is `taper` times that at the start."""
    axis = np.subtract(end, start)
    across = np.cross(axis, [0, 0, 1] if abs(axis[2]) < 0.9 * np.linalg.norm(axis) else [1, 0, 0])
    frame = np.array([across, np.cross(axis, across)], float)
    frame /= np.linalg.norm(frame, axis=1, keepdims=True)
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    ring = radius * np.stack([np.cos(angles), np.sin(angles)], axis=1) @ frame
    return loft([ring + start, taper * ring + end])


def leaned(solid: np.ndarray, degrees: float, pivot: Point) -> np.ndarray:
    """A solid whose top is tipped backwards, towards -z, about a point."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return (solid - pivot) @ np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]]) + pivot


def mirrored(*solids: np.ndarray) -> np.ndarray:
    """Solids together with their reflections from right to left."""
    joined = np.concatenate(solids)
    return np.concatenate([joined, joined * [-1, 1, 1]])
