"""Optima that nothing found around them beats."""

from dataclasses import dataclass

import torch
from torch import Tensor

from repscope.analyses.optimal import Field
from repscope.analyses.searching.transformations import Transformed
from repscope.search.paths import INVARIANT, SET_SIZE, Around, Found
from repscope.search.problem import Draws, best

# A normalised response above this shows that the optimum was a poor local maximum.
BEATEN = 1.001


@dataclass
class Peaks:
    """Each target's optimum, and what was found around it: NaN unless the optimum `stands`."""

    field: Field
    draws: Draws
    angles: list[float]
    targets: Tensor
    points: Tensor

    def __post_init__(self) -> None:
        self.responses = self.field.landscape.value(self.points, self.targets)
        self.stands = torch.zeros_like(self.targets, dtype=torch.bool)
        changes = Transformed(self.field.landscape, self.points, self.targets).count
        counts = (changes, len(self.angles), SET_SIZE)
        self.changed, self.path, self.solutions = (Found.nothing(self.points, n) for n in counts)

    def around(self, rows: Tensor) -> Around:
        return Around(self.field.optimiser, self.draws, self.points[rows], self.targets[rows])

    def settle(self, rows: Tensor, rounds: int) -> None:
        """Search around these optima. One that is beaten moves there, up to `rounds` times."""
        for _ in range(rounds + 1):
            if len(rows):
                rows = self._challenge(rows)
        for found in (self.changed, self.path, self.solutions):
            found.points[rows] = found.values[rows] = torch.nan

    def _challenge(self, rows: Tensor) -> Tensor:
        """Polish and search around these optima, and give those that were beaten."""
        landscape, units = self.field.landscape, self.targets[rows]
        self.points[rows] = centres = self.field.optimiser.polish(self.points[rows], units)
        self.responses[rows] = peaks = landscape.value(centres, units)
        baseline = self.field.baseline[units]
        bar = baseline + BEATEN * (peaks - baseline) + landscape.margin(centres, units)

        def unbeaten(among: Tensor, *found: Found) -> Tensor:
            winners = zip(*(best(*each) for each in found), strict=True)
            rivals, heights = best(*(torch.stack(part, 1) for part in winners))
            beaten = heights > bar
            self.points[among[beaten]] = rivals[beaten]
            self.responses[among[beaten]] = heights[beaten]
            return ~beaten

        self.changed.put(rows, changed := Transformed(landscape, centres, units).found())
        self.path.put(rows, path := self.around(rows).path(INVARIANT, self.angles, bar, changed))
        # The set's many runs are spared where the path or a transformation has already won.
        stay = unbeaten(rows, path, changed)
        standing, bar = rows[stay], bar[stay]
        if len(standing):
            self.solutions.put(standing, solutions := self.around(standing).solutions(INVARIANT))
            self.stands[standing] = unbeaten(standing, solutions)
        return rows[~self.stands[rows]]
