"""The result of `factors`, laid out as one flat dataset."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import IO, Any

import numpy as np
import xarray as xr

from repscope.models.class_names import first_name
from repscope.models.graph.layers import Site
from repscope.presentation.trials import Trials
from repscope.stimuli.design import Design
from repscope.stimuli.images import thumbnail
from repscope.variance.decomposition import Terms
from repscope.variance.layout import Layout
from repscope.variance.retrieval import Retrieval

RESERVED = ("shared", "residual")
"""The terms that follow the factors."""

MOST_CURVE_VALUES = 2**25


class Thumbnails:
    """A small picture for each level, taken as the images pass."""

    def __init__(self, trials: Trials) -> None:
        self._rows, self._picture = _pictured(trials), trials.design.picture
        side = int(np.clip(math.isqrt(2**20 // len(self._rows)), 8, 64))
        self.pictures = np.full((len(self._rows), side, side, 3), 255, np.uint8)
        design = trials.design
        if not design.is_observed and len(trials) < design.size:
            # In a sample, no two images differ in one factor alone. So these are drawn apart.
            self._rows[:], usual = -1, np.array(design.shape) // 8
            levels = ((k, level) for k, size in enumerate(design.shape) for level in range(size))
            for picture, (k, level) in zip(self.pictures, levels, strict=True):
                cell = np.where(np.arange(len(usual)) == k, level, usual)
                picture[:] = thumbnail(design.image(cell), side)

    def add(self, first: int, images: Sequence[np.ndarray]) -> None:
        """Take what is wanted from a batch that starts at row `first`."""
        rows = self._rows - first
        for level in np.flatnonzero((rows >= 0) & (rows < len(images))):
            self.pictures[level] = thumbnail(
                self._picture(images[rows[level]]), self.pictures.shape[1]
            )

    def save(self, file: IO[bytes]) -> None:
        np.save(file, self.pictures)

    def load(self, file: IO[bytes]) -> None:
        self.pictures = np.load(file)


def _pictured(trials: Trials) -> np.ndarray:
    """For each level, the image that stands for it, or -1: as alike as can be in all else."""
    shape = np.array(trials.design.shape)
    # An eighth of the way along is a three-quarter view, and a colour that is not black.
    apart = np.abs(trials.cells - shape // 8) / shape
    pictured = []
    for k, size in enumerate(shape):
        order = np.argsort(apart.sum(axis=1) - apart[:, k], kind="stable")
        levels, first = np.unique(trials.cells[order, k], return_index=True)
        pictured.append(np.full(size, -1))
        pictured[-1][levels] = order[first]
    return np.concatenate(pictured)


def as_dataset(
    design: Design,
    layout: Layout,
    sites: Sequence[Site],
    terms: Sequence[Terms],
    unit_shares: Sequence[np.ndarray],
    thumbnails: np.ndarray,
    retrievals: Mapping[str, Sequence[Retrieval]],
) -> xr.Dataset:
    """Every layer's terms. What does not apply to this kind of design is left out.

    `retrievals` has the model's own under "", and each control's under its name.
    """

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
    if any(site.layer.names for site in sites):
        names = [list(map(first_name, site.layer.names or ())) for site in sites]
        variables["unit_name"] = (by_unit[:2], _text([n + [""] * (units - len(n)) for n in names]))
    if layout.sampled:
        variables |= interval("share", share, stacked("sample_margin"))
    if terms[0].effect_margin is not None:
        variables |= interval("total_effect", total_effect, factors_only("effect_margin"))
    if terms[0].level_margin is not None:
        variables |= interval("style", share, stacked("level_margin"))
    if terms[0].interaction is not None and layout.factors > 1:
        coords["pair"] = _text([f"{a} x {b}" for a, b in combinations(design.names, 2)])
        variables["interaction"] = (("layer", "pair"), stacked("interaction"))
    if retrievals[""]:
        variables |= _retrieval_variables(retrievals[""])
    for name in filter(None, retrievals):
        scores = _retrieval_variables(retrievals[name])["retrieval"][1]
        variables[f"retrieval_{name}"] = (
            ("term", scores[0]) if name == "pixels" else (by_term, scores)
        )
    kind = "sampled" if layout.sampled else "grid" if design.is_grid else "observed"
    if kind == "observed":
        variables["repeats"] = ("layer", stacked("repeats"))
        variables["chance"] = ("term", layout.term_freedom / (layout.images - 1))
    attrs = {"design": design.name, "design_kind": kind, "images": layout.images}
    result = xr.Dataset(variables, coords, attrs)
    return result if layout.confounded else result.drop_sel(term="shared")


def fits_curves(sites: Sequence[Site], layout: Layout) -> bool:
    units = max(site.layer.shape[0] for site in sites)
    return len(sites) * units * len(layout.level_counts) <= MOST_CURVE_VALUES


def with_curves(result: xr.Dataset, curves: Sequence[np.ndarray]) -> xr.Dataset:
    if not curves:
        return result
    padded = _padded(curves, result.sizes["unit"]).astype(np.float32)
    return result.assign(tuning_curve=(("layer", "unit", "level"), padded))


def _retrieval_variables(layers: Sequence[Retrieval]) -> dict[str, Any]:
    accuracy, chance, trials = (np.array([layer[field] for layer in layers]) for field in range(3))
    arrays = {"retrieval": accuracy, "retrieval_chance": chance, "retrieval_trials": trials}
    if layers[0].margin is not None:
        margin = np.array([layer.margin for layer in layers])
        arrays["retrieval_low"] = (accuracy - margin).clip(0, 1)
        arrays["retrieval_high"] = (accuracy + margin).clip(0, 1)
    terms = accuracy.shape[1] + len(RESERVED)
    variables = {name: (("layer", "term"), _padded(list(v), terms)) for name, v in arrays.items()}
    return variables | {"retrieval_method": ("layer", _text([layer.method for layer in layers]))}


def _text(values: Any) -> np.ndarray:
    """Strings of any length, as a stored result gives them back."""
    return np.array(values, dtype=object)


def _padded(arrays: Sequence[np.ndarray], length: int) -> np.ndarray:
    """Stack arrays, each made up to `length` rows with NaN."""
    stacked = np.full((len(arrays), length, *arrays[0].shape[1:]), np.nan)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked
