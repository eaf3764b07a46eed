"""A sample of units at each stage of a network."""

import os
from collections.abc import Iterable
from typing import Any

import xarray as xr

from repscope.analyses.chunks import collect
from repscope.analyses.conditions import Conditions, spaced
from repscope.analyses.tuning import Tuning
from repscope.models.model import Model
from repscope.report.page import write_report
from repscope.studies.folder import Folder
from repscope.studies.searches import run_searches

UNITS = 8


def profile_searches(
    model: Model, layers: Iterable[str] | None, units: int, **conditions: Any
) -> list[Tuning]:
    return [
        Tuning(Conditions(model, name, **conditions), spaced(model.layer(name).shape[0], units))
        for name in dict.fromkeys(layers or model.stages())
    ]


def profile(
    model: Model,
    output: str | os.PathLike[str] | None = None,
    *,
    layers: Iterable[str] | None = None,
    units: int = UNITS,
    **conditions: Any,
) -> list[xr.Dataset]:
    """Measure the tuning of some evenly spaced units at each stage.

    With an `output` folder, results are stored as they finish, stored ones are reused, and
    report.html is drawn. `conditions` are `space`, `images`, `effort` and `seed`, as in `optimal`.
    """
    works = profile_searches(model, layers, units, **conditions)
    if output is None:
        return [collect(work) for work in works]
    found = run_searches(works, Folder(output), lambda description: None)
    write_report(output)
    return found
