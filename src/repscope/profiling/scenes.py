"""The scene factors of a profile: one pass over the same images for each model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from repscope.analyses.factors import factors
from repscope.presentation.preparing import describe
from repscope.profiling.stage_jobs import seconds_of
from repscope.profiling.subjects import Subject
from repscope.results.catalogue import ANALYSES
from repscope.results.files import result_name
from repscope.stimuli.design import Design
from repscope.stimuli.files import AnyPath
from repscope.stimuli.mesh_designs import meshes
from repscope.studies.jobs import Job

STYLES = 16
# Few levels of each, as every level costs memory, and must repeat for its share to be precise.
LEVELS = {
    "rotation": np.arange(0, 360, 22.5).tolist(),
    "position": [(x, y) for y in (-0.1, 0.0, 0.1) for x in (-0.1, 0.0, 0.1)],
    "scale": np.geomspace(0.6, 1, 5).round(2).tolist(),
    "lighting": [-90, -60, -30, 0, 30, 60, 90],
    "foreground": [
        *("#c03030", "#d08020", "#c8c030", "#30a040", "#30a8b0", "#3050c0", "#a040b0", "#808080")
    ],
}
_DRAWING_SECONDS = 0.002


def scenes(source: AnyPath | None = None, styles: int | None = None, **options: Any) -> Design:
    """Meshes, by default the built-in chairs, in every pose, place, size, light and colour."""
    levels = LEVELS | dict(options.pop("levels", {}))
    return meshes(source or "chairs", levels=levels, styles=styles or STYLES, **options)


def samples_of(design: Design, views: int) -> int | None:
    """How many of a design's images to show, or None for all: they are few, or not a grid."""
    if not design.is_grid or design.size <= views:
        return None
    # A sample must repeat every level.
    least = max(3 * max(design.shape), sum(design.shape))
    return max(views, least) if least < design.size else None


def factors_name(subject: Subject, design: Design) -> str:
    # Layers chosen by hand are in the name, so that a later run can add others.
    chosen = ["_".join(subject.shown)] if subject.is_chosen else []
    return result_name("factors", subject.model.name, design.name, *chosen)


def factors_job(subject: Subject, design: Design, options: Mapping[str, Any]) -> Job:
    model, name = subject.model, factors_name(subject, design)
    probes = model.mapping.probes(2)
    # The fast path is about twice as fast as the plain module that is timed here.
    each = (
        seconds_of(lambda: [x.cpu() for x in model.responses(probes, subject.shown).values()]) / 4
        + _DRAWING_SECONDS
    )
    arguments = {"model": model, "design": design, "layers": subject.shown, "step": subject.step}
    if options.get("preprocess"):
        # A model's fingerprint does not cover its resize and crop.
        arguments["preprocessed"] = describe(design, model, True)["preprocessed"]
    cost = each * (options["samples"] or design.size)
    algorithm = ANALYSES["factors"].algorithm
    return Job(name, _factors, arguments | dict(options), algorithm, cost, resumable=True)


def _factors(step: float | None, preprocessed: Any = None, **arguments: Any) -> xr.Dataset:
    return factors(**arguments).assign_coords({} if step is None else {"step": step})
