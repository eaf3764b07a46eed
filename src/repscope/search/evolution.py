"""CMA-ES on the projected stimulus, for functions with no gradient.

The covariance is diagonal: the full matrix costs N^2 a sample, and within the paper's budgets it
does not find better stimuli.
"""

import math
import warnings
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repscope.search.found import Climbed, Found, best, better_of
from repscope.search.problem import Problem, Task, entered
from repscope.search.sphere import Sphere, unit

RING_SHARE = 0.2  # of the budget, at each angle
RUNS = 2
# The spread of a first generation, in radians: from a random start, along a path, in a polish.
WIDE, MEDIUM, NARROW = 0.7, 0.25, 0.05
# And of a last one: where the response is within 0.01% of the top, and where float32 ends.
CLOSE, CONVERGED = 3e-3, 3e-4
NOISY_SPREAD = 0.5  # any less, and noise would decide the ranks
FLAT_GENERATIONS = 30
# Each task's share of the budget, and its first spread.
PLANS = {
    Task.OPTIMUM: (1, WIDE),
    Task.POLISH: (RING_SHARE, NARROW),
    Task.RIDGE: (RING_SHARE, NARROW),
    Task.INVERSION: (1, WIDE),
    Task.HIGH_PATH: (RING_SHARE, MEDIUM),
    Task.LOW_PATH: (RING_SHARE, MEDIUM),
    Task.HIGH_SAMPLE: (RING_SHARE, WIDE),
    Task.LOW_SAMPLE: (RING_SHARE, WIDE),
}


@dataclass(frozen=True)
class Evolution:
    budget: int  # evaluations in one run to an optimum
    is_noisy: bool

    def evaluations(self, task: Task) -> float:
        return self.budget * PLANS[task][0] * (RUNS if task is Task.OPTIMUM else 1)

    def climb(
        self, problem: Problem, sphere: Sphere, starts: Tensor, targets: Tensor, task: Task
    ) -> Climbed:
        share, spread = PLANS[task]
        # The last start may be a natural patch, which is all that drives some units.
        rivals = entered(problem, sphere, starts[:, [0, -1][: starts.shape[1]]], targets)
        started = best(*rivals).values
        if task is Task.OPTIMUM:
            # Once both runs have chosen their peaks, only the higher is climbed to its top.
            chosen = self._improve(problem, sphere, rivals, targets, share, spread, NARROW)
            rivals, spread = chosen.found.of((slice(None), None)), NARROW
        until = CLOSE if task is Task.OPTIMUM else CONVERGED
        climbed = self._improve(problem, sphere, rivals, targets, share, spread, until)
        return climbed._replace(start_values=started)

    def _improve(
        self,
        problem: Problem,
        shared: Sphere,
        starts: Found,
        targets: Tensor,
        share: float,
        spread: float,
        until: float,
    ) -> Climbed:
        """The best of each target's runs. All advance together, for one call of the model."""
        shape, own = starts.points.shape, targets
        owners = torch.arange(len(own)).repeat_interleave(shape[1])
        whole, targets = shared[owners], own[owners]
        sphere = problem.allowed(whole, targets)
        runs = [_Run(start, spread, self.is_noisy) for start in starts.points.flatten(0, 1)]
        size = runs[0].strategy.popsize
        generations, answers = int(share * self.budget) // size, []
        for generation in range(generations):
            rows = [row for row, run in enumerate(runs) if not run.is_done(until)]
            if not rows:
                break
            if generation == generations // 4:
                answers.append(torch.cat([run.answer for run in runs]))
            asked = [runs[row].strategy.ask() for row in rows]
            each = torch.tensor(rows).repeat_interleave(size)
            vectors = torch.from_numpy(np.array(asked, np.float32)).flatten(0, 1)
            # Steps along the mean are dropped. They would always look like progress, as they
            # shrink a candidate's angle, and the step size would never fall.
            means, local = torch.cat([runs[row].mean for row in rows]), sphere[each]
            means = means.repeat_interleave(size, 0)
            steps = whole[each].tangent(means, vectors / math.sqrt(means.shape[1]))
            points = local.point(local.direction(means + steps))
            losses = -problem.sample(points, targets[each]).view(-1, size)
            for row, candidates, loss in zip(rows, asked, losses.double().numpy(), strict=True):
                # The mean may pass a limit. Held on one, it meets a kink that ends the run early.
                runs[row].tell(candidates, loss, whole[row : row + 1])
        # Never the best sample, which under noise is only the luckiest.
        ends = torch.cat([run.answer for run in runs])
        capped = torch.tensor([not run.is_done(until) for run in runs])
        earlier = answers[0].where(capped[:, None], ends) if answers else ends
        both = (
            entered(problem, shared, sphere.direction(p).view(shape), own) for p in (ends, earlier)
        )
        last, before = (best(*better_of(found, starts)) for found in both)
        # Afresh: under noise, the best run's own value is partly luck.
        values = entered(problem, shared, last.points[:, None], own).values[:, 0]
        return Climbed(last.points, values, *before, values, capped.view(shape[:2]).all(1))


class _Run:
    def __init__(self, start: Tensor, spread: float, is_noisy: bool) -> None:
        import cma

        class TwoPoint(cma.sigma_adaptation.CMAAdaptSigmaTPA):
            def check_consistency(self, strategy: Any) -> None:
                """Left out: it draws on NumPy's global generator, and warns at a reset mean."""

        # Seeded by the start, which already depends on the seed and the target alone.
        rng = np.random.default_rng(zlib.crc32(start.numpy().tobytes()))
        # At this radius, a step size is about an angle in radians.
        self._radius = math.sqrt(len(start))
        self._least = NOISY_SPREAD if is_noisy else 0
        self._flat = 0
        options: dict[str, Any] = {
            "CMA_diagonal": True,
            # Within these budgets the default rule, which is slower, leaves runs far from done.
            "AdaptSigma": TwoPoint,
            "randn": lambda *shape: rng.standard_normal(shape),
            "seed": np.nan,  # leaves NumPy's global generator alone
            "verbose": -10,
        }
        mean = self._radius * start.double().numpy()
        self.strategy = cma.CMAEvolutionStrategy(mean, max(spread, self._least), options)
        self._spread = math.inf
        self._generations, self._weighted_means = 0, torch.zeros(1, len(start))

    @property
    def mean(self) -> Tensor:
        return unit(torch.from_numpy(self.strategy.mean).float()[None])

    @property
    def answer(self) -> Tensor:
        """The mean. Noise keeps it wandering, so there it is averaged, late generations most."""
        return self._weighted_means if self._least and self._generations else self.mean

    def tell(self, candidates: list[np.ndarray], losses: np.ndarray, sphere: Sphere) -> None:
        strategy = self.strategy
        losses = np.nan_to_num(losses, nan=1e300, posinf=1e300)
        is_flat = losses.min() == losses.max()
        self._flat = self._flat + 1 if is_flat else 0
        before = self.mean
        with warnings.catch_warnings():
            # The two-point rule's own trial step can lie far out along one axis.
            warnings.filterwarnings("ignore", "elements of z2")
            strategy.tell(candidates, losses.tolist())
        # Equal losses rank nothing, so the mean stays. Its length is reset, as the loss ignores it.
        mean = sphere.direction(before if is_flat else self.mean)
        strategy.mean = self._radius * mean[0].double().numpy()
        self._generations += 1
        self._weighted_means += self._generations * self.mean
        spread = math.sqrt(np.mean(strategy.stds**2))
        strategy.sigma *= min(max(spread, self._least), 1) / spread
        self._spread = max(spread, self._least)

    def is_done(self, until: float) -> bool:
        return self._spread < until or self._flat >= FLAT_GENERATIONS
