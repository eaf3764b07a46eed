"""The search for optimal stimuli, beside Tsai and Cox's: CMA-ES with a full covariance matrix.

    python benchmarks/paper_search.py [--units 1] [--runs 2]

As in the paper, a run starts from the best of 1,000 noise images and takes 100 evaluations for each
pixel, and the better of two runs is kept. CMA-ES gets repscope's fast evaluator, a
generation at a time. repscope's time is that of all 32 units, over 32. Times are this process's CPU
seconds, on one thread.
"""

import argparse
import time

import cma
import numpy as np
import torch
from threadpoolctl import threadpool_limits

import repscope as rs
from repscope.models.evaluator import Evaluator
from repscope.presentation.spaces import noise_images
from repscope.search.sphere import unit

MODELS = ("random:shallow:1001", "random:deep:1001")


def evolve(evaluator, number, energy, seed):
    """The best response that one run finds."""
    window = evaluator.field()
    shape = (1, *window.size)

    def responses(points):
        stimuli = energy * unit(torch.as_tensor(np.array(points), dtype=torch.float32))
        return evaluator.responses(stimuli.view(-1, *shape), window)[:, number].double().numpy()

    noise = unit(noise_images(1000, shape, seed).flatten(1)).numpy()
    size = noise.shape[1]
    start = np.sqrt(size) * noise[responses(noise).argmax()]
    strategy = cma.CMAEvolutionStrategy(start, 0.7, {"seed": seed + 1, "verbose": -9})
    while strategy.countevals < 100 * size:
        points = strategy.ask()
        strategy.tell(points, (-responses(points)).tolist())
    return -strategy.best.f


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--units", type=int, default=1, help="how many units CMA-ES searches")
    parser.add_argument("--runs", type=int, default=2)
    given = parser.parse_args()
    print(f"{'':<21}{'CMA-ES, s':>10}{'repscope, s':>13}{'speed-up':>10}  response over CMA-ES's")
    for name in MODELS:
        model = rs.load(name, device="cpu")
        rs.optimal(model, units=[0], effort="quick")  # reads the photographs
        start = time.process_time()
        result = rs.optimal(model, units="all")
        ours = (time.process_time() - start) / result.sizes["unit"]

        evaluator, energy = Evaluator(model), result["energy"].data[0]
        start = time.process_time()
        found = [
            max(evolve(evaluator, number, energy, seed) for seed in range(given.runs))
            for number in range(given.units)
        ]
        theirs = (time.process_time() - start) / given.units
        ratios = " ".join(f"{r:.3f}" for r in result["response"].data[: given.units] / found)
        print(f"{name:<21}{theirs:>10.1f}{ours:>13.4f}{theirs / ours:>10,.0f}  {ratios}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        main()
