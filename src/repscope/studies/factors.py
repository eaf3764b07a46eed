"""Scene factors and neighbours, stored in a folder."""

from collections.abc import Callable, Sequence
from typing import Any

import xarray as xr

from repscope.analyses.chunks import Progress
from repscope.analyses.factors import factors
from repscope.analyses.neighbors import as_album, neighbors
from repscope.analyses.scenes.showing import ALGORITHM, describe
from repscope.models.model import Model
from repscope.stimuli.design import Design
from repscope.stimuli.files import AnyPath
from repscope.studies.bookmark import BookmarkFile
from repscope.studies.folder import Folder, result_name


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
    result = folder.stored(name, _wanted(factors, model, design, options) | {"layers": layers})
    if result is None:
        bookmark = BookmarkFile(folder, name)
        if folder.overwrite:
            bookmark.discard()
        result = factors(model, design, layers, progress=progress, bookmark=bookmark, **options)
        folder.write(name, result)
        bookmark.discard()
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
    own = {"layer": layer, "photos": as_album(photos).describe()}
    result = folder.stored(name, _wanted(neighbors, model, design, options) | own)
    if result is None:
        result = neighbors(model, design, photos, layer, progress=progress, **options)
        folder.write(name, result)
    return result


def _wanted(
    analysis: Callable[..., xr.Dataset], model: Model, design: Design, options: dict[str, Any]
) -> dict[str, Any]:
    """The settings that a call would store, its defaults among them."""
    wanted = (analysis.__kwdefaults__ or {}) | options
    wanted = {name: wanted[name] for name in wanted if name not in ("progress", "bookmark")}
    stimuli = describe(design, model, wanted["preprocess"])
    return {"model": model.record(), "design": stimuli, "algorithm": ALGORITHM} | wanted
