"""The searches of a profile: a job for the units of each stage, and one for its population."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from statistics import geometric_mean
from typing import Any

import torch
import xarray as xr

from repscope.analyses.chunks import Progress
from repscope.analyses.population import INVERSIONS, Population
from repscope.analyses.searching.conditions import Conditions, spaced
from repscope.analyses.tuning import Tuning
from repscope.models.devices import measuring
from repscope.models.inputs import Window
from repscope.models.model import Model
from repscope.search.paths import ANGLES, SET_SIZE
from repscope.search.problem import ROUGH
from repscope.studies.folder import result_name
from repscope.studies.jobs import ChunkedJob
from repscope.studies.profile.energies import Calibrated, Energies
from repscope.studies.profile.models import Subject

# CMA-ES needs 100 evaluations for each value of a stimulus, and work in proportion for each.
LARGEST_BLACK_BOX = 10_000
_TIMED_ROWS = 4
_SECONDS_A_VALUE = 1e-8  # of the search's own arithmetic


def search_jobs(
    subjects: Sequence[Subject],
    counts: Mapping[str, int],
    options: Mapping[str, Any],
    energies: Energies,
    leave_out: Callable[[str, str], bool],
    progress: Progress | None,
) -> list[ChunkedJob]:
    """The jobs of each model in turn, given the units and references that each analysis takes.

    `leave_out(analysis, reason)` says whether to leave out what does not suit a model.
    """
    shared, first = dict(options), subjects[0]
    keep = shared.pop("keep", "all")
    if shared.get("like") is None and shared.get("space") is None:
        stored = energies.space([subject.model.name for subject in subjects])
        shared["space"] = (
            stored or Conditions(first.model, first.searched[0], **shared).space["name"]
        )
    stages = [[Conditions(s.model, layer, **shared) for layer in s.searched] for s in subjects]
    jobs: list[list[ChunkedJob]] = [[] for _ in subjects]
    for turn, (analysis, count) in enumerate(counts.items()):
        windows = [
            {
                conditions: _window(conditions, analysis, count)
                for conditions in own
                if not ((why := _unsuited(conditions, analysis)) and leave_out(analysis, why))
            }
            for own in stages
        ]
        for done, index in enumerate(_leading_order(analysis, windows), 1):
            subject, own = subjects[index], windows[index]
            is_set = any(shared.get(name) is not None for name in ("energy", "like", "mask"))
            told = [{}] * len(own) if is_set else energies.arguments(analysis, own)
            for (conditions, window), energy in zip(own.items(), told, strict=True):
                model, layer = subject.model, conditions.site.layer.name
                arguments = {"model": model, "layer": layer, "analysis": analysis, "count": count}
                arguments |= {"keep": keep, "step": subject.step} | shared | energy
                cost = (
                    count
                    * _evaluations(conditions, analysis, window)
                    * _seconds(conditions, window)
                )
                name = result_name(analysis, model.name, layer)
                jobs[index].append(ChunkedJob(name, Search, arguments, cost))
            if progress:
                progress(turn * len(subjects) + done, len(counts) * len(subjects))
    if progress:
        progress(1, 1)
    return [job for own in jobs for job in own]


def _leading_order(analysis: str, windows: Sequence[Mapping[Conditions, Window]]) -> list[int]:
    """The models that have any stage to search, with the one that should set the energies first.

    For units that is the first given. For populations it is the one with the smallest windows, as
    a window can be narrowed to another's but not widened.
    """

    def area(index: int) -> float:
        return geometric_mean(w.height * w.width for w in windows[index].values())

    searched = [index for index, own in enumerate(windows) if own]
    return sorted(searched, key=area) if analysis == "population" else searched


class Search:
    """`tuning` or `population` at one stage, with a checkpoint's step on its results."""

    def __init__(
        self, model: Model, layer: str, analysis: str, count: int, keep: str, step: float | None,
        **options: Any,
    ) -> None:  # fmt: skip
        conditions = (Calibrated if "known" in options else Conditions)(model, layer, **options)
        self._work = (
            Tuning(conditions, spaced(model.layer(layer).shape[0], count), keep=keep)
            if analysis == "tuning"
            else Population(conditions, count, keep=keep)
        )
        self._labels = {} if step is None else {"step": step}
        self.analysis, self.dimension, self.items = analysis, self._work.dimension, self._work.items

    def record(self) -> dict[str, Any]:
        return self._work.record()

    def chunks(
        self, skip: Collection[Any] = (), progress: Progress | None = None
    ) -> Iterator[xr.Dataset]:
        return (chunk.assign_coords(self._labels) for chunk in self._work.chunks(skip, progress))


def _unsuited(conditions: Conditions, analysis: str) -> str | None:
    model = conditions.model
    if analysis == "population" and not conditions.natural:
        return f"no photographs fit the input of {model.name}"
    if analysis == "population" and not model.gradients:
        return f"{model.name} has no gradients, without which a reference takes 24 budgets"
    if not model.gradients and conditions.size(conditions.evaluator.window()) > LARGEST_BLACK_BOX:
        return f"{model.name} has no gradients, and its fields are too large for CMA-ES"
    return None


def _window(conditions: Conditions, analysis: str, count: int) -> Window:
    if analysis == "population":
        return conditions.evaluator.shared_window(None)
    units = spaced(conditions.site.layer.shape[0], count)
    windows = sorted(map(conditions.evaluator.window, units), key=lambda w: w.height * w.width)
    return windows[len(windows) // 2]


def _evaluations(conditions: Conditions, analysis: str, window: Window) -> float:
    """About how many one unit or reference takes."""
    climb, angle, sample = conditions.run_lengths(window)
    climbs, sets = (2, 1) if analysis == "tuning" else (INVERSIONS, 2)
    return climbs * climb + len(ANGLES) * angle + sets * SET_SIZE * sample


@measuring()
def _seconds(conditions: Conditions, window: Window) -> float:
    """About how long one evaluation takes. It orders the jobs, and weighs them in the bar."""
    shape = (_TIMED_ROWS, conditions.model.mapping.frame[0], window.height, window.width)
    stimuli = torch.ones(shape, device=conditions.model.device)
    forward = seconds_of(lambda: conditions.evaluator.responses(stimuli, window, ROUGH).cpu())
    step = _SECONDS_A_VALUE * conditions.size(window)
    return step + forward / _TIMED_ROWS * (2.5 if conditions.model.gradients else 1)


def seconds_of(work: Callable[[], Any]) -> float:
    """The time that `work` takes once its kernels are warm."""
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
