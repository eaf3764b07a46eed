"""Units, populations and scene factors across depth, for one model or several."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import xarray as xr

from repscope.errors import RepscopeError, check_count, unknown
from repscope.presentation.keywords import with_options
from repscope.profiling.scenes import factors_job, factors_name, samples_of, scenes
from repscope.profiling.stage_jobs import StageJobs
from repscope.profiling.subjects import Models, Subject, subjects
from repscope.progress import Bars
from repscope.report.findings import Finding, as_text, not_measured, summary
from repscope.report.page import write_report
from repscope.results import omissions
from repscope.search.effort import EFFORTS, Effort, effort_of
from repscope.stimuli.design import Design
from repscope.stimuli.files import AnyPath
from repscope.studies.cluster import executor
from repscope.studies.folder import Folder
from repscope.studies.jobs import ChunkedJob, Executor, Job, Outcome, run_jobs
from repscope.synthesis.chunks import collect

PARTS = ("tuning", "population", "factors")
# The units and references of a stage, and the images of the scenes.
COUNTS = {"quick": (4, 2, 600), "standard": (8, 4, 2400), "thorough": (16, 12, 9600)}


class Profile(list[xr.Dataset]):
    """A list of the results of `tuning`, by model and depth, with the other parts beside it.

    Attributes
    ----------
    populations, factors
        The results of those analyses.
    results
        All three together, as the figures in `repscope.report` take them.
    findings
        What they say, each finding with its tests. `print` gives the words.
    """

    def __init__(self, found: Sequence[xr.Dataset], findings: list[Finding]) -> None:
        parts = [[r for r in found if r.attrs["analysis"] == part] for part in PARTS]
        super().__init__(parts[0])
        self.populations, self.factors = parts[1:]
        self.results, self.findings = list(found), findings

    def __repr__(self) -> str:
        return as_text(self.findings)

    def _repr_html_(self) -> str:
        from repscope.report.main_figure import as_html  # slow to import

        return (
            f'{as_html(self.results)}<pre style="white-space: pre-wrap">{escape(repr(self))}</pre>'
        )


@with_options
def profile(
    model: Models,
    output: str | os.PathLike[str] | None = None,
    *,
    steps: Iterable[float] | None = None,
    layers: Iterable[str] | str | None = None,
    parts: Iterable[str] | str | None = None,
    effort: str | Effort = "standard",
    units: int | None = None,
    references: int | None = None,
    meshes: AnyPath | None = None,
    design: Design | None = None,
    samples: int | None = None,
    normalize: bool = False,
    identity: str | None = None,
    preprocess: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    security: Any = None,
    **options: Any,
) -> Profile:
    """Measure units, populations and scene factors at each stage, and say what they show.

    Parameters
    ----------
    model
        A model, a list of models, or a dict from name to model. They share the space, and the
        energy at matched stages. A dict from step to model is a run's checkpoints.
    output
        A folder. Results are stored as they finish, stored ones are reused, and report.html is
        drawn. Models that it holds already are compared with these.
    steps
        Makes a list of models the checkpoints of one run, at these steps.
    layers
        By default the stages, and for the scenes the output too. Each model takes those it has.
    parts
        Any of "tuning", "population" and "factors". By default those that suit each model.
    effort
        "quick", "standard" or "thorough": the length of the searches, and the next three counts.
    units, references, samples
        How many units and references to search at each stage, and how many images to show.
    meshes, design
        A folder of meshes to show instead of the built-in chairs, or any design instead of both.
    normalize, identity, preprocess
        As in `factors`.
    overwrite
        Replace stored results, instead of continuing them.
    workers, scheduler
        Run on Dask: in this many local processes, or on the scheduler at this address.
    security
        A `distributed.Security`, for a scheduler that takes TLS.
    """
    if meshes is not None and design is not None:
        raise RepscopeError("Give meshes or a design, and not both.")
    study = Study(
        subjects(model, steps, layers), parts, effort, units, references,
        design if meshes is None else scenes(meshes), samples,
        {"normalize": normalize, "identity": identity, "preprocess": preprocess}, options,
    )  # fmt: skip
    if output is None:
        if workers or scheduler:
            raise RepscopeError("Workers need an output folder for their results.")
        found = [_computed(job) for job in study.jobs()]
        return Profile(found, summary(found) + not_measured(study.left_out.values()))
    where = executor(workers, scheduler, security=security)
    with Folder(output, overwrite).held() as folder:
        outcome = study.run(folder, where)
        write_report(folder.path)
    outcome.check()
    return Profile([folder.read(name) for name in outcome.finished], findings(folder))


def findings(folder: Folder) -> list[Finding]:
    """What a whole folder says, with the models that it held before."""
    return folder.from_numbers(summary) + not_measured(omissions.read(folder.path).values())


def _computed(job: Job | ChunkedJob) -> xr.Dataset:
    if isinstance(job, ChunkedJob):
        return collect(job.function(**job.arguments)).assign_coords(job.coordinates)
    return job.function(**job.arguments)


@dataclass
class Study:
    """A profile's jobs. See `profile` for the arguments."""

    subjects: Sequence[Subject]
    parts: Iterable[str] | str | None
    effort: str | Effort
    units: int | None
    references: int | None
    design: Design | None
    samples: int | None
    factor_options: dict[str, Any]
    options: dict[str, Any]
    left_out: dict[str, str] = field(default_factory=dict)  # why, by the name of each result

    def __post_init__(self) -> None:
        named = [self.parts] if isinstance(self.parts, str) else self.parts
        self._parts = PARTS if named is None else tuple(named)
        for part in self._parts or [None]:
            if part not in PARTS:
                raise unknown("part", part, PARTS)
        # An effort set by hand takes the counts of the named one that is nearest in length.
        length = effort_of(self.effort).steps
        nearest = min(COUNTS, key=lambda name: abs(math.log(EFFORTS[name].steps / length)))
        given = {"units": self.units, "references": self.references, "samples": self.samples}
        for name, number in given.items():
            if number is not None:
                check_count(name, number)
        pairs = zip(PARTS, given.values(), COUNTS[nearest], strict=True)
        self._counts = {part: int(n or usual) for part, n, usual in pairs if part in self._parts}
        if self.design is not None and not isinstance(self.design, Design):
            raise RepscopeError("design takes an rs.Design. For a folder of meshes, use meshes=.")
        is_described = self.design is not None or any(self.factor_options.values())
        if is_described and "factors" not in self._parts:
            raise RepscopeError("Stimuli and their options are for the part 'factors': add it.")
        if isinstance(self.options.get("images"), str):
            # As a path, its files go to the workers.
            self.options["images"] = Path(self.options["images"])

    def run(self, folder: Folder, where: Executor, bar: Bars | None = None) -> Outcome:
        """Do what the folder lacks."""
        jobs = self.jobs(folder, bar)
        for name in self.left_out if folder.overwrite else ():
            folder.discard(name)  # that of the model which this one replaces
        omissions.add(folder.path, self.left_out)
        return run_jobs(jobs, folder, where, bar)

    def jobs(self, folder: Folder | None = None, bar: Bars | None = None) -> list[Job | ChunkedJob]:
        """Every job, once the energies that they share are known."""
        counts = {part: count for part, count in self._counts.items() if part != "factors"}
        jobs: list[Job | ChunkedJob] = list(self._scene_jobs())
        if counts:
            options, insist = self.options | {"effort": self.effort}, self.parts is not None
            progress = bar("setting the energies") if bar else None
            searches = StageJobs(self.subjects, counts, options, folder, insist, progress)
            self.left_out |= searches.left_out
            jobs = [*searches.jobs, *jobs]
        if not jobs:
            raise RepscopeError(
                f"There is nothing to measure. {next(iter(self.left_out.values()))}"
            )
        return jobs

    def _scene_jobs(self) -> list[Job]:
        if "factors" not in self._parts:
            return []
        design = scenes() if self.design is None else self.design
        options = {name: value for name, value in self.factor_options.items() if value}
        if options.get("identity") not in (None, *design.names):  # now, and not after the searches
            raise unknown("factor", options["identity"], design.names)
        options["samples"] = self.samples or samples_of(design, self._counts["factors"])
        options |= {"seed": self.options.get("seed", 0), "position": self.options.get("position")}
        jobs = []
        for subject in self.subjects:
            name = subject.model.name
            if subject.model.mapping.takes_pictures or self.parts is not None:
                jobs.append(factors_job(subject, design, options))
            else:
                why = f"The part 'factors' is left out, as {name} takes no pictures."
                self.left_out[factors_name(subject, design)] = why
        return jobs
