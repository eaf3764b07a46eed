"""Search a 21 x 21 field without gradients, beside `cma` with its default settings.

The units are NumPy functions. `cma` gets one run of the paper's 100 N evaluations of the projected
stimulus, a generation in each call. `optimal` is timed whole, with its two runs. The target is 10x
at an equal response.

    python benchmarks/black_box.py
"""

import time
from collections.abc import Callable

import cma
import numpy as np

import repscope as rs

SIDE = 21
N = SIDE * SIDE
rng = np.random.default_rng(0)
FILTERS = np.linalg.qr(rng.standard_normal((N, 16)))[0].astype(np.float32)
MIXES = rng.standard_normal((16, 8)).astype(np.float32)


def energy_model(x: np.ndarray) -> np.ndarray:
    return np.linalg.norm(x.reshape(-1, N) @ FILTERS[:, :2], axis=1)


def two_layers(x: np.ndarray) -> np.ndarray:
    first = np.maximum(x.reshape(-1, N) @ FILTERS, 0)
    return np.linalg.norm(np.maximum(first @ MIXES, 0), axis=1)


def with_cma(function: Callable[[np.ndarray], np.ndarray]) -> float:
    strategy = cma.CMAEvolutionStrategy(rng.standard_normal(N), 0.3, {"seed": 1, "verbose": -9})
    while strategy.countevals < 100 * N:
        asked = strategy.ask()
        points = np.array(asked) / np.linalg.norm(asked, axis=1, keepdims=True)
        strategy.tell(asked, (-function(points)).tolist())
    return function(strategy.mean / np.linalg.norm(strategy.mean)).item()


def main() -> None:
    rs.optimal(rs.Model(energy_model, (1, SIDE, SIDE), gradients=False), budget=500)  # imports
    print("| unit | cma, s | response | repscope, s | response | speed-up |\n" + "| --- " * 6 + "|")
    for function in (energy_model, two_layers):
        model = rs.Model(function, (1, SIDE, SIDE), gradients=False)
        start = time.perf_counter()
        theirs = with_cma(function)
        middle = time.perf_counter()
        ours = rs.optimal(model, energy=1).response.item()
        slow, fast = middle - start, time.perf_counter() - middle
        print(
            f"| {function.__name__.replace('_', ' ')} | {slow:.1f} | {theirs:.4f} | {fast:.2f} "
            f"| {ours:.4f} | {slow / fast:.0f}x |",
            flush=True,
        )


if __name__ == "__main__":
    main()
