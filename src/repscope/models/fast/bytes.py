"""Feature maps in eight bits, and the compiled loops that run between convolutions.

Maps are (input, row, column, channel). Each input has its own scale, so its numbers do not depend
on the rest of its batch.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import literal_unroll

from repscope import jit

kernel = partial(jit.kernel, fastmath=True)
SIGNED_ZERO = 128
PLAIN, RECTIFIED, GATED = range(3)


class Area(NamedTuple):
    """A part of a whole feature map."""

    top: int
    left: int
    rows: int
    columns: int
    channels: int


class Term(NamedTuple):
    """Stands for scale * (values - zero), placed at (top, left) in a map that is 0 elsewhere."""

    values: np.ndarray
    scale: np.ndarray
    zero: int
    top: int
    left: int
    block: int = 1  # each entry is a square of so many positions, held along the channels


def total(terms: Sequence[Term], bias: np.ndarray, area: Area) -> np.ndarray:
    """The sum of some terms and of a bias for each channel, in float32."""
    sums = np.empty((len(terms[0].scale), *area[2:]), np.float32)
    _total(_by_type(terms), bias, tuple(area), sums)
    return sums


def rounded(
    terms: Sequence[Term],
    bias: np.ndarray,
    area: Area,
    mode: int = PLAIN,
    gate: np.ndarray | None = None,
    softness: float = 0.0,
) -> Term:
    """That sum in bytes. RECTIFIED writes softened slopes to `gate`, and GATED applies those."""
    values = np.empty((len(terms[0].scale), *area[2:]), np.uint8)
    scale, zero = np.empty(len(values), np.float32), 0 if mode == RECTIFIED else SIGNED_ZERO
    gate = values if gate is None else gate
    _round(_by_type(terms), bias, tuple(area), mode, gate, max(softness, 1e-6), values, scale)
    return Term(values, scale, zero, area.top, area.left)


def pooled(
    term: Term, area: Area, sizes: Sequence[int], strides: Sequence[int], corner: Sequence[int]
) -> tuple[Term, np.ndarray]:
    """The maxima of windows that start at `corner`, and which place in its window each is."""
    shape = (len(term.scale), *area[2:])
    values, places = np.empty(shape, term.values.dtype), np.empty(shape, np.uint8)
    start = (corner[0] - term.top, corner[1] - term.left)
    _pool(term.values, (*sizes, *strides, *start), values, places)
    return Term(values, term.scale, term.zero, area.top, area.left), places


def unpooled(
    term: Term,
    places: np.ndarray,
    area: Area,
    sizes: Sequence[int],
    strides: Sequence[int],
    corner: Sequence[int],
) -> Term:
    """A gradient in signed bytes, sent back to the places of the maxima."""
    values = np.empty((len(places), *area[2:]), np.uint8)
    # Overlapping windows add up at one place, which takes a bit of headroom.
    shift = int(any(size > stride for size, stride in zip(sizes, strides, strict=True)))
    start = (corner[0] - area.top, corner[1] - area.left)
    _unpool(term.values, places, (*sizes, *strides, *start), shift, values)
    return Term(values, term.scale * np.float32(2**shift), SIGNED_ZERO, area.top, area.left)


def _by_type(terms: Sequence[Term]) -> tuple[Any, ...]:
    """Each order of types would be compiled anew. Numba is slow to recognise a named tuple."""
    return tuple(map(tuple, sorted(terms, key=lambda term: term.values.itemsize)))


@kernel
def _add_row(row: np.ndarray, term: Term, i: int, y: int, area: Area) -> None:
    values, scales, zero, top, left, block = term
    area_top, area_left, _, _, channels = area
    down = area_top + y - top
    if not 0 <= down < block * values.shape[1]:
        return
    source, scale, offset = values[i, down // block].reshape(-1), scales[i], np.float32(zero)
    run = len(source) if block == 1 else block * channels
    for piece in range(len(source) // (run * block)):
        start = (left - area_left) * channels + piece * run
        first = (piece * block + down % block) * run - start
        # Unsigned indices need no check for a negative one, which lets the loop be vectorised.
        for k in range(max(start, 0), min(start + run, len(row))):
            row[np.uint64(k)] += scale * (np.float32(source[np.uint64(first + k)]) - offset)


@kernel
def _sum_row(
    row: np.ndarray, terms: tuple[Term, ...], bias: np.ndarray, i: int, y: int, area: Area
) -> None:
    for k in range(len(row)):
        row[k] = bias[k]
    for term in literal_unroll(terms):
        _add_row(row, term, i, y, area)


@kernel
def _along_row(bias: np.ndarray, columns: int) -> np.ndarray:
    row = np.empty(columns * len(bias), np.float32)
    for column in range(columns):
        for channel in range(len(bias)):
            row[column * len(bias) + channel] = bias[channel]
    return row


@kernel
def _total(terms: tuple[Term, ...], bias: np.ndarray, area: Area, sums: np.ndarray) -> None:
    biases = _along_row(bias, sums.shape[2])
    for i, y in np.ndindex(sums.shape[:2]):
        _sum_row(sums[i, y].reshape(-1), terms, biases, i, y, area)


@kernel
def _round(
    terms: tuple[Term, ...],
    bias: np.ndarray,
    area: Area,
    mode: int,
    gates: np.ndarray,
    softness: float,
    values: np.ndarray,
    scale: np.ndarray,
) -> None:
    biases = _along_row(bias, values.shape[2])
    sums = np.empty((values.shape[1], len(biases)), np.float32)
    source, nothing, top = sums.reshape(-1), np.float32(0), np.float32(255)
    bits = source.view(np.int32)
    # Without the sign bit, a negative value counts towards the peak too.
    levels, zero, mask = (255, 0, -1) if mode == RECTIFIED else (127, SIGNED_ZERO, 0x7FFFFFFF)
    for i in range(len(values)):
        # Positive floats are ordered as their bits are, and a maximum of integers is vectorised.
        peak, size = np.int32(0), nothing
        for y in range(len(sums)):
            row, gate = sums[y], gates[i, y].reshape(-1)
            _sum_row(row, terms, biases, i, y, area)
            if mode == RECTIFIED:
                for k in range(len(row)):
                    size += abs(row[k])
            elif mode == GATED:
                for k in range(len(row)):
                    row[k] *= np.float32(gate[k]) / top
            for k in range(y * len(row), (y + 1) * len(row)):
                peak = max(peak, np.int32(bits[np.uint64(k)] & np.int32(mask)))
        scale[i] = max(np.int32(peak).view(np.float32) / levels, 1e-37)
        gain, offset = np.float32(1) / scale[i], np.float32(zero + 0.5)
        target, gate = values[i].reshape(-1), gates[i].reshape(-1)
        if mode == RECTIFIED:
            width: float = softness * float(size) / len(source)
            steep = top / np.float32(max(width, 1e-30))
            for k in range(len(source)):
                gate[k] = np.int32(min(max(source[k] * steep + np.float32(128), nothing), top))
        for k in range(len(source)):
            target[k] = np.int32(max(source[k] * gain + offset, nothing))


@kernel
def _pool(
    maps: np.ndarray, windows: tuple[int, ...], values: np.ndarray, places: np.ndarray
) -> None:
    height, width, down, across, top, left = windows
    for i, y, x in np.ndindex(values.shape[:3]):
        best, place, is_first = values[i, y, x], places[i, y, x], True
        first_row, first_column = top + y * down, left + x * across
        for row in range(max(first_row, 0), min(first_row + height, maps.shape[1])):
            for column in range(max(first_column, 0), min(first_column + width, maps.shape[2])):
                here = np.uint8((row - first_row) * width + column - first_column)
                source = maps[i, row, column]
                for c in range(len(best)):
                    wins = is_first | (source[c] > best[c])
                    best[c], place[c] = (source[c], here) if wins else (best[c], place[c])
                is_first = False


@kernel
def _unpool(
    gradient: np.ndarray, places: np.ndarray, windows: tuple[int, ...], shift: int, out: np.ndarray
) -> None:
    height, width, down, across, top, left = windows
    sums: np.ndarray = np.empty(out.shape[1:], np.int16)
    for i in range(len(out)):
        sums[:] = 0
        for y, x in np.ndindex(places.shape[1:3]):
            source, place = gradient[i, y, x], places[i, y, x]
            first_row, first_column = top + y * down, left + x * across
            for row in range(max(first_row, 0), min(first_row + height, sums.shape[0])):
                for column in range(max(first_column, 0), min(first_column + width, sums.shape[1])):
                    here = np.uint8((row - first_row) * width + column - first_column)
                    target = sums[row, column]
                    for c in range(len(target)):
                        target[c] += np.int16(source[c] - SIGNED_ZERO) * np.int16(place[c] == here)
        flat, result = sums.reshape(-1), out[i].reshape(-1)
        for k in range(len(flat)):
            # Halves round towards zero, so that rounding has no bias.
            whole = np.int16(flat[k] + ((flat[k] < 0) & shift)) >> (shift & 1)
            result[k] = min(max(np.int16(whole + SIGNED_ZERO), np.int16(0)), np.int16(255))
