"""One pose of a mesh, ready to be lit and coloured."""

import math
from dataclasses import dataclass

import numpy as np

from repscope.jit import kernel
from repscope.stimuli.geometry.mesh import Mesh
from repscope.stimuli.rendering.camera import DISTANCE, Camera
from repscope.stimuli.rendering.raster import rasterise
from repscope.stimuli.rendering.surface import sample_colors

# They sum to less than 1, so that a white object shows against a white background.
AMBIENT, DIRECT = 0.35, 0.6

# A colour is packed as three fields of one integer, so that one addition sums all its channels.
_FIELD_BITS = 21


@dataclass(frozen=True, eq=False)
class View:
    """What the camera sees, as patches that each have one normal and one colour.

    A patch is a whole face, or a single sample where colour varies within faces.
    """

    patch: np.ndarray
    """(side, side): each sample's patch plus one, and 0 for the background."""
    normals: np.ndarray
    """(patches, xyz) in camera axes, on the side that faces the camera."""
    colors: np.ndarray
    """(patches, rgb) from 0 to 1."""
    antialias: int
    """Samples along each side of a pixel."""

    def shade(
        self, light: tuple[float, float], background: np.ndarray, foreground: np.ndarray | None
    ) -> np.ndarray:
        """The (H, W, 3) uint8 image.

        Parameters
        ----------
        light
            Degrees to the right of the camera and above it.
        background, foreground
            RGB from 0 to 255. A foreground replaces the mesh's own colours.
        """
        azimuth, elevation = map(math.radians, light)
        level = math.cos(elevation)
        direction = (level * math.sin(azimuth), math.sin(elevation), level * math.cos(azimuth))
        colors = self.colors
        if foreground is not None:
            colors = np.tile(foreground / np.float32(255), (len(colors), 1))
        palette = _palette(self.normals, colors, direction, background.astype(np.float32))
        return _average(self.patch, palette, self.antialias)


def look(mesh: Mesh, camera: Camera, size: int, antialias: int) -> View:
    """Rasterise a mesh for images of `size` pixels, with `antialias` squared samples in each."""
    side = size * antialias
    face, _ = rasterise(mesh.triangles, camera, side)
    normals = _normals(mesh.triangles, camera.matrix())
    if mesh.atlas is None and mesh.colors.shape[1] == 1:
        return View(face, normals, mesh.colors[:, 0], antialias)
    colors = sample_colors(face, mesh.triangles, camera.projection(side), mesh.colors, mesh.atlas)
    covered = face > 0
    normals = normals.take(face[covered] - 1, axis=0)
    face[covered] = np.arange(1, len(colors) + 1)
    return View(face, normals, colors, antialias)


@kernel
def _normals(triangles: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Unit normals turned to the camera, since the winding in real files is unreliable."""
    normals = np.empty((len(triangles), 3), np.float32)
    eye = DISTANCE * matrix[2]
    for i in range(len(triangles)):
        x, y, z = triangles[i, 0, 0], triangles[i, 0, 1], triangles[i, 0, 2]
        ax, ay, az = triangles[i, 1, 0] - x, triangles[i, 1, 1] - y, triangles[i, 1, 2] - z
        bx, by, bz = triangles[i, 2, 0] - x, triangles[i, 2, 1] - y, triangles[i, 2, 2] - z
        nx, ny, nz = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
        facing = nx * (eye[0] - x) + ny * (eye[1] - y) + nz * (eye[2] - z)
        scale = math.copysign(1 / math.sqrt(nx * nx + ny * ny + nz * nz + 1e-40), facing)
        for k in range(3):
            normals[i, k] = scale * (matrix[k, 0] * nx + matrix[k, 1] * ny + matrix[k, 2] * nz)
    return normals


@kernel
def _packed(red: float, green: float, blue: float) -> int:
    return int(red + 0.5) | int(green + 0.5) << _FIELD_BITS | int(blue + 0.5) << 2 * _FIELD_BITS


@kernel
def _palette(
    normals: np.ndarray,
    colors: np.ndarray,
    light: tuple[float, float, float],
    background: np.ndarray,
) -> np.ndarray:
    """The background's packed colour, then each patch's under Lambert's law."""
    palette = np.empty(len(normals) + 1, np.int64)
    palette[0] = _packed(background[0], background[1], background[2])
    for i in range(len(normals)):
        cosine = normals[i, 0] * light[0] + normals[i, 1] * light[1] + normals[i, 2] * light[2]
        gain = 255 * (AMBIENT + DIRECT * max(cosine, 0))
        palette[i + 1] = _packed(gain * colors[i, 0], gain * colors[i, 1], gain * colors[i, 2])
    return palette


@kernel
def _average(patch: np.ndarray, palette: np.ndarray, antialias: int) -> np.ndarray:
    """Each pixel's mean colour over its samples."""
    side = len(patch)
    size, weight = side // antialias, np.float32(1 / antialias**2)
    image = np.empty((size, size, 3), np.uint8)
    sums = np.empty(side, np.int64)
    for row in range(size):
        sums[:] = 0
        for line in range(row * antialias, (row + 1) * antialias):
            for sample in range(side):
                sums[sample] += palette[patch[line, sample]]
        for column in range(size):
            total = 0
            for step in range(antialias):
                total += sums[np.uint64(column * antialias + step)]
            for channel in range(3):
                field = total >> channel * _FIELD_BITS & (1 << _FIELD_BITS) - 1
                image[row, column, channel] = np.int32(np.float32(field) * weight + np.float32(0.5))
    return image
