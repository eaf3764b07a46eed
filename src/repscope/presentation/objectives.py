"""Objectives: from a site's responses to one number for each stimulus, which a search maximises."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from repscope.models.fast.activations import ACTIVATIONS, MONOTONIC, RECTIFIERS

Score = Callable[[Tensor, Tensor, Tensor], Tensor]


class Objective(ABC):
    """A new one needs only `__call__`. The rest lets a search go faster, or wake silent units."""

    peaks_at_zero = False  # whether values are minus a distance
    allows_rounding = True  # whether a lower precision may guide the search
    # The last activations that the gradient may pass straight through, where they have no slope.
    passes: frozenset[str] = frozenset()

    @abstractmethod
    def __call__(self, responses: Tensor, stimuli: Tensor, targets: Tensor) -> Tensor:
        """The value of each row, from responses (row, unit) and the stimuli behind them."""

    def waking(self) -> Score | None:
        """What to climb, with every rectifier open, where silence leaves no gradient."""
        return self

    def negated(self) -> Objective:
        return Negated(self)


@dataclass(eq=False)
class Negated(Objective):
    """Minus another. Silence is usually its peak, so by default nothing is woken."""

    inner: Objective
    passes: frozenset[str] = frozenset()
    woken_by: Score | None = None

    def __call__(self, responses: Tensor, stimuli: Tensor, targets: Tensor) -> Tensor:
        return -self.inner(responses, stimuli, targets)

    def waking(self) -> Score | None:
        return self.woken_by


@dataclass(eq=False)
class Response(Objective):
    """The response of each target's unit."""

    units: Tensor
    passes = ACTIVATIONS

    def __call__(self, responses: Tensor, stimuli: Tensor, targets: Tensor) -> Tensor:
        return responses.gather(1, self.units[targets, None])[:, 0]

    def least(self) -> Objective:
        """Of the stimuli that silence a rectified unit, the one that inhibits it most."""
        return Negated(self, MONOTONIC)


@dataclass(eq=False)
class Level(Objective):
    """Minus the distance of a response from a level, in units of each target's scale."""

    response: Response
    level: float
    scales: Tensor
    peaks_at_zero, allows_rounding, passes = True, False, RECTIFIERS

    def __call__(self, responses: Tensor, stimuli: Tensor, targets: Tensor) -> Tensor:
        missed = self.response(responses, stimuli, targets) - self.level
        return -missed.abs() / self.scales[targets]


@dataclass(eq=False)
class Distance(Objective):
    """Minus the distance of some `columns` of the responses from each target's goal.

    It is in units of the target's scale.
    """

    columns: Tensor | slice
    goals: Tensor
    scales: Tensor
    smoothness: float = 0.0  # the weight of a penalty on the stimulus's Laplacian
    # A unit that should fire and does not would otherwise feel no pull towards its goal.
    peaks_at_zero, passes = True, RECTIFIERS

    def __call__(self, responses: Tensor, stimuli: Tensor, targets: Tensor) -> Tensor:
        apart = torch.linalg.vector_norm(responses[:, self.columns] - self.goals[targets], dim=1)
        penalty = self.smoothness * _roughness(stimuli) if self.smoothness else 0
        return -apart / self.scales[targets] - penalty

    def negated(self) -> Objective:
        # Silent units can only move away from their goal by firing.
        return Negated(self, woken_by=lambda responses, *_: responses[:, self.columns].sum(1))


def median_distance(responses: Tensor) -> float:
    """The median distance between rows, or NaN if all are the same."""
    distances = torch.pdist(responses.cpu())
    # Sparse units give many pairs the same response, and those say nothing of the scale.
    return float(distances[distances != 0].median())


def _roughness(stimuli: Tensor) -> Tensor:
    """The length of each stimulus's Laplacian, over its own."""
    stimuli = stimuli.flatten(1, -3)  # a clip frame by frame
    x = F.pad(stimuli, (1, 1, 1, 1), mode="replicate")
    neighbours = x[..., :-2, 1:-1] + x[..., 2:, 1:-1] + x[..., 1:-1, :-2] + x[..., 1:-1, 2:]
    return (neighbours - 4 * stimuli).flatten(1).norm(dim=1) / stimuli.flatten(1).norm(dim=1)
