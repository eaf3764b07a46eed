"""The colour at each sample of a mesh with textures or vertex colours."""

import math

import numpy as np

from repscope.jit import kernel
from repscope.stimuli.geometry.textures import CLAMP, LEVELS, MIRROR, Atlas
from repscope.stimuli.rendering.raster import project

_Triple = tuple[float, float, float]


@kernel
def sample_colors(
    face: np.ndarray,
    triangles: np.ndarray,
    matrix: np.ndarray,
    colors: np.ndarray,
    atlas: Atlas | None,
) -> np.ndarray:
    """(covered samples, rgb), in reading order, interpolated with perspective."""
    result = np.empty((np.count_nonzero(face), 3), np.float32)
    count, current, level = 0, -1, 0
    a = b = c = (0.0, 0.0, 0.0)
    for row in range(face.shape[0]):
        for column in range(face.shape[1]):
            index = int(face[row, column]) - 1
            if index < 0:
                continue
            if index != current:
                current = index
                a = project(triangles, index, 0, matrix)
                b = project(triangles, index, 1, matrix)
                c = project(triangles, index, 2, matrix)
                if atlas is not None:
                    level = _level(atlas.layout, atlas.texture[index], atlas.uv[index], a, b, c)
            weights = _weights((float(column), float(row), 0.0), a, b, c)
            texel = (1.0, 1.0, 1.0)
            if atlas is not None and atlas.texture[index] >= 0:
                u, v = _blend(atlas.uv, index, 0, weights), _blend(atlas.uv, index, 1, weights)
                texture = atlas.texture[index]
                texel = _texel(atlas.texels, atlas.layout, atlas.wrap, texture, level, u, v)
            for channel in range(3):
                result[count, channel] = texel[channel] * _blend(colors, index, channel, weights)
            count += 1
    return result


@kernel
def _area(a: _Triple, b: _Triple, c: _Triple) -> float:
    return abs((b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1]))


@kernel
def _weights(point: _Triple, a: _Triple, b: _Triple, c: _Triple) -> _Triple:
    """Barycentric coordinates on the surface, from those in the picture."""
    u, v, w = _area(point, b, c) * a[2], _area(point, c, a) * b[2], _area(point, a, b) * c[2]
    scale = 1 / max(u + v + w, 1e-300)
    return u * scale, v * scale, w * scale


@kernel
def _blend(values: np.ndarray, index: int, axis: int, weights: _Triple) -> float:
    if values.shape[1] == 1:
        return float(values[index, 0, axis])
    u, v, w = weights
    return u * values[index, 0, axis] + v * values[index, 1, axis] + w * values[index, 2, axis]


@kernel
def _level(
    layout: np.ndarray, texture: int, uv: np.ndarray, a: _Triple, b: _Triple, c: _Triple
) -> int:
    """The level at which this face has about one texel for each sample."""
    on_texture = _area(
        (uv[0, 0], uv[0, 1], 0.0), (uv[1, 0], uv[1, 1], 0.0), (uv[2, 0], uv[2, 1], 0.0)
    )
    density = on_texture * layout[texture, 0, 1] * layout[texture, 0, 2] / _area(a, b, c)
    return int(min(math.log2(density) / 2 + 0.5, LEVELS - 1)) if density > 1 else 0


@kernel
def _wrapped(index: int, size: int, mode: int) -> int:
    if 0 <= index < size:
        return index
    if mode == CLAMP:
        return min(max(index, 0), size - 1)
    if mode == MIRROR:
        return min(index % (2 * size), (-1 - index) % (2 * size))
    return index % size


@kernel
def _texel(
    texels: np.ndarray,
    layout: np.ndarray,
    wrap: np.ndarray,
    texture: int,
    level: int,
    u: float,
    v: float,
) -> _Triple:
    """A bilinear sample, from 0 to 1."""
    start, width = layout[texture, level, 0], layout[texture, level, 1]
    height = layout[texture, level, 2]
    x, y = u * width - 0.5, v * height - 0.5
    left, bottom = math.floor(x), math.floor(y)
    red = green = blue = 0.0
    for row in (bottom, bottom + 1):
        first = start + width * _wrapped(row, height, wrap[texture, 1])
        for column in (left, left + 1):
            at = first + _wrapped(column, width, wrap[texture, 0])
            weight = (1 - abs(x - column)) * (1 - abs(y - row))
            red += weight * texels[at, 0]
            green += weight * texels[at, 1]
            blue += weight * texels[at, 2]
    return red / 255, green / 255, blue / 255
