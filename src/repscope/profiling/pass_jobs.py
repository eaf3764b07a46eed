"""The parts of a profile that take only forward passes, each beside the shuffled twin's."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from repscope.analyses.decode import decode
from repscope.analyses.factors import factors
from repscope.analyses.similarity import similarity
from repscope.analyses.survey import survey
from repscope.errors import RepscopeError, check_count, unknown
from repscope.factorial.decoding import Questions
from repscope.measures.similarity import LEAST_IMAGES
from repscope.models.graph.layers import POOLINGS
from repscope.presentation.passes import sites_of
from repscope.presentation.preparing import describe
from repscope.profiling.scenes import samples_of
from repscope.profiling.stimuli import Stimuli
from repscope.profiling.subjects import Subject
from repscope.results.catalogue import ANALYSES
from repscope.results.files import result_name
from repscope.stimuli.changes import amounts
from repscope.stimuli.design import Design
from repscope.stimuli.patches import photographs
from repscope.studies.jobs import Job

PARTS = ("survey", "factors", "decode", "similarity")
MOST_COMPARED = 500  # images
_SHOWN = {"survey": "surveyed", "factors": "scenes", "decode": "decoded"}  # in `Stimuli`


@dataclass
class PassJobs:
    """Makes those jobs. `left_out` says why a result will be missing, by its name.

    `showing` has the options of `factors`. With `insist`, a part is tried on any model.
    """

    parts: Collection[str]
    stimuli: Stimuli
    samples: int | None
    showing: Mapping[str, Any]
    options: Mapping[str, Any]
    insist: bool
    left_out: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._seed, position = self.options.get("seed", 0), self.options.get("position")
        self._pooling = position if position in POOLINGS else None
        self._position = None if position == "all" else position

    def check(self, subjects: Sequence[Subject]) -> None:
        """Find the mistakes in the options now, before any stored result is replaced."""
        check_count("seed", self._seed, 0)
        for subject in subjects if self.parts else ():
            sites_of(subject.model, subject.shown, self._position)
        if identity := self.showing.get("identity"):
            if identity not in (names := self.stimuli.scenes.names):
                raise unknown("factor", identity, names)
            if len(names) < 2 and "factors" in self.parts:
                raise RepscopeError(f"Retrieval needs another factor than {identity}.")

    def omissions_of(self, subjects: Sequence[Subject]) -> list[str]:
        """The names that `left_out` can have. They are of a part, whatever its stimuli."""
        return [result_name(part, each.model.name) for part in self.parts for each in subjects]

    def of(self, subject: Subject, parts: Collection[str]) -> Iterator[Job]:
        """Those of some parts, for one model and any twin of it."""
        makers = {"survey": self._survey, "factors": self._factors, "decode": self._decode}
        for part in (part for part in makers if part in parts and part in self.parts):
            if not self._suits(part, subject):
                continue
            yield from makers[part](subject)
            # A result of decode holds its own controls.
            if part != "decode" and (twin := subject.twin(self._seed)):
                yield from makers[part](twin)

    def names(self, model: str, like: Subject, first: Subject) -> list[str]:
        """Those that the results of a model with these layers can have."""
        own = [self._name(part, model, like) for part in self.parts if part in _SHOWN]
        compared = _compared_name(first, model)
        return own + [compared] * ("similarity" in self.parts)

    def _name(self, part: str, model: str, like: Subject) -> str:
        """Layers chosen by hand are in it, so that a later run can add others."""
        design, layers = getattr(self.stimuli, _SHOWN[part]), ["_".join(like.shown)]
        return result_name(
            part, model, design.name if design else "bundled", *layers * like.is_chosen
        )

    def _suits(self, part: str, subject: Subject) -> bool:
        name = subject.model.name
        images = self.stimuli.surveyed if part == "survey" else self.stimuli.classes
        if not (images or subject.model.mapping.takes_pictures):
            why = f"Parts that show pictures are left out, as {name} takes no pictures."
        elif part == "survey" and images and images.size < LEAST_IMAGES:
            why = f"The survey is left out, as it needs {LEAST_IMAGES} images."
        else:
            why = _undecodable(self.stimuli.decoded) if part == "decode" else ""
        if why and not self.insist:
            self.left_out[result_name(part, name)] = why
        return self.insist or not why

    def _job(
        self, part: str, run: Callable[..., xr.Dataset], subject: Subject, **given: Any
    ) -> Job:
        model = subject.model
        name = self._name(part, model.name, subject)
        arguments = {"model": model, "layers": subject.shown, "seed": self._seed} | given
        design = given.get("design") or given.get("images")
        if design and given.get("preprocess", part == "survey" and model.preprocess):
            # A model's fingerprint does not cover its resize and crop.
            arguments["preprocessed"] = describe(design, model, True).get("preprocessed")
        algorithm, resumable = ANALYSES[part].algorithm, part == "factors"
        return Job(name, partial(_call, run), arguments, algorithm, 1, resumable, subject.labels)

    def _survey(self, subject: Subject) -> Iterator[Job]:
        images, counts = self.stimuli.surveyed, self.stimuli.counts
        changes = amounts(None, subject.model.mapping.frame)
        yield self._job(
            "survey",
            survey if subject.is_main else _survey_without_pictures,
            subject,
            images=images,
            samples=images.size if images else counts.crops,
            position=self._pooling,
            transformations={name: own[len(own) // 2] for name, own in changes.items()},
            tolerance_images=counts.changed,
        )

    def _factors(self, subject: Subject) -> Iterator[Job]:
        design = self.stimuli.scenes
        options = {name: value for name, value in self.showing.items() if value}
        options["samples"] = self.samples or samples_of(design, self.stimuli.counts.scenes)
        # What a model's place in a run decides is no argument, as a later run may change it.
        run = partial(factors, baselines=subject.is_main)
        yield self._job("factors", run, subject, design=design, position=self._position, **options)

    def _decode(self, subject: Subject) -> Iterator[Job]:
        design, counts = self.stimuli.decoded, self.stimuli.counts
        identity = self.showing.get("identity")
        identity = identity if identity in design.names else None
        yield self._job(
            "decode",
            partial(decode, baselines=subject.is_main),
            subject,
            design=design,
            identity=identity,
            position=self._pooling,
            preprocess=bool(self.showing.get("preprocess")),
            samples=self.samples or (None if design.is_observed else counts.scenes),
        )

    def similarities(self, subjects: Sequence[Subject]) -> Iterator[Job]:
        """The first model's layers against each other model's, and against that one's twin's."""
        if "similarity" not in self.parts:
            return
        images = self.stimuli.surveyed
        images = images if images and images.size >= LEAST_IMAGES else None
        fitting = [each for each in subjects if images or each.model.mapping.takes_pictures]
        for other in fitting[1:] or fitting[: self.insist]:
            for each in filter(None, (other, other.twin(self._seed))):
                yield self._similarity(fitting[0], each, images)

    def _similarity(self, a: Subject, b: Subject, given: Design | None) -> Job:
        size = a.model.mapping.frame[-2:]
        images = given or photographs(None, size).crops(size, self.stimuli.counts.crops)
        identity = self.showing.get("identity", "") if given else "source"
        arguments = {
            "a": a.model,
            "b": b.model,
            "images": images,
            "layers": a.shown,
            "layers_b": b.shown,
            "position": self._pooling,
            "measures": "cka",
            "identity": identity if len(images.factors.get(identity, ())) >= LEAST_IMAGES else None,
            "samples": min(images.size, MOST_COMPARED),
            "seed": self._seed,
        }
        name = _compared_name(a, b.model.name)
        algorithm = ANALYSES["similarity"].algorithm
        run = similarity if given else _similarity_of_crops
        return Job(name, run, arguments, algorithm, coordinates=b.labels)


def _compared_name(first: Subject, other: str) -> str:
    layers = ["_".join(first.shown)] * first.is_chosen
    return result_name("similarity", first.model.name, other, *layers)


def _call(run: Callable[..., xr.Dataset], preprocessed: Any = None, **arguments: Any) -> xr.Dataset:
    return run(**arguments)


def _survey_without_pictures(**arguments: Any) -> xr.Dataset:
    return survey(**arguments, top=1).isel(byte=slice(0), picture=slice(0))


def _similarity_of_crops(**arguments: Any) -> xr.Dataset:
    """Which photograph a crop is from is no factor to compare the models on."""
    return similarity(**arguments).drop_dims("term")


def _undecodable(design: Design) -> str:
    """Why, if it is. Any grid of several factors can be decoded."""
    if design.is_observed or len(design.names) == 1:
        try:
            Questions(design.factors, design.cells(), np.arange(design.size))
        except RepscopeError as error:
            return str(error)
    return ""
