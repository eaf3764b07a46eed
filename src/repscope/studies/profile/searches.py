"""The searches of a profile: a job for the units of each stage, and one for its population."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from statistics import geometric_mean
from typing import Any

import torch
import xarray as xr

from repscope.analyses.chunks import Meter, Progress
from repscope.analyses.population import INVERSIONS, SCALE_PATCHES, Population
from repscope.analyses.searching.choosing import spaced
from repscope.analyses.searching.conditions import Conditions
from repscope.analyses.searching.landscapes import PopulationLandscape
from repscope.analyses.tuning import Tuning
from repscope.models.devices import measuring
from repscope.models.inputs import Window
from repscope.models.model import Model
from repscope.report.findings.words import place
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
    insist: bool,
    progress: Progress | None,
) -> tuple[list[ChunkedJob], dict[str, str]]:
    """The jobs of each model in turn, and by its name, why each other result is left out.

    `counts` are the units and references that each analysis takes. With `insist`, an analysis is
    tried even on a model that it does not suit.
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
    left_out = {}
    for turn, (analysis, count) in enumerate(counts.items()):
        windows: list[dict[Conditions, Window]] = [{} for _ in subjects]
        for index, conditions in ((i, each) for i, own in enumerate(stages) for each in own):
            if not insist and (why := _unsuited(conditions, analysis)):
                sentence = f"The part '{analysis}' is left out, as {why}."
                left_out[_name(conditions, analysis)] = sentence
            else:
                windows[index][conditions] = _window(conditions, analysis, count)
        for done, index in enumerate(_leading_order(analysis, windows), 1):
            subject, own = subjects[index], windows[index]
            is_set = any(shared.get(name) is not None for name in ("energy", "like", "mask"))
            told = [{}] * len(own) if is_set else energies.arguments(analysis, own)
            for (conditions, window), energy in zip(own.items(), told, strict=True):
                model, layer = subject.model, conditions.site.layer.name
                arguments: dict[str, Any] = {"model": model, "layer": layer, "analysis": analysis}
                arguments |= {"count": count, "keep": keep, "step": subject.step} | shared | energy
                name = _name(conditions, analysis)
                if analysis == "population" and _is_dead(conditions, Search(**arguments).work):
                    left_out[name] = (
                        f"The population of {place(layer)} in {model.name} is left out, as it "
                        "gives the same response to every natural image."
                    )
                    continue
                each = _evaluations(conditions, analysis, window) * _seconds(conditions, window)
                jobs[index].append(ChunkedJob(name, Search, arguments, count * each))
            if progress:
                progress(turn * len(subjects) + done, len(counts) * len(subjects))
    if progress:
        progress(1, 1)
    return [job for own in jobs for job in own], left_out


def _name(conditions: Conditions, analysis: str) -> str:
    return result_name(analysis, conditions.model.name, conditions.site.layer.name)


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
        self.work = (
            Tuning(conditions, spaced(model.layer(layer).shape[0], count), keep=keep)
            if analysis == "tuning"
            else Population(conditions, count, keep=keep)
        )
        self._labels = {} if step is None else {"step": step}
        self.analysis, self.dimension, self.items = analysis, self.work.dimension, self.work.items

    def record(self) -> dict[str, Any]:
        return self.work.record()

    def chunks(
        self, skip: Collection[Any] = (), progress: Progress | None = None
    ) -> Iterator[xr.Dataset]:
        return (chunk.assign_coords(self._labels) for chunk in self.work.chunks(skip, progress))


def _unsuited(conditions: Conditions, analysis: str) -> str | None:
    model = conditions.model
    if analysis == "population" and not conditions.natural:
        return f"no photographs fit the input of {model.name}"
    if analysis == "population" and not model.gradients:
        return f"{model.name} has no gradients, without which a reference takes 24 budgets"
    if not model.gradients and conditions.size(conditions.evaluator.window()) > LARGEST_BLACK_BOX:
        return f"{model.name} has no gradients, and its fields are too large for CMA-ES"
    return None


@measuring()
def _is_dead(conditions: Conditions, population: Any) -> bool:
    """Whether all the patches that would set a population's scale get the same response."""
    if not conditions.natural:
        return False
    apertures = {0: population.aperture}
    landscape = conditions.landscape(
        PopulationLandscape, apertures, Meter(None, 0), units=slice(None)
    )
    for count in (2, SCALE_PATCHES):  # two are nearly always enough to tell
        patches = conditions.natural.patches(population.window, count).to(conditions.model.device)
        responses = landscape.responses(landscape.stimuli(landscape.nearest(patches)))
        if (responses != responses[0]).any():
            return False
    return True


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
