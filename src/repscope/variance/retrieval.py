"""Top-1 retrieval of an image's identity when only one other factor changes.

A *gallery* is the images that are alike in everything but identity. A *trial* is a query image and
a gallery that differs from it in one factor, and holds its identity and some other. The trial is a
hit if the gallery's nearest image has that identity. A tie counts as the part of it that does.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from repscope.variance.layout import Layout, sum_of_squares
from repscope.variance.sketch import Sketch

MAX_PRODUCTS = 2**37
"""Past this many multiplications for a factor, only some of the images serve as queries."""

_LEAST_QUERIES = 2000
_BLOCK_VALUES = 2**22


class Retrieval(NamedTuple):
    """For each factor. Accuracy and chance are NaN where there is no trial."""

    accuracy: np.ndarray
    chance: np.ndarray
    trials: np.ndarray
    method: str
    margin: np.ndarray | None = None  # the half-width of a 95% interval


def among_images(layout: Layout, kept: Sketch, identity: int, seed: int) -> Retrieval:
    """Every trial that these images allow."""
    responses, method = kept.mapped(), "exact" if kept.exact else "sketch"
    present = [np.count_nonzero(count) for count in layout.counts]
    # Where identity decides a factor, as an object does its category, or the factor decides
    # identity, it cannot change alone. Nor can it be held fixed as identity changes.
    free = [
        k
        for k in range(layout.factors)
        if layout.groups([identity, k]).max() + 1 > max(present[identity], present[k])
    ]
    totals = np.zeros((3, layout.factors))
    for k in free:
        context = layout.groups([j for j in free if j != k])
        sizes = np.bincount(context)
        products = np.square(sizes, dtype=np.float64).sum() * responses.shape[1]
        part = max(MAX_PRODUCTS / products, _LEAST_QUERIES / layout.images)
        asks = np.random.default_rng([seed, k]).random(layout.images) < part
        method = "subsample" if part < 1 else method
        for rows in np.split(np.lexsort([layout.cells[:, k], context]), sizes.cumsum()[:-1]):
            who, level = layout.cells[rows, identity], layout.cells[rows, k]
            totals[:, k] += _score(responses, rows, who, level, np.flatnonzero(asks[rows]))
    hits, chance = totals[:2] / np.where(totals[2], totals[2], np.nan)
    return Retrieval(hits, chance, totals[2], method)


def among_galleries(
    responses: np.ndarray, rows: np.ndarray, changed: list[int], factors: int
) -> Retrieval:
    """An estimate from sampled galleries.

    `rows` (draw, gallery, identity) index the responses. A draw's first gallery is followed by the
    same with each of the `changed` factors at another level.
    """
    draws, _, identities = rows.shape
    level, who = np.divmod(np.arange(2 * identities), identities)
    scores = np.full((draws, factors), np.nan)
    for draw, column in np.ndindex(draws, len(changed)):
        pair = rows[draw, [0, column + 1]].ravel()
        hits, _, trials = _score(responses, pair, who, level, np.arange(len(pair)))
        scores[draw, changed[column]] = hits / trials
    # A few draws can all miss a rare, harmful change. One more of each extreme allows for that.
    spread = np.vstack([scores, np.zeros(factors), np.ones(factors)]).std(axis=0, ddof=1)
    margin = special.stdtrit(draws - 1, 0.975) * spread / np.sqrt(draws)
    tried = np.isin(range(factors), changed)
    chance = np.where(tried, 1 / identities, np.nan)
    return Retrieval(
        scores.mean(axis=0), chance, tried * 2.0 * draws * identities, "sample", margin
    )


def _score(
    responses: np.ndarray, rows: np.ndarray, who: np.ndarray, level: np.ndarray, queries: np.ndarray
) -> np.ndarray:
    """Hits, hits by chance, and trials, among rows whose galleries are runs of one `level`."""
    levels, starts, gallery, sizes = np.unique(level, True, True, True)
    step = max(_BLOCK_VALUES // responses.shape[1], 1)
    block = min(step, max(2 * _BLOCK_VALUES // len(rows), 1))
    origin, totals = responses[rows[0]].astype(np.float64), np.zeros(3)
    for first in range(0, len(queries), block):
        asking = queries[first : first + block]
        query = responses[rows[asking]] - origin
        # Squared distances, less the query's own squared length, which ranks nothing.
        distance, largest = np.empty((len(asking), len(rows))), 0.0
        for start in range(0, len(rows), step):
            candidates = responses[rows[start : start + step]] - origin
            lengths = sum_of_squares(candidates, 1)
            distance[:, start : start + step] = lengths - 2 * (query @ candidates.T)
            largest = max(largest, lengths.max())
        # Equal responses can differ in the last bits of their products.
        tied = distance <= np.minimum.reduceat(distance, starts, 1)[:, gallery] + 1e-13 * largest
        same = who[asking, None] == who
        ties, right, own = (
            np.add.reduceat(flags, starts, 1, np.int32) for flags in (tied, tied & same, same)
        )
        trial = (level[asking, None] != levels) & (own > 0) & (own < sizes)
        totals += (right / ties)[trial].sum(), (own / sizes)[trial].sum(), trial.sum()
    return totals
