"""Gratings, and the three 2-D sets of Aubry & Russell (2015) on their published grids."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from repscope.errors import RepscopeError
from repscope.stimuli.design import Design
from repscope.stimuli.images import check_side
from repscope.stimuli.levels import (
    Factor,
    as_colors,
    as_numbers,
    as_points,
    color_cube,
    given_levels,
    rgb,
)

_RECTANGLE_FRAME = 150
_RECTANGLE_HALF_SIDE = 20


def colors(steps: int = 11, *, size: int = 224, levels: Mapping[str, Any] | None = None) -> Design:
    """Flat images, with the one factor ``color``.

    Parameters
    ----------
    steps
        Values a channel: 11 gives 1,331 colours.
    size
        The image's side in pixels.
    levels
        ``{"color": [...]}``, to name the colours instead.
    """
    check_side(size)
    factors = {"color": Factor(color_cube(steps), as_colors)}
    return _design("colors", factors, levels, partial(_flat, size=size), size)


def squares(steps: int = 5, *, size: int = 224, levels: Mapping[str, Any] | None = None) -> Design:
    """A centred square of half the image's side, with factors ``foreground`` and ``background``.

    Parameters
    ----------
    steps
        Values a channel: 5 gives 125 x 125 pairs of colours.
    size
        The image's side in pixels.
    levels
        Colours that replace either factor's, such as ``{"background": ["white", "black"]}``.
    """
    check_side(size)
    factors = dict.fromkeys(["foreground", "background"], Factor(color_cube(steps), as_colors))
    return _design("squares", factors, levels, partial(_square, size=size), size)


def rectangles(*, levels: Mapping[str, Any] | None = None) -> Design:
    """A black rectangle of nearly constant area on white, 150 pixels square.

    The factors are ``position``, 60 centres as (row, column), and ``aspect``, 13 ratios of height
    to width from 1/4 to 4.

    Parameters
    ----------
    levels
        Levels that replace either factor's. Single numbers for ``position`` give a square grid.
    """
    factors = {
        # The published centres: the row steps after every 6, and the column repeats every 10.
        "position": Factor(
            [(45 + 6 * (i // 6), 45 + 6 * (i % 10)) for i in range(60)],
            partial(as_points, low=0, high=_RECTANGLE_FRAME),
        ),
        "aspect": Factor(
            [2 ** (k / 3) for k in range(-6, 7)], partial(as_numbers, low=0.01, high=100)
        ),
    }
    design = _design("rectangles", factors, levels, _rectangle, _RECTANGLE_FRAME)
    centres = np.round(design.factors["position"])
    reach = np.max([_half_sides(aspect) for aspect in design.factors["aspect"]], axis=0)
    if (centres - reach).min() < 0 or (centres + reach).max() > _RECTANGLE_FRAME:
        raise RepscopeError(
            f"These rectangles reach {reach.max()} pixels from their centres, so some would leave "
            f"the {_RECTANGLE_FRAME}-pixel frame: use more central positions or squarer aspects."
        )
    return design


def gratings(*, size: int = 224, levels: Mapping[str, Any] | None = None) -> Design:
    """Grey sine waves at full contrast, with factors ``orientation``, ``frequency`` and ``phase``.

    Orientation is that of the stripes, in degrees anticlockwise from horizontal. Frequency is in
    cycles across the image. Phase is in degrees, and at 0 the centre is white.

    Parameters
    ----------
    size
        The image's side in pixels.
    levels
        Levels that replace a factor's, such as ``{"frequency": [4, 8]}``. By default there are 12
        orientations, 4 phases, and up to 6 frequencies an octave apart, down to 4 pixels a cycle.
    """
    check_side(size)
    degrees = partial(as_numbers, low=-360, high=360)
    cycles = [size / 2.0**octave for octave in range(7, 1, -1) if 2**octave <= size]
    factors = {
        "orientation": Factor(np.arange(0.0, 180, 15).tolist(), degrees),
        # Past half the pixels, a wave would be drawn as a slower one.
        "frequency": Factor(cycles, partial(as_numbers, low=0.01, high=size / 2)),
        "phase": Factor([0.0, 90.0, 180.0, 270.0], degrees),
    }
    return _design("gratings", factors, levels, partial(_grating, size=size), size)


def _design(
    name: str,
    factors: Mapping[str, Factor],
    levels: Mapping[str, Any] | None,
    draw: Callable[..., np.ndarray],
    size: int,
) -> Design:
    chosen = {key: factor.levels for key, factor in factors.items()} | given_levels(factors, levels)
    return Design(chosen, draw, name=name, thread_safe=True, settings={"size": size})


def _flat(color: str, size: int) -> np.ndarray:
    return np.tile(rgb(color), (size, size, 1))


def _grating(orientation: float, frequency: float, phase: float, size: int) -> np.ndarray:
    places = (np.arange(size, dtype=np.float32) - (size - 1) / 2) * (math.tau * frequency / size)
    angle = math.radians(orientation)
    across = math.cos(angle) * places[:, None] + math.sin(angle) * places
    return 0.5 + 0.5 * np.cos(across + math.radians(phase))


def _square(foreground: str, background: str, size: int) -> np.ndarray:
    image = _flat(background, size)
    margin = size // 4
    image[margin:-margin, margin:-margin] = _flat(foreground, size - 2 * margin)
    return image


def _half_sides(aspect: float) -> tuple[int, int]:
    stretch = math.sqrt(aspect)
    return round(_RECTANGLE_HALF_SIDE * stretch), round(_RECTANGLE_HALF_SIDE / stretch)


def _rectangle(position: tuple[float, float], aspect: float) -> np.ndarray:
    image = _flat("#ffffff", _RECTANGLE_FRAME)
    row, column = round(position[0]), round(position[1])
    half_height, half_width = _half_sides(aspect)
    image[row - half_height : row + half_height, column - half_width : column + half_width] = 0
    return image
