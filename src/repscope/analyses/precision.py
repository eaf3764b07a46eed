"""Whether `factors` may run in bfloat16: a check against float32 on the stimuli at hand."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from repscope.analyses.showing import Showing, as_inputs
from repscope.analyses.streaming import batch_size, decompose, units_at
from repscope.models.forward import Forward
from repscope.models.layers import Site
from repscope.models.model import Model
from repscope.variance import Layout, Terms, balanced_sample

TOLERANCE = 0.005
"""How far bfloat16 may move any share of the check's images."""

UNIT_ROUNDING = 0.01
"""A unit has no shares of its own if rounding is more than this part of its variance."""

_CHECK_IMAGES = 36
# With fewer images or input values than these, the check costs about what bfloat16 would save.
_REDUCE_IMAGES, _REDUCE_VALUES = 256, 2**24


class Checked(NamedTuple):
    """The pass to use, what its check found, and the variance that each unit must exceed."""

    forward: Forward
    check: dict[str, Any] | None = None
    least: dict[str, np.ndarray] | None = None


def checked_forward(
    model: Model, showing: Showing, sites: Sequence[Site], reduce: bool, seed: int
) -> Checked:
    """The bfloat16 pass if it is allowed and matches on some of these images, else float32."""
    names = [site.layer.name for site in sites]
    values = len(showing) * math.prod(model.input_shape)
    reduce = reduce and len(showing) >= _REDUCE_IMAGES and values >= _REDUCE_VALUES
    fast = Forward(model, names, reduced=reduce)
    if fast.precision == "float32":
        return Checked(fast)
    full = Forward(model, names)
    part = _miniature(showing, np.random.default_rng(seed))
    part = part.take(np.argsort(part.cells[:, 0], kind="stable"))
    cells = np.column_stack([np.unique(column, return_inverse=True)[1] for column in part.cells.T])
    layout = Layout(cells, cells.max(axis=0) + 1, outer=0)
    inputs = [as_inputs(model, images) for images in part.batches(batch_size(model, full, sites))]
    exact, exact_units = _measure(full, inputs, layout, sites, seed)
    rounded, rounded_units = _measure(fast, inputs, layout, sites, seed)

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
    # Errors average out over a layer, but not in one weak unit. A unit that was silent in the
    # check showed none, so each is taken to have at least its layer's mean.
    errors = [(b - a).var(axis=0) for a, b in zip(exact_units, rounded_units, strict=True)]
    least = [np.maximum(error, error.mean()) / UNIT_ROUNDING for error in errors]
    return Checked(fast, check | {"passed": True}, dict(zip(names, least, strict=True)))


def _measure(
    forward: Forward, inputs: Sequence[Tensor], layout: Layout, sites: Sequence[Site], seed: int
) -> tuple[list[Terms], list[np.ndarray]]:
    """Each layer's terms, and its units' responses."""
    units = []

    def batches() -> Iterator[dict[str, Tensor]]:
        for responses in map(forward, inputs):
            units.append([units_at(site, responses[site.layer.name]) for site in sites])
            yield responses

    terms, _ = decompose(batches(), layout, sites, 2**20, seed)
    return terms, [np.concatenate(layer) for layer in zip(*units, strict=True)]


def _miniature(showing: Showing, rng: np.random.Generator) -> Showing:
    """A few levels of every factor, crossed, so that a few images have shares of their own."""
    shape = showing.design.shape
    by_size = np.argsort(shape)
    if showing.rows is not None:
        for done, k in enumerate(by_size):
            present = np.unique(showing.cells[:, k])
            kept = (_CHECK_IMAGES / len(showing)) ** (1 / (len(shape) - done))
            if kept < 1:
                levels = rng.permutation(present)[: max(round(len(present) * kept), 2)]
                showing = showing.take(np.flatnonzero(np.isin(showing.cells[:, k], levels)))
        return showing.take(rng.permutation(len(showing))[: 2 * _CHECK_IMAGES])
    sizes = [1] * len(shape)
    for done, k in enumerate(by_size):
        side = (_CHECK_IMAGES / math.prod(sizes)) ** (1 / (len(shape) - done))
        sizes[k] = min(max(round(side), 2), shape[k])
    if math.prod(sizes) <= 2 * _CHECK_IMAGES:
        cells = np.array(list(np.ndindex(*sizes)))
    else:
        cells = balanced_sample(sizes, 2 * _CHECK_IMAGES, rng)
    chosen = [rng.permutation(size)[column] for size, column in zip(shape, cells.T, strict=True)]
    return Showing(showing.design, np.column_stack(chosen))
