"""How well each unit's responses to images predict those to changed copies."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from repscope.errors import Unmeasurable
from repscope.models.graph.lattice import Lattice, lattice
from repscope.models.graph.layers import Layer
from repscope.models.model import Model
from repscope.presentation.passes import Pass
from repscope.stats import jackknife
from repscope.stimuli.changes import Changes

SAMPLES = 3072  # of photographs times positions, for each unit and change
MIDDLE = 2 / 3  # of the input's sides: outside it, positions see padding and what came into view
NEAR = 0.1  # content must land this near a position, in positions, or as near as any does
ROUNDING = 1e-6
Pairs = tuple[tuple[int, ...], tuple[int, ...]]  # positions in the image, and in the copy


def tolerances(
    show: Pass, inputs: Tensor, sources: Tensor | None, amounts: Mapping[str, Sequence[float]],
    seed: int,
) -> list[tuple[np.ndarray, np.ndarray]]:  # fmt: skip
    """Each layer's (3, unit, change, amount), and its median unit's (3, change, amount).

    The three are the correlation, and its low and high ends. Inputs with the same one of `sources`
    are crops of one photograph.
    """
    model, layers = show.forward.model, show.layers
    changes = Changes(model.mapping.frame, model.mapping.limits, _pivot(model), seed)
    size, most = model.mapping.frame[1:], max(SAMPLES // len(inputs), 1)
    places = [lattice(layer, size) for layer in layers]
    pairs = {
        (name, amount): [
            _pairs(*own, size, changes, name, amount, most)
            for own in zip(layers, places, strict=True)
        ]
        for name in amounts
        for amount in amounts[name]
    }
    # Many changes read the same positions, which are kept once.
    wanted = [sorted({p for own in pairs.values() for p in own[k][0]}) for k in range(len(layers))]
    originals = _read(show, inputs.split(show.batch_size), wanted, "the original")
    levels = max(map(len, amounts.values()))
    found = [np.full((3, x.shape[0], len(amounts), levels), np.nan, np.float32) for x in layers]
    medians = [each[:, 0].copy() for each in found]
    for (name, amount), own in pairs.items():
        starts = range(0, len(inputs), step := show.batch_size)
        batches = (changes(name, amount, inputs[first : first + step], first) for first in starts)
        copies = _read(show, batches, [there for _, there in own], f"{name} {amount:g}")
        for k, (here, _) in enumerate(own):
            before = originals[k][:, np.searchsorted(wanted[k], here)]
            cell = (list(amounts).index(name), list(amounts[name]).index(amount))
            found[k][:, :, *cell], medians[k][:, *cell] = _correlation(before, copies[k], sources)
    return list(zip(found, medians, strict=True))


def _pivot(model: Model) -> np.ndarray:
    """The point nearest the centre about which the coarsest stage's positions are symmetric.

    Padding moves those off centre. Any other pivot would add a shift to a mirroring.
    """
    size = model.mapping.frame[1:]
    centre = (np.array(size) - 1) / 2
    stages: list[Lattice | None] = []
    for name in reversed(model.stages()):
        with suppress(Unmeasurable):
            stages.append(lattice(model.layer(name), size))
    if (last := next((each for each in stages if each and min(each.grid) > 1), None)) is None:
        return centre
    return last.first + np.round(2 * (centre - last.first) / last.stride) * last.stride / 2


def _pairs(
    layer: Layer, places: Lattice | None, size: tuple[int, ...], changes: Changes,
    name: str, amount: float, most: int,
) -> Pairs:  # fmt: skip
    """Positions whose content lands on another. Reading between positions would blur the map."""
    count = int(np.prod(layer.grid))
    if places is None or count == 1:
        spaced = tuple(np.unique(np.linspace(0, count - 1, most, dtype=int)))
        return spaced, spaced
    here = places.centres
    exact = (changes.moved(name, amount, here) - places.first) / places.stride
    nearest = exact.round().clip(0, np.subtract(places.grid, 1)).astype(int)
    there = np.ravel_multi_index(tuple(nearest.T), places.grid)
    outside = (np.abs(here / np.subtract(size, 1).clip(1) - 0.5).max(1) - MIDDLE / 2).clip(0)
    misses = np.abs(exact - nearest).max(1).round(2)
    faults = np.maximum(misses, NEAR) + 100 * np.maximum(outside, outside[there])
    order = np.lexsort([np.random.default_rng(0).random(count), misses, faults])
    chosen = order[: min(np.count_nonzero(faults <= faults.min() + 1e-9), most)]
    return tuple(chosen), tuple(there[chosen])


def _read(
    show: Pass, batches: Iterator[Tensor] | Sequence[Tensor], positions: Sequence[Sequence[int]],
    name: str,
) -> list[Tensor]:  # fmt: skip
    """Each layer's responses (image, position, unit) at some positions."""
    parts: list[list[Tensor]] = [[] for _ in positions]
    indices = [torch.tensor(own) for own in positions]
    for batch in batches:
        responses = show.responses(batch, lambda _: name)
        for kept, layer, values, own in zip(parts, show.layers, responses, indices, strict=True):
            kept.append(layer.by_position(values).index_select(1, own.to(values.device)))
        show.count(len(batch))
    return list(map(torch.cat, parts))


def _correlation(
    before: Tensor, after: Tensor, sources: Tensor | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each position is centred alone, or a fixed pattern over them would count."""
    x, y = (each / each.abs().amax((0, 1)).float().clamp_min(1e-30) for each in (before, after))
    x, y = x.sub_(x.mean(0)), y.sub_(y.mean(0))
    products = _products(x, y)
    totals = products.sum(1, dtype=float)
    # Leaving a photograph out also moves the means, by its own sums over the number of the others.
    if sources is None:
        taken = products * (len(x) / (len(x) - 1))
    else:
        members = (sources == sources.unique()[:, None]).float()
        sums = (torch.tensordot(members.to(each), each, 1) for each in (x, y))
        others = (len(x) - members.sum(1, keepdim=True)).clamp_min(1)
        taken = members.numpy() @ products + _products(*sums) / others.numpy()
    value, left_out = jackknife.cosines(totals, taken)
    still, lost = totals[1:] <= ROUNDING**2 * len(x) * x.shape[1]
    found = jackknife.interval(value, left_out)
    found[:, lost], found[:, still] = 0, np.nan
    left_out = np.where(lost | np.isnan(left_out), found[0], left_out)
    return found, _of_median(found[0, ~still], left_out[:, ~still])


def _products(x: Tensor, y: Tensor) -> np.ndarray:
    """xy, xx and yy, summed over positions: (3, row, unit)."""
    return np.stack([(a * b).sum(1).cpu().numpy() for a, b in ((x, y), (x, x), (y, y))])


def _of_median(values: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """The median of the units' values, with an interval over both photographs and units."""
    if not len(values):
        return np.full(3, np.nan)
    reach = min(0.98 / np.sqrt(len(values)), 0.5)  # the ranks that hold a median 95 times in 100
    middle, *ends = np.quantile(values, [0.5, 0.5 - reach, 0.5 + reach])
    margin = np.nan_to_num(jackknife.margin(np.median(left_out, 1)), nan=2)
    below, above = np.hypot(np.subtract(ends, middle), margin)
    return np.clip([middle, middle - below, middle + above], -1, 1)
