"""What a sampled design must show again, with one factor changed at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from repscope.analyses.scenes.showing import Showing, flattened, not_finite
from repscope.analyses.scenes.streaming import Reader, backend, naming
from repscope.stimuli.design import Design
from repscope.variance import Retrieval, Sketch, Terms, columns, one_factor_changes, retrieval

LEAST_DRAWS = 10
"""Retrieval in a sampled design rests on at least this many draws of the other factors."""

# Each layer's responses to batches of whole groups of images.
Show = Callable[[Showing, int], Iterator[list[Tensor]]]


def with_total_effects(
    terms: Sequence[Terms], design: Design, reader: Reader, show: Show, samples: int, seed: int
) -> list[Terms]:
    """Estimate total effects from how far the response moves when one factor changes."""
    cells, weights = one_factor_changes(design.shape, samples, np.random.default_rng([seed, 1]))
    group = cells.shape[1]
    showing = Showing(design, np.concatenate(cells[design.drawing_order(cells[:, 0])]))
    moves: list[list[Tensor]] = [[] for _ in terms]
    for batch in show(showing, group):
        for layer, values in zip(moves, batch, strict=True):
            features = flattened(values).float().unflatten(0, (-1, group))
            layer.append((features - features[:, :1]).square().sum(2))
    estimates = []
    for site, term, layer in zip(reader.sites, terms, moves, strict=True):
        squares = torch.cat(layer).cpu().numpy().astype(np.float64)
        if not (finite := np.isfinite(squares)).all():
            raise not_finite(site.layer.name, showing, int(finite.argmin()))
        effects = weights * squares[:, 1:] / (term.variance or np.nan)
        margin = 1.96 * effects.std(axis=0, ddof=1) / math.sqrt(samples)
        estimates.append(
            replace(term, total_effect=effects.mean(axis=0).clip(max=1), effect_margin=margin)
        )
    return estimates


class Galleries:
    """Every identity at some draws of the other factors, and again with each of those changed.

    They take about `samples` images, or what `LEAST_DRAWS` need.
    """

    def __init__(self, design: Design, identity: int, samples: int, seed: int) -> None:
        shape, count = design.shape, design.shape[identity]
        self._changed = [k for k, size in enumerate(shape) if k != identity and size > 1]
        draws = max(samples // (count * (1 + len(self._changed))), LEAST_DRAWS)
        cells = one_factor_changes(shape, draws, np.random.default_rng([seed, 2]))[0]
        cells = cells[:, [0, *(1 + k for k in self._changed)], None].repeat(count, axis=2)
        cells[..., identity] = np.arange(count)
        listed = cells.reshape(-1, len(shape))
        order = design.drawing_order(listed)
        self.showing = Showing(design, listed[order])
        self._rows = np.argsort(order).reshape(cells.shape[:3])

    def retrieve(self, reader: Reader, show: Show, exact_size: int, seed: int) -> list[Retrieval]:
        """Show them, and score each layer."""
        showing, on = self.showing, backend(reader.model.device)
        with ExitStack() as stack:
            kept = []
            for size in reader.sizes:
                width = columns(exact_size, size, len(showing), wide=True)
                kept.append(stack.enter_context(closing(Sketch(size, width, seed, on))))
            for batch in show(showing, 1):
                for site, sketch, layer in zip(reader.sites, kept, batch, strict=True):
                    with naming(site, showing):
                        sketch.add(on.take(flattened(layer)))
            for site, sketch in zip(reader.sites, kept, strict=True):
                with naming(site, showing):
                    sketch.flush()
            factors = len(showing.design.shape)
            return [
                retrieval.among_galleries(sketch.mapped(), self._rows, self._changed, factors)
                for sketch in kept
            ]
