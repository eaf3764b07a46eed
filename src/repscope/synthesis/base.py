"""What every search does: resolve its settings, and then measure its items a batch at a time."""

import math
import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import psutil
import torch
import xarray as xr
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models import devices
from repscope.models.evaluator import Evaluator
from repscope.models.graph.layers import Position
from repscope.models.model import Model
from repscope.models.windows import Window
from repscope.presentation.energy import UNRESOLVED, Energy
from repscope.presentation.fixed_energy import Aperture, FixedEnergy
from repscope.presentation.landscape import Counter, Landscape, no_count
from repscope.presentation.objectives import Objective
from repscope.presentation.resolving import KEEP, LEAST_BUDGET, resolve
from repscope.presentation.screening import TOP, Screening
from repscope.presentation.selection import Units
from repscope.presentation.settings import OPTIONS
from repscope.progress import Progress
from repscope.results import stamp
from repscope.results.catalogue import ANALYSES
from repscope.results.stimuli import edges, stimulus_axes
from repscope.search.ascent import Ascent
from repscope.search.bounds import NoRoom
from repscope.search.evolution import Evolution
from repscope.search.found import Climbed
from repscope.search.problem import Optimiser, SeededNoise, Task
from repscope.synthesis.chunks import Meter

BUDGET = 100  # the paper's evaluations for each value of a stimulus, in a run to an optimum
Variables = dict[str, tuple[tuple[str, ...], Any]]  # dimensions after the first, and the data


class Workload(NamedTuple):
    """About what one item takes and keeps."""

    climbs: float
    angles: int = 0  # of its two paths
    samples: int = 0  # in its sets
    stimuli: int = 1  # besides those


class Synthesis(ABC):
    """A `Chunked` analysis of units or references.

    Its keywords are the options of a search, and its own class attributes. Results store those of
    the attributes that are `recorded`. `earlier` is as in `resolve`.
    """

    analysis: ClassVar[str]
    recorded: ClassVar[tuple[str, ...]] = ()
    stimuli_each: ClassVar[int]  # about how many an item holds at once
    position: ClassVar[Position] = None  # its default
    space: ClassVar[str | None] = None  # the only one that it can use
    units: Units = None

    @devices.measuring()
    def __init__(
        self, model: Model, layer: str | None = None, earlier: Any = None, **keywords: Any
    ) -> None:
        options = {name: keywords.pop(name) for name in OPTIONS if name in keywords}
        vars(self).update(keywords)
        self.model, self.dimension = model, ANALYSES[self.analysis].item
        options["space"] = self.space or options.get("space")
        position = options.get("position")
        self.evaluator = Evaluator(model, layer, self.position if position is None else position)
        self.settings = resolve(self.evaluator, options, earlier)
        self.screening = Screening(self.evaluator, self.settings)
        self.items = self._prepare()
        self._check_memory()
        # Last, as it can take a minute, which no mistake above should have to wait for.
        if self.settings.energy is UNRESOLVED:
            self.settings = replace(self.settings, energy=self._default_energy())

    @abstractmethod
    def _prepare(self) -> list[int]:
        """Check the analysis's own arguments, and give the numbers of its items."""

    @abstractmethod
    def _default_energy(self) -> Energy: ...

    @abstractmethod
    def aperture(self, item: int) -> Aperture: ...

    @abstractmethod
    def _measure(self, batch: Batch) -> Variables: ...

    @abstractmethod
    def _workload(self) -> Workload: ...

    def _coordinates(self, items: list[int]) -> dict[str, Any]:
        return {}

    def record(self) -> dict[str, Any]:
        layer = self.evaluator.site.layer
        place = {"model": self.model.record(), "layer": layer.name, "depth": layer.depth}
        version = {"algorithm": ANALYSES[self.analysis].algorithm}
        own = {name: getattr(self, name) for name in self.recorded}
        # Those that label its units, which a search that continues it must have too.
        own["class_names"] = layer.names and zlib.crc32(ascii(layer.names).encode())
        return place | self.settings.record() | version | own

    def chunks(
        self, skip: Collection[int] = (), progress: Progress | None = None
    ) -> Iterator[xr.Dataset]:
        todo = [item for item in self.items if item not in skip]
        meter = Meter(progress, len(todo))
        for apertures in self._groups(todo):
            with devices.measuring():
                batch = Batch(self, apertures, meter.count)
                window = batch.presentation.windows[0]
                meter.start(len(apertures), self.evaluations_each(window))
                try:
                    variables = self._measure(batch) | {"evaluations": ((), meter.evaluations())}
                except NoRoom as error:
                    shown = f"{self.dimension}s {', '.join(map(str, batch.items[:8]))}"
                    raise RepscopeError(f"{error} The windows of {shown} are {window}.") from None
            yield self._result(batch, variables)
        meter.start(0, 1)

    def evaluations_each(self, window: Window) -> float:
        """About how many an item takes, for progress bars and for the order of jobs."""
        (climbs, angles, samples, _), size = self._workload(), self.model.mapping.values_in(window)
        main = Task.OPTIMUM if self.dimension == "unit" else Task.INVERSION
        counts = {
            main: climbs,
            Task.HIGH_PATH: angles,
            Task.LOW_PATH: angles,
            Task.HIGH_SAMPLE: samples,
        }
        return sum(n * self.optimiser(size).evaluations(task) for task, n in counts.items())

    def keeps(self, dimension: str) -> bool:
        return dimension in KEEP[self.settings.keep]

    def optimiser(self, size: int) -> Optimiser:
        if self.model.gradients:
            return Ascent(self.settings.effort)
        return Evolution(self.budget(size), self.evaluator.is_noisy)

    def budget(self, size: int) -> int:
        return self.settings.budget or max(BUDGET * size, LEAST_BUDGET)

    @devices.measuring()
    def _groups(self, items: list[int]) -> list[dict[int, Aperture]]:
        """Even groups of one size and branch that just fill a batch, to be stored early."""
        alike: dict[tuple[Any, Any], dict[int, Aperture]] = defaultdict(dict)
        for item in items:
            own = self.aperture(item)
            alike[own.window.size, self._branch(item)][item] = own
        groups = []
        for (size, _), apertures in alike.items():
            each = 4 * self.stimuli_each * self.model.mapping.frame[0] * math.prod(size)
            fitting = min(self.evaluator.batch_size, devices.room(self.model.device) // each)
            # Without gradients an item is slow, and a generation already fills a batch.
            at_once = max(fitting, 1) if self.model.gradients else 1
            parts = np.array_split(list(apertures), math.ceil(len(apertures) / at_once))
            groups += [{item: apertures[item] for item in part.tolist()} for part in parts]
        for group in groups if self.settings.in_range else ():
            Batch(self, group)  # refuses an energy that cannot fit, before any search
        return groups

    def _branch(self, item: int) -> Any:
        """The part of the network that an item needs, if that is not all of it."""
        return None

    def _check_memory(self) -> None:
        """A result that could not be held at the end is refused at the start."""
        size = self.model.mapping.values_in(self.aperture(self.items[0]).window)
        _, angles, samples, kept = self._workload()
        if angles and size < 2:
            raise RepscopeError("This field holds a single value, so no path can leave a stimulus.")
        counts = {"rank": TOP, "angle": 2 * angles, "sample": samples}
        kept += sum(count for dimension, count in counts.items() if self.keeps(dimension))
        # Four bytes a value, and joining the chunks holds each one twice.
        needed, memory = 2 * 4 * len(self.items) * kept * size, psutil.virtual_memory().total
        if needed > memory:
            raise RepscopeError(
                f"The stimuli would need {needed / 1e9:.0f} GB of memory, and this machine has "
                f'{memory / 1e9:.0f}. Keep fewer (keep="paths" or "optimal"), or measure fewer at '
                "once."
            )

    def _result(self, batch: Batch, variables: Variables) -> xr.Dataset:
        """A chunk of the result, from variables that have a row for each item."""
        shown, layer = batch.presentation, self.evaluator.site.layer
        windows = np.reshape(shown.windows, (len(batch.items), -1))
        where: Variables = {"window": (("edge",), windows), "energy": ((), list(shown.energies))}
        if shown.masks is not None:
            where["mask"] = (batch.axes[1:], shown.masks)
        arrays = {
            name: ((self.dimension, *axes), data.cpu().numpy() if torch.is_tensor(data) else data)
            for name, (axes, data) in (where | variables).items()
        }
        coordinates = {self.dimension: batch.items, **self._coordinates(batch.items)}
        coordinates |= {"model": self.model.name, "layer": layer.name, "depth": layer.depth}
        coordinates["edge"] = edges(len(batch.axes) - 1)
        # Numbered, so that results with other windows can be aligned.
        coordinates |= dict(zip(batch.axes[1:], map(range, shown.windows[0].size), strict=True))
        return stamp(xr.Dataset(arrays, coordinates), self.analysis, self.record()).assign_attrs(
            evaluator=self.evaluator.method,
            precision=self.evaluator.precisions[-1],
            device=self.model.device.type,
        )


class Batch:
    """Items that are searched together, as their windows have one size. Target i is `items[i]`."""

    def __init__(
        self, work: Synthesis, apertures: Mapping[int, Aperture], count: Counter = no_count
    ) -> None:
        model, settings, each = work.model, work.settings, list(apertures.values())
        self.axes = stimulus_axes(len(model.mapping.frame) - 1)  # of a stimulus, in a result
        self.work, self.items, self._count = work, list(apertures), count
        shown = FixedEnergy(each, settings.space, model.mapping, model.device, settings.in_range)
        self.presentation, self.targets, size = shown, shown.targets, shown.space.size
        self.optimiser, self.noise = work.optimiser(size), SeededNoise(settings.seed, self.items)
        # The evaluations behind each response.
        self.repeats = max(work.budget(size) // 10, 100) if work.evaluator.is_noisy else 1

    def landscape(self, evaluator: Evaluator, objective: Objective) -> Landscape:
        return Landscape(self.presentation, evaluator, objective, self.repeats, self._count)

    def stimuli(self, name: str, axis: str, climbed: Climbed) -> Variables:
        """Why each of some searches stopped, and their stimuli if those are kept."""
        variables: Variables = {f"{name}_stopped": ((axis,), stopped(climbed))}
        if self.work.keeps(axis):
            variables[name] = ((axis, *self.axes), self.presentation.inputs(climbed.points))
        return variables


def statuses(is_ok: Tensor | np.ndarray, otherwise: str) -> np.ndarray:
    return np.where(is_ok.tolist(), "ok", otherwise).astype(object)


def stopped(climbed: Climbed) -> np.ndarray:
    """Why each search stopped, or nothing where there was none."""
    reasons = np.where(climbed.capped.tolist(), "cap", "tolerance")
    return np.where(climbed.values.isnan().tolist(), "", reasons).astype(object)
