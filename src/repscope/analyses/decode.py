"""Which factors can a linear read-out recover, for objects that it has not seen?"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from repscope.errors import RepscopeError, check_count
from repscope.factorial.decoding import Questions
from repscope.models.devices import measuring
from repscope.models.graph.layers import Position
from repscope.models.model import Model, checked_model
from repscope.presentation.controls import controls
from repscope.presentation.kept import kept
from repscope.presentation.passes import Layers, Pass
from repscope.presentation.preparing import describe_briefly
from repscope.presentation.recordings import Recording, is_recording
from repscope.presentation.trials import Trials, sampled_rows
from repscope.progress import Progress, counter
from repscope.results import stamp
from repscope.results.catalogue import ANALYSES
from repscope.stimuli.image_sets import Images, labelled_design
from repscope.variance.gram import Gram, exact_or_sketched

MOST_IMAGES = 4000
EXACT_SIZE = 2**27


@measuring()
def decode(
    model: Model | Any,
    design: Images | Any = None,
    layers: Layers = None,
    *,
    identity: str | None = None,
    hold_out: str | None = None,
    kinds: Mapping[str, str] | None = None,
    position: Position = None,
    baselines: bool = True,
    preprocess: bool = False,
    samples: int | None = None,
    precision: str = "auto",
    exact_size: int = EXACT_SIZE,
    seed: int = 0,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Fit a ridge regression from each layer to each factor, and test it on what was held out.

    Parameters
    ----------
    model, design
        A model, and a design, a folder of classes or a labelled dataset. Or recorded responses
        (a (stimulus, unit) array, a DataFrame, or a .npy or CSV file), and their levels: a
        DataFrame with a row for each, or the names of their own columns. Each trial is decoded
        alone, with a missing value set to its unit's mean.
    layers
        By default the model's output.
    identity
        The factor that says which object an image shows. By default ``style`` or ``object``.
        Whole objects are held out to decode any other factor, and whole levels of another factor
        to decode the object.
    hold_out
        Another factor to hold out wherever it can be, or "stimuli" for single images.
    kinds
        Such as ``{"size": "amount"}``: "category", "amount", or "angle" or "orientation" in
        degrees. By default text and whole numbers are categories, and other numbers are amounts.
    position
        "cls", "mean" or (row, column) reads one vector of each layer, instead of all of it.
    baselines
        Also decode from the pixels, and from the shuffled twin.
    preprocess
        Use the model's own resize and crop, instead of resizing images whole.
    samples
        Show at most this many images. By default 4,000, as the fit's time grows with their cube.
    precision
        "auto" runs a long job in faster arithmetic, if a check finds that close.
        "float32" never does.
    exact_size
        A layer is projected at random if its images times its features come to more than this.
    progress
        Called with the work done and its total.

    Returns
    -------
    xarray.Dataset
        Over layer and term, unless it is said otherwise.

        - ``accuracy``: balanced accuracy for a category, and R squared for the other kinds.
        - ``accuracy_low``, ``accuracy_high``: a 95% jackknife interval over what was held out.
          For a category, it is no narrower than Wilson's interval over single images.
        - ``chance``: one over the number of classes, or 0.
        - ``accuracy_shuffled``, and over term ``accuracy_pixels``: the controls, with their own
          intervals.
        - ``kind``, ``held_out``: over term, how it was scored and tested. One that cannot be has
          NaN.
        - ``levels``: over term, how many it has, and the range of an amount or angle, as text.
        - ``fold``: over term and trial, each image's.
        - ``method``: over layer, "exact", or "sketch" if it was projected at random.

    Notes
    -----
    Numbers called rotation, azimuth, direction, angle or phase are angles, and are predicted as a
    sine and a cosine. Those called orientation have a period of 180 degrees.

    Every class counts equally in the fit, whatever its size.

    The responses are not standardised. The penalty is 0.001 to 1,000 times an image's mean squared
    distance from the centre, and each fold's is chosen on the other folds.

    Examples
    --------
    >>> levels = {"shape": ["ball", "ball", "box", "box"] * 2, "size": ["big", "small"] * 4}
    >>> responses = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 2)
    >>> decode(responses, levels).accuracy.values
    array([[1., 1.]])
    """
    asked: dict[str, Any] = {
        "identity": identity,
        "hold_out": hold_out,
        "kinds": kinds,
        "seed": seed,
    }
    settings = asked | {"samples": samples, "algorithm": ANALYSES["decode"].algorithm}
    if is_recording(model):
        if layers not in (None, "output", ["output"]) or position is not None or preprocess:
            raise RepscopeError("Recorded responses take no layers, position or preprocess.")
        return _of_recording(Recording.of(model, design), asked, settings)
    check_count("exact_size", exact_size, 2**12)
    design = labelled_design(design, checked_model(model).mapping)
    trials = Trials.up_to(design, samples, MOST_IMAGES, seed)
    questions = Questions(design.factors, trials.cells, np.arange(len(trials)), **asked)
    show = Pass.of(model, layers, position, preprocess=preprocess)
    passes = {"": show} | (controls(show, seed) if baselines else {})
    passes = {name: each.at_precision(precision, trials) for name, each in passes.items()}
    each_fit = len(trials) // 20  # as long as it takes to show about so many images
    fits = sum(len(each.layers) for each in passes.values())
    count = counter(progress, len(trials) + each_fit * fits)
    passes[""], scores = replace(passes[""], count=count), {}
    reduced = passes[""].forward.precision == "bfloat16"
    width = partial(exact_or_sketched, exact_size, len(trials), reduced=reduced)
    with kept(list(passes.values()), trials, width, seed) as sketches:
        for name, own in zip(passes, sketches, strict=True):
            scores[name] = np.empty((3, len(own), len(design.names)))
            for index, sketch in enumerate(own):
                scores[name][:, index] = questions.scores(Gram(sketch.mapped()))
                sketch.close()
                count(each_fit)
    methods = ["exact" if sketch.exact else "sketch" for sketch in sketches[0]]
    depths = {layer.name: layer.depth for layer in show.layers}
    result = _as_dataset(questions, scores, depths, show.sizes, methods)
    settings |= {"model": model.record(), "design": describe_briefly(design, model, preprocess)}
    settings |= {"layers": list(depths), "position": position, "baselines": baselines}
    settings |= {"preprocess": preprocess, "precision": precision, "exact_size": exact_size}
    how = {"design": design.name, "images": len(trials), "precision": passes[""].forward.precision}
    return stamp(result.assign_coords(model=model.name).assign_attrs(how), "decode", settings)


def _of_recording(
    recording: Recording, asked: dict[str, Any], settings: dict[str, Any]
) -> xr.Dataset:
    trials, (factors, cells) = recording.filled(), recording.factors()
    # With few units, the fit is over those, and any number of trials is quick.
    most = MOST_IMAGES if trials[0].size > MOST_IMAGES else len(trials)
    rows = sampled_rows(len(trials), settings["samples"], most, settings["seed"])
    stimuli = recording.stimuli[rows]
    questions = Questions(factors, cells[stimuli], stimuli, **asked)
    scores = questions.scores(Gram(trials if len(rows) == len(trials) else trials[rows]))
    result = _as_dataset(
        questions, {"": scores[:, None]}, {"output": 1.0}, [trials[0].size], ["exact"]
    )
    result = result.assign_coords(model=recording.name)
    result = result.assign_attrs(design="recording", images=len(rows), precision="float64")
    return stamp(result, "decode", settings | {"recording": recording.record()})


def _as_dataset(
    questions: Questions,
    scores: dict[str, np.ndarray],
    depths: dict[str, float],
    features: list[int],
    methods: list[str],
) -> xr.Dataset:
    """`scores` (3, layer, term) has the model's own under "", and each control's under its name."""
    both, each = ("layer", "term"), list(questions.each.values())
    variables: dict[str, Any] = {}
    for name, ends in scores.items():
        for end, values in zip(("", "low", "high"), ends, strict=True):
            label = "_".join(filter(None, ("accuracy", name, end)))
            variables[label] = ("term", values[0]) if name == "pixels" else (both, values)
    untested = np.full(len(each[0].targets), -1)
    variables |= {
        "chance": (both, np.tile(questions.chances, (len(depths), 1))),
        "kind": ("term", np.array([question.kind for question in each], object)),
        "held_out": ("term", np.array([question.held_out for question in each], object)),
        "levels": ("term", np.array([question.levels for question in each], object)),
        "fold": (
            ("term", "trial"),
            np.array([questions.folds.get(x.held_out, untested) for x in each], np.int8),
        ),
        "features": ("layer", features),
        "method": ("layer", np.array(methods, object)),
    }
    labels = {"layer": list(depths), "term": list(questions.each)}
    coordinates: dict[str, Any] = {name: np.array(x, object) for name, x in labels.items()}
    return xr.Dataset(variables, coordinates | {"depth": ("layer", list(depths.values()))})
