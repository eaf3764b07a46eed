"""Whether `factors` may use a faster pass: a check against float32 on the stimuli at hand."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from repscope.factorial.sums import Floor, LayerSums
from repscope.models.graph.layers import Site
from repscope.presentation.passes import REDUCE_IMAGES, Pass
from repscope.presentation.trials import Trials
from repscope.variance.decomposition import Terms
from repscope.variance.layout import Layout
from repscope.variance.sampling import balanced_sample

TOLERANCE = 0.005
"""How far that pass may move any share of the check's images."""

UNIT_ROUNDING = 0.05
"""A unit has no shares of its own if rounding is more than this part of its variance."""

_CHECK_IMAGES = {"bfloat16": 36, "winograd": 6}  # whose errors are 1,000 times smaller
_CHECK_POSITIONS = 50
_REDUCE_VALUES = 2**24  # of all the inputs: with fewer, the check costs what the pass would save


class Checked(NamedTuple):
    """The pass to use, what its check found, and each layer's floor."""

    show: Pass
    check: dict[str, Any] | None = None
    floors: list[Floor] | None = None


def checked(full: Pass, sites: Sequence[Site], trials: Trials, seed: int) -> Checked:
    """The reduced pass if there is one and it matches on some of these images, else `full`."""
    values = len(trials) * math.prod(full.forward.model.input_shape)
    if len(trials) < REDUCE_IMAGES or values < _REDUCE_VALUES:
        return Checked(full)
    fast = replace(full, forward=full.forward.reduced())
    if fast.forward.precision == "float32":
        return Checked(full)
    part = _miniature(trials, _CHECK_IMAGES[fast.forward.precision], np.random.default_rng(seed))
    part = part.take(np.argsort(part.cells[:, 0], kind="stable"))
    exact, exact_values = _measure(full, sites, part, seed)
    rounded, rounded_values = _measure(fast, sites, part, seed)

    pairs = list(zip(exact, rounded, strict=True))
    # A layer that varies in only one of the two precisions has moved by everything.
    shares = np.nan_to_num([(a.share, b.share) for a, b in pairs], nan=1)
    moved = float(np.abs(shares[:, 0] - shares[:, 1]).max())
    # Rounding too faint to move a share can still fill a small term with dimensions.
    same_dimensions = all(
        np.allclose(b.dimension, a.dimension, rtol=0.1, atol=1, equal_nan=True) for a, b in pairs
    )
    passed = moved <= TOLERANCE and same_dimensions
    check = {"images": len(part), "largest_change": moved, "same_dimensions": same_dimensions}
    if not passed:
        return Checked(full, check | {"passed": False})
    floors = [_floor(b - a) for a, b in zip(exact_values, rounded_values, strict=True)]
    return Checked(fast, check | {"passed": True}, floors)


def _floor(errors: np.ndarray) -> Floor:
    """From errors (image, channel, position), with the site first.

    They average out over a layer, but not in one weak unit. A unit that was silent in the check
    showed none, so it is taken to have its channel's, and a silent channel its layer's.
    """
    variance = errors.var(axis=0)
    channel = variance.mean(axis=1)
    channel = np.where(channel > 0, channel, channel.mean())
    return Floor(np.maximum(variance[:, 0], channel) / UNIT_ROUNDING, channel / UNIT_ROUNDING)


def _measure(
    show: Pass, sites: Sequence[Site], part: Trials, seed: int
) -> tuple[list[Terms], list[np.ndarray]]:
    """Each layer's terms, and its channels' responses at the site and at some other positions."""
    cells = np.column_stack([np.unique(column, return_inverse=True)[1] for column in part.cells.T])
    layout = Layout(cells, (cells.max(axis=0) + 1).tolist(), outer=0)
    values: list[list[np.ndarray]] = [[] for _ in sites]
    with LayerSums(show, sites, layout, 2**20, seed) as sums:
        for *_, responses in show(part):
            sums.add(responses)
            for site, layer, kept in zip(sites, responses, values, strict=True):
                maps = layer.reshape(*layer.shape[:2], -1)
                others = np.random.default_rng(seed).permutation(maps.shape[2])[:_CHECK_POSITIONS]
                arrays = (site.within(layer)[..., None], maps[:, :, others].float())
                kept.append(np.concatenate([array.cpu().numpy() for array in arrays], axis=2))
        return sums.finish()[0], [np.concatenate(layer) for layer in values]


def _miniature(trials: Trials, images: int, rng: np.random.Generator) -> Trials:
    """A few levels of every factor, crossed, so that a few images have shares of their own."""
    shape = trials.design.shape
    by_size = np.argsort(shape)
    if trials.rows is not None:
        for done, k in enumerate(by_size):
            present = np.unique(trials.cells[:, k])
            kept = (images / len(trials)) ** (1 / (len(shape) - done))
            if kept < 1:
                levels = rng.permutation(present)[: max(round(len(present) * kept), 2)]
                trials = trials.take(np.flatnonzero(np.isin(trials.cells[:, k], levels)))
        return trials.take(rng.permutation(len(trials))[: 2 * images])
    sizes = [1] * len(shape)
    for done, k in enumerate(by_size):
        side = (images / math.prod(sizes)) ** (1 / (len(shape) - done))
        sizes[k] = min(max(round(side), 2), shape[k])
    if math.prod(sizes) <= 2 * images:
        cells = np.array(list(np.ndindex(*sizes)))
    else:
        cells = balanced_sample(sizes, 2 * images, rng)
    chosen = [rng.permutation(size)[column] for size, column in zip(shape, cells.T, strict=True)]
    return Trials(trials.design, np.column_stack(chosen))
