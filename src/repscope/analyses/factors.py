"""How much of each layer's variance is each factor of the scene (Aubry & Russell)."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np
import xarray as xr
from torch import Tensor

from repscope.analyses.factor_result import RESERVED, as_dataset
from repscope.analyses.precision import checked_forward
from repscope.analyses.showing import ALGORITHM, Showing, as_inputs, flattened, thumbnail
from repscope.analyses.streaming import batch_size, decompose
from repscope.errors import RepscopeError, unknown
from repscope.models.layers import Position, Site, site
from repscope.models.model import Model
from repscope.results import stamp
from repscope.stimuli.design import Design
from repscope.variance import EXACT_SIZE, Layout, Terms, one_factor_changes

PRECISIONS = ("auto", "float32")
# The fit takes the eigenvectors of a matrix with a row for each level but the largest factor's.
MAX_LEVELS = 5000


def factors(
    model: Model,
    design: Design,
    layers: Iterable[str] | str | None = None,
    *,
    samples: int | None = None,
    total_effect_samples: int = 0,
    interactions: bool = False,
    style: str | None = None,
    position: Position = None,
    precision: str = "auto",
    exact_size: int = EXACT_SIZE,
    seed: int = 0,
    progress: Callable[[float, float], None] | None = None,
) -> xr.Dataset:
    """Show a design's images, and split each layer's variance among the design's factors.

    Parameters
    ----------
    layers
        By default the model's output. ``model.stages()`` spans its depth.
    samples
        Show this many cells of the grid instead of all, and estimate the shares with intervals.
    total_effect_samples
        A sample of three factors or more has no total effects, unless this many more cells are
        each shown again with one factor changed at a time.
    interactions
        Split the residual into the interactions of pairs of factors.
    style
        The factor whose levels stand for a population, and are resampled for ``style_low`` and
        ``style_high``. By default the one named ``style``, if it has three levels or more.
    position
        Where ``unit_share`` reads each channel: the centre, (row, column), "cls" or "mean".
    precision
        "auto" runs a long job in bfloat16 where that is faster and passes a check on these
        stimuli. "float32" never does.
    exact_size
        Dimensions and embeddings are exact up to this many values (levels or images, times the
        layer's features), and come from a sketch past it.
    progress
        Called with the images done and their total.

    Returns
    -------
    xarray.Dataset
        ``share``, ``total_effect`` and ``dimension`` over (layer, term), and more: see
        docs/factors.md.

    Examples
    --------
    >>> model = Model(lambda x: x.flatten(1), input_shape=(3, 4, 4))
    >>> levels = {"a": [0.0, 0.6], "b": [0.0, 0.2]}
    >>> design = Design(levels, draw=lambda a, b: np.full((4, 4, 3), a + b))
    >>> factors(model, design).share.round(3).values + 0
    array([[0.9, 0.1, 0. ]])
    """
    showing = Showing.of(design, samples, seed)
    _check(showing, samples, total_effect_samples, precision, exact_size)
    sites = _sites(model, layers, position)
    resample = _style(showing, style)
    outer = _outer_factor(design, sum(math.prod(site.layer.shape) for site in sites))
    showing = showing.take(np.argsort(showing.cells[:, outer], kind="stable"))
    layout = Layout(showing.cells, design.shape, outer, sampled=samples is not None)

    forward, check, least = checked_forward(model, showing, sites, precision == "auto", seed)
    pictured = _pictured(showing)
    side = int(np.clip(math.isqrt(2**20 // len(pictured)), 8, 64))
    thumbnails = np.full((len(pictured), side, side, 3), 255, np.uint8)
    done, total = 0, len(showing) + total_effect_samples * (1 + layout.factors)

    def responses(shown: Showing, group: int = 1) -> Iterator[dict[str, Tensor]]:
        nonlocal done
        for images in shown.batches(group * max(batch_size(model, forward, sites) // group, 1)):
            for level in np.flatnonzero((done <= pictured) & (pictured < done + len(images))):
                thumbnails[level] = thumbnail(images[pictured[level] - done], side)
            yield forward(as_inputs(model, images))
            done += len(images)
            if progress:
                progress(done, total)

    terms, unit_shares = decompose(
        responses(showing),
        layout,
        sites,
        exact_size,
        seed,
        least,
        pairwise=interactions,
        resample=resample,
    )
    if total_effect_samples:
        terms = _with_total_effects(terms, design, responses, total_effect_samples, seed)

    result = as_dataset(design, layout, sites, terms, unit_shares, thumbnails)
    settings = {
        "model": model.record(),
        "design": design.describe(),
        "layers": [site.layer.name for site in sites],
        "samples": samples,
        "total_effect_samples": total_effect_samples,
        "interactions": interactions,
        "style": style,
        "resampled": None if resample is None else design.names[resample],
        "position": position,
        "precision": precision,
        "precision_check": check,
        "exact_size": exact_size,
        "seed": seed,
        "algorithm": ALGORITHM,
    }
    result = result.assign_coords(model=model.name).assign_attrs(precision=forward.precision)
    return stamp(result, "factors", settings)


def _check(showing: Showing, samples: int | None, extra: int, precision: str, size: int) -> None:
    design = showing.design
    for name in RESERVED:
        if name in design.names:
            raise RepscopeError(f"No factor can be called {name!r}, which is a term of the result.")
    if len(showing) < 2:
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
    if not isinstance(size, Integral) or size < 2**12:
        raise RepscopeError(f"exact_size must be a whole number of at least 4096, not {size!r}.")


def _sites(model: Model, layers: Iterable[str] | str | None, position: Position) -> list[Site]:
    names = [layers] if layers is None or isinstance(layers, str) else dict.fromkeys(layers)
    if not names:
        raise RepscopeError("Name at least one layer.")
    if position == "all":
        raise RepscopeError("A unit has one position: channel_share is over all of them.")
    # A flat layer has no positions, and should not stop one being chosen for the others.
    return [site(layer, position if layer.grid else None) for layer in map(model.layer, names)]


def _style(showing: Showing, style: str | None) -> int | None:
    """The factor to resample, if any."""
    names = showing.design.names
    if style is not None and style not in names:
        raise unknown("factor", style, names)
    if (style or "style") not in names:
        return None
    factor = names.index(style or "style")
    if len(np.unique(showing.cells[:, factor])) >= 3:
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


def _pictured(showing: Showing) -> np.ndarray:
    """For each level, the image that stands for it, or -1: as alike as can be in all else."""
    shape = np.array(showing.design.shape)
    # An eighth of the way along is a three-quarter view, and a colour that is not black.
    apart = np.abs(showing.cells - shape // 8) / shape
    pictured = []
    for k, size in enumerate(shape):
        order = np.argsort(apart.sum(axis=1) - apart[:, k], kind="stable")
        levels, first = np.unique(showing.cells[order, k], return_index=True)
        pictured.append(np.full(size, -1))
        pictured[-1][levels] = order[first]
    return np.concatenate(pictured)


def _with_total_effects(
    terms: Sequence[Terms],
    design: Design,
    responses: Callable[[Showing, int], Iterator[dict[str, Tensor]]],
    samples: int,
    seed: int,
) -> list[Terms]:
    """Estimate total effects from how far the response moves when one factor changes."""
    cells, weights = one_factor_changes(design.shape, samples, np.random.default_rng([seed, 1]))
    group = cells.shape[1]
    showing = Showing(design, np.concatenate(cells[design.drawing_order(cells[:, 0])]))
    moves: list[list[np.ndarray]] = [[] for _ in terms]
    for batch in responses(showing, group):
        for layer, values in zip(moves, batch.values(), strict=True):
            features = flattened(values).float().unflatten(0, (-1, group))
            layer += list((features[:, 1:] - features[:, :1]).square().sum(2).cpu().numpy())
    estimates = []
    for term, layer in zip(terms, moves, strict=True):
        effects = weights * np.array(layer, np.float64) / (term.variance or np.nan)
        margin = 1.96 * effects.std(axis=0, ddof=1) / math.sqrt(samples)
        estimates.append(
            replace(term, total_effect=effects.mean(axis=0).clip(max=1), effect_margin=margin)
        )
    return estimates
