"""A sample of units at each stage of a network."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import xarray as xr

from repscope.analyses.chunks import collect
from repscope.analyses.conditions import Conditions, spaced
from repscope.analyses.tuning import Tuning
from repscope.errors import RepscopeError
from repscope.models.model import Model
from repscope.report.page import write_report
from repscope.studies.cluster import executor
from repscope.studies.folder import Folder, result_name
from repscope.studies.jobs import ChunkedJob, run_jobs

UNITS = 8


def profile_jobs(
    model: Model, layers: Iterable[str] | str | None, units: int, **conditions: Any
) -> list[ChunkedJob]:
    """A job for each stage, or each of `layers`."""
    if isinstance(conditions.get("images"), str):
        conditions["images"] = Path(conditions["images"])  # so that the files go to the workers
    names = [layers] if isinstance(layers, str) else layers or model.stages()
    return [
        ChunkedJob(
            result_name(Tuning.analysis, model.name, layer),
            _tuning,
            {"model": model, "layer": layer, "units": units, **conditions},
        )
        for layer in dict.fromkeys(names)
    ]


def _tuning(model: Model, layer: str, units: int, **conditions: Any) -> Tuning:
    return Tuning(
        Conditions(model, layer, **conditions), spaced(model.layer(layer).shape[0], units)
    )


def profile(
    model: Model,
    output: str | os.PathLike[str] | None = None,
    *,
    layers: Iterable[str] | None = None,
    units: int = UNITS,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    **conditions: Any,
) -> list[xr.Dataset]:
    """Measure the tuning of some evenly spaced units at each stage.

    Parameters
    ----------
    output
        A folder. Results are stored as they finish, stored ones are reused, and report.html is
        drawn.
    overwrite
        Replace stored results, instead of continuing them.
    workers, scheduler
        Run on Dask: in this many local processes, or on the scheduler at this address.
    **conditions
        `space`, `images`, `effort` and `seed`, as in `optimal`.
    """
    jobs = profile_jobs(model, layers, units, **conditions)
    if output is None:
        if workers or scheduler:
            raise RepscopeError("Workers need an output folder for their results.")
        return [collect(job.function(**job.arguments)) for job in jobs]
    where = executor(workers, scheduler, None if scheduler else model.device.type)
    with Folder(output, overwrite).held() as folder:
        outcome = run_jobs(jobs, folder, where)
        write_report(output)
    outcome.check()
    return [folder.read(job.name) for job in jobs]
