"""One pass of images through a model, which hands on its layers' responses a batch at a time."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models.fingerprint import fingerprint
from repscope.models.forward import Forward
from repscope.models.graph.layers import Site
from repscope.models.model import Model
from repscope.presentation.trials import Trials
from repscope.stimuli.design import Design
from repscope.stimuli.images import as_picture
from repscope.variance.backends import sent

# One thread draws about as fast as four cores run a small network.
_THREADS = min(max((os.cpu_count() or 1) // 4, 1), 8)


class Shown(NamedTuple):
    first: int  # the index of the first image
    images: list[np.ndarray]
    responses: list[Tensor]  # of each layer, with a row for each image


def resized(model: Model, images: Sequence[np.ndarray]) -> Tensor:
    """One batch of inputs from whole images, which may differ in size and type."""
    if len({(image.shape, image.dtype) for image in images}) == 1:
        return model.inputs_from(np.stack(images))
    return torch.cat([model.inputs_from(image[None]) for image in images])


def preprocessed(model: Model, images: Sequence[np.ndarray]) -> Tensor:
    """The same, by the model's own resize and crop."""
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


@dataclass(frozen=True)
class Pass:
    """How images become the responses of the layers of `forward`."""

    forward: Forward
    prepare: Callable[[Model, Sequence[np.ndarray]], Tensor] = resized
    normalize: bool = False  # each image's response to length 1, unless it is all zeros
    count: Callable[[int], None] = lambda images: None  # told the size of each finished batch
    sites: Sequence[Site] = ()  # if any, one in each layer: "cls" or "mean" pools it

    @property
    def sizes(self) -> list[int]:
        """How many values each layer has."""
        layers = [site.as_shown.layer for site in self.sites] or self.forward.layers
        return [math.prod(layer.shape) for layer in layers]

    def __call__(self, trials: Trials, group: int = 1) -> Iterator[Shown]:
        """Batches of whole groups of images."""
        first = 0
        for drawn, inputs in self._inputs(trials, group):
            responses = self.forward(inputs)
            for layer, values in zip(self.forward.layers, responses, strict=True):
                # The sum is far quicker, but can overflow where no value does.
                if not values.sum().isfinite() and len(bad := (~values.isfinite()).nonzero()):
                    raise RepscopeError(
                        f"Layer {layer.name!r} gave NaN or infinite responses to the image with "
                        f"{trials.label(first + int(bad[0, 0]))}. Check the model's weights and "
                        "its input mapping, or measure an earlier layer."
                    )
            for index, site in enumerate(self.sites):
                if site.is_pooled:
                    responses[index] = site.within(responses[index])
            responses = list(map(_unit_length, responses)) if self.normalize else responses
            yield Shown(first, drawn, responses)
            first += len(drawn)
            self.count(len(drawn))

    def _inputs(self, trials: Trials, group: int) -> Iterator[tuple[list[np.ndarray], Tensor]]:
        model = self.forward.model

        def convert(drawn: list[np.ndarray]) -> tuple[list[np.ndarray], Tensor]:
            return drawn, sent(self.prepare(model, drawn), model.device)

        # The network's own batch, unless the responses would take too much memory.
        values = 2**25 if model.device.type == "cpu" else 2**28
        whole = sum(math.prod(layer.shape) for layer in self.forward.layers)
        size = min(self.forward.batch_size, max(values // whole, 2))
        size = group * max(size // group, 1)
        batches = (trials.image, len(trials), size, trials.design.thread_safe)
        if self.prepare is preprocessed or model.device.type == "cuda":
            return drawn_in_batches(*batches, convert)
        # On a CPU this is quickest on the network's own threads.
        return map(convert, drawn_in_batches(*batches))


def drawn_in_batches(
    make: Callable[[int], Any], count: int, size: int, ahead: bool, then: Callable[..., Any] = list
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


def describe(design: Design, model: Model, preprocess: bool) -> dict[str, Any]:
    """A record of the stimuli, which changes with the preprocessing too, if that is used."""
    record = design.describe()
    if preprocess:
        probe = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
        record["preprocessed"] = fingerprint(None, [preprocessed(model, [probe])])
    return record


def flattened(responses: Tensor) -> Tensor:
    """(images, features), with the channel changing fastest: no copy of a channels-last map."""
    return responses.movedim(1, -1).reshape(len(responses), -1)


def _unit_length(responses: Tensor) -> Tensor:
    axes = tuple(range(1, responses.ndim))
    return torch.nn.functional.normalize(responses.float(), dim=axes, eps=1e-30)  # type: ignore[arg-type]
