"""Which layers of these models, checkpoints or recordings represent images alike?"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np
import xarray as xr

from repscope.errors import RepscopeError, check_count, unknown
from repscope.measures.similarity import LEAST_IMAGES, MEASURES
from repscope.models.devices import measuring
from repscope.models.graph.layers import Position
from repscope.models.model import Model
from repscope.presentation.passes import Layers
from repscope.presentation.sides import Showing, Side, sides
from repscope.progress import Progress
from repscope.results import stamp
from repscope.results.catalogue import ANALYSES
from repscope.stimuli.image_sets import Images
from repscope.stimuli.levels import identity_of
from repscope.variance.layout import indicator

EXACT_SIZE = 2**28


@measuring()
def similarity(
    a: Model | Any,
    b: Model | Any = None,
    *,
    images: Images | None = None,
    layers: Layers = None,
    layers_b: Layers = None,
    position: Position = None,
    position_b: Position = None,
    measures: str | Iterable[str] = tuple(MEASURES),
    identity: str | None = None,
    preprocess: bool = False,
    samples: int | None = None,
    precision: str = "float32",
    exact_size: int = EXACT_SIZE,
    seed: int = 0,
    progress: Progress | None = None,
) -> Any:
    """Compare how two sets of layers lay out the same images.

    Parameters
    ----------
    a, b
        Each is a model, or responses: a (stimulus, unit) array, a DataFrame, a .npy or CSV file,
        or a dict of those by layer. Repeats are averaged. With no `b`, `a` is compared with
        itself. A list of models for `b`, such as checkpoints, gives a list of results.
    images
        What the models are shown, as in `activations`. Responses are matched to them by the name
        of their ``image`` if they have one, or else by their levels, or else in order.
    layers, layers_b
        By default each model's stages. `layers` serves `b` too, if it has them all.
    position, position_b
        "cls", "mean" or (row, column) reads one vector of each layer, instead of all of it.
        `position` serves `b` too, unless it has its own, which can be "all".
    measures
        Any of "cka", "rsa" and "procrustes".
    identity
        The factor that names the object. Views of one object are not independent, so the intervals
        are over objects. By default "style" or "object", if it has four levels or more.
    preprocess
        Use each model's own resize and crop, instead of resizing images whole.
    samples
        Use at most this many images. By default 2,000.
    precision
        "auto" runs a long job in faster arithmetic, if a check finds that close.
    exact_size
        A layer is projected at random if its images times its features come to more than this.
    progress
        Called with the images done and their total.

    Returns
    -------
    xarray.Dataset
        Over layer_a and layer_b. A constant layer has NaN.

        - ``cka``, ``rsa``, ``procrustes``: each with ``_low`` and ``_high``, a 95% jackknife
          interval. The attribute ``interval_over`` is "image", or the identity's name.
        - ``factor_cka`` and the others: on a design, the same for the mean responses to each
          factor's levels, if it has four or more.
        - ``split_half_cka_b`` and the others: for responses with repeats, one half of the trials
          against the other.
        - ``method_a``, ``method_b``: "exact", or "sketch" for a layer that was projected at random.
          CKA is corrected for the projection's noise.

    Notes
    -----
    The responses wait in temporary files, of up to 1 GB a layer.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(20, 3))
    >>> similarity(x, 5 * x[:, ::-1] + 1).cka.round(6).item()
    1.0
    """
    names = list(dict.fromkeys([measures] if isinstance(measures, str) else measures))
    for name in (name for name in names or [""] if name not in MEASURES):
        raise unknown("measure", name, MEASURES)
    check_count("exact_size", exact_size, 2**12)
    is_many = isinstance(b, Sequence) and bool(b) and all(isinstance(x, Model) for x in b)
    asked, seconds = (
        [(a, layers, position)],
        list(cast(Any, b)) if is_many else [a if b is None else b],
    )
    for other in seconds if b is not None or layers_b or position_b else ():
        asked.append((other, layers_b or _if_shared(layers, other), position_b or position))
    showing = Showing(images, preprocess, samples, precision, exact_size, seed)
    (first, *others), factors, record = sides(asked, showing, progress)
    factors = {name: np.unique(own, return_inverse=True)[1] for name, own in factors.items()}
    algorithm = ANALYSES["similarity"].algorithm
    settings = record | {"measures": names, "identity": identity, "algorithm": algorithm}
    over = _independent(factors, identity)
    results = [_compared(first, x, names, factors, over, settings) for x in others or [first]]
    return results if is_many else results[0]


def _if_shared(layers: Layers, other: Any) -> Layers:
    """The first side's layers, if the other is a model that has them all."""
    names = [layers] if isinstance(layers, str) else list(layers or ())
    with suppress(RepscopeError):
        if names and isinstance(other, Model):
            return [other.layer(name).name for name in names]
    return None


def _independent(factors: Mapping[str, np.ndarray], identity: str | None) -> str | None:
    """The factor whose levels the intervals are over, unless they are over single images."""
    if (name := identity_of(factors, identity)) is None or factors[name].max() + 1 >= LEAST_IMAGES:
        return name
    if identity:
        raise RepscopeError(f"Intervals over {name} need at least {LEAST_IMAGES} of its levels.")
    return None


def _compared(
    a: Side,
    b: Side,
    measures: list[str],
    factors: Mapping[str, np.ndarray],
    over: str | None,
    settings: dict[str, Any],
) -> xr.Dataset:
    both, images = ("layer_a", "layer_b"), a.grams[0].images
    variables: dict[str, Any] = {}

    def add(name: str, axes: tuple[str, ...], ends: np.ndarray) -> None:
        variables.update(
            {name + end: (axes, x) for end, x in zip(("", "_low", "_high"), ends, strict=True)}
        )

    for name in measures:
        add(name, both, MEASURES[name](a.grams, b.grams, factors[over] if over else None))
    # A factor's levels stand for images, so it needs as many, and more than one image in each.
    members = {name: indicator(own, int(own.max()) + 1) for name, own in factors.items()}
    members = {name: x for name, x in members.items() if LEAST_IMAGES <= x.shape[0] < images}
    means = [
        ([gram.of_means(x) for gram in a.grams], [gram.of_means(x) for gram in b.grams])
        for x in members.values()
    ]
    for name in measures if members else ():
        add(f"factor_{name}", ("term", *both), np.stack([MEASURES[name](*x) for x in means], 1))
    coordinates: dict[str, Any] = {"term": np.array(list(members), object)} if members else {}
    for end, side in (("a", a), ("b", b)):
        axis = f"layer_{end}"
        coordinates |= {axis: np.array(side.layers, object), f"model_{end}": side.name}
        variables[f"method_{end}"] = (axis, np.array(side.methods, object))
        for name in measures if side.halves else ():
            alike = [MEASURES[name]([x], [y])[0, 0, 0] for x, y in side.halves]
            variables[f"split_half_{name}_{end}"] = (axis, alike)
    how = {"images": images, "precision": " and ".join(dict.fromkeys([a.precision, b.precision]))}
    result = xr.Dataset(variables, coordinates, how | {"interval_over": over or "image"})
    return stamp(result, "similarity", {"a": a.record, "b": b.record} | settings)
