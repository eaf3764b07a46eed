"""The result of `factors`, laid out as one flat dataset."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr

from repscope.models.layers import Site
from repscope.stimuli.design import Design
from repscope.variance import Layout, Terms

RESERVED = ("shared", "residual")
"""The terms that follow the factors."""


def as_dataset(
    design: Design,
    layout: Layout,
    sites: Sequence[Site],
    terms: Sequence[Terms],
    unit_shares: Sequence[np.ndarray],
    thumbnails: np.ndarray,
) -> xr.Dataset:
    """Every layer's terms. What does not apply to this kind of design is left out."""

    def stacked(field: str) -> np.ndarray:
        return np.array([getattr(layer, field) for layer in terms])

    def factors_only(field: str) -> np.ndarray:
        return _padded(list(stacked(field)), layout.factors + len(RESERVED))

    def interval(name: str, centre: np.ndarray, margin: np.ndarray) -> dict[str, Any]:
        # An estimate can fall below zero, which makes a small share no less likely.
        low = np.maximum(centre - margin, np.minimum(centre, 0))
        high = np.minimum(np.maximum(centre, 0) + margin, np.maximum(centre, 1))
        if layout.confounded:  # what factors share can truly be negative
            low[:, -2], high[:, -2] = centre[:, -2] - margin[:, -2], centre[:, -2] + margin[:, -2]
        return {f"{name}_low": (by_term, low), f"{name}_high": (by_term, high)}

    by_term, by_unit = ("layer", "term"), ("layer", "unit", "term")
    share, total_effect = stacked("share"), factors_only("total_effect")
    units = max(map(len, unit_shares))
    methods = [[t.factor_method] * layout.factors + ["", t.image_method] for t in terms]
    variables: dict[str, Any] = {
        "share": (by_term, share),
        "total_effect": (by_term, total_effect),
        "dimension": (by_term, stacked("dimension")),
        "dimension_method": (by_term, _text(methods)),
        "total_dimension": ("layer", stacked("total_dimension").astype(float)),
        "total_dimension_method": ("layer", _text(stacked("image_method"))),
        "total_effect_method": ("layer", _text(stacked("interaction_method"))),
        "variance": ("layer", stacked("variance")),
        "features": ("layer", [math.prod(site.layer.shape) for site in sites]),
        "unit_share": (by_unit, _padded(unit_shares, units)),
        "channel_share": (by_unit, _padded([layer.channel_share for layer in terms], units)),
        "embedding": (("layer", "level", "component"), stacked("embedding")),
        "component_share": ((*by_term, "component"), factors_only("component_share")),
        "thumbnail": (("level", "y", "x", "rgb"), thumbnails),
        "level_images": ("level", np.concatenate(layout.counts)),
    }
    coords: dict[str, Any] = {
        "layer": _text([site.layer.name for site in sites]),
        "depth": ("layer", [site.layer.depth for site in sites]),
        "term": _text([*design.names, *RESERVED]),
        "unit": np.arange(units),
        "level_factor": ("level", _text(np.repeat(design.names, design.shape))),
        "level_label": ("level", _text([text for row in design.labels.values() for text in row])),
    }
    if layout.sampled:
        variables |= interval("share", share, stacked("sample_margin"))
    if terms[0].effect_margin is not None:
        variables |= interval("total_effect", total_effect, factors_only("effect_margin"))
    if terms[0].level_margin is not None:
        variables |= interval("style", share, stacked("level_margin"))
    if terms[0].interaction is not None and layout.factors > 1:
        coords["pair"] = _text([f"{a} x {b}" for a, b in combinations(design.names, 2)])
        variables["interaction"] = (("layer", "pair"), stacked("interaction"))
    kind = "sampled" if layout.sampled else "grid" if design.is_grid else "observed"
    if kind == "observed":
        variables["repeats"] = ("layer", stacked("repeats"))
        freedom = [layout.freedom(k) for k in range(layout.factors)]
        freedom += [layout.rank - 1 - sum(freedom), layout.images - layout.rank]
        variables["chance"] = ("term", np.array(freedom) / (layout.images - 1))
    attrs = {"design": design.name, "design_kind": kind, "images": layout.images}
    result = xr.Dataset(variables, coords, attrs)
    return result if layout.confounded else result.drop_sel(term="shared")


def _text(values: Any) -> np.ndarray:
    """Strings of any length, as a stored result gives them back."""
    return np.array(values, dtype=object)


def _padded(arrays: Sequence[np.ndarray], length: int) -> np.ndarray:
    """Stack arrays, each made up to `length` rows with NaN."""
    stacked = np.full((len(arrays), length, *arrays[0].shape[1:]), np.nan)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked
