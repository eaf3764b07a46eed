"""A design's images, in the order that they are shown."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np

from repscope.errors import RepscopeError, check_count
from repscope.stimuli.design import MAX_CELLS, Design
from repscope.variance.sampling import balanced_sample, spread_sample


def how_many(count: int, samples: int | None, most: int) -> int:
    """Of `count` images: the user's `samples`, or by default `most`, which is then said."""
    if samples is not None:
        check_count("samples", samples)
    elif count > most:
        warnings.warn(
            f"Using a random {most:,} of the {count:,} images. Choose how many with samples "
            "(--samples).",
            stacklevel=5,
        )
    return min(count, samples or most)


def sampled_rows(count: int, samples: int | None, most: int, seed: int) -> np.ndarray:
    """That many of the rows, in order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[: how_many(count, samples, most)])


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
            trials = cls.in_order(design)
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

    @classmethod
    def in_order(cls, design: Design) -> Self:
        """Every image, row by row."""
        return cls(design, design.cells(), np.arange(design.size) if design.is_observed else None)

    @classmethod
    def up_to(cls, design: Design, samples: int | None, most: int = 0, seed: int = 0) -> Self:
        """As many random images as `how_many` allows. An observed set keeps its order."""
        if design.is_observed:
            return cls.in_order(design).take(sampled_rows(design.size, samples, most, seed))
        count, rng = how_many(design.size, samples, most), np.random.default_rng(seed)
        if design.size <= MAX_CELLS or count == design.size:
            cells = design.cells()[rng.permutation(design.size)[:count]]
        else:
            cells = np.unique(balanced_sample(design.shape, count, rng), axis=0)
        return cls(design, cells[design.drawing_order(cells)])

    @property
    def numbers(self) -> np.ndarray:
        """Each image's row in the design."""
        if self.rows is not None:
            return self.rows
        return np.asarray(np.ravel_multi_index(tuple(self.cells.T), self.design.shape))

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, indices: np.ndarray) -> Self:
        """Those of the images, in that order."""
        rows = None if self.rows is None else self.rows[indices]
        replicates = None if self.replicates is None else self.replicates[indices]
        return type(self)(self.design, self.cells[indices], rows, replicates)

    def __getitem__(self, index: int) -> np.ndarray:
        """Draw one."""
        if self.rows is None:
            image = self.design.image(self.cells[index])
        else:
            image = self.design.row(int(self.rows[index]))
        return image if self.design.thread_safe else image.copy()  # its draw may reuse a canvas

    def name(self, index: int) -> str:
        """What results call one image."""
        if self.rows is None:
            return self.design.cell_name(self.cells[index])
        return self.design.row_name(int(self.rows[index]))
