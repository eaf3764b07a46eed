"""The main job: what each stage of a network has learned, for one model or several."""

import os
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import xarray as xr

from repscope.errors import RepscopeError
from repscope.presentation.keywords import with_options
from repscope.profiling.run import Run
from repscope.profiling.stimuli import Meshes
from repscope.profiling.subjects import Models, subjects
from repscope.report.findings import Finding, as_text, summary
from repscope.report.page import Report
from repscope.results import omissions
from repscope.search.effort import Effort
from repscope.stimuli.design import Design
from repscope.stimuli.files import AnyPath
from repscope.studies.cluster import executor
from repscope.studies.folder import Folder


class Profile(list[xr.Dataset]):
    """A list of the results of `tuning`, by model and depth, with the other parts beside it.

    Attributes
    ----------
    surveys, factors, decodings, similarities, pictures, inversions, populations
        The results of each other part.
    twins
        Those of the shuffled twins, which have the coordinate ``twin_of``.
    results
        All of them, as the figures in `repscope.report` take them.
    findings
        What they say, each finding with its evidence. `print` gives the words.
    """

    def __init__(self, found: Sequence[xr.Dataset], findings: list[Finding]) -> None:
        # A run's last checkpoint is measured first.
        ordered = sorted(found, key=lambda result: float(result.coords.get("step", 0)))

        def part(name: str) -> list[xr.Dataset]:
            return [r for r in ordered if r.attrs["analysis"] == name and "twin_of" not in r.coords]

        super().__init__(part("tuning"))
        self.surveys, self.factors, self.decodings = map(part, ("survey", "factors", "decode"))
        self.pictures, self.inversions = part("visualize"), part("invert")
        self.similarities, self.populations = part("similarity"), part("population")
        self.twins = [result for result in ordered if "twin_of" in result.coords]
        self.results, self.findings = ordered, findings

    def __repr__(self) -> str:
        return as_text(self.findings)

    def _repr_html_(self) -> str:
        from repscope.report.main_figure import as_html  # slow to import

        return f'{as_html(self)}<pre style="white-space: pre-wrap">{escape(repr(self))}</pre>'


@with_options
def profile(
    model: Models,
    output: str | os.PathLike[str] | None = None,
    *,
    steps: Iterable[float] | None = None,
    layers: Iterable[str] | str | None = None,
    parts: Iterable[str] | str | None = None,
    effort: str | Effort = "standard",
    unit_count: int | None = None,
    references: int | None = None,
    meshes: AnyPath | None = None,
    design: Design | None = None,
    samples: int | None = None,
    normalize: bool = False,
    identity: str | None = None,
    keep: str | None = None,
    preprocess: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    security: Any = None,
    **options: Any,
) -> Profile:
    """Measure each stage of a network beside its controls, and say what it has learned.

    Parameters
    ----------
    model
        A model, a list of models, or a dict from name to model. A dict from step to model is a
        run's checkpoints. There, a function that loads one can stand for it, to save memory.
    output
        A folder. Results are stored as they finish, stored ones are reused, and report.html is
        drawn. Models that it holds already are compared with these.
    steps
        Makes a list of models the checkpoints of one run, at these steps.
    layers
        By default the stages, and for forward passes the output too. Each model takes those it has.
    parts
        Any of "survey", "factors", "decode", "similarity", "visualize", "invert", "tuning" and
        "population". By default those that suit each model, and "population" only if you give
        `references`.
    effort
        "quick", "standard" or "thorough": how many images and units, and how long to search.
    unit_count, references, samples
        How many units and references to search at each stage, and how many scenes to show.
    meshes, design
        A folder of meshes to show instead of the built-in objects, or any design instead of both.
    normalize, identity, preprocess
        As in `factors`.
    keep
        As in `tuning`. By default "all" where the stimuli are small, and otherwise "only-paths".
    overwrite
        Replace stored results, instead of continuing them.
    workers, scheduler
        Run on Dask: in this many local processes, or on the scheduler at this address.
    security
        A `distributed.Security`, for a scheduler that takes TLS.
    """
    if meshes is not None and design is not None:
        raise RepscopeError("Give meshes or a design, and not both.")
    run = Run(
        subjects(model, steps, layers),
        parts,
        {"unit_count": unit_count, "references": references, "samples": samples},
        design if meshes is None else Meshes(meshes),
        {"normalize": normalize, "identity": identity, "preprocess": preprocess},
        options | {"effort": effort} | ({} if keep is None else {"keep": keep}),
    )
    if output is None:
        if workers or scheduler:
            raise RepscopeError("Workers need an output folder for their results.")
        found = run.in_memory()
        return Profile(found, summary(found, run.left_out.values()))
    where = executor(workers, scheduler, security=security)
    with Folder(output, overwrite).held() as folder:
        outcome = run.in_folder(folder, where, report := Report(folder.path))
        report.write()
    outcome.check()
    return Profile([folder.read(name) for name in outcome.finished], findings(folder))


def findings(folder: Folder) -> list[Finding]:
    """What a whole folder says, with the models that it held before."""
    return folder.from_numbers(lambda found: summary(found, omissions.read(folder.path).values()))
