"""The views that a layer takes each photograph for (Aubry & Russell)."""

import tempfile
from collections.abc import Iterable, Iterator

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from repscope.errors import check_count, unknown
from repscope.models.devices import measuring
from repscope.models.graph.layers import POOLINGS
from repscope.models.model import Model, checked_model
from repscope.presentation.passes import Pass, flattened
from repscope.presentation.preparing import describe
from repscope.presentation.trials import Trials
from repscope.progress import Progress, counter
from repscope.results import stamp
from repscope.results.catalogue import ANALYSES
from repscope.stimuli.design import Design
from repscope.stimuli.image_sets import Images, as_design
from repscope.stimuli.images import check_image, thumbnail

METRICS = ("dot", "cosine")

_BLOCK_VALUES = 2**25  # of photographs' features in memory at once, and of views'
_PICTURED, _PICTURED_RANKS, _SIDE = 48, 8, 96


@measuring()
def neighbors(
    model: Model,
    design: Images,
    photos: Images,
    layer: str | None = None,
    *,
    k: int = 5,
    metric: str = "dot",
    position: str | None = None,
    preprocess: bool = False,
    samples: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Find each photograph's nearest images of a design, in one layer's whole response.

    Parameters
    ----------
    photos
        A folder, or any other kind of images that `activations` takes.
    layer
        By default the model's output. The paper uses the last convolutional stage.
    k
        How many neighbours to keep.
    metric
        "dot", as in the paper, or "cosine", which does not favour views with large responses.
    position
        "cls" or "mean" reads the layer as its class token, or its mean over positions.
    preprocess
        Pass photographs and views alike through the model's own resize and crop, instead of
        resizing them whole.
    samples
        Search this many cells of the grid instead of all.
    progress
        Called with the images done and their total.

    Returns
    -------
    xarray.Dataset
        Over (photo, rank): ``similarity``, and for each factor a variable with the level's label.
        Among photographs, ``image`` is the neighbour's own name.
    """
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)
    check_count("k", k)
    if position not in (None, *POOLINGS):
        raise unknown("position", position, POOLINGS)
    target, mapping = checked_model(model).layer(layer), model.mapping
    design, queried = as_design(design, mapping, labelled=True), as_design(photos, mapping)
    if design.is_observed:
        views = Trials.up_to(design, samples, design.size, seed)
    else:  # A sample of a grid can hold a cell twice.
        views = Trials.of(design, samples, seed)
        views = views.take(np.sort(np.unique(views.cells, axis=0, return_index=True)[1]))
    stimuli = describe(design, model, preprocess)
    names = list(map(queried.row_name, range(queried.size)))
    for photo in queried.files:
        check_image(photo)
    count = counter(progress, len(names) + len(views))
    show = Pass.of(
        model, layer, position, preprocess=preprocess, normalize=metric == "cosine", count=count
    )
    (width,) = show.sizes
    block = min(max(_BLOCK_VALUES // width, 1), 2048)

    def features(trials: Trials) -> Iterator[Tensor]:
        return (flattened(shown.responses[0]).float().cpu() for shown in show(trials))

    best = torch.full((len(names), min(k, len(views))), -torch.inf)
    nearest = torch.zeros(best.shape, dtype=torch.long)
    # The photographs wait on disk, and are read back for each block of views.
    with tempfile.TemporaryFile(prefix="repscope-") as file:
        for rows in features(Trials.in_order(queried)):
            file.write(rows.contiguous().numpy().data)
        first = 0
        for candidates in _joined(features(views), block):
            indices = torch.arange(first, first := first + len(candidates))
            file.seek(0)
            for start in range(0, len(names), block):
                at = slice(start, start + block)
                queries = torch.from_numpy(np.fromfile(file, np.float32, block * width))
                scores = torch.cat([best[at], queries.view(-1, width) @ candidates.T], dim=1)
                whose = torch.cat([nearest[at], indices.expand(len(scores), -1)], dim=1)
                best[at], kept = scores.topk(best.shape[1])
                nearest[at] = whose.gather(1, kept)

    result = _as_dataset(views, queried, names, best.numpy(), nearest.numpy())
    settings = {
        "model": model.record(),
        "design": stimuli,
        "photos": queried.describe(),
        "layer": target.name,
        "k": k,
        "metric": metric,
        "position": position,
        "preprocess": preprocess,
        "samples": samples,
        "seed": seed,
        "algorithm": ANALYSES["neighbors"].algorithm,
    }
    result = result.assign_coords(model=model.name, layer=target.name)
    return stamp(result.assign_attrs(design=design.name, views=len(views)), "neighbors", settings)


def _joined(batches: Iterable[Tensor], size: int) -> Iterator[Tensor]:
    """Batches joined into blocks of at least `size` rows, and then the rest."""
    waiting: list[Tensor] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= size:
            yield torch.cat(waiting)
            waiting = []
    if waiting:
        yield torch.cat(waiting)


def _as_dataset(
    views: Trials, queried: Design, names: list[str], best: np.ndarray, nearest: np.ndarray
) -> xr.Dataset:
    result = xr.Dataset(
        {"similarity": (("photo", "rank"), best)},
        {"photo": np.array(names, object), "rank": np.arange(1, best.shape[1] + 1)},
    )
    pictured = np.linspace(0, len(names), min(len(names), _PICTURED), endpoint=False).astype(int)
    # Each row is a photograph, then its nearest views.
    pictures = [
        [thumbnail(queried.picture(queried.row(photo)), _SIDE)]
        + [
            thumbnail(views.design.picture(views[n]), _SIDE)
            for n in nearest[photo, :_PICTURED_RANKS]
        ]
        for photo in pictured
    ]
    result["thumbnail"] = (("pictured", "column", "y", "x", "rgb"), np.array(pictures))
    result.coords["pictured"] = pictured
    design = views.design
    labels = design.labels.items() if design.is_labelled or not design.row_names else ()
    levels = [
        (x, np.array(own, object)[views.cells[nearest, n]]) for n, (x, own) in enumerate(labels)
    ]
    if design.row_names:
        levels.append(("image", np.vectorize(views.name, [object])(nearest)))
    for factor, values in levels:
        name = factor.replace("/", "_")  # netCDF takes a slash for a folder
        while name in ("", "model", "layer", *result.variables, *result.dims):
            name += "_level"
        result[name] = (("photo", "rank"), values)
    return result
