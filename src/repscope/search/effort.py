"""How long to search."""

import math
from dataclasses import dataclass, replace

from repscope.errors import unknown


@dataclass(frozen=True)
class Effort:
    """The length of each part of a search.

    Attributes
    ----------
    noise, patches
        Noise images and natural patches shown first, to choose the starts.
    starts, race_steps
        Short runs from the best of those. The winner goes on.
    steps, polish_steps
        Steps to an optimum, and to settle on it before its paths start.
    invariant_steps, selective_steps
        Steps at each angle of a path. The invariant path takes fewer at its first angles.
    sample_steps
        Steps for each stimulus of an invariant or selective set.
    rounds
        How often an optimum may move to a path's stimulus that beat it.
    """

    noise: int
    patches: int
    starts: int
    race_steps: int
    steps: int
    polish_steps: int
    invariant_steps: int
    selective_steps: int
    sample_steps: int
    rounds: int

    def longer(self, times: float) -> "Effort":
        """The same search, with `times` as many steps in every run."""
        steps = {name: n for name, n in vars(self).items() if name.endswith("steps")}
        return replace(self, **{name: math.ceil(n * times) for name, n in steps.items()})


EFFORTS = {
    "quick": Effort(64, 128, 2, 10, 60, 30, 30, 15, 20, 12),
    "standard": Effort(128, 384, 4, 12, 180, 60, 110, 25, 40, 20),
    "thorough": Effort(1000, 4000, 8, 40, 800, 250, 450, 80, 150, 30),
}


def effort_of(effort: "str | Effort") -> Effort:
    if isinstance(effort, Effort):
        return effort
    if effort not in EFFORTS:
        raise unknown("effort", effort, EFFORTS)
    return EFFORTS[effort]
