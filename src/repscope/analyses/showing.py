"""Showing a design's images to a model, with the drawing kept ahead of the network."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from numbers import Integral
from typing import Self, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models.model import Model
from repscope.stimuli.design import Design
from repscope.variance.sampling import balanced_sample

T = TypeVar("T")

# Raised whenever `factors` or `neighbors` would give other numbers for the same settings.
ALGORITHM = 1

# One thread draws about as fast as four cores run a small network.
_THREADS = min(max((os.cpu_count() or 1) // 4, 1), 8)


@dataclass(frozen=True)
class Showing:
    """Images of a design in some order: their cells, and for an observed set their rows."""

    design: Design
    cells: np.ndarray
    rows: np.ndarray | None = None

    @classmethod
    def of(cls, design: Design, samples: int | None = None, seed: int = 0) -> Self:
        """Every image, or a balanced sample of the grid, in the order that is cheapest to draw."""
        if not isinstance(design, Design):
            raise RepscopeError(f"The stimuli must be a Design, not {type(design).__name__}.")
        if samples is None:
            showing = cls(
                design, design.cells(), np.arange(design.size) if design.is_observed else None
            )
        elif not isinstance(samples, Integral) or samples < 1:
            raise RepscopeError(f"samples must be a count of images, not {samples!r}.")
        elif not design.is_grid:
            raise RepscopeError("A set with gaps or repeats cannot be sampled: leave out samples.")
        else:
            showing = cls(
                design, balanced_sample(design.shape, samples, np.random.default_rng(seed))
            )
        return showing.take(design.drawing_order(showing.cells))

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, indices: np.ndarray) -> Self:
        """Those of the images, in that order."""
        rows = None if self.rows is None else self.rows[indices]
        return type(self)(self.design, self.cells[indices], rows)

    def image(self, index: int) -> np.ndarray:
        """Draw one."""
        if self.rows is None:
            image = self.design.image(self.cells[index])
        else:
            image = self.design.row(int(self.rows[index]))
        return image if self.design.thread_safe else image.copy()  # its draw may reuse a canvas

    def batches(self, size: int) -> Iterator[list[np.ndarray]]:
        """Draw them all, `size` at a time."""
        return in_batches(self.image, len(self), size, ahead=self.design.thread_safe)


def in_batches(make: Callable[[int], T], count: int, size: int, ahead: bool) -> Iterator[list[T]]:
    """Items 0 to `count` in batches: made `ahead` by other threads, or else by this one."""

    def batch(start: int) -> list[T]:
        return [make(index) for index in range(start, min(start + size, count))]

    if not ahead:
        yield from map(batch, range(0, count, size))
        return
    with ThreadPoolExecutor(_THREADS) as pool:
        waiting: deque[Future[list[T]]] = deque()
        for start in range(0, count, size):
            waiting.append(pool.submit(batch, start))
            if len(waiting) > _THREADS + 1:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def as_inputs(model: Model, images: Sequence[np.ndarray]) -> Tensor:
    """One batch of inputs from images, which may differ in size and type."""
    if len({(image.shape, image.dtype) for image in images}) == 1:
        return model.inputs_from(np.stack(images))
    return torch.cat([model.inputs_from(image[None]) for image in images])


def flattened(responses: Tensor) -> Tensor:
    """(images, features), with the channel changing fastest: no copy of a channels-last map."""
    return responses.movedim(1, -1).reshape(len(responses), -1)


def as_picture(image: np.ndarray) -> Image.Image:
    """A drawn image in 8 bits."""
    return Image.fromarray(
        image if image.dtype == np.uint8 else np.rint(image * 255).astype(np.uint8)
    )


def thumbnail(image: np.ndarray, side: int) -> np.ndarray:
    """A drawn image, resized whole to a small uint8 square."""
    return np.asarray(as_picture(image).resize((side, side), Image.Resampling.BOX))
