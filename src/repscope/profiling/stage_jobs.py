"""The searches of a profile: a job for the units of each stage, and one for its population."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from statistics import geometric_mean
from typing import Any

import torch

from repscope.analyses.population import Population
from repscope.analyses.tuning import Tuning
from repscope.errors import Unmeasurable
from repscope.models.devices import measuring
from repscope.models.evaluator import Evaluator
from repscope.models.graph.fields import receptive_fields
from repscope.models.model import Model
from repscope.presentation.energy import Energy
from repscope.presentation.resolving import default_space
from repscope.presentation.selection import spaced
from repscope.profiling.sharing import Sharing, fitting_mask, stored_stages
from repscope.profiling.subjects import Subject
from repscope.progress import Progress, counter
from repscope.report.findings.words import place
from repscope.results.files import result_name
from repscope.studies.folder import Folder
from repscope.studies.jobs import ChunkedJob
from repscope.synthesis.base import Synthesis

# CMA-ES needs 100 evaluations for each value of a stimulus, and work in proportion for each.
LARGEST_BLACK_BOX = 10_000
_TIMED_ROWS = 4
_SECONDS_A_VALUE = 1e-8  # of the search's own arithmetic


class StageJobs:
    """The `jobs` of each model in turn, and by its name, why each other result is `left_out`.

    `counts` are the units and references that each analysis takes. With `insist`, an analysis is
    tried even on a model that it does not suit.
    """

    def __init__(
        self,
        subjects: Sequence[Subject],
        counts: Mapping[str, int],
        options: Mapping[str, Any],
        folder: Folder | None,
        insist: bool,
        progress: Progress | None,
    ) -> None:
        self._options, self._folder, self._insist = dict(options), folder, insist
        self._jobs: dict[str, list[ChunkedJob]] = {each.model.name: [] for each in subjects}
        self.left_out: dict[str, str] = {}
        planned = {(a, s.model.name, name) for a in counts for s in subjects for name in s.searched}
        stored = stored_stages(folder, planned if folder and folder.overwrite else ())
        if options.get("like") is None and options.get("space") is None:
            # The space that these models were searched in, or else the one that they should share.
            own = [stage for stage in stored if stage.model in self._jobs]
            spaces = (stage.made["space"]["name"] for stage in own + stored)
            self._options["space"] = next(spaces, default_space(subjects[0].model))
        stored = [s for s in stored if s.made["space"]["name"] == self._options.get("space")]
        count = counter(progress, len(counts) * len(subjects))
        for analysis, items in counts.items():
            sharing = Sharing([stage for stage in stored if stage.analysis == analysis], self._jobs)
            for subject in _leader_first(analysis, subjects, sharing.leader):
                self._plan(analysis, items, subject, sharing)
                count(1)
        self.jobs = [job for own in self._jobs.values() for job in own]

    def _plan(self, analysis: str, items: int, subject: Subject, sharing: Sharing) -> None:
        model, options, layers = subject.model, self._options, []
        for layer, cause in subject.left_out.items():
            self.left_out[result_name(analysis, model.name, layer)] = cause
        for layer in subject.searched:
            if not self._insist and (why := _unsuited(analysis, model, layer, options)):
                sentence = f"The part '{analysis}' is left out, as {why}."
                self.left_out[result_name(analysis, model.name, layer)] = sentence
            else:
                layers.append(layer)
        shares = all(options.get(name) is None for name in ("energy", "like"))
        for layer, source in zip(layers, sharing.sources(model, layers), strict=True):
            name = result_name(analysis, model.name, layer)
            arguments: dict[str, Any] = {"model": model, "layer": layer} | options
            if shares and source:
                arguments["energy"] = Energy(source.energy, "shared")
                if analysis == "population" and options.get("mask") is None:
                    evaluator = Evaluator(model, layer, options.get("position"))
                    arguments["mask"] = fitting_mask(source, evaluator)
            earlier = self._folder and self._folder.settings(name)
            if analysis == "tuning":
                arguments["units"] = spaced(model.layer(layer).shape[0], items)
            else:
                arguments["references"] = items
            try:
                work = (Tuning if analysis == "tuning" else Population)(
                    **arguments, earlier=earlier
                )
            except Unmeasurable as error:
                self.left_out[name] = str(error)
                continue
            sharing.add(work)
            if isinstance(work, Population) and work.is_dead():
                self.left_out[name] = (
                    f"The population of {place(layer)} in {model.name} is left out, as it gives "
                    "the same response to every natural image."
                )
                continue
            arguments["earlier"] = work.record()  # so that the energy is calibrated only here
            step = {} if subject.step is None else {"step": subject.step}
            job = ChunkedJob(name, type(work), arguments, _seconds(work), step)
            self._jobs[model.name].append(job)


def _leader_first(analysis: str, subjects: Sequence[Subject], leader: str | None) -> list[Subject]:
    """The models, from the one that should set the energies, if no stored `leader` has.

    For units that is the first given. For populations it is the one with the smallest windows, as
    a window can be narrowed to another's but not widened.
    """

    def rank(subject: Subject) -> tuple[bool, float]:
        if leader or analysis == "tuning" or len(subjects) == 1:
            return subject.model.name != leader, 0
        return True, geometric_mean(_area(subject.model, layer) for layer in subject.searched)

    return sorted(subjects, key=rank)


def _area(model: Model, layer: str) -> int:
    return math.prod(receptive_fields(model, [model.layer(layer)])[0])


def _unsuited(analysis: str, model: Model, layer: str, options: Mapping[str, Any]) -> str | None:
    if (
        analysis == "population"
        and not model.mapping.takes_pictures
        and options.get("images") is None
    ):
        return f"no photographs fit the input of {model.name}"
    if analysis == "population" and not model.gradients:
        return f"{model.name} has no gradients, without which a reference takes 24 budgets"
    if not model.gradients and model.mapping.frame[0] * _area(model, layer) > LARGEST_BLACK_BOX:
        return f"{model.name} has no gradients, and its fields are too large for CMA-ES"
    return None


@measuring()
def _seconds(work: Synthesis) -> float:
    """About how long a search takes. It orders the jobs, and weighs them in the bar."""
    model, evaluator, window = work.model, work.evaluator, work.aperture(work.items[0]).window
    stimuli = torch.ones(_TIMED_ROWS, model.mapping.frame[0], *window.size, device=model.device)
    fastest = evaluator.precisions[-1]
    forward = seconds_of(lambda: evaluator.responses(stimuli, window, fastest).cpu()) / _TIMED_ROWS
    each = _SECONDS_A_VALUE * stimuli[0].numel() + forward * (2.5 if model.gradients else 1)
    return len(work.items) * work.evaluations_each(window) * each


def seconds_of(work: Callable[[], Any]) -> float:
    """The time that `work` takes once its kernels are warm."""
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
