"""Which photographs drive each unit, and which changes to them does it tolerate?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import xarray as xr

from repscope.errors import RepscopeError, check_count
from repscope.models import devices
from repscope.models.graph.layers import Position
from repscope.models.model import Model, checked_model
from repscope.presentation.passes import Layers, Pass
from repscope.presentation.preparing import describe_briefly
from repscope.presentation.trials import Trials
from repscope.progress import Progress, counter
from repscope.results import stamp
from repscope.results.catalogue import ANALYSES
from repscope.stimuli.changes import Wanted, amounts
from repscope.stimuli.design import Design
from repscope.stimuli.image_sets import Images, as_design
from repscope.stimuli.inputs import Inputs
from repscope.stimuli.patches import photographs
from repscope.surveying import dataset
from repscope.surveying.album import Album
from repscope.surveying.spread import Spread
from repscope.surveying.tolerance import tolerances

MOST_IMAGES, CROPS = 5000, 256
TOP, TOLERANCE_IMAGES = 6, 96


@devices.measuring()
def survey(
    model: Model,
    layers: Layers = None,
    images: Images | None = None,
    *,
    position: Position = None,
    top: int = TOP,
    transformations: Wanted = None,
    tolerance_images: int = TOLERANCE_IMAGES,
    preprocess: bool | None = None,
    samples: int | None = None,
    precision: str = "auto",
    seed: int = 0,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Show photographs and changed copies of them, and describe every unit of some layers.

    Parameters
    ----------
    layers
        One name, by default the model's output, or a list such as ``model.stages()``.
    images
        A folder, or any other kind that `activations` takes. By default 256 crops of seven bundled
        photographs, which serve for tolerances but show little of what deep units prefer.
    position
        "cls", "mean" or (row, column) reads each unit there alone. By default, everywhere.
    top
        How many photographs to keep for each unit, at the top and at the bottom.
    transformations
        Some of shift, rotation, scale, mirror, hue, contrast, negative, blur and noise, or a dict
        with the amounts of each. By default all of them. An empty list measures no tolerance.
    tolerance_images
        How many of the images are shown again with each change, up to 1,000.
    preprocess
        Use the model's own resize and crop. By default it is used on your images if there is one.
    samples
        Show at most this many images. By default 5,000, which bounds the result's size, or 256
        crops of the bundled photographs.
    precision
        "auto" runs a long job in faster arithmetic, if a check finds that close.
        "float32" never does.
    progress
        Called with the images done and their total, the changed copies among them.

    Returns
    -------
    xarray.Dataset
        Each variable runs over unit, and over layer for a list.

        - ``top_source``, ``top_response``, ``top_place``: by rank, the photograph, its highest
          response, and that position's pixel (y, x). A rank is empty unless it moves the unit above
          the blank.
        - ``bottom_source``, ``bottom_response``, ``bottom_place``: the same for the lowest
          responses.
        - ``mean``, ``deviation``, ``lowest``, ``highest``: over all images and positions.
        - ``quantiles``, ``driven``: from 2,048 of those responses, seven quantiles and the share
          above the ``baseline``, which is the blank's.
        - ``sparseness``: 1 - mean(r)^2 / mean(r^2). NaN for a unit that can be negative.
        - ``dead``: whether it responded alike to every image.
        - ``tolerance``, ``tolerance_low``, ``tolerance_high``: by transformation and level, with a
          95% jackknife interval over photographs. ``amount`` is each level's size.
        - ``median_tolerance``, with ``_low`` and ``_high``: that of each layer's median unit. Its
          interval is over both photographs and units.

    Notes
    -----
    The default amounts are: shift 1, 4 and 16 pixels; rotation 10, 37 and 90 degrees; scale 1.2 and
    1.67; hue 60 and 180 degrees; contrast 0.5 and 0.2; blur 1 and 3 pixels; and noise 0.05 and 0.2
    of the range. 37 and 1.67 take some positions exactly onto others.

    Only positions in the middle two thirds of the image are used. Each one's own mean is removed,
    so that a transformer's code for position does not count as tolerance.

    Faster arithmetic is used only for 256 images or more, and only if it adds at most 2% to the
    variance of each layer's median unit.

    Examples
    --------
    >>> edges = torch.nn.Conv2d(3, 2, 3)
    >>> found = survey(Model(edges, (3, 16, 16), 0.5, 0.5), transformations="negative")
    >>> found.tolerance.values.round(3).ravel().tolist()
    [-1.0, -1.0]
    """
    mapping = checked_model(model).mapping
    check_count("top", top, 1, 100)
    check_count("tolerance_images", tolerance_images, 3, 1000)
    changes, design = amounts(transformations, mapping.frame), _design(model, images, samples)
    trials = Trials.up_to(design, samples, MOST_IMAGES, seed)
    if len(trials) < 3:
        raise RepscopeError(f"A survey needs at least three images, not {len(trials)}.")
    if preprocess is None:
        preprocess = (
            bool(model.preprocess) and images is not None and not isinstance(design, Inputs)
        )
    again = np.sort(np.random.default_rng([seed, 1]).permutation(len(trials))[:tolerance_images])
    copies = len(again) * (1 + sum(map(len, changes.values()))) if changes else 0
    show = Pass.of(model, layers, position, preprocess=preprocess).at_precision(
        precision, trials, copies
    )
    show = replace(show, count=counter(progress, len(trials) + copies))

    # Crops of one photograph overlap, and would fill a unit's list with one place.
    sources = torch.tensor(trials.cells[:, 0]) if images is None else None
    blanks = show.responses(mapping.blank[None].to(model.device), lambda _: "the blank")
    spreads = [
        Spread(layer.by_position(blank)[0], len(trials), top, sources, seed)
        for layer, blank in zip(show.layers, blanks, strict=True)
    ]
    album = Album(mapping, [ranked for each in spreads for ranked in (each.top, each.bottom)])
    chosen = torch.empty(len(again), *mapping.frame, device=model.device)
    for first, _, inputs, responses in show(trials):
        for spread, layer, values in zip(spreads, show.layers, responses, strict=True):
            spread.add(layer.by_position(values))
        album.add(first, inputs)
        own = slice(*again.searchsorted([first, first + len(inputs)]))
        chosen[own] = inputs[again[own] - first]
    among = None if sources is None else sources[again]
    found: Sequence[Any] = (
        tolerances(show, chosen, among, changes, seed) if changes else [()] * len(spreads)
    )

    parts = [dataset.of_layer(model, *own) for own in zip(show.sites, spreads, found, strict=True)]
    result = dataset.joined(show.sites, parts, trials, album.pictures, changes)
    result = result.isel(layer=0) if layers is None or isinstance(layers, str) else result
    settings = {
        "model": model.record(),
        "design": describe_briefly(design, model, preprocess),
        "layers": [layer.name for layer in show.layers],
        "position": position,
        "top": top,
        "transformations": changes,
        "tolerance_images": len(again),
        "preprocess": preprocess,
        "samples": samples,
        "precision": precision,
        "seed": seed,
        "algorithm": ANALYSES["survey"].algorithm,
    }
    how = {"design": design.name, "images": len(trials), "precision": show.forward.precision}
    return stamp(result.assign_coords(model=model.name).assign_attrs(how), "survey", settings)


def _design(model: Model, images: Images | None, samples: int | None) -> Design:
    if images is not None:
        return as_design(images, model.mapping)
    if not model.mapping.takes_pictures:
        raise RepscopeError("No photographs fit this model's input: give the images as an array.")
    if samples is not None:
        check_count("samples", samples)
    size = model.mapping.frame[-2:]
    return photographs(None, size).crops(size, min(max(samples or 0, CROPS), MOST_IMAGES))
