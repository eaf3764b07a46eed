"""Showing a design's images to a model, with the drawing kept ahead of the network."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models.fingerprint import fingerprint
from repscope.models.model import Model
from repscope.stimuli.design import MAX_CELLS, Design
from repscope.variance.backends import sent
from repscope.variance.sampling import balanced_sample, spread_sample

T = TypeVar("T")

# Raised whenever `factors` or `neighbors` would give other numbers for the same settings.
ALGORITHM = 2

# One thread draws about as fast as four cores run a small network.
_THREADS = min(max((os.cpu_count() or 1) // 4, 1), 8)


@dataclass(frozen=True)
class Showing:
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
            showing = cls(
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
            showing = cls(design, cells, None, replicates)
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

    def inputs(
        self, model: Model, size: int, preprocess: bool = False
    ) -> Iterator[tuple[list[np.ndarray], Tensor]]:
        """Draw them all, `size` at a time: the images, and their inputs on the model's device."""

        def convert(images: list[np.ndarray]) -> tuple[list[np.ndarray], Tensor]:
            inputs = _preprocessed(model, images) if preprocess else _resized(model, images)
            return images, sent(inputs, model.device)

        ahead = self.design.thread_safe
        if preprocess or model.device.type == "cuda":
            return in_batches(self.image, len(self), size, ahead, convert)
        # On a CPU this is quickest on the network's own threads.
        return map(convert, in_batches(self.image, len(self), size, ahead))


def in_batches(
    make: Callable[[int], T],
    count: int,
    size: int,
    ahead: bool,
    then: Callable[[list[T]], Any] = list,
) -> Iterator[Any]:
    """Items 0 to `count` in batches, after `then`: made `ahead` by other threads, or else here."""

    def batch(start: int) -> Any:
        return then([make(index) for index in range(start, min(start + size, count))])

    if not ahead:
        yield from map(batch, range(0, count, size))
        return
    with ThreadPoolExecutor(_THREADS) as pool:
        waiting: deque[Future[Any]] = deque()
        for start in range(0, count, size):
            waiting.append(pool.submit(batch, start))
            if len(waiting) > _THREADS + 1:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _resized(model: Model, images: Sequence[np.ndarray]) -> Tensor:
    """One batch of inputs from whole images, which may differ in size and type."""
    if len({(image.shape, image.dtype) for image in images}) == 1:
        return model.inputs_from(np.stack(images))
    return torch.cat([model.inputs_from(image[None]) for image in images])


def _preprocessed(model: Model, images: Sequence[np.ndarray]) -> Tensor:
    if model.preprocess is None:
        raise RepscopeError(
            f"{model.name} has no preprocessing of its own: give it one with "
            "Model(..., preprocess=transform), or leave preprocess out to resize images whole."
        )
    inputs = [torch.as_tensor(model.preprocess(as_picture(image))) for image in images]
    for one in inputs:
        if one.shape not in (model.input_shape, model.mapping.frame):
            raise RepscopeError(
                f"The preprocessing of {model.name} gave an input of shape {tuple(one.shape)}, "
                f"not {model.input_shape}."
            )
    return torch.stack(inputs)


def describe(design: Design, model: Model, preprocess: bool) -> dict[str, Any]:
    """A record of the stimuli, which changes with the preprocessing too, if that is used."""
    record = design.describe()
    if preprocess:
        probe = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
        record["preprocessed"] = fingerprint(None, [_preprocessed(model, [probe])])
    return record


def not_finite(layer: str, showing: Showing, index: int) -> RepscopeError:
    """The error for a response that cannot be measured."""
    return RepscopeError(
        f"Layer {layer!r} gave NaN or infinite responses to the image with {showing.label(index)}. "
        "Check the model's weights and its input mapping, or measure an earlier layer."
    )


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
