"""A design's images, in the order that they are shown."""

from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np

from repscope.errors import RepscopeError
from repscope.stimuli.design import MAX_CELLS, Design
from repscope.variance.sampling import balanced_sample, spread_sample


@dataclass(frozen=True)
class Trials:
    """Images of a design in some order: their cells, and any rows or sample's replicates."""

    design: Design
    cells: np.ndarray
    rows: np.ndarray | None = None
    replicates: np.ndarray | None = None

    @classmethod
    def of(
        cls, design: Design, samples: int | None = None, seed: int = 0, spread: bool = True
    ) -> Self:
        """Every image, or a balanced sample of the grid, in the order that is cheapest to draw."""
        if not isinstance(design, Design):
            raise RepscopeError(f"The stimuli must be a Design, not {type(design).__name__}.")
        if samples is None:
            trials = cls(
                design, design.cells(), np.arange(design.size) if design.is_observed else None
            )
        elif not isinstance(samples, Integral) or samples < 1:
            raise RepscopeError(f"samples must be a count of images, not {samples!r}.")
        elif samples > MAX_CELLS:
            raise RepscopeError(
                f"samples={samples:,} is past the limit of {MAX_CELLS:,} images. "
                "A few thousand give most shares to 0.01."
            )
        elif not design.is_grid:
            raise RepscopeError("A set with gaps or repeats cannot be sampled: leave out samples.")
        elif spread:
            cells, replicates = spread_sample(design.shape, samples, np.random.default_rng(seed))
            trials = cls(design, cells, None, replicates)
        else:
            trials = cls(
                design, balanced_sample(design.shape, samples, np.random.default_rng(seed))
            )
        return trials.take(design.drawing_order(trials.cells))

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, indices: np.ndarray) -> Self:
        """Those of the images, in that order."""
        rows = None if self.rows is None else self.rows[indices]
        replicates = None if self.replicates is None else self.replicates[indices]
        return type(self)(self.design, self.cells[indices], rows, replicates)

    def image(self, index: int) -> np.ndarray:
        """Draw one."""
        if self.rows is None:
            image = self.design.image(self.cells[index])
        else:
            image = self.design.row(int(self.rows[index]))
        return image if self.design.thread_safe else image.copy()  # its draw may reuse a canvas

    def label(self, index: int) -> str:
        """One image's levels, in words."""
        levels = zip(self.design.labels.items(), self.cells[index], strict=True)
        return ", ".join(f"{factor} {labels[level]}" for (factor, labels), level in levels)
