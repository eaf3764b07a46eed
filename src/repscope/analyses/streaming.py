"""One pass of images through a model and into each layer's sums."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from repscope.analyses.showing import flattened
from repscope.errors import RepscopeError
from repscope.models.forward import Forward
from repscope.models.layers import Site
from repscope.models.model import Model
from repscope.variance import Decomposition, Layout, LevelSums, Terms


def decompose(
    batches: Iterable[dict[str, Tensor]],
    layout: Layout,
    sites: Sequence[Site],
    exact_size: int,
    seed: int,
    least: Mapping[str, np.ndarray] | None = None,
    **options: Any,
) -> tuple[list[Terms], list[np.ndarray]]:
    """Each layer's terms, and the shares of its units at their site, from batches of responses.

    `least`, by layer, and the `options` are those of `Decomposition.finish`.
    """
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

        def add(index: int, arrays: tuple[np.ndarray, ...]) -> None:
            whole, at_site = arrays
            try:
                layers[index].add(whole)
            except FloatingPointError as error:
                name = sites[index].layer.name
                raise RepscopeError(f"Layer {name!r} gave NaN or infinite responses.") from error
            units[index].add(at_site)

        _overlap(add, (_arrays(responses, sites) for responses in batches))
        terms, unit_shares = [], []
        for site, layer, sums in zip(sites, layers, units, strict=True):
            floor = least[site.layer.name] if least else 0
            terms.append(layer.finish(least=floor, **options))
            unit_shares.append(sums.channel_shares(sums.split(site.layer.shape[0]), floor))
        return terms, unit_shares


def batch_size(model: Model, forward: Forward, sites: Sequence[Site]) -> int:
    """The pass's own choice, unless the responses of two batches would take too much memory."""
    values = 2**25 if model.device.type == "cpu" else 2**28
    each = sum(math.prod(site.layer.shape) for site in sites)
    return min(forward.batch_size, max(values // each, 2))


def _overlap(add: Callable[..., None], batches: Iterable[list[tuple[np.ndarray, ...]]]) -> None:
    """Add up one batch, a layer to a thread, while the network runs the next."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        adding: Iterable[None] = ()
        for batch in batches:
            list(adding)  # waits, and raises what a thread raised
            adding = pool.map(add, range(len(batch)), batch)
        list(adding)


def _arrays(responses: dict[str, Tensor], sites: Sequence[Site]) -> list[tuple[np.ndarray, ...]]:
    """Each whole layer, and its units at the site, as the sums take them."""
    arrays: list[tuple[np.ndarray, ...]] = []
    for site in sites:
        layer = responses[site.layer.name]
        whole = flattened(layer).cpu()
        whole = whole.view(torch.uint16) if whole.dtype == torch.bfloat16 else whole.float()
        arrays.append((whole.numpy(), units_at(site, layer)))
    return arrays


def units_at(site: Site, responses: Tensor) -> np.ndarray:
    """(images, units) from a whole layer's responses."""
    part = responses[:, :, *(slice(*bounds) for bounds in site.bounds)].float()
    return part.reshape(*part.shape[:2], -1).mean(2).cpu().numpy()
