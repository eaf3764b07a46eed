"""One pass of images through a model and into each layer's sums, and the precision to run it in."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from repscope.analyses.showing import Showing, as_inputs, flattened
from repscope.errors import RepscopeError
from repscope.models.forward import Forward
from repscope.models.layers import Site
from repscope.models.model import Model
from repscope.variance import Decomposition, Layout, LevelSums, Terms, balanced_sample

TOLERANCE = 0.005
"""How far bfloat16 may move any share of the check's images."""

_CHECK_IMAGES = 36
# With fewer images or input values than these, the check costs about what bfloat16 would save.
_REDUCE_IMAGES, _REDUCE_VALUES = 256, 2**24


def decompose(
    forward: Forward,
    batches: Iterable[Tensor],
    layout: Layout,
    sites: Sequence[Site],
    exact_size: int,
    seed: int,
    finish: Callable[[Decomposition], Terms] = Decomposition.finish,
) -> list[tuple[Terms, np.ndarray]]:
    """Each layer's terms, and the shares of its units at their site, from batches of inputs."""
    sizes = [math.prod(site.layer.shape) for site in sites]
    needed = sum(LevelSums.bytes_needed(layout, size) for size in sizes)
    if needed > psutil.virtual_memory().available:
        largest = sites[sizes.index(max(sizes))].layer.name
        raise RepscopeError(
            f"The sums for these levels need {needed / 1e9:.1f} GB, more than is free: use fewer "
            f"levels, or fewer layers at once ({largest} is the largest)."
        )
    with ExitStack() as stack:
        layers = [
            stack.enter_context(Decomposition(layout, size, site.layer.shape[0], exact_size, seed))
            for site, size in zip(sites, sizes, strict=True)
        ]
        units = [LevelSums(layout, site.layer.shape[0]) for site in sites]

        def add(index: int, whole: np.ndarray, at_site: np.ndarray) -> None:
            try:
                layers[index].add(whole)
            except FloatingPointError as error:
                name = sites[index].layer.name
                raise RepscopeError(f"Layer {name!r} gave NaN or infinite responses.") from error
            units[index].add(at_site)

        # One batch is added up, a layer to a thread, while the network runs the next.
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            adding: list[Future[None]] = []
            for inputs in batches:
                responses = forward(inputs)
                arrays = [_arrays(responses[site.layer.name], site) for site in sites]
                _wait(adding)
                adding = [pool.submit(add, index, *pair) for index, pair in enumerate(arrays)]
            _wait(adding)
        return [(finish(layer), unit.shares()) for layer, unit in zip(layers, units, strict=True)]


def _wait(futures: Iterable[Future[None]]) -> None:
    for future in futures:
        future.result()


def _arrays(responses: Tensor, site: Site) -> tuple[np.ndarray, np.ndarray]:
    """The whole layer, and its units at the site, as the sums take them."""
    whole = flattened(responses).cpu()
    whole = whole.view(torch.uint16) if whole.dtype == torch.bfloat16 else whole.float()
    at_site = responses[:, :, *(slice(*bounds) for bounds in site.bounds)].float()
    return whole.numpy(), at_site.reshape(*at_site.shape[:2], -1).mean(2).cpu().numpy()


def checked_forward(
    model: Model, showing: Showing, sites: Sequence[Site], reduce: bool, seed: int
) -> tuple[Forward, dict[str, Any] | None]:
    """The bfloat16 pass if it is allowed and matches on some of these images, else float32.

    Also returns what the check found, if one was made.
    """
    names = [site.layer.name for site in sites]
    values = len(showing) * math.prod(model.input_shape)
    reduce = reduce and len(showing) >= _REDUCE_IMAGES and values >= _REDUCE_VALUES
    fast = Forward(model, names, reduced=reduce)
    if fast.precision == "float32":
        return fast, None
    full = Forward(model, names)
    part = _miniature(showing, np.random.default_rng(seed))
    cells = np.column_stack([np.unique(c, return_inverse=True)[1] for c in part.cells.T])
    order = np.argsort(cells[:, 0], kind="stable")
    layout = Layout(cells[order], cells.max(axis=0) + 1, outer=0)
    inputs = [as_inputs(model, images) for images in part.take(order).batches(full.batch_size)]
    exact, rounded = (
        [terms for terms, _ in decompose(forward, inputs, layout, sites, 2**20, seed)]
        for forward in (full, fast)
    )
    # A layer that varies in only one of the two precisions has moved by everything.
    moved = max(
        float(np.abs(np.nan_to_num(a.share, nan=1) - np.nan_to_num(b.share, nan=1)).max())
        for a, b in zip(exact, rounded, strict=True)
    )
    # Rounding too faint to move a share can still fill a small term with dimensions.
    same_dimensions = all(
        np.allclose(b.dimension, a.dimension, rtol=0.1, atol=1, equal_nan=True)
        for a, b in zip(exact, rounded, strict=True)
    )
    passed = moved <= TOLERANCE and same_dimensions
    check = {"images": len(part), "largest_change": moved, "same_dimensions": same_dimensions}
    return fast if passed else full, check | {"passed": passed}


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
