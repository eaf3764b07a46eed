"""Spearman's rho of a measure, or of the best linear combination of several, against a target.

There are two nulls. `shuffle_test` shuffles the target among rows; `deal_test` deals pooled
values out again among the groups whose means are correlated.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import scipy.stats

from repscope.stats.permutation import Draws, PermutationTest, exact_test, random_test

Strata = Sequence[np.ndarray]  # the rows of each network, where a network has several
_REDUNDANT = 1e-6  # a singular value this small is only the rounding of float32 measures


def spearman(x: np.ndarray, y: np.ndarray, strata: Strata) -> np.ndarray:
    """Spearman's rho along the last axis, with ranks taken within strata. 0 for a constant."""
    return _cosine(_ranks(x, strata), _ranks(y, strata))


def _ranks(values: np.ndarray, strata: Strata) -> np.ndarray:
    ranks = np.empty(values.shape)
    for rows in strata:
        ranks[..., rows] = scipy.stats.rankdata(values[..., rows], axis=-1) - (len(rows) + 1) / 2
    return ranks


def _cosine(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))
    return np.vecdot(x, y) / np.where(lengths > 0, lengths, 1)


def _standardise(values: np.ndarray, strata: Strata) -> np.ndarray:
    """Centre the last axis within strata, and scale it to unit length."""
    centred = np.empty(values.shape)
    for rows in strata:
        part = values[..., rows] - values[..., rows[:1]]  # so that a constant becomes exactly 0
        centred[..., rows] = part - part.mean(axis=-1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=-1, keepdims=True)
    return centred / np.where(lengths > 0, lengths, 1)


def _tied(values: np.ndarray) -> np.ndarray:
    """Round numbers of order 1, so that those equal but for rounding error share a rank."""
    return values.round(10)


def _fitted(measures: np.ndarray, target: np.ndarray, strata: Strata) -> np.ndarray:
    """The least-squares fit of standardised (..., row) targets on (..., measure, row) measures."""
    _, strengths, basis = np.linalg.svd(_standardise(measures, strata), full_matrices=False)
    basis = (
        basis * (strengths > _REDUNDANT)[..., None]
    )  # a measure that repeats others adds nothing
    weights = np.einsum("...kr,...r->...k", basis, target)
    return _tied(np.einsum("...kr,...k->...r", basis, weights))


def combination(measures: np.ndarray, target: np.ndarray, strata: Strata) -> np.ndarray:
    """The target as predicted by least squares from (measure, row) `measures`."""
    unit = _standardise(target, strata)
    return target + (_fitted(measures, unit, strata) - unit) * np.vecdot(target, unit)


def cross_validated(measures: np.ndarray, target: np.ndarray, strata: Strata) -> float:
    """Spearman's rho of predictions for rows that the fit did not see.

    One network is left out at a time: a stratum where there are several, and otherwise a row.
    """
    x, y = _standardise(measures, strata).T, _standardise(target, strata)
    predicted = np.empty(len(y))
    for held in strata if len(strata) > 1 else np.arange(len(y))[:, None]:
        seen_x, seen_y = np.delete(x, held, axis=0), np.delete(y, held)
        centre = seen_x.mean(axis=0)
        weights = np.linalg.lstsq(seen_x - centre, seen_y - seen_y.mean(), rcond=_REDUNDANT)[0]
        predicted[held] = (x[held] - centre) @ weights + seen_y.mean()
    return float(spearman(_tied(predicted), target, strata))


def shuffle_test(
    measures: np.ndarray, target: np.ndarray, strata: Strata, draws: Draws
) -> PermutationTest:
    """Test rho by shuffling the target within strata, in every way where `draws` allows as many.

    One (row,) measure gets a two-sided test. Several, as (measure, row), are combined by least
    squares, afresh for every shuffle, and tested one-sided.
    """
    target_ranks, unit = _ranks(target, strata), _standardise(target, strata)
    single = measures.ndim == 1

    def rho(orders: np.ndarray) -> np.ndarray:
        predictor = measures if single else _fitted(measures, unit[orders], strata)
        return _cosine(_ranks(predictor, strata), target_ranks[orders])

    def sample(rng: np.random.Generator, count: int) -> np.ndarray:
        orders = np.empty((count, len(target)), dtype=np.intp)
        for rows in strata:
            orders[:, rows] = rng.permuted(np.tile(rows, (count, 1)), axis=1)
        return rho(orders)

    observed = float(rho(np.arange(len(target))))
    if math.prod(math.factorial(len(rows)) for rows in strata) > draws.permutations:
        return random_test(observed, sample, draws, width=len(target), two_sided=single, ceiling=1)
    ways = itertools.product(*(itertools.permutations(rows.tolist()) for rows in strata))
    orders = np.array([sum(way, ()) for way in ways])[:, np.argsort(np.concatenate(strata))]
    return exact_test(observed, rho(orders), two_sided=single)


def deal_test(
    tables: Sequence[Sequence[np.ndarray]], target: np.ndarray, draws: Draws, *, combined: bool
) -> PermutationTest:
    """Test the rho of groups' means by dealing their pooled values out again.

    Parameters
    ----------
    tables
        For each kind of item (units, references), each group's finite (measure, item) values.
        An item is dealt with all its measures.
    target
        One number for each group.
    draws
        How many deals to make.
    combined
        Whether to combine the measures by least squares, afresh for every deal, and test
        one-sided. Otherwise there is one measure, and the test is two-sided.
    """
    strata = [np.arange(len(target))]
    unit = _standardise(target, strata)
    pools = [scipy.stats.zscore(np.concatenate(groups, axis=1), axis=1) for groups in tables]
    sizes = [np.array([group.shape[1] for group in groups]) for groups in tables]

    def rho(deals: Sequence[np.ndarray]) -> np.ndarray:
        parts = [
            np.add.reduceat(pool[:, deal], size.cumsum() - size, axis=-1) / size
            for pool, deal, size in zip(pools, deals, sizes, strict=True)
        ]
        means = _tied(np.moveaxis(np.concatenate(parts), 0, -2))
        predictor = _fitted(means, unit, strata) if combined else means[..., 0, :]
        return spearman(predictor, target, strata)

    def sample(rng: np.random.Generator, count: int) -> np.ndarray:
        return rho([rng.permuted(np.tile(items, (count, 1)), axis=1) for items in unmoved])

    unmoved = [np.arange(size.sum()) for size in sizes]
    width = sum(pool.size for pool in pools)
    observed = float(rho(unmoved))
    return random_test(observed, sample, draws, width=width, two_sided=not combined, ceiling=1)
