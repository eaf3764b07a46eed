"""What a sampled design must show again, with one factor changed at a time."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from repscope.presentation.passes import Pass, flattened
from repscope.presentation.trials import Trials
from repscope.stimuli.design import Design
from repscope.variance import retrieval
from repscope.variance.decomposition import Terms
from repscope.variance.retrieval import Retrieval
from repscope.variance.sampling import one_factor_changes
from repscope.variance.sketch import Sketch

LEAST_DRAWS = 10
"""Retrieval in a sampled design rests on at least this many draws of the other factors."""


def with_total_effects(
    terms: Sequence[Terms], design: Design, show: Pass, samples: int, seed: int
) -> list[Terms]:
    """Estimate total effects from how far the response moves when one factor changes."""
    cells, weights = one_factor_changes(design.shape, samples, np.random.default_rng([seed, 1]))
    group = cells.shape[1]
    trials = Trials(design, np.concatenate(cells[design.drawing_order(cells[:, 0])]))
    moves: list[list[Tensor]] = [[] for _ in terms]
    for *_, batch in show(trials, group):
        for layer, values in zip(moves, batch, strict=True):
            features = flattened(values).float().unflatten(0, (-1, group))
            layer.append((features - features[:, :1]).square().sum(2))
    estimates = []
    for term, layer in zip(terms, moves, strict=True):
        squares = torch.cat(layer).cpu().numpy().astype(np.float64)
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
        self.trials = Trials(design, listed[order])
        self._rows = np.argsort(order).reshape(cells.shape[:3])

    def retrieve(self, responses: Sketch) -> Retrieval:
        """One layer's score, from its responses to `trials`."""
        factors = len(self.trials.design.shape)
        return retrieval.among_galleries(responses.mapped(), self._rows, self._changed, factors)
