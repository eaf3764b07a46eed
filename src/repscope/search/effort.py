"""How long to search."""

import math
from dataclasses import dataclass
from numbers import Real

from repscope.errors import RepscopeError, check_count, unknown


@dataclass(frozen=True, kw_only=True)
class Effort:
    """When a search stops.

    Attributes
    ----------
    tolerance
        A search stops once a run of four times as many steps has gained less than this share.
    steps
        The most steps in one run to an optimum. Every other run, and the number of images that
        are shown first, is in proportion.
    """

    tolerance: float = 0.01
    steps: int

    def __post_init__(self) -> None:
        check_count("steps", self.steps)
        if not (isinstance(self.tolerance, Real) and 0 <= self.tolerance < 1):
            raise RepscopeError(f"tolerance must be from 0 to below 1, not {self.tolerance!r}.")

    @property
    def starts(self) -> int:
        """Of the search for an optimum."""
        return max(round(math.sqrt(self.steps) / 4), 2)

    @property
    def noise(self) -> int:
        """The noise images from which those starts are chosen."""
        return 32 * self.starts

    @property
    def patches(self) -> int:
        """The natural patches from which one of them is chosen."""
        return 24 * self.starts**2

    def longer(self, times: float) -> Effort:
        """The same search with `times` as many steps, and a tolerance as much finer."""
        return Effort(tolerance=self.tolerance / times, steps=math.ceil(self.steps * times))


EFFORTS = {
    "quick": Effort(tolerance=0.03, steps=64),
    "standard": Effort(tolerance=0.01, steps=240),
    "thorough": Effort(tolerance=0.002, steps=1500),
}


def effort_of(effort: str | Effort) -> Effort:
    if isinstance(effort, Effort):
        return effort
    if effort not in EFFORTS:
        raise unknown("effort", effort, EFFORTS)
    return EFFORTS[effort]
