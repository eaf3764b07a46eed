"""Models and recordings, lined up on the same stimuli so that their layers can be compared."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from repscope.errors import RepscopeError
from repscope.measures.similarity import LEAST_IMAGES
from repscope.models.graph.layers import Position
from repscope.models.model import Model, checked_model
from repscope.presentation.kept import kept
from repscope.presentation.passes import Layers, Pass
from repscope.presentation.preparing import describe_briefly
from repscope.presentation.recordings import Recording, is_recording
from repscope.presentation.trials import Trials, sampled_rows
from repscope.progress import Progress, counter
from repscope.stimuli.design import Design, counting_order
from repscope.stimuli.files import folded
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
    count = design.size if design else None
    recorded = {i: _layers(x, count) for i, (x, _, _) in enumerate(asked) if not is_model[i]}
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


def _layers(source: Any, count: int | None) -> dict[str, Recording]:
    layers = source if isinstance(source, Mapping) else {"output": source}
    if not layers:
        raise RepscopeError("A dict of responses needs at least one layer.")
    return {str(name): Recording.of(each, count=count) for name, each in layers.items()}


def _stimuli(
    design: Design | None, recordings: list[Recording], showing: Showing
) -> tuple[Trials | None, list[np.ndarray], dict[str, np.ndarray]]:
    """What to show, the rows of each recording that go with it, and the factors' levels."""
    most = (showing.samples, MOST_IMAGES, showing.seed)
    trials, rows = None, []
    if recordings:
        first = recordings[0]
        chosen = sampled_rows(len(first), *most)
        rows = [_matched(first, chosen, each.images, len(each), each.name) for each in recordings]
        if design:
            _check_order(design, first)
            names = list(map(design.row_name, range(design.size))) if first.images else []
            trials = Trials.in_order(design).take(
                _matched(first, chosen, names, design.size, design.name)
            )
    elif design:
        trials = Trials.up_to(design, *most)
    if trials and trials.design.is_labelled:
        return trials, rows, dict(zip(trials.design.names, trials.cells.T, strict=True))
    for recording, own in zip(recordings, rows, strict=True):
        if not recording.levels.columns.empty:
            factors, cells = recording.factors()
            return trials, rows, dict(zip(factors, cells[own].T, strict=True))
    return trials, rows, {}


def _matched(
    first: Recording, rows: np.ndarray, names: list[str], count: int, of: str
) -> np.ndarray:
    """The places among `count` stimuli of some of a recording's: by name, or else in order."""
    if first.images and names and names != first.images:
        wanted = [first.images[row] for row in rows]
        # A table often leaves out the folders, or the suffix.
        for short in (
            str,
            folded,
            lambda x: folded(_path(x).name),
            lambda x: folded(_path(x).stem),
        ):
            keys, sought = Counter(map(short, names)), list(map(short, wanted))
            if len(set(sought)) == len(sought) and all(keys[key] == 1 for key in sought):
                places = {short(name): place for place, name in enumerate(names)}
                return np.array([places[key] for key in sought])
        if not any(own == list(map(str, range(len(own)))) for own in (names, first.images)):
            lost = next(
                (x for x, key in zip(wanted, sought, strict=True) if keys[key] != 1), wanted[0]
            )
            raise RepscopeError(
                f"The image {lost!r} of {first.name} is not in {of}, or is there twice."
            )
    if count != len(first):
        raise RepscopeError(
            f"{first.name} has responses to {len(first):,} stimuli, and {of} has {count:,}."
        )
    return rows


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))


def _check_order(design: Design, recording: Recording) -> None:
    """Responses that name no image are matched in order, which a folder's names may not settle."""
    names = list(design.row_names)
    if recording.images or not design.is_folder:
        return
    for listed, counted in zip(names, sorted(names, key=counting_order), strict=True):
        if listed != counted:
            raise RepscopeError(
                f"{recording.name} does not name its images, and it is unclear whether {listed} "
                f"or {counted} comes first. Give the files as a list or a table, in its order."
            )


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
    count, found = counter(progress, len(trials) * len(passes)), []
    # One model at a time, so that only its responses wait on disk.
    for (model, _, position), show in zip(asked, passes, strict=True):
        show = replace(show.at_precision(showing.precision, trials), count=count)
        reduced = show.forward.precision != "float32"
        width = partial(exact_or_sketched, showing.exact_size, len(trials), reduced=reduced)
        seed = showing.seed + sum(len(side.layers) for side in found)
        with kept([show], trials, width, seed) as (sketches,):
            grams = [Gram(sketch.mapped(), sketch.noise) for sketch in sketches]
        methods = ["exact" if sketch.exact else "sketch" for sketch in sketches]
        layers = [layer.name for layer in show.layers]
        record = {"model": model.record(), "layers": layers, "position": position}
        found.append(Side(model.name, record, layers, grams, methods, show.forward.precision))
    return found
