"""The search for each unit's picture."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from repscope.presentation.views import RandomViews
from repscope.search.effort import Effort
from repscope.search.found import Found, better_of
from repscope.search.runs import Schedule, run
from repscope.search.sphere import Sphere, unit
from repscope.synthesis.base import Batch
from repscope.synthesis.units import UnitResponses

STEPS = 2 / 3  # of the effort's
# The gradient stays soft to the end. An exact one adds detail that only this network can see.
STRIDE, SOFTNESS, NOISE = 0.5, 1.2, 0.1
SMOOTH = 0.5  # of that stride and noise, for a network with no kinks to cross
# Views can average a fine pattern away. So a picture that gains less than this share of what the
# best photograph does is drawn again, in views that move it less.
WEAK, REACHES = 0.5, (1, 0.3, 0.05)
PROBES = 4  # gradients that show where in its field a unit looks


def steps(effort: Effort) -> int:
    return math.ceil(STEPS * effort.steps)


class PictureSearch:
    """Climbs the responses of a batch's `units` to random `views`."""

    def __init__(self, batch: Batch, units: UnitResponses) -> None:
        work, self._batch, self._units = batch.work, batch, units
        share, settings = SMOOTH if work.evaluator.is_smooth else 1, work.settings
        self._schedule = Schedule(steps(settings.effort), share * STRIDE, SOFTNESS, SOFTNESS)
        self.views = RandomViews(
            batch.presentation, work.model.mapping, settings.seed, batch.items, share * NOISE
        )
        self._landscape = replace(units.landscape, presentation=self.views)
        assert units.natural is not None  # as the input is an image
        self.natural_gains = units.natural.responses[:, 0] - units.baseline

    def find(self) -> tuple[Found, Tensor]:
        """Each picture's point and its gain over the blank, and the mean gain of new views."""
        targets, starts = self._batch.targets, self._starts()
        found, needed = self._climb(starts, targets), WEAK * self.natural_gains.clamp_min(0)
        kept = self._in_views(found.points, targets)
        weak = redrawn = targets[found.values.minimum(kept) <= needed]
        for reach in REACHES[1:]:
            if len(weak):
                # From the opposite start, which is the only other one in a field of one value.
                self.views.reach[weak], starts = reach, -starts
                again = self._climb(starts[weak], weak)
                found.put(weak, better_of(again, found.of(weak)))
                weak = weak[
                    again.values.minimum(self._in_views(again.points, weak)) <= needed[weak]
                ]
        if len(redrawn):  # steadiness is in the same views for every unit
            self.views.reach.fill_(1)
            kept[redrawn] = self._in_views(found.points[redrawn], redrawn)
        return found, kept

    def _starts(self) -> Tensor:
        """Noise, or a photograph where that has no gradient. It also centres the views."""
        batch, targets = self._batch, self._batch.targets
        starts = unit(batch.noise.normal("picture", targets, batch.presentation.space.size))
        if (stuck := self._landscape.lacks_gradient(starts, targets)).any():
            starts[stuck] = self._units.starts()[stuck, -1]
        for _ in range(PROBES - 1):
            self._landscape.guides[0].slope(starts, targets, SOFTNESS)
        self.views.recentre()
        return starts

    def _climb(self, starts: Tensor, targets: Tensor) -> Found:
        """The ends, with the gain of each picture as it is."""
        landscape = self._landscape

        def part(rows: slice) -> Tensor:
            return run(landscape, Sphere(), starts[rows], targets[rows], self._schedule)

        ends = torch.cat(landscape.in_batches(part, len(starts)))
        responses = landscape.score(self.views.unchanged(ends, targets), targets)
        return Found(ends, responses - self._units.baseline[targets])

    def _in_views(self, points: Tensor, targets: Tensor) -> Tensor:
        return self._landscape.value(points, targets) - self._units.baseline[targets]
