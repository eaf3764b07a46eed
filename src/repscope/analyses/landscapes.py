"""A model's responses, as functions on the unit sphere for a search to climb."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from repscope.models.evaluator import Evaluator, Score
from repscope.models.inputs import Window
from repscope.search.spaces import PixelSpace

STANDARD_ERRORS = 4


@dataclass
class Landscape(ABC):
    """Shows points of a space in one window, and scores the responses for each target."""

    evaluator: Evaluator
    window: Window
    space: PixelSpace
    energy: float
    on_evaluate: Callable[[int], None] = field(default=lambda count: None)
    repeats: int = 1  # evaluations behind each value of a noisy model
    counts: Counter[int] = field(default_factory=Counter)

    peaks_at_zero: ClassVar[bool] = False

    @abstractmethod
    def score(self, responses: Tensor, stimuli: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def climbs_drive(self, sign: int) -> bool:
        """Whether to follow the value before the last activation, which is never silent."""

    def waking(self, targets: Tensor, sign: int) -> Score | None:
        """What to climb, with every rectifier open, where silence leaves no gradient."""
        return partial(self.score, targets=targets) if sign > 0 else None

    @property
    def batch_size(self) -> int:
        return self.evaluator.batch_size

    @property
    def has_rough(self) -> bool:
        return self.evaluator.precision != "float32"

    def stimuli(self, points: Tensor) -> Tensor:
        """What the points show, as differences from the blank."""
        return self.space.stimuli(self.energy * points)

    def inputs(self, points: Tensor) -> Tensor:
        """What the points show, in the model's input values."""
        return self.stimuli(points).cpu() + self.window.of(self.evaluator.model.mapping.blank)

    def responses(self, stimuli: Tensor) -> Tensor:
        """Every unit's exact response, or its mean response if it is noisy."""
        if self.repeats == 1:
            return self.evaluator.responses(stimuli, self.window)
        repeated = (stimulus.expand(self.repeats, -1, -1, -1) for stimulus in stimuli)
        return torch.stack([self.evaluator.responses(r, self.window).mean(0) for r in repeated])

    def sample(self, points: Tensor, targets: Tensor) -> Tensor:
        self._count(targets)
        return self._scores(points, targets, lambda x: self.evaluator.responses(x, self.window))

    def value(self, points: Tensor, targets: Tensor) -> Tensor:
        self._count(targets.repeat(self.repeats))
        return self._scores(points, targets, self.responses)

    def margin(self, points: Tensor, targets: Tensor) -> Tensor | float:
        """A difference between two values near these points that noise does not explain."""
        if self.repeats == 1:
            return 0.0
        samples = self.sample(points.repeat(self.repeats, 1), targets.repeat(self.repeats))
        return STANDARD_ERRORS * samples.view(self.repeats, -1).std(0) * (2 / self.repeats) ** 0.5

    def gradient(self, points: Tensor, targets: Tensor, sign: int, rough: bool) -> Tensor:
        self._count(targets)
        stimuli = self.stimuli(points)

        to_summit = sign > 0 and self.peaks_at_zero

        def climbed(responses: Tensor, shown: Tensor) -> Tensor:
            scores = self.score(responses, shown, targets)
            return -(-scores).log() if to_summit else sign * scores

        drive = self.climbs_drive(sign)
        gradient = self.evaluator.gradient(stimuli, self.window, climbed, rough, drive)
        gradient = gradient.contiguous().nan_to_num_(0, 0, 0)
        size = gradient.flatten(1).abs().amax(1)
        if (silent := size == 0).any() and (wake := self.waking(targets[silent], sign)):
            woken = self.evaluator.gradient(stimuli[silent], self.window, wake, rough, leaky=True)
            gradient[silent] = woken.nan_to_num(0, 0, 0)
            size = gradient.flatten(1).abs().amax(1)
        if to_summit:
            return self.space.pull_back(gradient.mul_(self.energy))
        # Only the direction counts, and a tiny or huge gradient's square would not fit a float.
        return self.space.pull_back(gradient.div_(size.clamp_min(1e-37).view(-1, 1, 1, 1)))

    def lacks_gradient(self, points: Tensor, targets: Tensor) -> Tensor:
        """Where a model that should have a gradient has none, even with its rectifiers open."""
        if not self.evaluator.model.gradients:
            return torch.zeros_like(targets, dtype=torch.bool)
        return ~self.gradient(points, targets, 1, rough=True).any(1)

    def evaluations(self, targets: Tensor) -> list[int]:
        """How many stimuli have been shown for each target."""
        return [self.counts[target] for target in targets.tolist()]

    def _count(self, targets: Tensor) -> None:
        self.counts.update(targets.tolist())
        self.on_evaluate(len(targets))

    def _scores(self, points: Tensor, targets: Tensor, show: Callable[[Tensor], Tensor]) -> Tensor:
        scores = []
        for part, own in zip(*(t.split(self.batch_size) for t in (points, targets)), strict=True):
            stimuli = self.stimuli(part)
            scores.append(self.score(show(stimuli), stimuli, own))
        return torch.cat(scores)


class UnitLandscape(Landscape):
    """Each target is a unit, and its value is that unit's response."""

    def score(self, responses: Tensor, stimuli: Tensor, targets: Tensor) -> Tensor:
        return responses.gather(1, targets[:, None])[:, 0]

    def climbs_drive(self, sign: int) -> bool:
        return sign > 0


@dataclass(kw_only=True)
class PopulationLandscape(Landscape):
    """Each target is a reference, and its value is minus the distance from its responses."""

    peaks_at_zero = True
    units: Tensor | slice
    goals: dict[int, Tensor] = field(default_factory=dict)
    scale: float = 1.0  # the distance that counts as 1
    smoothness: float = 0.0

    def score(self, responses: Tensor, stimuli: Tensor, targets: Tensor) -> Tensor:
        goals = torch.stack([self.goals[target] for target in targets.tolist()])
        distance = torch.linalg.vector_norm(responses[:, self.units] - goals, dim=1) / self.scale
        return -distance - (self.smoothness * _roughness(stimuli) if self.smoothness else 0)

    def climbs_drive(self, sign: int) -> bool:
        # A unit that should fire and does not would otherwise feel no pull towards its goal.
        return sign > 0 and self.evaluator.ends_in_rectifier

    def waking(self, targets: Tensor, sign: int) -> Score | None:
        # Silent units can only move away from their goal by firing.
        return super().waking(targets, sign) or (lambda r, x: r[:, self.units].sum(1))


def _roughness(stimuli: Tensor) -> Tensor:
    """The length of each stimulus's Laplacian, over its own."""
    x = F.pad(stimuli, (1, 1, 1, 1), mode="replicate")
    neighbours = x[..., :-2, 1:-1] + x[..., 2:, 1:-1] + x[..., 1:-1, :-2] + x[..., 1:-1, 2:]
    return (neighbours - 4 * stimuli).flatten(1).norm(dim=1) / stimuli.flatten(1).norm(dim=1)
