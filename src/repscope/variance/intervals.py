"""Half-widths of 95% intervals for the shares, by jackknife.

They take (images, features) responses. A narrow sketch of them is enough: the interval is centred
on the exact share, and only its width comes from here.
"""

import numpy as np
from scipy import special

from repscope.variance.layout import Layout, sum_of_squares
from repscope.variance.sums import shares_of

WIDTH = 1021
_GROUPS = 40


def _half_width(variance: np.ndarray, freedom: int) -> np.ndarray:
    return special.stdtrit(max(freedom, 1), 0.975) * np.sqrt(variance)


def over_samples(layout: Layout, responses: np.ndarray) -> np.ndarray:
    """How far each term's share would move with another `balanced_sample`."""
    n = layout.images
    centred = responses - responses.mean(axis=0, dtype=np.float64).astype(responses.dtype)
    distances = sum_of_squares(centred, 1)
    spread = distances.mean()
    total = distances.sum() - distances * n / (n - 1)  # with each image left out in turn
    means = (layout.indicator @ centred) / layout.level_counts[:, None].astype(centred.dtype)
    shares = np.zeros((n, layout.factors + 2))
    for k, rows in layout.rows.items():
        count = layout.counts[k][layout.cells[:, k]]
        distances = sum_of_squares(centred - means[rows][layout.cells[:, k]], 1)
        within = distances.sum() - distances * count / (count - 1)
        ratio = np.divide(within, total, out=np.ones(n), where=total > 0)
        shares[:, k] = 1 - ratio * (n - 2) / max(n - 1 - layout.shape[k], 1)
    shares[:, -1] = 1 - shares.sum(axis=1)
    estimate = shares[:, : layout.factors].mean(axis=0)
    # Every sample has each level equally often, so whatever an image's levels predict about its
    # influence is the same in all samples (Stein 1987). Leaving it in makes intervals several
    # times too wide. A level's few images cannot tell that part from chance, so there it stays.
    repeated = [k for k in range(layout.factors) if layout.counts[k].min() >= 5]
    strata = np.column_stack([np.zeros(n, np.int64), layout.cells[:, repeated]])
    balance = Layout(strata, strata.max(axis=0) + 1)
    freedom = max(n - balance.rank, 1)
    variance = sum_of_squares(balance.residuals(shares), 0) * (n - 1) / freedom
    # A tiny share of a factor with few levels is a chi-square, and its jackknife is near zero just
    # when it is. So the variance is no less than what the jackknife averages with no effect at all.
    products = np.einsum("ij,ij->i", centred, np.roll(centred, n // 2, axis=0), dtype=np.float64)
    concentration = np.mean(products**2) / (spread**2 or np.nan)
    floor = 4 * concentration * (np.array(layout.shape) - 1) * (1 - estimate) ** 2 / n**2
    variance[: layout.factors] = np.maximum(variance[: layout.factors], floor)
    return _half_width(variance, freedom)


def over_replicates(layout: Layout, responses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a `spread_sample`: the share that chance gives each factor's means, and the margins."""
    assert layout.replicates is not None
    count = layout.replicates.max() + 1
    totals, effects = np.zeros(count), []
    for replicate in range(count):
        rows = layout.replicates == replicate
        centred = responses[rows] - responses[rows].mean(axis=0, dtype=np.float64)
        totals[replicate] = sum_of_squares(centred, 1).mean()
        own = layout.indicator[:, rows]
        effects.append((own @ centred / own.sum(axis=1)[:, None]).astype(np.float32))
    chance, shares = np.zeros(layout.factors), np.zeros((count, layout.factors + 2))
    totals = np.where(totals.any(), totals, np.nan)
    for k, levels in layout.rows.items():
        stacked = np.array([effect[levels].ravel() for effect in effects], np.float64)
        products = stacked @ stacked.T / layout.shape[k]
        # Independent replicates agree in the effect alone, so their products hold no chance.
        apart = products - np.diag(products.diagonal())
        chance[k] = (products.mean() - apart.sum() / (count * (count - 1))) / totals.mean()
        without = (apart.sum() - 2 * apart.sum(axis=1)) / ((count - 1) * (count - 2))
        shares[:, k] = (
            without * (count - 1) / np.maximum(totals.sum() - totals, 1e-9 * totals.sum())
        )
    shares[:, -1] = 1 - shares.sum(axis=1)
    return chance, _half_width(shares.var(axis=0) * (count - 1), count - 1)


def over_levels(layout: Layout, responses: np.ndarray, factor: int, seed: int) -> np.ndarray:
    """How far each term's share would move with another draw of one factor's levels."""
    levels = np.flatnonzero(layout.counts[factor])
    shuffled = np.random.default_rng(seed).permutation(levels)
    groups = np.array_split(shuffled, min(len(levels), _GROUPS))
    squares, sums = sum_of_squares(responses, 0), layout.indicator @ responses
    shares = []
    for group in groups:
        rows = np.isin(layout.cells[:, factor], group)
        rest = Layout(layout.cells[~rows], layout.shape, layout.outer, layout.sampled)
        values = responses[rows]
        without = sums - layout.indicator[:, rows] @ values
        shares.append(shares_of(rest.split_sums(squares - sum_of_squares(values, 0), without)))
    return _half_width(np.var(shares, axis=0) * (len(groups) - 1), len(groups) - 1)
