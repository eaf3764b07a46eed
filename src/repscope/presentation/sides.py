"""Models and recordings, lined up on the same stimuli so that their layers can be compared."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from repscope.errors import RepscopeError
from repscope.measures.similarity import LEAST_IMAGES
from repscope.models.graph.layers import Position
from repscope.models.model import Model, checked_model
from repscope.presentation.kept import kept
from repscope.presentation.matching import Stimuli, matched
from repscope.presentation.passes import Layers, Pass
from repscope.presentation.preparing import describe_briefly
from repscope.presentation.recordings import Recording, is_recording
from repscope.presentation.trials import Trials, sampled_rows
from repscope.progress import Progress, counter
from repscope.stimuli.design import Design
from repscope.stimuli.image_sets import Images, as_design
from repscope.variance.gram import Gram, exact_or_sketched

MOST_IMAGES = 2000


class Showing(NamedTuple):
    """The arguments of `similarity` that all sides share."""

    images: Images | None
    preprocess: bool
    samples: int | None
    precision: str
    exact_size: int
    seed: int


class Side(NamedTuple):
    """One model's layers, or one recording's."""

    name: str
    record: dict[str, Any]
    layers: list[str]
    grams: list[Gram]
    methods: list[str]
    precision: str
    halves: Sequence[Sequence[Gram]] = ()  # for each layer, those of two halves of its repeats


def sides(
    asked: Sequence[tuple[Any, Layers, Position]], showing: Showing, progress: Progress | None
) -> tuple[list[Side], dict[str, np.ndarray], dict[str, Any]]:
    """Each source's side, each factor's level for each stimulus, and a record of the stimuli."""
    is_model = [not (is_recording(x) or isinstance(x, Mapping)) for x, _, _ in asked]
    models = {i: checked_model(x) for i, (x, _, _) in enumerate(asked) if is_model[i]}
    if bool(models) != (showing.images is not None):
        raise RepscopeError(
            "A model needs images to be shown." if models else "Responses alone need no images."
        )
    record = {name: value for name, value in showing._asdict().items() if name != "images"}
    design = None
    if showing.images is not None:
        design = as_design(showing.images, (model := next(iter(models.values()))).mapping, True)
        record["design"] = describe_briefly(design, model, showing.preprocess)
    recorded = {i: _layers(x, design) for i, (x, _, _) in enumerate(asked) if not is_model[i]}
    recordings = [each for layers in recorded.values() for each in layers.values()]
    trials, rows, factors = _stimuli(design, recordings, showing)
    if (used := len(trials or rows[0])) < LEAST_IMAGES:
        raise RepscopeError(f"Similarity needs at least {LEAST_IMAGES} images, not {used}.")
    own = iter(rows)
    found = {i: _recorded(layers, [next(own) for _ in layers]) for i, layers in recorded.items()}
    if trials:
        shown = _shown([asked[i] for i in models], trials, showing, progress)
        found |= dict(zip(models, shown, strict=True))
    return [found[i] for i in range(len(asked))], factors, record


def _layers(source: Any, shown: Design | None) -> dict[str, Recording]:
    layers = source if isinstance(source, Mapping) else {"output": source}
    if not layers:
        raise RepscopeError("A dict of responses needs at least one layer.")
    return {str(name): Recording.of(each, shown=shown) for name, each in layers.items()}


def _stimuli(
    design: Design | None, recordings: list[Recording], showing: Showing
) -> tuple[Trials | None, list[np.ndarray], dict[str, np.ndarray]]:
    """What to show, the rows of each recording that go with it, and the factors' levels."""
    most = (showing.samples, MOST_IMAGES, showing.seed)
    trials, rows = None, []
    if recordings:
        first, chosen = Stimuli.of(recordings[0]), sampled_rows(len(recordings[0]), *most)
        rows = [matched(first, Stimuli.of(each))[chosen] for each in recordings]
        if design:
            trials = Trials.in_order(design).take(matched(first, Stimuli.of(design))[chosen])
    elif design:
        trials = Trials.up_to(design, *most)
    if trials and trials.design.is_labelled:
        return trials, rows, dict(zip(trials.design.names, trials.cells.T, strict=True))
    for recording, own in zip(recordings, rows, strict=True):
        if not recording.levels.columns.empty:
            factors, cells = recording.factors()
            return trials, rows, dict(zip(factors, cells[own].T, strict=True))
    return trials, rows, {}


def _recorded(layers: dict[str, Recording], rows: list[np.ndarray]) -> Side:
    def gram(values: np.ndarray, own: np.ndarray) -> Gram:
        return Gram(values if np.array_equal(own, range(len(values))) else values[own])

    pairs = list(zip(layers.values(), rows, strict=True))
    halves = [[gram(half, own) for half in each.halves()] for each, own in pairs]
    name = pairs[0][0].name if len(pairs) == 1 else "responses"
    record = {layer: each.record() for layer, each in layers.items()}
    grams = [gram(each.means, own) for each, own in pairs]
    exact = ["exact"] * len(pairs)
    return Side(name, record, list(layers), grams, exact, "float64", halves if all(halves) else ())


def _shown(
    asked: Sequence[tuple[Model, Layers, Position]],
    trials: Trials,
    showing: Showing,
    progress: Progress | None,
) -> list[Side]:
    passes = [
        Pass.of(model, layers or model.stages(), position, preprocess=showing.preprocess)
        for model, layers, position in asked
    ]
    count = counter(progress, len(trials) * len(passes))
    found: list[Side] = []
    # One model at a time, so that only its responses wait on disk.
    for (model, _, position), show in zip(asked, passes, strict=True):
        show = replace(show.at_precision(showing.precision, trials), count=count)
        reduced = show.forward.precision == "bfloat16"
        width = partial(exact_or_sketched, showing.exact_size, len(trials), reduced=reduced)
        seed = showing.seed + sum(len(side.layers) for side in found)
        with kept([show], trials, width, seed) as (sketches,):
            grams = [Gram(sketch.mapped(), sketch.noise) for sketch in sketches]
        methods = ["exact" if sketch.exact else "sketch" for sketch in sketches]
        layers = [layer.name for layer in show.layers]
        record = {"model": model.record(), "layers": layers, "position": position}
        found.append(Side(model.name, record, layers, grams, methods, show.forward.precision))
    return found
