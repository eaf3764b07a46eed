"""A model's responses, as functions on the unit sphere for a search to climb."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from repscope.models.evaluator import Evaluator
from repscope.models.inputs import Window
from repscope.search.spaces import PixelSpace


@dataclass
class UnitLandscape:
    """Each target is a unit, and its value is that unit's response."""

    evaluator: Evaluator
    window: Window
    space: PixelSpace
    energy: float
    on_evaluate: Callable[[Tensor], None] = field(default=lambda targets: None)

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
        blank = self.window.of(self.evaluator.model.mapping.blank)
        return self.stimuli(points).cpu() + blank

    def value(self, points: Tensor, targets: Tensor) -> Tensor:
        self.on_evaluate(targets)
        parts = zip(points.split(self.batch_size), targets.split(self.batch_size), strict=True)
        return torch.cat(
            [
                self.score(self.evaluator.responses(self.stimuli(p), self.window), t)
                for p, t in parts
            ]
        )

    def gradient(self, points: Tensor, targets: Tensor, sign: int, rough: bool) -> Tensor:
        self.on_evaluate(targets)
        stimuli = self.stimuli(points)

        def slope(rows: Tensor | slice, leaky: bool) -> Tensor:
            def score(responses: Tensor) -> Tensor:
                return sign * self.score(responses, targets[rows])

            gradient = self.evaluator.gradient(
                stimuli[rows], self.window, score, rough, self.climbs_drive(sign), leaky
            )
            return gradient.nan_to_num_(0, 0, 0).contiguous()

        gradient = slope(slice(None), leaky=False)
        size = gradient.flatten(1).abs().amax(1)
        if sign > 0 and not size.all():
            silent = size == 0
            gradient[silent] = slope(silent, leaky=True)
            size = gradient.flatten(1).abs().amax(1)
        # Only the direction counts, and a tiny or huge gradient's square would not fit a float.
        return self.space.pull_back(gradient.div_(size.clamp_min(1e-37).view(-1, 1, 1, 1)))

    def score(self, responses: Tensor, targets: Tensor) -> Tensor:
        return responses.gather(1, targets[:, None])[:, 0]

    def climbs_drive(self, sign: int) -> bool:
        """Whether to follow the value before the last activation, which is never silent."""
        return sign > 0
