"""A surface as a list of triangles, with its colours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from repscope.errors import unknown
from repscope.stimuli.geometry.textures import Atlas, Texture

MAX_FACES = 5_000_000

GREY = 0.7
"""The colour of a surface that has none of its own."""

# The rotation that takes each axis to +y. For z, the front goes from -y to +z.
_UPRIGHT = {
    "x": [[0, -1, 0], [1, 0, 0], [0, 0, 1]],
    "-x": [[0, 1, 0], [-1, 0, 0], [0, 0, 1]],
    "y": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "-y": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
    "z": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "-z": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
}


@dataclass
class Part:
    """Triangles that share a material, in the file's own coordinates."""

    triangles: np.ndarray
    """(faces, corner, xyz)."""
    colors: np.ndarray | None = None
    """From 0 to 1, in any shape that broadcasts to (faces, corner, rgb). They tint a texture."""
    uv: np.ndarray | None = None
    """(faces, corner, 2), with v = 0 at the texture's bottom."""
    texture: Texture | None = None


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles that just fit the unit sphere, with y up and the front towards +z."""

    triangles: np.ndarray
    """(faces, corner, xyz), float32."""
    colors: np.ndarray
    """float32: (faces, 1, rgb) if every face is one colour, else (faces, corner, rgb)."""
    atlas: Atlas | None = None

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return self.triangles.nbytes + self.colors.nbytes + (self.atlas.nbytes if self.atlas else 0)


def check_face_count(count: int) -> None:
    """Refuse a mesh before its faces are loaded."""
    if count > MAX_FACES:
        raise ValueError(
            f"it has {count:,} faces, past the limit of {MAX_FACES:,}, so decimate it first"
        )


def upright(up: str) -> np.ndarray:
    """The rotation that takes the axis called `up` to +y."""
    name = str(up).lower().removeprefix("+")
    if name not in _UPRIGHT:
        raise unknown("up axis", up, _UPRIGHT)
    return np.array(_UPRIGHT[name], float)


def assemble(parts: Sequence[Part], up: str) -> Mesh:
    """Join parts, drop faces with no area, and centre the bounding box in the unit sphere."""
    check_face_count(sum(len(part.triangles) for part in parts))
    # In float64 until centred: a small model far from the origin has no detail left in float32.
    triangles = np.concatenate([np.empty((0, 3, 3)), *(part.triangles for part in parts)])
    if not np.isfinite(triangles).all():
        raise ValueError("some of its coordinates are not finite")
    # A stray vertex on a face of no area would otherwise shrink the visible model.
    solid = _has_area(triangles)
    if not solid.any():
        raise ValueError("it has no surface, at most points or lines")
    points = upright(up) @ triangles[solid].reshape(-1, 3).T
    points -= (points.min(axis=1, keepdims=True) + points.max(axis=1, keepdims=True)) / 2
    points /= np.sqrt(np.square(points).sum(axis=0).max())
    return Mesh(
        np.ascontiguousarray(points.T, np.float32).reshape(-1, 3, 3),
        _colors(parts)[solid],
        _atlas(parts, solid),
    )


def unit_colors(colors: np.ndarray) -> np.ndarray:
    """Colours from a text format, which may run to 1, to 255 or to 65,535."""
    peak = np.nanmax(colors, initial=0)
    return colors / (1 if peak <= 1.5 else 255 if peak <= 255 else 65535)


def _has_area(triangles: np.ndarray) -> np.ndarray:
    first, second = triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]
    normals = np.cross(first, second)
    squared = [np.einsum("ij,ij->i", vectors, vectors) for vectors in (normals, first, second)]
    return squared[0] > 1e-20 * squared[1] * squared[2]


def _colors(parts: Sequence[Part]) -> np.ndarray:
    given = [
        np.asarray((1.0 if part.texture else GREY) if part.colors is None else part.colors)
        for part in parts
    ]
    corners = 3 if any(colors.ndim == 3 and colors.shape[1] == 3 for colors in given) else 1
    filled = [
        np.broadcast_to(np.nan_to_num(colors, nan=GREY).clip(0, 1), (len(p.triangles), corners, 3))
        for colors, p in zip(given, parts, strict=True)
    ]
    return np.concatenate(filled, dtype=np.float32)


def _atlas(parts: Sequence[Part], solid: np.ndarray) -> Atlas | None:
    textures = list(dict.fromkeys(part.texture for part in parts if part.texture))
    if not textures:
        return None
    index = np.repeat(
        [textures.index(part.texture) if part.texture else -1 for part in parts],
        [len(part.triangles) for part in parts],
    )
    uv = [np.zeros((len(p.triangles), 3, 2)) if p.uv is None else p.uv for p in parts]
    finite = np.nan_to_num(np.concatenate(uv)[solid], posinf=0, neginf=0)
    return Atlas.pack(textures, index[solid], finite)
