"""The summary of `reproduce aubry-russell`: its tables as one result, and its figures."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from repscope.report.style import COLOURS, CONTROL, new_figure, styled
from repscope.results import stamp

ANALYSIS = "aubry_russell"
_TERMS = (COLOURS[0], COLOURS[1], CONTROL)
_SOURCES = (("-", "black"), ("--", "white"))  # line and marker: measured, then published


def as_result(tables: Mapping[str, pd.DataFrame]) -> xr.Dataset:
    """Each table along a dimension of its own, with its columns as variables TABLE_COLUMN."""
    variables = {
        f"{name}_{column}": (name, values.to_numpy(str if values.dtype.kind == "O" else None))
        for name, table in tables.items()
        for column, values in table.items()
    }
    models = list(tables["sizes"]["model"].unique())
    return stamp(xr.Dataset(variables), ANALYSIS, {"models": models})


def part(result: xr.Dataset, name: str) -> pd.DataFrame:
    """One of the tables: published, claims, shares or sizes."""
    columns = [str(key) for key in result if result[key].dims == (name,)]
    return pd.DataFrame({key.removeprefix(f"{name}_"): result[key].data for key in columns})


def published_table(result: xr.Dataset, model: str) -> pd.DataFrame:
    """Each published share beside one model's, as text."""
    rows = part(result, "published")
    rows = rows[rows["model"] == model]
    text = rows[["published", "measured", "low", "high"]].map("{:.1f}".format)
    return rows[["experiment", "layer", "term"]].assign(
        published=text["published"],
        measured=text["measured"].where(rows["measured"].notna(), "not run"),
        interval=(text["low"] + " to " + text["high"]).where(rows["low"].notna(), "-"),
    )


def mesh_rows(result: xr.Dataset, model: str) -> pd.DataFrame:
    """One model's shares for style against each other factor of the meshes."""
    rows = part(result, "shares")
    return rows[(rows["model"] == model) & (rows["category"] != "") & (rows["part"] != "eth80")]


def dimension_table(result: xr.Dataset, model: str) -> pd.DataFrame:
    """The dimensions of style and of rotation in each class and layer."""
    rows = mesh_rows(result, model)
    rows = rows[(rows["part"] == "rotation") & (rows["term"] != "residual")]
    counts = rows[["dimension", "levels"]].map("{:.0f}".format)
    rows = rows.assign(layer=_layer_labels(rows), count=counts.agg(" of ".join, axis=1))
    table = rows.pivot_table("count", ["stimuli", "layer"], "term", aggfunc="first", sort=False)
    return table.rename_axis(columns=None).reset_index()


def _layer_labels(rows: pd.DataFrame) -> pd.Series:
    return rows["role"].where(rows["role"] != "", rows["layer"])


@styled
def against_published(result: xr.Dataset, model: str) -> Figure:
    """The four published tables, dashed, beside one model's shares."""
    rows = part(result, "published")
    experiments = rows[rows["model"] == model].groupby("experiment", sort=False)
    figure = new_figure(10.5, 3.2)
    panels = figure.subplots(1, len(experiments), sharey=True)
    for axes, (experiment, own) in zip(panels, experiments, strict=True):
        for k, (term, line) in enumerate(own.groupby("term", sort=False)):
            # Side by side, so that intervals do not hide each other.
            places, colour = np.arange(len(line)) + 0.05 * (k - 1), _TERMS[k]
            axes.plot(places, line["published"], "o--", color=colour, mfc="white", ms=4)
            axes.plot(places, line["measured"], "o-", color=colour, ms=4, label=term)
            axes.vlines(places, line["low"], line["high"], color=colour, lw=1)
        axes.set_xticks(range(len(line)), line["layer"])
        axes.set_title(experiment if own["measured"].notna().any() else f"{experiment} (not run)")
        axes.legend(loc="upper right")
    panels[0].set(ylabel="% of the layer's variance", ylim=(0, 100))
    keys = [Line2D([], [], ls=ls, marker="o", ms=4, color="k", mfc=face) for ls, face in _SOURCES]
    figure.legend(keys, [model, "published (CaffeNet)"], loc="outside lower center", ncols=2)
    return figure


@styled
def classes(result: xr.Dataset, model: str) -> Figure:
    """Style against each factor across depth: a thin line for each class, and their mean."""
    rows = mesh_rows(result, model)
    factors = rows.assign(layer=_layer_labels(rows)).groupby("part", sort=False)
    across = min(len(factors), 3)
    down = -(-len(factors) // across)
    figure = new_figure(max(3.2 * across, 4.5), 2.7 * down + 0.3)
    for index, (factor, own) in enumerate(factors):
        axes = figure.add_subplot(down, across, index + 1)
        for term, colour in zip((factor, "style", "residual"), _TERMS, strict=True):
            of_term = own[own["term"] == term].sort_values("depth")
            lines = of_term.pivot(index="layer", columns="category", values="share")
            lines = lines.loc[of_term["layer"].unique()]
            axes.plot(lines.index, lines, color=colour, lw=0.6, alpha=0.45)
            axes.plot(lines.index, lines.mean(axis=1), "o-", color=colour, ms=4, lw=2)
        axes.set_xticks(range(len(lines)), lines.index, rotation=30, ha="right")
        axes.set(title=f"style and {factor}", ylim=(0, 100))
        axes.set_ylabel("" if index % across else "% of the layer's variance")
    keys = [Line2D([], [], color=colour, marker="o", ms=4, lw=2) for colour in _TERMS]
    figure.legend(
        keys, ["the other factor", "style", "residual"], loc="outside lower center", ncols=3
    )
    return figure


def overview(result: xr.Dataset) -> list[Figure]:
    """Each model against the paper, and then each one's classes of meshes."""
    models, published = (part(result, name)["model"].unique() for name in ("shares", "published"))
    figures = [against_published(result, model) for model in models if model in published]
    return figures + [classes(result, model) for model in models if len(mesh_rows(result, model))]
