"""One pass of images through models, which hands on their layers' responses a batch at a time."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from repscope.errors import RepscopeError, unknown
from repscope.models.forward import Forward
from repscope.models.graph.layers import Layer, Position, Site, site
from repscope.models.model import Model, checked_model
from repscope.presentation.preparing import as_inputs, own_preprocessing
from repscope.presentation.trials import Trials
from repscope.variance.backends import sent

Layers = Iterable[str] | str | None
PRECISIONS = ("auto", "float32")
# A faster pass may add this share to the variance of each layer's median unit.
ROUNDING, CHECK_IMAGES = 0.02, 8
REDUCE_IMAGES = 256  # with fewer, a check costs about what that pass would save
# One thread draws about as fast as four cores run a small network.
_THREADS = min(max((os.cpu_count() or 1) // 4, 1), 8)
WAITING_BYTES = 2**30  # of the batches that are drawn ahead


class Shown(NamedTuple):
    first: int  # the index of the first image
    images: list[np.ndarray]
    inputs: Tensor
    responses: list[Tensor]  # of each layer, with a row for each image


def sites_of(model: Model, layers: Layers, position: Position) -> list[Site]:
    """The position in each layer. A flat one has none, and does not stop the others having it."""
    names = [layers] if layers is None or isinstance(layers, str) else dict.fromkeys(layers)
    if not names:
        raise RepscopeError("Name at least one layer.")
    found = {layer.name: layer for layer in map(checked_model(model).layer, names)}
    return [site(layer, position if layer.grid else "all") for layer in found.values()]


@dataclass(frozen=True)
class Pass:
    """How images become the responses of the layers of `forward`."""

    forward: Forward
    preprocess: bool = False  # by the model's own resize and crop
    normalize: bool = False  # each image's response to length 1, unless it is all zeros
    count: Callable[[int], None] = lambda images: None  # told the size of each finished batch
    sites: Sequence[Site] = ()  # if any, the part of each layer that is read
    adjust: Callable[[Tensor], Tensor] = lambda inputs: inputs

    @classmethod
    def of(cls, model: Model, layers: Layers, position: Position = None, **options: Any) -> Self:
        """Whole layers, or a vector from that position of each."""
        sites = sites_of(model, layers, "all" if position is None else position)
        return cls(Forward(model, [each.layer for each in sites]), sites=sites, **options)

    @property
    def layers(self) -> list[Layer]:
        """The layers as they are handed on: flat, where one position or a mean is read."""
        return [site.as_read for site in self.sites] or list(self.forward.layers)

    @property
    def sizes(self) -> list[int]:
        """How many values each of those has."""
        return [math.prod(layer.shape) for layer in self.layers]

    @property
    def batch_size(self) -> int:
        """The network's own, unless the responses would take too much memory."""
        values = 2**25 if self.forward.model.device.type == "cpu" else 2**28
        whole = sum(math.prod(layer.shape) for layer in self.forward.layers)
        return min(self.forward.batch_size, max(values // whole, 2))

    def __call__(self, trials: Trials, group: int = 1) -> Iterator[Shown]:
        """Batches of whole groups of images."""
        return (shown for (shown,) in side_by_side([self], trials, group))

    def inputs(self, trials: Trials, drawn: list[np.ndarray]) -> Tensor:
        model = self.forward.model
        own = own_preprocessing(model) if self.preprocess else None
        return self.adjust(as_inputs(model.mapping, trials.design, drawn, own))

    def responses(self, inputs: Tensor, name: Callable[[int], str]) -> list[Tensor]:
        """Each layer's. `name` says what an input is called, for errors."""
        responses = self.forward(sent(inputs, self.forward.model.device))
        for layer, values in zip(self.forward.layers, responses, strict=True):
            # The sum is far quicker, but can overflow where no value does.
            if not values.sum().isfinite() and len(bad := (~values.isfinite()).nonzero()):
                raise RepscopeError(
                    f"Layer {layer.name!r} gave NaN or infinite responses to the image "
                    f"{name(int(bad[0, 0]))!r}. Check the model's weights and its input mapping, "
                    "or measure an earlier layer."
                )
        for index, part in enumerate(self.sites):
            if part.position != "all":
                responses[index] = part.within(responses[index])
        return list(map(_unit_length, responses)) if self.normalize else responses

    def at_precision(self, precision: str, trials: Trials, more: int = 0) -> Self:
        """Reduced if "auto" allows it, these and `more` images are enough, and it is close."""
        if precision not in PRECISIONS:
            raise unknown("precision", precision, PRECISIONS)
        if precision == "float32" or len(trials) + more < REDUCE_IMAGES:
            return self
        fast = replace(self, forward=self.forward.reduced())
        # One position may never vary, but for the errors that it shares with the rest of its tile.
        is_local = any(not isinstance(each.position, str) for each in self.sites)
        if fast.forward is self.forward or (is_local and fast.forward.precision == "winograd"):
            return self
        is_far = any(each.nanmedian() > ROUNDING for each in self.rounding(fast, trials))
        return self if is_far else fast

    def rounding(self, fast: Pass, trials: Trials, images: int = CHECK_IMAGES) -> list[Tensor]:
        """For each layer's units, the share that another pass adds to their variance, up to 1."""
        few = trials.take(np.unique(np.linspace(0, len(trials) - 1, images).astype(int)))
        inputs = self.inputs(few, [few[index] for index in range(len(few))])
        pairs = zip(*(each.responses(inputs, few.name) for each in (self, fast)), strict=True)
        return [(_unit_variances(b - a) / _unit_variances(a)).clamp_max(1) for a, b in pairs]


def side_by_side(passes: Sequence[Pass], trials: Trials, group: int = 1) -> Iterator[list[Shown]]:
    """The same batches through several passes, each drawn once."""

    def convert(drawn: list[np.ndarray]) -> tuple[list[np.ndarray], list[Tensor]]:
        return drawn, [each.inputs(trials, drawn) for each in passes]

    design, size = trials.design, min(each.batch_size for each in passes)
    # Images wait in the main memory, and go to the device only when it is their turn.
    each_bytes = 4 * sum(math.prod(each.forward.model.mapping.frame) for each in passes)
    each_bytes += trials[0].nbytes if design.files else 0  # a photograph can be far larger
    waiting = max(_THREADS + 2, 2 * design.workers)
    size = group * max(min(size, max(WAITING_BYTES // waiting // each_bytes, 1)) // group, 1)
    batches = (trials.__getitem__, len(trials), size, design.thread_safe)
    prepared: Iterator[tuple[list[np.ndarray], list[Tensor]]]
    if design.workers:
        own: Any = trials
        prepared = map(convert, DataLoader(own, size, num_workers=design.workers, collate_fn=list))
    elif any(each.preprocess or each.forward.model.device.type != "cpu" for each in passes):
        prepared = drawn_in_batches(*batches, convert)
    else:  # On a CPU this is quickest on the network's own threads.
        prepared = map(convert, drawn_in_batches(*batches))
    for first, (drawn, inputs) in zip(range(0, len(trials), size), prepared, strict=True):
        name = trials.take(np.arange(first, first + len(drawn))).name
        pairs = zip(passes, inputs, strict=True)
        yield [Shown(first, drawn, x, each.responses(x, name)) for each, x in pairs]
        passes[0].count(len(drawn))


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


def flattened(responses: Tensor) -> Tensor:
    """(images, features), with the channel changing fastest: no copy of a channels-last map."""
    return responses.movedim(1, -1).reshape(len(responses), -1)


def _unit_variances(responses: Tensor) -> Tensor:
    """Over the images, added over each unit's positions, times a constant."""
    departures = responses.float() - responses.float().mean(0)
    return departures.square_().sum([0, *range(2, responses.ndim)])


def _unit_length(responses: Tensor) -> Tensor:
    axes = tuple(range(1, responses.ndim))
    return torch.nn.functional.normalize(responses.float(), dim=axes, eps=1e-30)  # type: ignore[arg-type]
