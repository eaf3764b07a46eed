"""The reproduction as jobs, and its summary."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from repscope import results
from repscope.analyses.factors import factors
from repscope.analyses.neighbors import neighbors
from repscope.models.model import Model
from repscope.papers.aubry_russell.claims import claims
from repscope.papers.aubry_russell.experiments import Experiment
from repscope.papers.aubry_russell.tables import against_published, measured
from repscope.report.aubry_russell import as_result
from repscope.results.catalogue import ANALYSES
from repscope.results.files import result_name
from repscope.results.folders import results_among
from repscope.results.ownership import write_own
from repscope.results.tables import as_csv
from repscope.studies.folder import Folder
from repscope.studies.jobs import Job

NAME = "aubry-russell"
# The poster pictures these, so they go where the report gives each a section. The rest go in MORE.
_PICTURED = {("rotation", "chair"), ("rotation", "car")}
_PREFIX, MORE = "scenes", "more"


def paper_layers(model: Model) -> dict[str, str]:
    """The model's layers that stand for the paper's, by the paper's names.

    pool5 is the last map. fc6 and fc7 follow their ReLUs, where there are just two such layers
    after it. Any other model gets "pooled", the vector that its output is read from.
    """
    roles = {"pool5": model.stages()[-1]}
    last_map, output = model.layer(roles["pool5"]), model.layer()
    layers = (model.layer(name) for name in model.layers().index)
    flat: dict[Any, str] = {}
    for layer in layers:
        if math.prod(layer.grid) == 1 and layer.depth > last_map.depth:
            flat.setdefault(layer.node, layer.name)
    hidden = [name for node, name in flat.items() if node.name == "relu"]
    if len(hidden) == 2:
        return roles | dict(zip(("fc6", "fc7"), hidden, strict=True))
    vectors = [name for node, name in flat.items() if node is not output.node] or [*flat.values()]
    return roles | {"pooled": vectors[-1]} if vectors else roles


def jobs_for(
    models: Sequence[Model], experiments: Sequence[Experiment], stages: bool = False, seed: int = 0
) -> list[Job]:
    """A job for each model and experiment. With `stages`, the earlier layers are measured too."""
    jobs = []
    for model in models:
        roles = paper_layers(model)
        layers = list(dict.fromkeys([*(model.stages() if stages else ()), *roles.values()]))
        for experiment in experiments:
            part, category = experiment.part, experiment.category
            name = result_name(_PREFIX, model.name, *filter(None, (part, category)))
            arguments = {"model": model, "design": experiment.design, "part": part}
            arguments |= {"category": category, "samples": experiment.samples, "seed": seed}
            if experiment.photos:
                arguments |= {"photos": experiment.photos, "layer": roles["pool5"]}
            else:
                arguments |= {"layers": layers, "roles": roles}
                if category and (part, category) not in _PICTURED:
                    name = f"{MORE}/{name}"
            function: Any = _neighbors if experiment.photos else _factors
            cost, resumable = experiment.images, function is _factors
            algorithm = ANALYSES["factors" if resumable else "neighbors"].algorithm
            jobs.append(Job(name, function, arguments, algorithm, cost, resumable))
    return jobs


# The summary reads part, category and roles from the arguments that are stored with a result.
def _factors(part: str, category: str, roles: dict[str, str], **arguments: Any) -> xr.Dataset:
    return factors(**arguments)


def _neighbors(part: str, category: str, photos: Sequence[Path], **arguments: Any) -> xr.Dataset:
    # Names from the photographs' own folder, which is somewhere else on a worker.
    root = os.path.commonpath([photo.parent for photo in photos])
    names = [photo.relative_to(root).as_posix() for photo in photos]
    return neighbors(photos=photos, **arguments).assign_coords(photo=np.array(names, object))


def write_summary(folder: Folder) -> dict[str, Any]:
    """Set every result of this study in the folder beside the paper's, and return the tables.

    An earlier run's results count too, so adding a model or a part loses no row.
    """
    files = [f for where in (".", MORE) for f in (folder.path / where).glob(f"{_PREFIX}-*.nc")]
    shares, sizes = measured(map(results.open, results_among(sorted(files))))
    tables = {
        "published": against_published(shares),
        "claims": claims(shares),
        "shares": shares.drop(columns="hash"),
        "sizes": sizes,
    }
    for name, table in tables.items():
        write_own(folder.path / f"{NAME}-{name}.csv", as_csv(table))
    folder.write(NAME, as_result(tables))
    return tables
