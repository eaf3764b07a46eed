"""Shares and dimensions across depth."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from repscope.errors import RepscopeError
from repscope.report.style import COLOURS, CONTROL, new_figure, styled
from repscope.results import settings

_MARKERS = "osDvP^Xp"
# Each method's marker, its fill, and its entry in the legend.
_METHODS = {
    "exact": ("o", None, ""),
    "sketch": ("o", "white", "from a sketch"),
    "sample": ("D", "white", "from the sample"),
    "subsample": ("^", "white", "a lower bound"),
}


_RETRIEVAL_CONTROLS = {
    "retrieval_shuffled": "(shuffled, at best)",
    "retrieval_pixels": "(pixels)",
    "retrieval_chance": "(chance)",
}


def by_layer(result: xr.Dataset) -> xr.Dataset:
    """One model's `factors` result, with its layers in order of depth."""
    if not isinstance(result, xr.Dataset) or "share" not in result or "model" in result.dims:
        raise RepscopeError("This figure needs one model's result of factors.")
    if "layer" not in result.dims:
        raise RepscopeError(
            "Keep the layer dimension: select layers with a list, as in layer=[name]."
        )
    return result.sortby("depth")


def factor_names(result: xr.Dataset) -> list[str]:
    return list(dict.fromkeys(result["level_factor"].data))


def _styles(result: xr.Dataset) -> dict[str, dict[str, str]]:
    """Each term's colour and marker, the same in every figure."""
    styles = {
        name: {"color": COLOURS[k % len(COLOURS)], "marker": _MARKERS[k % len(_MARKERS)]}
        for k, name in enumerate(factor_names(result))
    }
    others = {"shared": ("#8c6d31", "*"), "residual": (CONTROL, "o")}
    return {name: {"color": c, "marker": m} for name, (c, m) in others.items()} | styles


def _across_depth(result: xr.Dataset, titles: list[str]) -> tuple[Figure, list[Axes]]:
    layers = result["layer"].data
    width = float(np.clip(0.45 * len(layers) + 1.6, 3.6, 12 / len(titles)))
    figure = new_figure(width * len(titles) + 1.4, 3.3)
    panels = list(figure.subplots(1, len(titles), squeeze=False, sharey=True).flat)
    for axes, title in zip(panels, titles, strict=True):
        axes.set_xticks(range(len(layers)), layers, rotation=40, ha="right", rotation_mode="anchor")
        axes.set(title=title, xlim=(-0.5, len(layers) - 0.5))
        axes.grid(axis="y", color="#e8e8e8")
        axes.set_axisbelow(True)
    return figure, panels


def _interval(result: xr.Dataset, name: str) -> str | None:
    """The prefix of a variable's interval: for shares, over samples or else over styles."""
    prefixes = (name, "style") if name == "share" else (name,)
    return next((prefix for prefix in prefixes if f"{prefix}_low" in result), None)


def _curve(axes: Axes, result: xr.Dataset, name: str, term: str, terms: list[str]) -> Line2D:
    """One term's variable across depth, with any interval."""
    own, style = result.sel(term=term), _styles(result)[term]
    # Side by side, so that intervals do not hide each other.
    places = np.arange(result.sizes["layer"]) + 0.04 * (terms.index(term) - (len(terms) - 1) / 2)
    if prefix := _interval(result, name):
        axes.vlines(places, own[f"{prefix}_low"], own[f"{prefix}_high"], style["color"], lw=1)
    return axes.plot(places, own[name], ms=4, **style)[0]  # type: ignore[arg-type]


@styled
def shares(result: xr.Dataset) -> Figure:
    """Each term's share across depth with its 95% interval, and each factor's total effect."""
    result = by_layer(result)
    names = ["share"]
    if len(factor_names(result)) > 1 and result["total_effect"].notnull().any():
        names.append("total_effect")
    figure, panels = _across_depth(result, [name.replace("_", " ") for name in names])
    terms = list(result["term"].data)
    for name, axes in zip(names, panels, strict=True):
        for term in terms:
            _curve(axes, result, name, term, terms)
    lowest = float(result["share"].fillna(0).min())
    panels[0].set(ylim=(min(lowest, 0) - 0.02, max(panels[0].get_ylim()[1], 1.02)))
    panels[0].set_ylabel("of the layer's variance")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(list(panels[0].lines), terms, loc="outside right upper")
    return figure


@styled
def dimensions(result: xr.Dataset) -> Figure:
    """How many principal components hold 95% of each term, and of the whole layer, across depth."""
    result = by_layer(result)
    figure, (axes,) = _across_depth(result, ["dimensions that hold 95%"])
    styles, places = _styles(result), np.arange(result.sizes["layer"])
    curves = [
        (term, styles[term]["color"], own["dimension"].data, own["dimension_method"].data)
        for term, own in ((term, result.sel(term=term)) for term in result["term"].data)
    ]
    if np.count_nonzero((result["dimension"] > 0).any("layer")) > 1:  # or it is the one term's
        whole = (result["total_dimension"].data, result["total_dimension_method"].data)
        curves.append(("whole layer", "#000000", *whole))
    keys: list[tuple[Line2D, str]] = []
    used: set[str] = set()
    for label, colour, counts, methods in curves:
        counts = np.where(counts > 0, counts, np.nan)  # a term with no variance has no place here
        if np.isnan(counts).all():
            continue
        keys.append((axes.plot(places, counts, color=colour)[0], label))
        for method, (marker, face, _) in _METHODS.items():
            at = methods == method
            axes.plot(places[at], counts[at], marker, color=colour, mfc=face, ms=5)
        used.update(methods)
    for method, (marker, face, label) in _METHODS.items():
        if label and method in used:
            keys.append((Line2D([], [], ls="", marker=marker, color="k", mfc=face, ms=5), label))
    axes.set_ylim(
        0.85, 1.4 * max(float(result["total_dimension"].max()), float(result["dimension"].max()), 2)
    )
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    figure.legend([key for key, _ in keys], [text for _, text in keys], loc="outside right upper")
    return figure


@styled
def unit_shares(result: xr.Dataset) -> Figure:
    """How the shares of single units spread: the median, the middle half and the middle 90%."""
    result = by_layer(result)
    figure, (axes,) = _across_depth(result, ["shares of single units"])
    terms, styles = list(result["term"].data), _styles(result)
    keys = []
    for k, term in enumerate(terms):
        units = result["unit_share"].sel(term=term).transpose("unit", "layer").to_pandas()
        low, lower, median, upper, high = units.quantile([0.05, 0.25, 0.5, 0.75, 0.95]).to_numpy()
        places = np.arange(len(median)) + 0.7 * ((k + 0.5) / len(terms) - 0.5)
        axes.vlines(places, low, high, color=styles[term]["color"], lw=1)
        keys.append(axes.vlines(places, lower, upper, color=styles[term]["color"], lw=5))
        axes.plot(places, median, "_", color="white", ms=4)
    axes.set_ylabel("of the unit's variance")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(keys, terms, loc="outside right upper")
    return figure


def _changed(result: xr.Dataset) -> list[str]:
    """The factors that retrieval was asked about: all but identity."""
    if "retrieval" not in result:
        raise RepscopeError("This needs a result of factors that was given an identity.")
    return [name for name in factor_names(result) if name != settings(result)["identity"]]


@styled
def retrieval(result: xr.Dataset) -> Figure:
    """Top-1 retrieval across depth when one factor changes, beside that factor's share."""
    result = by_layer(result)
    names = [name for name in _changed(result) if result["retrieval_trials"].sel(term=name).any()]
    figure, panels = _across_depth(result, ["top-1 retrieval when it changes", "its share"])
    styles = _styles(result)
    keys = [_curve(panels[0], result, "retrieval", name, names) for name in names]
    for name in names:
        _curve(panels[1], result, "share", name, names)
    levels = result["retrieval_chance"].isel(layer=0).sel(term=names).data
    for name, level in zip(names, levels, strict=True):
        colour = CONTROL if np.allclose(levels, level) else styles[name]["color"]
        panels[0].axhline(level, color=colour, ls="--", lw=1)
    panels[0].set(ylim=(-0.03, 1.03))
    panels[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    others = {"chance": Line2D([], [], color=CONTROL, ls="--", lw=1)}
    for name in names:
        own, colour = result.sel(term=name), styles[name]["color"]
        if "retrieval_pixels" in own:
            panels[0].axhline(own["retrieval_pixels"].item(), color=colour, ls=":", lw=1.4)
            others["pixels"] = Line2D([], [], color=CONTROL, ls=":", lw=1.4)
        if "retrieval_shuffled" in own:
            panels[0].plot(own["retrieval_shuffled"].data, "x-", color=colour, lw=0.6, alpha=0.6)
            others["shuffled twin"] = Line2D([], [], color=CONTROL, marker="x", lw=0.6)
    figure.legend([*keys, *others.values()], [*names, *others], loc="outside right upper")
    return figure


def _percent(share: float) -> str:
    return "-" if np.isnan(share) else f"{round(100 * share, 1) + 0:.1f}%"


def _percent_table(result: xr.Dataset, name: str) -> pd.DataFrame:
    cells = result[name].to_pandas().map(_percent)
    if prefix := _interval(result, name):
        low, high = (result[f"{prefix}_{end}"].to_pandas().map(_percent) for end in ("low", "high"))
        ranged = cells + (" (" + low + " to " + high + ")").map(lambda text: text.replace("%", ""))
        cells = ranged.where(cells != "-", "-")
    return cells.rename_axis(columns=None)


def share_table(result: xr.Dataset) -> pd.DataFrame:
    """A row for each layer and a column for each term, in percent, with any interval."""
    return _percent_table(by_layer(result), "share").reset_index(allow_duplicates=True)


def signal_table(result: xr.Dataset) -> pd.DataFrame:
    """The same for the signal shares, with each layer's reliability."""
    cells = _percent_table(result := by_layer(result), "signal_share")
    cells.insert(
        cells.shape[1], "reliability", list(map(_percent, result["reliability"].data)), True
    )
    return cells.reset_index(allow_duplicates=True)


def retrieval_table(result: xr.Dataset) -> pd.DataFrame:
    """A row for each layer and each control, and a column for each factor that is changed."""
    result = by_layer(result).sel(term=_changed(result))
    cells = _percent_table(result, "retrieval")
    for name, label in _RETRIEVAL_CONTROLS.items():
        if name in result:
            best = result[name].broadcast_like(result["retrieval"]).to_pandas().max()
            cells.loc[label] = best.map(_percent)
    cells.loc[:, result["retrieval_trials"].data[0] == 0] = "never changes alone"
    return cells.rename_axis(columns=None).reset_index(allow_duplicates=True)


def residual_table(result: xr.Dataset) -> pd.DataFrame:
    """The residual's share as the pairs' interactions, repeats within cells, and the rest."""
    result = by_layer(result)
    parts = result["interaction"].to_pandas()
    if "repeats" in result:
        parts["repeats"] = result["repeats"].data
    parts["the rest"] = result["share"].sel(term="residual").data - parts.sum(axis=1, skipna=False)
    return parts.map(_percent).rename_axis(columns=None).reset_index()


def level_table(result: xr.Dataset) -> pd.DataFrame:
    """Each factor's levels, on whose range its share depends."""
    rows = []
    for name in factor_names(result):
        labels = list(result["level_label"].data[result["level_factor"].data == name])
        shown = labels if len(labels) <= 7 else [*labels[:3], "...", *labels[-2:]]
        rows.append({"factor": name, "count": len(labels), "levels": "; ".join(shown)})
        if "chance" in result:
            rows[-1]["share of pure noise"] = _percent(result["chance"].sel(term=name).item())
    return pd.DataFrame(rows)
