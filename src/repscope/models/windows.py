"""Boxes of an input."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional as F


class Window(NamedTuple):
    """A box of the input, along its axes after the channel."""

    corner: tuple[int, ...]
    size: tuple[int, ...]

    @classmethod
    def between(cls, starts: ArrayLike, stops: ArrayLike) -> Window:
        return cls(tuple(np.ravel(starts).tolist()), tuple(np.subtract(stops, starts).tolist()))

    @classmethod
    def around(cls, windows: Iterable[Window]) -> Window:
        """The smallest window that holds them all."""
        corners, sizes = np.array(list(windows)).swapaxes(0, 1)
        return cls.between(corners.min(0), (corners + sizes).max(0))

    def __str__(self) -> str:
        return " x ".join(map(str, self.size))

    @property
    def area(self) -> int:
        return math.prod(self.size)

    def inside(self, outer: Window) -> Window:
        """The same box, counted from the corner of one around it."""
        return self._replace(corner=tuple(np.subtract(self.corner, outer.corner).tolist()))

    def of(self, inputs: Tensor) -> Tensor:
        """That box of the last axes of a tensor."""
        return inputs[..., *(slice(i, i + n) for i, n in zip(*self, strict=True))]  # type: ignore[index]

    def within(self, outer: Window, stimuli: Tensor) -> Tensor:
        """Stimuli that fill this box, cut or padded with zeros to fill another."""
        if self == outer:
            return stimuli
        before = self.inside(outer).corner
        margins = zip(before, np.subtract(outer.size, self.size) - before, strict=True)
        return F.pad(stimuli, [int(n) for pair in reversed(list(margins)) for n in pair])
