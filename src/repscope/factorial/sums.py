"""Each layer's sums, as the responses of a pass arrive."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import IO, Any, NamedTuple

import numpy as np
import psutil
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models.graph.layers import Site
from repscope.presentation.passes import Pass, flattened
from repscope.variance.backends import backend
from repscope.variance.decomposition import Decomposition, Terms
from repscope.variance.layout import Layout
from repscope.variance.sketch import Sketch, columns
from repscope.variance.sums import LevelSums


class Floor(NamedTuple):
    """The variance that each unit, and each channel's map, must exceed to have its own shares."""

    unit: np.ndarray | float = 0
    channel: np.ndarray | float = 0


class LayerSums(ExitStack):
    """Each layer's sums, and its units', as the responses arrive in order.

    With `keep`, the responses also wait on disk in `kept`, for retrieval.
    """

    def __init__(
        self,
        show: Pass,
        sites: Sequence[Site],
        layout: Layout,
        exact_size: int,
        seed: int,
        keep: bool = False,
    ) -> None:
        super().__init__()
        self._sites = sites
        reduced = show.forward.precision == "bfloat16" and not show.normalize
        needed = sum(LevelSums.bytes_needed(layout, size, reduced) for size in show.sizes)
        if needed > psutil.virtual_memory().available:
            largest = sites[int(np.argmax(show.sizes))].layer.name
            raise RepscopeError(
                f"The sums for these levels need {needed / 1e9:.1f} GB, more than is free: use "
                f"fewer levels, or fewer layers at once ({largest} is the largest)."
            )
        self._on = on = backend(show.forward.model.device, needed)
        self._layers: list[Decomposition] = []
        self._units: list[LevelSums] = []
        self._means: list[Sketch] = []  # of the units, at each level of the outer factor
        self.kept: list[Sketch] = []
        for site, size in zip(sites, show.sizes, strict=True):
            channels = site.layer.shape[0]
            layer = Decomposition(layout, size, channels, exact_size, seed, reduced, on)
            self._layers.append(self.enter_context(layer))
            self._units.append(LevelSums(layout, channels, on=on))
            self._means.append(self.enter_context(closing(Sketch(channels, channels, seed, on))))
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
            self._layers[index].add(batch)
            if self.kept:
                self.kept[index].add(batch)
            self._means[index].add(self._units[index].add(self._on.take(site.within(layer))))

    def save(self, file: IO[bytes]) -> None:
        """Write all that has been added, for `load`."""
        for part in self._layers + self._units + self._means + self.kept:
            part.save(file)

    def load(self, file: IO[bytes]) -> None:
        for part in self._layers + self._units + self._means + self.kept:
            part.load(file)

    def tuning_curves(self) -> list[np.ndarray]:
        """After `finish`, each layer's (unit, level) means, the first factor's levels first."""
        curves = []
        for sums, outer in zip(self._units, self._means, strict=True):
            layout = sums.layout
            counts, split = layout.level_counts, layout.first_inner
            means = np.full((len(counts), len(sums.origin)), np.nan, np.float32)
            means[:split][counts[:split] > 0] = outer.mapped()
            means[split:] = sums.inner / np.where(counts, counts, np.nan)[split:, None]
            means += sums.origin
            curves.append(np.concatenate([means[layout.rows[k]] for k in range(layout.factors)]).T)
        return curves

    def finish(
        self, floors: Sequence[Floor] | None = None, **options: Any
    ) -> tuple[list[Terms], list[np.ndarray]]:
        """Each layer's terms, and its units' shares. The options are `Decomposition.finish`'s."""
        terms, unit_shares = [], []
        floors = floors or [Floor()] * len(self._sites)
        parts = zip(self._sites, self._layers, self._units, floors, strict=True)
        for site, layer, sums, floor in parts:
            terms.append(layer.finish(least=floor.channel, **options))
            unit_shares.append(sums.channel_shares(sums.split(site.layer.shape[0]), floor.unit))
        return terms, unit_shares
