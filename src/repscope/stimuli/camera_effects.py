"""Taking a photograph again with other framing, focus and light. All of it is in linear light."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from repscope.jit import kernel
from repscope.stimuli.images import read_image

DAYLIGHT = 6500.0

_BLUR_REACH = 3  # deviations
_CACHE_BYTES = 64 * 2**20
# From CIE XYZ to linear sRGB, and sRGB's curve in both directions (IEC 61966-2-1).
_TO_RGB = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.204, 1.057]])
_LUMINANCE = np.array([0.2126, 0.7152, 0.0722])
_CODES = np.arange(256) / 255
_LINEAR = np.where(_CODES <= 0.04045, _CODES / 12.92, ((_CODES + 0.055) / 1.055) ** 2.4)
_ENCODED = np.rint(np.interp(np.linspace(0, 1, 2**15), _LINEAR, np.arange(256))).astype(np.uint8)


def window(
    rotations: Sequence[float],
    scales: Sequence[float],
    shifts: Sequence[tuple[float, float]],
    blur: float,
) -> float:
    """The frame's side at scale 1, as a part of the photograph's shorter side.

    It is the largest at which every level reads only the photograph. `blur` is a part of the frame.
    """
    angles = np.radians(rotations)
    cos, sin = np.abs(np.cos(angles)), np.abs(np.sin(angles))
    across, down = 1 + 2 * (np.abs(shifts).max(axis=0) + _BLUR_REACH * blur)
    return min(scales) / float(np.max([cos * across + sin * down, sin * across + cos * down]))


@cache
def light(kelvin: float) -> np.ndarray:
    """Gains of red, green and blue under a black body. Grey keeps its luminance."""

    def colour(t: float) -> np.ndarray:
        # Krystek's (1985) fit of the Planckian locus in CIE 1960 coordinates.
        u = (0.860117757 + 1.54118254e-4 * t + 1.28641212e-7 * t**2) / (
            1 + 8.42420235e-4 * t + 7.08145163e-7 * t**2
        )
        v = (0.317398726 + 4.22806245e-5 * t + 4.20481691e-8 * t**2) / (
            1 - 2.89741816e-5 * t + 1.61456053e-7 * t**2
        )
        return _TO_RGB @ [3 * u, 2 * v, 4 - u - 10 * v]

    gains = colour(kelvin) / colour(DAYLIGHT)
    return gains / (_LUMINANCE @ gains)


class CameraEffects:
    """Draws variations, keeping recent photographs and views. A pickled copy starts with none.

    `part` is their `window`, and `zoom` their largest scale.
    """

    def __init__(
        self, files: Mapping[str, Path], bits: int, part: float, zoom: float, size: int
    ) -> None:
        self._arguments = (files, bits, part, zoom, size)
        # Twice as fine as any view, so that one which lines up with the pixels is no sharper.
        finest = math.ceil(2 * size * zoom / part)

        @lru_cache(min(max(_CACHE_BYTES // (12 * finest**2), 2), 16))
        def photograph(style: str) -> np.ndarray:
            return _linear_square(read_image(files[style], bits), finest)

        @lru_cache(min(max(_CACHE_BYTES // (12 * size**2), 1), 16))
        def view(
            style: str, rotation: float, scale: float, shift: tuple[float, float], blur: float
        ) -> np.ndarray:
            source, margin = photograph(style), math.ceil(_BLUR_REACH * blur)
            step = len(source) * part / (scale * size)  # the photograph's pixels to one of ours
            cos, sin = (step * f(math.radians(rotation)) for f in (math.cos, math.sin))
            framed = np.empty((size + 2 * margin, size + 2 * margin, 3), np.float32)
            taps = math.ceil(1.25 * step)  # closer than its pixels, and so never in step with them
            _resample(source, cos, sin, shift[0] * size, -shift[1] * size, taps, framed)
            if blur:
                framed = ndimage.gaussian_filter(framed, blur, radius=margin, axes=(0, 1))
            return np.ascontiguousarray(framed[margin : margin + size, margin : margin + size])

        self._view = view

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def draw(
        self,
        style: str,
        rotation: float,
        scale: float,
        shift: tuple[float, float],
        blur: float,
        exposure: float,
        white_balance: float,
    ) -> np.ndarray:
        view = self._view(style, rotation, scale, shift, blur)
        return _develop(view, 2**exposure * light(white_balance), _ENCODED)


def _linear_square(image: Image.Image, finest: int) -> np.ndarray:
    """The largest central square, (side, side, 3): `finest` pixels across, or twice its own."""
    own = min(image.size)
    left, top = (image.width - own) // 2, (image.height - own) // 2
    side, table = min(finest, 2 * own), _LINEAR.astype(np.float32)
    bands = (
        table[np.asarray(band)] for band in image.crop((left, top, left + own, top + own)).split()
    )
    resized = [Image.fromarray(b).resize((side, side), Image.Resampling.BICUBIC) for b in bands]
    return np.dstack([np.asarray(band) for band in resized]).clip(0, 1)


@kernel
def _resample(
    source: np.ndarray,
    cos: float,
    sin: float,
    right: float,
    down: float,
    taps: int,
    out: np.ndarray,
) -> None:
    """Each pixel is the mean of taps x taps bilinear samples over its area."""
    last, middle, flat = len(source) - 1, len(out) / 2, source.ravel()
    offsets = (np.arange(taps) + 0.5) / taps - middle
    # Unsigned, so that no index is checked for counting from the end.
    pixel, line = np.uint64(3), np.uint64(3 * len(source))
    out[:] = 0
    for row in range(len(out)):
        for y in row + offsets - down:
            for start in offsets - right:
                for column in range(len(out)):
                    x = column + start
                    u = min(max(last / 2 + cos * x - sin * y, 0), last - 1e-6)
                    v = min(max(last / 2 + sin * x + cos * y, 0), last - 1e-6)
                    a, b = np.float32(u - int(u)), np.float32(v - int(v))
                    corner = np.uint64(int(v)) * line + np.uint64(int(u)) * pixel
                    for c in range(3):
                        at = corner + np.uint64(c)
                        upper = flat[at] + a * (flat[at + pixel] - flat[at])
                        lower = flat[at + line] + a * (flat[at + line + pixel] - flat[at + line])
                        out[row, column, c] += upper + b * (lower - upper)
    out /= taps**2


@kernel
def _develop(view: np.ndarray, gains: np.ndarray, encoded: np.ndarray) -> np.ndarray:
    """Apply the gains, clip at white as a sensor does, and encode."""
    out, white = np.empty(view.shape, np.uint8), len(encoded) - 1
    for row in range(view.shape[0]):
        for column in range(view.shape[1]):
            for c in range(3):
                out[row, column, c] = encoded[
                    int(min(view[row, column, c] * gains[c], 1) * white + 0.5)
                ]
    return out
