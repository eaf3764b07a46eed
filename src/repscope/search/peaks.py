"""Optima that nothing found around them beats."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from repscope.search.found import Climbed, Found, best
from repscope.search.paths import INVARIANT, SET_SIZE, Around
from repscope.search.problem import Task
from repscope.search.sphere import Sphere

# A normalised response above this shows that the optimum was a poor local maximum.
BEATEN = 1.001
MOVES = 20  # the most of one optimum


class Peaks:
    """Moves the centres of `around` until they stand, and holds what was found around those.

    It writes to the centres and to `values` in place, so the caller's own tensors follow the moves.

    The centres' `values` count from each target's `baseline`. `guess(centres, targets)` gives
    `guesses` other points for each centre, which may beat it or start its paths.
    """

    def __init__(
        self,
        around: Around,
        values: Tensor,
        baseline: Tensor,
        angles: Sequence[float],
        guess: Callable[[Tensor, Tensor], Found],
        guesses: int,
    ) -> None:
        self._around, self._baseline, self._angles, self._guess = around, baseline, angles, guess
        self.values = values
        self.stands = torch.zeros_like(around.targets, dtype=torch.bool)
        self.guesses = Found.nothing(around.centres, guesses)
        self.path, self.solutions = (
            Climbed.at(Found.nothing(around.centres, count)) for count in (len(angles), SET_SIZE)
        )

    def climb(self, rows: Tensor, task: Task) -> None:
        """Move these centres higher."""
        around = self._around
        if len(rows):
            own = (Sphere(), around.centres[rows, None], around.targets[rows], task)
            higher = around.optimiser.climb(around.problem, *own).found
            Found(around.centres, self.values).put(rows, higher)

    def settle(self, rows: Tensor) -> None:
        """Search around these optima. One that is beaten moves there, and climbs on."""
        for _ in range(MOVES + 1):
            if len(rows):
                self.climb(rows := self._challenge(rows), Task.RIDGE)
        for found in (self.guesses, self.path, self.solutions):
            for each in found:
                each[rows] = torch.nan if each.is_floating_point() else False

    def _challenge(self, rows: Tensor) -> Tensor:
        """Search around these optima, and give those that were beaten."""
        around, problem, targets = self._around, self._around.problem, self._around.targets[rows]
        peaks, baseline = Found(around.centres, self.values), self._baseline[rows]
        centres = around.centres[rows]
        bar = baseline + BEATEN * (self.values[rows] - baseline) + problem.margin(centres, targets)

        def unbeaten(among: Tensor, *found: Found) -> Tensor:
            winners = zip(*(best(*each) for each in found), strict=True)
            rivals = best(*(torch.stack(part, 1) for part in winners))
            beaten = rivals.values > bar
            peaks.put(among[beaten], rivals.of(beaten))
            return ~beaten

        self.guesses.put(rows, guesses := self._guess(centres, targets))
        self.path.put(rows, path := around.of(rows).path(INVARIANT, self._angles, bar, guesses))
        # The set's many runs are spared where the path or a guess has already won.
        stay = unbeaten(rows, path.found, guesses)
        standing, bar = rows[stay], bar[stay]
        if len(standing):
            self.solutions.put(standing, solutions := around.of(standing).solutions(INVARIANT))
            self.stands[standing] = unbeaten(standing, solutions.found)
        return rows[~self.stands[rows]]
