"""A presentation, a model and an objective, composed into the function that an optimiser climbs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from repscope.models.evaluator import EXACT, Evaluator
from repscope.models.fast.computations import backward
from repscope.models.windows import Window
from repscope.presentation.objectives import Objective, Score
from repscope.search.problem import Slope
from repscope.search.sphere import Sphere

STANDARD_ERRORS = 4

Counter = Callable[[Tensor], None]  # told the targets of every evaluation


def no_count(targets: Tensor) -> None:
    pass


class Presentation(ABC):
    """From points to what a model is shown. A new one needs only `frame` and `__call__`."""

    frame: Window  # the part of the input that it fills
    views = 1  # if it draws each row at random, how many draws a value is the mean of

    @abstractmethod
    def __call__(self, points: Tensor, targets: Tensor) -> Tensor:
        """The frame's difference from the blank for each point, differentiably."""

    def allowed(self, sphere: Sphere, targets: Tensor) -> Sphere:
        """The part of a sphere or ring that each row may visit."""
        return sphere

    @cached_property
    def rounded(self) -> Presentation:
        """The same in bfloat16, if that is faster."""
        return self


@dataclass(frozen=True)
class Landscape:
    """The `Problem` of maximising objective(evaluator(presentation(point)))."""

    presentation: Presentation
    evaluator: Evaluator
    objective: Objective
    repeats: int = 1  # evaluations behind each response of a noisy model
    count: Counter = no_count
    precision: str = EXACT  # of its slopes. Its values are always exact.

    @property
    def peaks_at_zero(self) -> bool:
        return self.objective.peaks_at_zero

    @property
    def is_smooth(self) -> bool:
        return self.evaluator.is_smooth

    @cached_property
    def guides(self) -> tuple[Landscape, Landscape]:
        precisions = self.evaluator.precisions if self.objective.allows_rounding else [EXACT]
        fine = replace(self, precision="bfloat16" if "bfloat16" in precisions else EXACT)
        if "int8" not in precisions:
            return fine, fine
        shown = self.presentation if fine.precision == EXACT else self.presentation.rounded
        return replace(self, presentation=shown, precision="int8"), fine

    def negated(self) -> Landscape:
        return replace(self, objective=self.objective.negated())

    def allowed(self, sphere: Sphere, targets: Tensor) -> Sphere:
        return self.presentation.allowed(sphere, targets)

    def in_batches[Result](self, work: Callable[[slice], Result], rows: int) -> list[Result]:
        return self.evaluator.in_batches(work, rows)

    def score(self, frames: Tensor, targets: Tensor, repeats: int | None = None) -> Tensor:
        """The objective's value for any contents of the frame."""
        window, repeats = self.presentation.frame, repeats or self.repeats
        responses = self.evaluator.responses(frames, window, repeats=repeats)
        return self.objective(responses, frames, targets)

    def sample(self, points: Tensor, targets: Tensor, repeats: int = 1) -> Tensor:
        def scores(points: Tensor, targets: Tensor) -> Tensor:
            return self.score(self.presentation(points, targets), targets, repeats)

        self.count(targets.repeat(repeats))
        return self.evaluator.batching.map(scores, points, targets)

    def value(self, points: Tensor, targets: Tensor) -> Tensor:
        views = [self.sample(points, targets, self.repeats) for _ in range(self.presentation.views)]
        return torch.stack(views).mean(0)

    def margin(self, points: Tensor, targets: Tensor) -> Tensor | float:
        if (count := self.repeats * self.presentation.views) == 1:
            return 0.0
        samples = self.sample(points.repeat(count, 1), targets.repeat(count))
        return STANDARD_ERRORS * samples.view(count, -1).std(0) * (2 / count) ** 0.5

    def slope(
        self, points: Tensor, targets: Tensor, softness: float = 0.0, wake: bool = True
    ) -> Slope:
        self.count(targets)
        batched, drive = self.evaluator.batching.map, self.evaluator.activations
        passes = bool(drive) and drive <= self.objective.passes
        climb = partial(self._slope, self.objective, drive=passes, softness=softness)
        values, gradient, scale = batched(climb, points, targets)
        if not (wake and (silent := scale == 0).any() and (waking := self.objective.waking())):
            return Slope(values, gradient, scale, woken=False)
        climb = partial(self._slope, waking, leaky=True)
        _, gradient[silent], scale[silent] = batched(climb, points[silent], targets[silent])
        return Slope(values, gradient, scale, woken=True)

    def lacks_gradient(self, points: Tensor, targets: Tensor) -> Tensor:
        """Where a model that should have a gradient has none, even with its rectifiers open."""
        if not self.evaluator.model.gradients:
            return torch.zeros_like(targets, dtype=torch.bool)
        return ~self.slope(points, targets).gradient.any(1)

    def _slope(
        self, score: Score, points: Tensor, targets: Tensor, **backwards: Any
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The first three parts of a `Slope`."""
        with torch.enable_grad():
            points = points.detach().requires_grad_()
            frames = self.presentation(points, targets)
            # Before the presentation, which would spread one pixel's NaN over all the others.
            frames.register_hook(lambda gradient: gradient.nan_to_num(0, 0, 0))
            responses = self.evaluator(frames, self.presentation.frame, self.precision, **backwards)
            values = score(responses, frames, targets)
            values, gradient = values.detach(), backward(values, points)
        scale = torch.maximum(gradient.amax(1), -gradient.amin(1))
        return values, gradient.div_(scale.clamp_min(1e-37)[:, None]), scale
