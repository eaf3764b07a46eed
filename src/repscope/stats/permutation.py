"""From a null distribution to a p-value, and from a table of p-values to Holm's."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import ArrayLike

from repscope.errors import check_count

STAR_LEVELS = (0.05, 0.01, 0.001)


@dataclass(frozen=True)
class PermutationTest:
    """The outcome of a permutation test. The default is a test that could not be made.

    Attributes
    ----------
    statistic, pvalue
        The observed statistic, and the share of arrangements that match or beat it.
    smallest_pvalue
        The p-value that the most extreme arrangement would get.
    permutations
        How many arrangements were tried.
    exact
        Whether those were all there are.
    """

    statistic: float = np.nan
    pvalue: float = np.nan
    smallest_pvalue: float = np.nan
    permutations: int = 0
    exact: bool = False


@dataclass(frozen=True)
class Draws:
    """How many arrangements to draw at random, and from which seed."""

    permutations: int
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("permutations", self.permutations)
        check_count("seed", self.seed, 0)


def exact_test(observed: float, null: np.ndarray, *, two_sided: bool = False) -> PermutationTest:
    """Test `observed` against the statistic of every arrangement, the observed one included."""
    pvalue = _hits(null, observed, two_sided) / len(null)
    smallest = _hits(null, (np.abs(null) if two_sided else null).max(), two_sided) / len(null)
    return PermutationTest(float(observed), pvalue, smallest, len(null), exact=True)


def random_test(
    observed: float,
    sample: Callable[[np.random.Generator, int], np.ndarray],
    draws: Draws,
    *,
    width: int,
    two_sided: bool = False,
    ceiling: float = np.inf,
) -> PermutationTest:
    """Test `observed` against random arrangements, drawn in chunks on every core.

    Parameters
    ----------
    observed
        The statistic of the data as they are.
    sample
        ``sample(rng, count)`` gives the statistic of `count` random arrangements.
    draws
        Their number and seed.
    width
        The numbers that one arrangement holds in memory, which bounds the size of a chunk.
    two_sided
        Whether to compare magnitudes.
    ceiling
        The largest value that the statistic can take, where chance alone may reach it.
    """
    # Chunks and their seeds depend on the data alone, so the thread count changes nothing.
    chunk = int(np.clip(2**19 // width, 64, 4096))

    def count(start: int) -> tuple[int, int]:
        rng = np.random.default_rng([draws.seed, start])
        null = sample(rng, min(chunk, draws.permutations - start))
        return _hits(null, observed, two_sided), _hits(null, ceiling, two_sided)

    threads = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    with ThreadPoolExecutor(threads) as pool:
        hits = np.sum(list(pool.map(count, range(0, draws.permutations, chunk))), axis=0)
    pvalue, smallest = (hits + 1) / (draws.permutations + 1)
    return PermutationTest(float(observed), float(pvalue), float(smallest), int(draws.permutations))


def _hits(null: np.ndarray, observed: float, two_sided: bool) -> int:
    if two_sided:
        null, observed = np.abs(null), abs(observed)
    # A tie is a hit, and sums taken in another order tie only to within rounding.
    tied = np.isclose(null, observed, rtol=1e-8, atol=1e-13)
    return int(np.count_nonzero(tied | (null > observed)))


def reach(tests: Iterable[PermutationTest]) -> str:
    """Say how many arrangements a family of tests tried, and the smallest p they could reach."""
    made = [test for test in tests if test.permutations]
    best = min(made, key=lambda test: test.smallest_pvalue)
    tried = f"{best.permutations:,} random permutations"
    if best.exact:
        tried = f"Exact, over all {best.permutations:,} arrangements"
    verdict = ""
    if best.smallest_pvalue >= STAR_LEVELS[0]:
        verdict = ", so nothing can be significant"
    elif best.smallest_pvalue * len(made) >= STAR_LEVELS[0]:
        verdict = f", so nothing can be significant once corrected for {len(made)} tests"
    return f"{tried}; the smallest possible p is {best.smallest_pvalue:.2g}{verdict}."


def holm(pvalues: ArrayLike) -> np.ndarray:
    """Holm's correction of a family of p-values. A NaN is no test, and stays NaN."""
    raw = np.asarray(pvalues, dtype=float)
    tests = np.count_nonzero(~np.isnan(raw))
    order = np.argsort(raw)[:tests]
    corrected = np.full(raw.shape, np.nan)
    corrected[order] = np.maximum.accumulate(raw[order] * np.arange(tests, 0, -1)).clip(max=1)
    return corrected


def stars(pvalue: float) -> str:
    """One, two or three asterisks for a p-value below 0.05, 0.01 or 0.001."""
    return "*" * sum(bool(pvalue < level) for level in STAR_LEVELS)
