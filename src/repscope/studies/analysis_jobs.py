"""Single analyses, with their results stored in a folder."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import xarray as xr

from repscope.analyses.faces import Matching
from repscope.analyses.factors import factors
from repscope.analyses.neighbors import neighbors
from repscope.models.model import Model
from repscope.presentation.preparing import describe
from repscope.progress import Progress
from repscope.results.catalogue import ANALYSES
from repscope.results.files import result_name
from repscope.stimuli.design import Design
from repscope.stimuli.files import AnyPath
from repscope.stimuli.image_sets import as_design
from repscope.studies.folder import Folder
from repscope.studies.jobs import Job
from repscope.studies.unfinished import UnfinishedPass


def matching_job(task: Matching) -> Job:
    """One layer's face task, for this process."""
    record = task.record()
    name = result_name("faces", task.model.name, record["layer"])
    # The record identifies the job, and spares hashing the images for each layer.
    return Job(name, lambda progress, **record: task.run(progress), record, record["algorithm"])


def job_of(analysis: Callable[..., xr.Dataset], about: Sequence[str], **arguments: Any) -> Job:
    """A call of a noun, stored under its name and the words of `about`."""
    noun = analysis.__name__
    return Job(result_name(noun, *about), analysis, arguments, ANALYSES[noun].algorithm)


def run_factors(
    folder: Folder,
    model: Model,
    design: Design,
    layers: Sequence[str],
    progress: Progress | None = None,
    **options: Any,
) -> xr.Dataset:
    """`factors`, unless the folder holds that very result. An unfinished pass is continued."""
    name = result_name("factors", model.name, design.name, "_".join(design.names))
    layers = list(dict.fromkeys(layers))
    wanted = _wanted(factors, model, design, options) | {"layers": layers}
    if folder.stored(name, wanted) is not None:
        return folder.read(name)
    resume = UnfinishedPass(folder, name)
    if folder.overwrite:
        resume.discard()
    result = factors(model, design, layers, progress=progress, resume=resume, **options)
    folder.write(name, result)
    resume.discard()
    return result


def run_neighbors(
    folder: Folder,
    model: Model,
    design: Design,
    photos: AnyPath,
    layer: str,
    progress: Progress | None = None,
    **options: Any,
) -> xr.Dataset:
    """`neighbors`, unless the folder holds that very result."""
    name = result_name("neighbors", model.name, design.name, layer)
    own = {"layer": layer, "photos": as_design(photos, model.mapping).describe()}
    if folder.stored(name, _wanted(neighbors, model, design, options) | own) is not None:
        return folder.read(name)
    result = neighbors(model, design, photos, layer, progress=progress, **options)
    folder.write(name, result)
    return result


def _wanted(
    analysis: Callable[..., xr.Dataset], model: Model, design: Design, options: dict[str, Any]
) -> dict[str, Any]:
    """The settings that a call would store, its defaults among them."""
    wanted = (inspect.unwrap(analysis).__kwdefaults__ or {}) | options
    wanted = {name: wanted[name] for name in wanted if name not in ("progress", "resume")}
    algorithm = ANALYSES[analysis.__name__].algorithm
    stimuli = describe(design, model, wanted["preprocess"])
    return {"model": model.record(), "design": stimuli, "algorithm": algorithm} | wanted
