"""One pass of images through a model and into each layer's sums."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np
import psutil
import torch
from torch import Tensor

from repscope.analyses.scenes.showing import Showing, flattened, not_finite
from repscope.errors import RepscopeError
from repscope.models.forward import Forward
from repscope.models.layers import Site
from repscope.models.model import Model
from repscope.variance import Decomposition, Layout, LevelSums, NotFinite, Sketch, Terms, columns
from repscope.variance.backends import HOST, Device, Host


@dataclass(frozen=True)
class Reader:
    """How images become some layers' responses."""

    model: Model
    sites: Sequence[Site]
    forward: Forward
    preprocess: bool
    normalize: bool

    @property
    def sizes(self) -> list[int]:
        """How many values each layer has."""
        return [math.prod(site.layer.shape) for site in self.sites]

    def read(
        self, showing: Showing, group: int = 1
    ) -> Iterator[tuple[list[np.ndarray], list[Tensor]]]:
        """Batches of whole groups of images, with each layer's responses."""
        # The pass's own batch, unless the responses would take too much memory.
        values = 2**25 if self.model.device.type == "cpu" else 2**28
        size = min(self.forward.batch_size, max(values // sum(self.sizes), 2))
        size = group * max(size // group, 1)
        for images, inputs in showing.inputs(self.model, size, self.preprocess):
            responses = self.forward(inputs)
            layers = [responses[site.layer.name] for site in self.sites]
            yield images, [_unit_length(layer) for layer in layers] if self.normalize else layers


def _unit_length(responses: Tensor) -> Tensor:
    """Each image's whole response at length 1. One that is all zeros stays so."""
    axes = tuple(range(1, responses.ndim))
    return torch.nn.functional.normalize(responses.float(), dim=axes, eps=1e-30)  # type: ignore[arg-type]


def units_at(site: Site, responses: Tensor) -> Tensor:
    """(images, units) from a whole layer's responses."""
    part = responses[:, :, *(slice(*bounds) for bounds in site.bounds)].float()
    return part.reshape(*part.shape[:2], -1).mean(2)


class Floor(NamedTuple):
    """The variance that each unit, and each channel's map, must exceed to have its own shares."""

    unit: np.ndarray | float = 0
    channel: np.ndarray | float = 0


class Tally(ExitStack):
    """Each layer's sums, and its units', as the responses to `showing` arrive in order.

    With `keep`, the responses also wait on disk in `kept`, for retrieval.
    """

    def __init__(
        self,
        reader: Reader,
        showing: Showing,
        layout: Layout,
        exact_size: int,
        seed: int,
        keep: bool = False,
    ) -> None:
        super().__init__()
        self._sites, self._showing = reader.sites, showing
        reduced = reader.forward.precision == "bfloat16" and not reader.normalize
        needed = sum(LevelSums.bytes_needed(layout, size, reduced) for size in reader.sizes)
        if needed > psutil.virtual_memory().available:
            largest = reader.sites[int(np.argmax(reader.sizes))].layer.name
            raise RepscopeError(
                f"The sums for these levels need {needed / 1e9:.1f} GB, more than is free: use "
                f"fewer levels, or fewer layers at once ({largest} is the largest)."
            )
        self._on = on = backend(reader.model.device, needed)
        self._layers: list[Decomposition] = []
        self._units: list[LevelSums] = []
        self.kept: list[Sketch] = []
        for site, size in zip(reader.sites, reader.sizes, strict=True):
            channels = site.layer.shape[0]
            layer = Decomposition(layout, size, channels, exact_size, seed, reduced, on)
            self._layers.append(self.enter_context(layer))
            self._units.append(LevelSums(layout, channels, on=on))
            if keep:
                self.kept.append(
                    Sketch(size, columns(exact_size, size, layout.images, wide=True), seed, on)
                )
                self.callback(self.kept[-1].close)

    @property
    def seen(self) -> int:
        """How many images have been added."""
        return self._units[0].seen

    def add(self, responses: Sequence[Tensor]) -> None:
        """Add each layer's responses to the next images."""
        for index, (site, layer) in enumerate(zip(self._sites, responses, strict=True)):
            batch = self._on.take(flattened(layer))
            with naming(site, self._showing):
                self._layers[index].add(batch)
                if self.kept:
                    self.kept[index].add(batch)
            self._units[index].add(self._on.take(units_at(site, layer)))

    def save(self, file: IO[bytes]) -> None:
        """Write all that has been added, for `load`."""
        for site, layer in zip(self._sites, self._layers, strict=True):
            with naming(site, self._showing):
                layer.save(file)
        for part in self._units + self.kept:
            part.save(file)

    def load(self, file: IO[bytes]) -> None:
        for part in self._layers + self._units + self.kept:
            part.load(file)

    def finish(
        self, floors: Sequence[Floor] | None = None, **options: Any
    ) -> tuple[list[Terms], list[np.ndarray]]:
        """Each layer's terms, and its units' shares. The options are `Decomposition.finish`'s."""
        terms, unit_shares = [], []
        floors = floors or [Floor()] * len(self._sites)
        for site, layer, sums, floor in zip(
            self._sites, self._layers, self._units, floors, strict=True
        ):
            with naming(site, self._showing):
                terms.append(layer.finish(least=floor.channel, **options))
            unit_shares.append(sums.channel_shares(sums.split(site.layer.shape[0]), floor.unit))
        return terms, unit_shares


def backend(device: torch.device, needed: int = 0) -> Host:
    """The GPU, if sums of that many bytes leave the network room. Apple's has no float64."""
    stays = device.type == "cuda" and needed < torch.cuda.mem_get_info(device)[0] / 3
    return Device(device) if stays else HOST


@contextmanager
def naming(site: Site, showing: Showing) -> Iterator[None]:
    """Say which layer and which image gave a response that is not finite."""
    try:
        yield
    except NotFinite as error:
        raise not_finite(site.layer.name, showing, error.row) from None
