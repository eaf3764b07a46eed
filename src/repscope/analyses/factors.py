"""How much of each layer's variance is each factor of the scene (Aubry & Russell)."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from repscope.errors import RepscopeError, check_count, unknown
from repscope.factorial.changes import Galleries, with_total_effects
from repscope.factorial.dataset import RESERVED, Thumbnails, as_dataset, fits_curves, with_curves
from repscope.factorial.precision import Checked, checked
from repscope.factorial.signal import of_recording, with_signal
from repscope.factorial.sums import LayerSums
from repscope.models.devices import measuring
from repscope.models.graph.layers import POOLINGS, Position, site
from repscope.models.model import Model, checked_model
from repscope.presentation.controls import controls
from repscope.presentation.kept import kept
from repscope.presentation.passes import PRECISIONS, Layers, Pass, sites_of
from repscope.presentation.preparing import describe
from repscope.presentation.recordings import Recording, is_recording
from repscope.presentation.trials import Trials
from repscope.progress import Progress, Resumable, counter
from repscope.results import stamp
from repscope.results.catalogue import ANALYSES
from repscope.stimuli.design import Design
from repscope.stimuli.image_sets import Images, labelled_design
from repscope.variance import retrieval
from repscope.variance.decomposition import EXACT_SIZE
from repscope.variance.layout import Layout
from repscope.variance.sketch import columns

# The fit takes the eigenvectors of a matrix with a row for each level but the largest factor's.
MAX_LEVELS = 5000


@measuring()
def factors(
    model: Model | Any,
    design: Images | Any = None,
    layers: Layers = None,
    *,
    identity: str | None = None,
    baselines: bool = True,
    normalize: bool = False,
    preprocess: bool = False,
    samples: int | None = None,
    total_effect_samples: int = 0,
    interactions: bool = False,
    style: str | None = None,
    position: Position = None,
    precision: str = "auto",
    exact_size: int = EXACT_SIZE,
    seed: int = 0,
    progress: Progress | None = None,
    resume: Resumable | None = None,
) -> xr.Dataset:
    """Show a design's images, and split each layer's variance among the design's factors.

    Parameters
    ----------
    model, design
        A model, and a design, a folder of classes or a labelled dataset. Or recorded responses
        and their levels, as `decode` takes them: their repeats are averaged.
    layers
        By default the model's output. ``model.stages()`` spans its depth.
    identity
        The factor that says which object an image shows. Adds ``retrieval``: how often an image's
        nearest neighbour has its identity, when only one other factor changes.
    baselines
        With `identity`, also give the retrieval of the pixels and of the shuffled twin.
    normalize
        Scale each image's response to unit length first, as retrieval by cosine does.
    preprocess
        Use the model's own resize and crop, instead of resizing images whole.
    samples
        Show this many cells of the grid instead of all, and estimate the shares with intervals.
    total_effect_samples
        A sample of three factors or more has no total effects, unless this many more cells are
        each shown again with one factor changed at a time.
    interactions
        Split the residual into the interactions of pairs of factors.
    style
        The factor whose levels stand for a population, and are resampled for ``style_low`` and
        ``style_high``. By default the one named ``style``, or else `identity`, if it has three
        levels or more.
    position
        "cls" or "mean" reads each layer as its class token, or its mean over positions. With
        (row, column), only ``unit_share`` changes: by default it reads the centre.
    precision
        "auto" runs a long job in faster arithmetic, if that passes a check on these
        stimuli, unless there is an `identity`. "float32" never does.
    exact_size
        Dimensions and embeddings are exact up to this many values (levels or images, times the
        layer's features), and come from a sketch past it.
    progress
        Called with the images done and their total.
    resume
        Keeps an unfinished pass, and continues it. The commands give one.

    Returns
    -------
    xarray.Dataset
        Over layer and term, unless it is said otherwise.

        - ``share``: the term's variance over the layer's. NaN for a layer that does not vary.
        - ``share_low``, ``share_high``: for a sample, a 95% interval.
        - ``style_low``, ``style_high``: a 95% jackknife interval over other draws of as many
          styles.
        - ``total_effect``: the share that is left when all other factors are fixed.
        - ``interaction``: over layer and pair, with ``interactions=True``.
        - ``dimension``, and over layer ``total_dimension``: the fewest principal components that
          hold 95% of the variance.
        - ``embedding``, ``component_share``: each level on its term's first three components, and
          the part that each holds. ``level_factor``, ``level_label`` and ``thumbnail`` describe the
          levels.
        - ``unit_share``, ``tuning_curve``: one channel's shares and mean responses at ``position``.
          Curves are left out past 33 million values. ``channel_share`` is of a channel's whole map.
        - ``variance``, ``features``: over layer, the total variance and the number of values.
        - ``chance``, ``repeats``: with gaps or repeats, the share that noise would give a term, and
          the share that lies among images of one cell.
        - ``signal_share``, ``reliability``: with repeats, the shares without noise, and the part of
          the variance that is left. A recording also has them for each unit, and
          ``tuning_curve_error``.
        - ``retrieval``, ``retrieval_chance``, ``retrieval_pixels``, ``retrieval_shuffled``,
          ``retrieval_trials``: with an ``identity``. A sample also has ``retrieval_low`` and
          ``retrieval_high``.
        - ``dimension_method``, ``total_dimension_method``, ``total_effect_method``,
          ``retrieval_method``: "exact", "sample", "sketch" or "subsample".

    Notes
    -----
    Past ``exact_size``, a matrix is projected at random onto at most 8,191 columns. A dimension
    from such a "sketch" is a few percent low while it is under a tenth of the columns, and lower
    past that. One from a "subsample" is a lower bound, which can be far too low. Each matrix takes
    up to 8 times ``exact_size`` bytes in the temporary folder.

    The sums take 8 bytes for each feature and level, but for the largest factor's levels. The other
    factors may have 5,000 levels in all.

    A sample of at least 64 images for each level of the largest factor is eight scramblings of
    Sobol's points, whose differences give chance and the interval. A smaller one shuffles each
    factor's levels. Total effects of a sample use Jansen's estimator.

    With gaps, total effects of three factors or more are NaN if over a tenth of the cells are
    empty. A factor that the identity determines, or that determines it, has no retrieval.

    Faster arithmetic is used only for 256 images or more, and only if a trial moves no share by
    more than 0.005. A unit's shares are then NaN where its rounding is over 5% of its variance.
    In bfloat16 the others are off by up to 0.06: for exact ones, use ``precision="float32"``.

    Examples
    --------
    >>> model = Model(lambda x: x.flatten(1), input_shape=(3, 4, 4))
    >>> levels = {"a": [0.0, 0.6], "b": [0.0, 0.2]}
    >>> design = Design(levels, draw=lambda a, b: np.full((4, 4, 3), a + b))
    >>> factors(model, design).share.round(3).values + 0
    array([[0.9, 0.1, 0. ]])
    """
    recording = Recording.of(model, design) if is_recording(model) else None
    if recording is not None:
        model, design, baselines = recording.as_model(), recording.as_design(), False
        _check_repeated(design)
    design = labelled_design(design, checked_model(model).mapping)
    # The mean squares of pairs of factors are unbiased only if their levels meet at random.
    trials = Trials.of(design, samples, seed, spread=not interactions)
    _check(trials, samples, total_effect_samples, precision, exact_size)
    if position == "all":
        raise RepscopeError("A unit has one position: channel_share is over all of them.")
    sites, who = sites_of(model, layers, position), _identity(trials, identity)
    resample = _style(trials, style, identity)
    settings = {
        "model": model.record(),
        "design": describe(design, model, preprocess),
        "layers": [site.layer.name for site in sites],
        "identity": identity,
        "baselines": baselines,
        "normalize": normalize,
        "preprocess": preprocess,
        "samples": samples,
        "total_effect_samples": total_effect_samples,
        "interactions": interactions,
        "style": style,
        "resampled": None if resample is None else design.names[resample],
        "position": position,
        "precision": precision,
        "exact_size": exact_size,
        "seed": seed,
        "algorithm": ANALYSES["factors"].algorithm,
    }
    pooling = position if position in POOLINGS else None
    show = Pass.of(model, layers, pooling, preprocess=preprocess, normalize=normalize)
    sites = [site(layer, None) for layer in show.layers] if pooling else sites
    outer = _outer_factor(design, sum(show.sizes))
    trials = trials.take(np.argsort(trials.cells[:, outer], kind="stable"))
    layout = Layout(trials.cells, design.shape, outer, samples is not None, trials.replicates)
    # Retrieval turns on near ties, which no check of the shares would vouch for.
    reduce = precision == "auto" and who is None
    show, check, floors = checked(show, sites, trials, seed) if reduce else Checked(show)

    galleries = Galleries(design, who, samples, seed) if samples and who is not None else None
    total = len(trials) + total_effect_samples * (1 + layout.factors)
    total += len(galleries.trials) if galleries else 0
    others = controls(show, seed) if baselines and who is not None else {}
    total += len(trials) if others and not galleries else 0
    thumbnails, keep = Thumbnails(trials), who is not None and not galleries
    with LayerSums(show, sites, layout, exact_size, seed, keep) as sums:
        if resume:
            resume.restore(settings | {"precision": show.forward.precision}, sums, thumbnails)
        show = replace(show, count=counter(progress, total, done := sums.seen))
        for shown in show(trials.take(np.arange(done, len(trials)))):
            thumbnails.add(done + shown.first, shown.images)
            sums.add(shown.responses)
            if resume:
                resume.offer()
        terms, unit_shares = sums.finish(floors, pairwise=interactions, resample=resample)
        curves = sums.tuning_curves() if fits_curves(sites, layout) else []
        retrieved = {"": [retrieval.among_images(layout, x, who or 0, seed) for x in sums.kept]}
    if total_effect_samples:
        terms = with_total_effects(terms, design, show, total_effect_samples, seed)
    if galleries or others:
        passes = {name: replace(each, count=show.count) for name, each in others.items()}
        passes, again = ({"": show} | passes, galleries.trials) if galleries else (passes, trials)
        score = partial(retrieval.among_images, layout, identity=who or 0, seed=seed)
        width = partial(columns, exact_size, rows=len(again), wide=True)
        with kept(list(passes.values()), again, width, seed) as sketches:
            for name, own in zip(passes, sketches, strict=True):
                retrieved[name] = list(map(galleries.retrieve if galleries else score, own))

    result = as_dataset(design, layout, sites, terms, unit_shares, thumbnails.pictures, retrieved)
    result = with_curves(result, curves)
    result = (
        with_signal(result, layout)
        if recording is None
        else of_recording(result, layout, recording, normalize)
    )
    result = result.assign_coords(model=model.name).assign_attrs(precision=show.forward.precision)
    return stamp(result, "factors", settings | {"precision_check": check})


def _check(trials: Trials, samples: int | None, extra: int, precision: str, size: int) -> None:
    design = trials.design
    for name in RESERVED:
        if name in design.names:
            raise RepscopeError(f"No factor can be called {name!r}, which is a term of the result.")
    if len(trials) < 2:
        raise RepscopeError("Variance needs at least two images, and this design has one.")
    most = int(np.argmax(design.shape))
    if sum(design.shape) - design.shape[most] > MAX_LEVELS:
        second = design.names[np.argsort(design.shape)[-2]]
        raise RepscopeError(
            f"All factors but the largest can have {MAX_LEVELS:,} levels in all: "
            f"leave out {second} (vary=, or --vary), or give it fewer."
        )
    if samples is not None and samples < (least := max(2 * design.shape[most], sum(design.shape))):
        raise RepscopeError(
            f"A sample must show every level at least twice, and {design.names[most]} has "
            f"{design.shape[most]:,}: use samples={least} or more."
        )
    if not isinstance(extra, Integral) or extra < 0 or extra == 1:
        raise RepscopeError(f"total_effect_samples must be 0, or 2 or more, not {extra!r}.")
    if extra and samples is None:
        raise RepscopeError("total_effect_samples goes with samples: a whole grid needs none.")
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    check_count("exact_size", size, 2**12)


def _check_repeated(design: Design) -> None:
    for name, count in zip(design.names, design.shape, strict=True):
        if count == design.size > 1 and len(design.names) > 1:
            raise RepscopeError(
                f"Every stimulus has its own {name}, which would explain all the variance by "
                "itself: leave it out of the levels, or put its values in a few bins."
            )


def _identity(trials: Trials, identity: str | None) -> int | None:
    names = trials.design.names
    if identity is None:
        return None
    if identity not in names:
        raise unknown("factor", identity, names)
    varies = np.ptp(trials.cells, axis=0) > 0
    if not varies[names.index(identity)] or varies.sum() < 2:
        raise RepscopeError(
            f"Retrieval needs two levels or more of {identity}, and another factor that varies."
        )
    return names.index(identity)


def _style(trials: Trials, style: str | None, identity: str | None) -> int | None:
    """The factor to resample, if any."""
    names = trials.design.names
    if style is not None and style not in names:
        raise unknown("factor", style, names)
    factor = next((names.index(name) for name in (style, "style", identity) if name in names), None)
    if factor is not None and len(np.unique(trials.cells[:, factor])) >= 3:
        return factor
    if style is not None:
        raise RepscopeError(f"Resampling {style} needs at least three levels.")
    return None


def _outer_factor(design: Design, features: int) -> int:
    """The factor to sort the pass by, whose levels need no memory.

    It is the one that is dearest to change, unless the largest would then take too much.
    """
    dearest, largest = design.names.index(design.order[0]), int(np.argmax(design.shape))
    extra = design.shape[largest] - design.shape[dearest]
    return largest if extra > 500 or 8 * extra * features > 2**29 else dearest
