"""Time 10^6 permutations of 3,200 against 3,200 values, in repscope and in SciPy.

SciPy would take minutes, so its time is extrapolated from fewer permutations. It gets a
vectorised statistic, and the fastest of several batch sizes.

    python benchmarks/permutations.py
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import scipy.stats

import repscope as rs

VALUES = 3200
PERMUTATIONS = 10**6
SCIPY_PERMUTATIONS = 20_000


def bhattacharyya(a: np.ndarray, b: np.ndarray, axis: int) -> np.ndarray:
    var_a, var_b = a.var(axis), b.var(axis)
    shift = (a.mean(axis) - b.mean(axis)) ** 2 / (4 * (var_a + var_b))
    return shift + np.log((var_a + var_b) / (2 * np.sqrt(var_a * var_b))) / 2


def timed(run: Callable[[], Any]) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of processor time, and the p-value."""
    clock, processor = time.perf_counter(), time.process_time()
    pvalue = float(run().pvalue)
    return time.perf_counter() - clock, time.process_time() - processor, pvalue


def main() -> None:
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 1, VALUES), rng.normal(0, 1, VALUES)

    def scipy_test(batch: int, permutations: int) -> Any:
        return scipy.stats.permutation_test(
            (a, b),
            bhattacharyya,
            n_resamples=permutations,
            batch=batch,
            alternative="greater",
            rng=0,
        )

    batch = min((10, 30, 100, 1000), key=lambda size: timed(partial(scipy_test, size, 2000))[1])
    clock, processor, pvalue = timed(partial(scipy_test, batch, SCIPY_PERMUTATIONS))
    scale = PERMUTATIONS / SCIPY_PERMUTATIONS
    ours = partial(rs.compare, a, b, permutations=PERMUTATIONS)
    rows = {
        f"SciPy, extrapolated from {SCIPY_PERMUTATIONS:,}": (
            clock * scale,
            processor * scale,
            pvalue,
        ),
        "repscope, first call (compiles)": timed(ours),
        "repscope": timed(ours),
    }

    threads = numba.config.NUMBA_NUM_THREADS
    print(f"{PERMUTATIONS:,} permutations of {VALUES:,} against {VALUES:,} values.")
    print(f"SciPy {scipy.__version__} in batches of {batch}; repscope on {threads} threads.\n")
    print("| | seconds | speed-up | CPU seconds | CPU speed-up | p |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, (seconds, cpu, p) in rows.items():
        print(
            f"| {name} | {seconds:.2f} | {clock * scale / seconds:.0f}x "
            f"| {cpu:.2f} | {processor * scale / cpu:.0f}x | {p:.4f} |"
        )


if __name__ == "__main__":
    main()
