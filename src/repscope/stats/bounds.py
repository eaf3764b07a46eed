"""Means that are known only to within bounds. A test takes them as close as those allow."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from repscope.stats.permutation import Draws, PermutationTest
from repscope.stats.two_sample import Difference, Sample, distance_test, mean_difference


class Closest(NamedTuple):
    shifts: np.ndarray  # how far each mean moves
    meet: bool  # whether the bounds explain all of their differences


def closest(means: ArrayLike, lows: ArrayLike, highs: ArrayLike) -> Closest:
    """Move each mean within its bounds, towards the value that is nearest to all of those.

    Examples
    --------
    >>> closest([1, 5], [0, 4], [2, 6]).shifts.tolist()
    [1.0, -1.0]
    """
    ends = np.array([lows, highs], float)
    shifts = np.clip(np.median(ends), *ends) - np.asarray(means)
    return Closest(shifts, bool(ends[0].max() <= ends[1].min() and np.ptp(ends, axis=0).any()))


class Outcome(NamedTuple):
    test: PermutationTest = PermutationTest()
    difference: Difference = Difference()
    within_bounds: bool = False
    pvalue_as_found: float = np.nan


def bounded_test(a: Sample, b: Sample, room: np.ndarray, draws: Draws, *, paired: bool) -> Outcome:
    """`distance_test` and `mean_difference`, whose p-value and interval allow for the bounds.

    `room` has a row for each side: how far its low and its high bound lie above its mean.
    """
    test, found = distance_test(a, b, draws, paired=paired), mean_difference(a, b, paired=paired)
    means, pvalue = np.array([a.values.mean(), b.values.mean()]), test.pvalue
    shifts, meet = closest(means, *(means + room.T))
    if meet:
        pvalue = 1.0
    elif shifts.any():
        x, y = (s._replace(values=s.values + by) for s, by in zip((a, b), shifts, strict=True))
        pvalue = max(pvalue, distance_test(x, y, draws, paired=paired).pvalue)
    down, up = room[1] - room[0, ::-1]
    low, high = found.difference_low + down, found.difference_high + up
    widened = replace(found, difference_low=low, difference_high=high)
    return Outcome(replace(test, pvalue=pvalue), widened, meet, test.pvalue)
