"""One permutation test for differences of means and for trends.

Values are dealt out again among fixed scores. Scores of 0 and 1 test a difference of means, and
ranks of depth test a trend. Strata keep values in their stage, or with their reference.
"""

import math
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from repscope.stats.permutation import Draws, PermutationTest, exact_test, random_test
from repscope.stats.subsets import all_sums


def association_test(
    values: ArrayLike, scores: ArrayLike, draws: Draws, strata: ArrayLike | None = None
) -> PermutationTest:
    """Test, two-sided, the correlation of values with scores within strata.

    With two distinct scores, all arrangements are tried where `draws` allows as many.

    Examples
    --------
    >>> association_test([1, 2, 3, 7, 8, 9], [0, 0, 0, 1, 1, 1], Draws(100)).pvalue == 2 / 20
    True
    """
    x, y = np.array(values, float), np.array(scores, float)
    labels = np.zeros(len(x)) if strata is None else np.asarray(strata)
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    is_binary = len(np.unique(y)) == 2
    for rows in groups:
        for array in (x, y):
            array[rows] -= array[rows[0]]  # so that a constant becomes exactly 0
            array[rows] -= array[rows].mean()
    if not (x.any() and y.any()):
        return PermutationTest(0.0, pvalue=1.0, smallest_pvalue=1.0, permutations=1, exact=True)
    x, y = x / np.linalg.norm(x), y / np.linalg.norm(y)

    sizes = [int((y[rows] > 0).sum()) for rows in groups]
    if is_binary and math.prod(map(math.comb, map(len, groups), sizes)) <= draws.permutations:
        parts = (
            np.ptp(y[rows]) * all_sums(x[rows, None], size)[:, 0]
            for rows, size in zip(groups, sizes, strict=True)
        )
        null = reduce(lambda a, b: np.add.outer(a, b).ravel(), parts)
        return exact_test(x @ y, null, two_sided=True)

    def sample(rng: np.random.Generator, count: int) -> np.ndarray:
        deals = (rng.permuted(np.tile(x[rows], (count, 1)), axis=1) @ y[rows] for rows in groups)
        return reduce(np.add, deals)

    ceiling = max(
        sum(np.sort(sign * x[rows]) @ np.sort(y[rows]) for rows in groups) for sign in (1, -1)
    )
    return random_test(x @ y, sample, draws, width=len(x), two_sided=True, ceiling=ceiling)


def mean_and_margin(values: np.ndarray) -> tuple[float, float]:
    """The mean, and half of its 95% interval by Student's t. NaN where there are too few values."""
    count = len(values)
    if count < 2:
        return (float(values.mean()) if count else math.nan), math.nan
    return float(values.mean()), float(stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5)
