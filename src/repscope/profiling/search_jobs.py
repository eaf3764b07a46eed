"""The searches of a profile: at each stage, a job for each of four parts."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from statistics import geometric_mean
from typing import Any

from repscope.analyses.invert import Invert
from repscope.analyses.population import Population
from repscope.analyses.tuning import Tuning
from repscope.analyses.visualize import Visualize
from repscope.errors import Unmeasurable
from repscope.models.evaluator import Evaluator
from repscope.models.graph.fields import receptive_fields
from repscope.models.model import Model
from repscope.presentation.energy import Energy
from repscope.presentation.resolving import default_space, resolve
from repscope.presentation.selection import spaced
from repscope.presentation.settings import OF_PICTURES
from repscope.profiling.counts import Costs, affordable
from repscope.profiling.sharing import Sharing, fitting_mask, stored_stages
from repscope.profiling.stimuli import Stimuli
from repscope.profiling.subjects import Subject
from repscope.profiling.timing import seconds
from repscope.report.findings.words import place
from repscope.results.catalogue import MEASURED
from repscope.results.files import result_name
from repscope.search.effort import EFFORTS, Effort, effort_of
from repscope.search.problem import LARGE
from repscope.studies.folder import Folder
from repscope.studies.jobs import ChunkedJob
from repscope.synthesis.base import Synthesis

SEARCHES: dict[str, type[Synthesis]] = {
    "visualize": Visualize,
    "invert": Invert,
    "tuning": Tuning,
    "population": Population,
}
# CMA-ES needs 100 evaluations for each value of a stimulus, and work in proportion for each.
LARGEST_BLACK_BOX = 10_000
LEAST_UNITS = 2  # at a stage. Where the effort affords fewer, the searches are quick ones.
TOO_MUCH = 1.3  # times a part's share of the time
BRIEF_PICTURES = Effort(steps=144)  # beside those quick searches
MOST_KEPT = 10_000  # values of a stimulus, past which only a unit's paths are stored
BYTES_A_VALUE = 60  # of those paths


class SearchJobs:
    """Makes those jobs. `left_out` says why a result will be missing, by its name.

    `given` has any counts that the user chose. With `insist`, a part is tried on any model.
    """

    def __init__(
        self,
        parts: Collection[str],
        main: Sequence[Subject],
        stimuli: Stimuli,
        given: Mapping[str, int | None],
        options: Mapping[str, Any],
        insist: bool,
    ) -> None:
        self._parts = [part for part in SEARCHES if part in parts]
        self._main, self._stimuli, self._given, self._insist = main, stimuli, given, insist
        self._options = dict(options) | ({"images": stimuli.searched} if self._parts else {})
        self._costs: dict[str, Costs] = {}
        self.left_out: dict[str, str] = {}
        for subject in main if self._parts else ():  # a mistake must not wait for the other parts
            resolve(
                Evaluator(subject.model, subject.searched[0], options.get("position")),
                self._options,
            )

    def names(self, model: str, layers: Sequence[str]) -> list[str]:
        """Those that a model's results can have."""
        return [result_name(part, model, layer) for part in self._parts for layer in layers]

    def start(self, folder: Folder | None, models: Collection[str]) -> None:
        """Take the space, energies and effort that the folder's searches have."""
        self._folder, stored, options = folder, stored_stages(folder), self._options
        self._space = options.get("space")
        if options.get("like") is None and self._space is None:
            # The space that these models were searched in, or else the one that they should share.
            own = [stage for stage in stored if stage.model in models]
            spaces = (stage.made["space"]["name"] for stage in own + stored)
            self._space = next(spaces, default_space(self._main[0].model))
        stored = [stage for stage in stored if stage.made["space"]["name"] == self._space]
        self._sharing = {
            part: Sharing([stage for stage in stored if stage.analysis == part], models)
            for part in MEASURED
        }
        self._effort = self._effort_for([stage.made["effort"] for stage in stored])

    def _effort_for(self, stored: list[dict[str, Any]]) -> Effort:
        """That of the paths and inversions, which all the models of a folder share."""
        named, quick = effort_of(self._options["effort"]), EFFORTS["quick"]
        if self._options["effort"] != "standard" or not self._parts:
            return named
        if stored:
            return quick if asdict(quick) in stored else named
        if any(self._given.values()):
            return named
        counts = (self._units(each, "tuning", named) for each in self._main)
        return quick if min(n for own in counts for n in own.values()) < LEAST_UNITS else named

    def _effort_of(self, part: str) -> Effort:
        named = effort_of(self._options["effort"])
        return BRIEF_PICTURES if part == "visualize" and self._effort != named else self._effort

    def of(self, subjects: Sequence[Subject]) -> Iterator[ChunkedJob]:
        """Every job of these models, once the energies that they share are known."""
        for part in self._parts:
            leader = self._sharing[part].leader if part in MEASURED else None
            for subject in _leader_first(part, subjects, leader):
                yield from self._jobs(part, subject)

    def _units(self, subject: Subject, part: str, effort: Effort) -> dict[str, int]:
        model, counts, layers = subject.model, self._stimuli.counts, _layers(part, subject)
        if self._given["unit_count"] or not model.gradients:
            return dict.fromkeys(layers, self._given["unit_count"] or counts.units)
        if model.name not in self._costs:
            self._costs[model.name] = Costs(model, _layers("visualize", subject))
        costs, shares = self._costs[model.name], {}  # of the part's time, or of its room if more
        for layer in layers:
            stored = BYTES_A_VALUE * costs.values[layer] / 1e6 * (part == "tuning")
            passes = costs.of_a_unit(part, effort, layer)
            shares[layer] = max(passes / counts.passes[part], stored / counts.megabytes)
        kept = _within_reach(shares) if part == "tuning" and not subject.is_chosen else shares
        return dict.fromkeys(layers, 0) | affordable(kept, 1, counts.units)

    def _arguments(self, part: str, subject: Subject, layer: str) -> dict[str, Any]:
        """Those that do not depend on other models."""
        model, options = subject.model, self._options
        if part in ("visualize", "invert"):
            options = {name: options[name] for name in OF_PICTURES if name in options}
            if not model.layer(layer).grid or part == "invert":
                options.pop("position", None)
        else:
            options = options | {"space": self._space}
        effort = self._effort_of(part)
        arguments = {"model": model, "layer": layer} | options | {"effort": effort}
        if part == "invert":
            return arguments | {"references": 1, "count": 1}
        if part == "population":
            references = self._given["references"] or self._stimuli.counts.references
            return arguments | {"references": references}
        count = self._units(subject, part, effort)[layer]
        arguments["units"] = spaced(model.layer(layer).shape[0], count)
        if part == "visualize":  # the survey has each unit's photographs
            arguments["keep"] = "optimal"
        elif options.get("keep") is None:
            is_large = _values(model, layer) > MOST_KEPT
            arguments["keep"] = "only-paths" if is_large else "all"
        return arguments

    def _jobs(self, part: str, subject: Subject) -> Iterator[ChunkedJob]:
        model, options, layers = subject.model, self._options, []
        for layer, cause in subject.left_out.items():
            self.left_out[result_name(part, model.name, layer)] = cause
        for layer in _layers(part, subject):
            if not self._insist and (why := _unsuited(part, model, layer, options)):
                self.left_out[result_name(part, model.name, layer)] = why
            elif part == "tuning" and not self._units(subject, part, self._effort)[layer]:
                self.left_out[result_name(part, model.name, layer)] = (
                    f"To save time, invariance and selectivity were measured at only some stages "
                    f"of {model.name}. --unit-count measures every stage."
                )
            else:
                layers.append(layer)
        sharing = self._sharing.get(part)
        shares = sharing and all(options.get(name) is None for name in ("energy", "like"))
        sources = sharing.sources(model, layers) if sharing and shares else [None] * len(layers)
        # To find a large window's energy costs as much as a quick search, so they share one.
        is_brief = part == "tuning" and self._effort == EFFORTS["quick"]
        large = [x for x in layers if shares and is_brief and _values(model, x) > LARGE]
        for layer, source in zip(layers, sources, strict=True):
            name = result_name(part, model.name, layer)
            arguments = self._arguments(part, subject, layer)
            if sharing and layer in large[1:]:
                source = source or sharing.source(model, large[0])
            if source:
                arguments["energy"] = Energy(source.energy_for(model), "shared")
                if part == "population" and options.get("mask") is None:
                    evaluator = Evaluator(model, layer, options.get("position"))
                    arguments["mask"] = fitting_mask(source, evaluator)
            try:
                work = SEARCHES[part](
                    **arguments, earlier=self._folder and self._folder.settings(name)
                )
            except Unmeasurable as error:
                self.left_out[name] = str(error)
                continue
            if sharing:
                sharing.add(work)
            if isinstance(work, Population | Invert) and work.is_dead():
                what = f"{'inversion' if part == 'invert' else part} of {place(layer)}"
                self.left_out[name] = (
                    f"The {what} in {model.name} is left out, as it gives the same response to "
                    "every natural image."
                )
                continue
            arguments["earlier"] = work.record()  # so that the energy is calibrated only here
            yield ChunkedJob(name, type(work), arguments, seconds(work), subject.labels)


def _layers(part: str, subject: Subject) -> list[str]:
    """The stages. A classifier's pictures also show some of its classes."""
    if part != "visualize":
        return subject.searched
    return [x for x in subject.shown if x in subject.searched or subject.model.layer(x).names]


def _within_reach(shares: dict[str, float]) -> dict[str, float]:
    """Where one unit at each stage is too much: every second stage, and then not the deepest."""
    kept = list(shares)[:: -2 if sum(shares.values()) > TOO_MUCH else -1]
    while len(kept) > 2 and sum(shares[layer] for layer in kept) > TOO_MUCH:
        del kept[0]
    return {layer: shares[layer] for layer in kept}


def _leader_first(part: str, subjects: Sequence[Subject], leader: str | None) -> list[Subject]:
    """The models, from the one that should set the energies, if no stored `leader` has.

    For units that is the first given. For populations it is the one with the smallest windows, as
    a window can be narrowed to another's but not widened.
    """

    def rank(subject: Subject) -> tuple[bool, float]:
        if leader or part != "population" or len(subjects) == 1:
            return subject.model.name != leader, 0
        return True, geometric_mean(_area(subject.model, layer) for layer in subject.searched)

    return sorted(subjects, key=rank)


def _area(model: Model, layer: str) -> int:
    return math.prod(receptive_fields(model, [model.layer(layer)])[0])


def _values(model: Model, layer: str) -> int:
    """Of a stimulus that fills the layer's field."""
    return model.mapping.frame[0] * _area(model, layer)


def _unsuited(part: str, model: Model, layer: str, options: Mapping[str, Any]) -> str | None:
    mapping, name = model.mapping, model.name
    has_images = part != "visualize" and options.get("images") is not None
    if part != "tuning" and not (mapping.takes_pictures or has_images):
        return f"Parts that show pictures are left out, as {name} takes no pictures."
    if part != "tuning" and not model.gradients:
        return f"Pictures, inversions and populations are left out, as {name} has no gradients."
    if part == "visualize" and (mapping.has_time or mapping.fixed_channels):
        return f"Pictures are left out, as a still one cannot fill the input of {name}."
    if not model.gradients and _values(model, layer) > LARGEST_BLACK_BOX:
        return f"Units with large fields are not searched, as {name} has no gradients."
    return None
