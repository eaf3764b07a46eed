"""Stimuli as pictures, for the figures and the page alike."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from PIL import Image

from repscope.results import settings
from repscope.results.stimuli import KINDS, departures, each_channel, limits, shown

SET_ANGLE = float(KINDS["invariant_set"])
DIRECTIONS = 7
# The share of the detail that a close-up holds, along each axis, and its least side.
FOCUS, LEAST_SIDE = 0.9, 28
LOSSLESS_SIDE = 32
EMPTY = 243  # the grey of a place with no photograph
FRAME_MS = 120
VISIBLE = 0.4  # of the opacity


def contrast_of(stimulus: np.ndarray) -> float:
    """The departure from the blank that is drawn as black or white."""
    sizes = np.abs(stimulus).ravel()
    rank = math.ceil(0.995 * (len(sizes) - 1))
    return float(np.partition(sizes, rank)[rank]) or float(sizes.max()) or 1.0


def rgb(departure: np.ndarray, result: xr.Dataset, contrast: float | None = None) -> np.ndarray:
    """A difference from the blank as bytes (..., y, x, 3), with the blank mid-grey."""
    channels = shown(result)
    # Undoes the model's own scaling of each channel, so that colours are true.
    gains = 1 / np.ptp(limits(result), axis=0)[channels]
    scale = 2 * (contrast or contrast_of(departure)) * gains.mean()
    return as_bytes(departure[channels] * (gains / scale) + 0.5)


def photograph(departure: np.ndarray, result: xr.Dataset) -> np.ndarray:
    """A natural patch in its own colours, or around grey if the model's input has none."""
    model = settings(result)["model"]
    if (model["mean"] is None and not model["value_range"]) or np.ndim(model["blank"]) != 1:
        return rgb(departure, result)
    black, white = limits(result)
    light = (departure + each_channel(model["blank"], result) - black) / (white - black)
    return as_bytes(light[shown(result)])


def still(pixels: np.ndarray) -> np.ndarray:
    """A picture as it is, or up to nine frames of a clip, in rows as one would read them."""
    if pixels.ndim == 3:
        return pixels
    frames = pixels[np.unique(np.linspace(0, len(pixels) - 1, 9).round().astype(int))]
    return _tiled(list(frames), math.ceil(math.sqrt(len(frames))))


def _tiled(tiles: list[np.ndarray], across: int, least: int = 0) -> np.ndarray:
    count = max(math.ceil(len(tiles) / across) * across, least)
    tiles = tiles + [np.full_like(tiles[0], EMPTY)] * (count - len(tiles))
    gap = max(len(tiles[0]) // 60, 1)
    tiles = [np.pad(x, ((0, gap), (0, gap), (0, 0)), constant_values=255) for x in tiles]
    return np.vstack([np.hstack(tiles[k : k + across]) for k in range(0, count, across)])[
        :-gap, :-gap
    ]


def top_photographs(own: xr.Dataset, box: tuple[slice, slice]) -> np.ndarray | None:
    """That box of one unit's best natural images, two by two. None that fails to drive it."""
    if "natural_top" not in own:
        return None
    driving = (own["natural_response"] > own["baseline"]).data[0]
    patches = next(departures(own, "natural_top"))[driving][:4]
    tiles = [photograph(patch[..., *box], own) for patch in patches]
    return _tiled([x if x.ndim == 3 else x[len(x) // 2] for x in tiles], 2, 4) if tiles else None


def unit_label(own: xr.Dataset, longest: int = 40) -> str:
    """One unit's number, with its id or its class's name."""
    kinds = (kind for kind in ("unit_id", "unit_name") if kind in own and own[kind].notnull())
    names = [str(own[kind].item()) for kind in kinds]
    label = f"unit {own['unit'].item()}" + (f" ({', '.join(names)})" if names else "")
    return label if len(label) <= longest else f"{label[: longest - 2]}…)"


def as_bytes(values: np.ndarray) -> np.ndarray:
    """(channel, ..., y, x) from 0 to 1, as RGB."""
    levels = (255 * values + 0.5).clip(0, 255).astype(np.uint8)
    if len(levels) == 3:
        return np.stack(list(levels), axis=-1)
    # Channels that are not colours are stacked.
    return np.concatenate(list(levels), axis=-2)[..., None].repeat(3, axis=-1)


def focus(stimulus: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of the square that holds most of a stimulus's detail.

    A deep unit's optimum fills only the middle of its window. If little would be cut, nothing is.
    """
    stimulus = stimulus.reshape(-1, *(shape := stimulus.shape[-2:]))
    whole = slice(0, shape[0]), slice(0, shape[1])
    if min(shape) <= LEAST_SIDE or not np.ptp(stimulus):
        return whole
    # Slopes and not values, as a faint wash of colour often fills the window.
    detail = sum(np.square(slope).sum(0) for slope in np.gradient(stimulus, axis=(1, 2)))
    spans = []
    for along in (np.sum(detail, 1).cumsum(), np.sum(detail, 0).cumsum()):
        first, last = np.searchsorted(along, np.array([1 - FOCUS, 1 + FOCUS]) / 2 * along[-1])
        spans.append((int(first), int(last) + 1))
    side = max(round(1.25 * max(stop - start for start, stop in spans)), LEAST_SIDE)
    return whole if side > 0.85 * min(shape) else _square(spans, side, shape)


def visible_part(opacity: np.ndarray) -> tuple[slice, slice]:
    """The square around where a picture is opaque enough to see. It holds none of the padding."""
    if not opacity.any():
        return slice(None), slice(None)
    lines = [opacity.max(1), opacity.max(0)]
    sizes = [int(np.flatnonzero(line)[-1]) + 1 for line in lines]
    spans = [np.flatnonzero(line >= VISIBLE * line.max())[[0, -1]] + [0, 1] for line in lines]
    return _square(spans, max(stop - start for start, stop in spans), sizes)


def _square(spans: Sequence[Any], side: int, sizes: Sequence[int]) -> tuple[slice, slice]:
    """A square around the middle of two spans, as far as it fits in the sizes."""
    down, across = (
        slice(
            first := max(min((start + stop - side) // 2, size - side), 0), min(first + side, size)
        )
        for (start, stop), size in zip(spans, sizes, strict=True)
    )
    return down, across


def change_from(centre: np.ndarray, stimulus: np.ndarray, angle: float = SET_ANGLE) -> np.ndarray:
    """What a search added to `centre` to reach a stimulus at that angle."""
    # Without the cosine, a negative of the centre would show through.
    return stimulus - math.cos(angle) * centre


def main_directions(optimum: np.ndarray, stimuli: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """The main directions in which stimuli leave an optimum's line, each with its share."""
    axis = optimum.ravel() / np.linalg.norm(optimum)
    changes = stimuli.reshape(len(stimuli), -1)
    changes = changes - np.outer(changes @ axis, axis)
    variances, mixes = np.linalg.eigh(changes @ changes.T)
    shares = (variances / variances.sum()).clip(0)[::-1][:DIRECTIONS]
    directions = (mixes.T[::-1][:DIRECTIONS] @ changes).reshape(-1, *optimum.shape)
    # A direction with no share is rounding error, and is left grey.
    return [(each * (share > 1e-4), float(share)) for each, share in zip(directions, shares)]  # noqa: B905


def data_url(pixels: np.ndarray, side: int, quality: int) -> str:
    """A picture for the page, shrunk to at most `side` pixels. A small one is kept exactly.

    A clip plays in a loop, with a grey frame to mark its start.
    """
    longest, buffer = max(pixels.shape[-3:-1]), io.BytesIO()
    is_exact = longest <= (LOSSLESS_SIDE if quality >= 90 else LOSSLESS_SIDE // 2)

    def sized(frame: np.ndarray) -> Image.Image:
        image = Image.fromarray(frame)
        # A vector is stretched, or it would be a hairline.
        image = image.resize([max(n, longest // 5) for n in image.size], Image.Resampling.NEAREST)
        image.thumbnail((side, side), Image.Resampling.BICUBIC)
        return image

    if pixels.ndim == 4:
        kind, (first, *rest) = "webp", map(sized, [*pixels, np.full_like(pixels[0], 128)])
        playing = {"save_all": True, "append_images": rest, "duration": FRAME_MS, "loop": 0}
        first.save(buffer, kind, lossless=is_exact, quality=quality, method=0, **playing)
    elif is_exact:
        sized(pixels).save(buffer, kind := "png", compress_level=1)
    else:
        sized(pixels).save(buffer, kind := "jpeg", quality=quality, subsampling=0, optimize=True)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
