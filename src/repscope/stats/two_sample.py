"""How two sets of values differ: the Bhattacharyya distance and the difference of means.

Values come in blocks that move together, such as the units of one network. Independent values
are blocks of one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.special

from repscope.stats.permutation import Draws, PermutationTest, exact_test, random_test
from repscope.stats.subsets import all_sums, count_subsets, random_sums

VARIANCE_FLOOR = 1e-6  # of the variance of both sets together


class Sample(NamedTuple):
    """Finite values and the block of each, numbered from 0 without gaps."""

    values: np.ndarray
    blocks: np.ndarray


@dataclass(frozen=True)
class Difference:
    """The mean of b minus that of a, its 95% interval, and Cohen's d."""

    difference: float = np.nan
    difference_low: float = np.nan
    difference_high: float = np.nan
    standardised: float = np.nan


def distance_test(a: Sample, b: Sample, draws: Draws, *, paired: bool = False) -> PermutationTest:
    """Test the Bhattacharyya distance between Gaussian fits to two sets by permutation.

    Whole blocks are dealt out again between the sides. If `paired`, block i of `a` can only swap
    with block i of `b`. All arrangements are tried where `draws` allows as many.
    """
    pooled = np.concatenate([a.values, b.values])
    if np.ptp(pooled) == 0:
        return PermutationTest(0.0, pvalue=1.0, smallest_pvalue=1.0, permutations=1, exact=True)
    # The distance ignores offset and scale, and without them sums of squares lose no digits.
    centre, scale = pooled.mean(), pooled.std()
    sides = (_moments((side.values - centre) / scale, side.blocks) for side in (a, b))
    # The distance is symmetric, so choose the side that has fewer blocks to choose.
    few, many = sorted(sides, key=len)
    total = few.sum(axis=0) + many.sum(axis=0)
    if paired:
        rows, size, start = many - few, None, few.sum(axis=0)
    else:
        rows, size, start = np.concatenate([few, many]), len(few), np.zeros(3)

    def distance(side: np.ndarray) -> np.ndarray:
        return _bhattacharyya(side, total - side)

    observed = float(distance(few.sum(axis=0)))
    if count_subsets(len(rows), size) <= draws.permutations:
        return exact_test(observed, distance(start + all_sums(rows, size)))
    return random_test(
        observed,
        lambda rng, count: distance(start + random_sums(rows, size, rng, count)),
        draws,
        width=len(rows) // 64 + 1,
    )


def _moments(values: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Each block's count, sum and sum of squares."""
    return np.stack([np.bincount(blocks, values**power) for power in range(3)], axis=1)


def _bhattacharyya(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The distance between two sets, from the moments of values whose pooled variance is 1."""
    (mean_a, var_a), (mean_b, var_b) = _gaussian(a), _gaussian(b)
    spread = np.log1p((var_a - var_b) ** 2 / (4 * var_a * var_b))
    return ((mean_a - mean_b) ** 2 / (var_a + var_b) + spread) / 4


def _gaussian(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, total, squares = moments.T
    mean = total / count
    return mean, np.maximum(squares / count - mean**2, VARIANCE_FLOOR)


def mean_difference(a: Sample, b: Sample, *, paired: bool = False) -> Difference:
    """The difference of means, with a t interval from a jackknife over blocks.

    For blocks of one size this is Welch's interval on the blocks' means, or the paired t interval.
    A side with one block has no interval.
    """
    difference = b.values.mean() - a.values.mean()
    if np.ptp(a.values) == np.ptp(b.values) == 0:
        difference = b.values[0] - a.values[0]  # free of the means' rounding
        standardised = np.copysign(np.inf, difference) if difference else 0.0
    else:
        squares = sum(side.values.var() * len(side.values) for side in (a, b))
        standardised = difference / np.sqrt(squares / (len(a.values) + len(b.values) - 2))
    margin = _margin(a, b, paired) if a.blocks.any() and b.blocks.any() else np.nan
    return Difference(difference, difference - margin, difference + margin, standardised)


def _margin(a: Sample, b: Sample, paired: bool) -> float:
    parts = [_pseudovalues(a), _pseudovalues(b)]
    if paired:
        parts = [parts[1] - parts[0]]
    counts = np.array([len(part) for part in parts])
    variances = np.array([part.var(ddof=1) for part in parts]) / counts
    if not variances.any():
        return 0.0
    freedom = 1 / np.sum((variances / variances.sum()) ** 2 / (counts - 1))
    return scipy.special.stdtrit(freedom, 0.975) * np.sqrt(variances.sum())


def _pseudovalues(sample: Sample) -> np.ndarray:
    """What each block adds to the mean: its own deviation from it, if blocks are equal."""
    counts, sums, _ = _moments(sample.values - sample.values.mean(), sample.blocks).T
    return (len(counts) - 1) * sums / (counts.sum() - counts)
