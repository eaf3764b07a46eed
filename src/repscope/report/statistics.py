"""Figures of `compare` and `correlate`: the paper's figures 5 and 7, for any results."""

import math
import textwrap

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repscope.errors import RepscopeError
from repscope.report.plots import panel_grid
from repscope.report.style import COLOURS, styled
from repscope.results import settings, table
from repscope.stats.permutation import stars

BLUE, ORANGE = COLOURS[:2]
WITHIN = "within bounds"


def heading(result: xr.Dataset) -> str:
    """What a result of `compare` or `correlation` tested, in a few words."""
    made = settings(result)
    if result.attrs["analysis"] == "compare":
        return " against ".join(made["names"]) + (", paired" if made["paired"] else "")
    return f"Measures against {made['against']}"


def outcomes(result: xr.Dataset) -> pd.DataFrame:
    """A result of `compare` or `correlation` as a short table of text."""
    rows = table(_by_measure(result))

    def text(name: str, form: str = ".3g") -> pd.Series:
        return rows[name].map(lambda value: "-" if math.isnan(value) else format(value, form))

    marks = rows["holm"].map(stars).mask(rows.get("within_bounds", rows["holm"] < 0), WITHIN)
    tests = {"p": text("pvalue", ".2g"), "Holm p": text("holm", ".2g"), "": marks}
    if result.attrs["analysis"] == "correlate":
        columns = {
            "n": rows["n"],
            "rho": text("rho", ".2f"),
            "cross-validated": text("rho_cv", ".2f"),
        }
    else:
        interval = text("difference_low") + " to " + text("difference_high")
        columns = {
            "mean a": text("mean_a"),
            "mean b": text("mean_b"),
            "b - a": text("difference"),
            "95% interval": interval.where(rows["difference_low"].notna(), "-"),
            "d": text("standardised", ".2f"),
            "distance": text("statistic"),
        }
    return pd.DataFrame({"measure": rows["measure"]} | columns | tests)


def _by_measure(result: xr.Dataset) -> xr.Dataset:
    """A comparison of two arrays is a table of one row."""
    return result if "measure" in result.dims else result.expand_dims("measure")


@styled
def distributions(result: xr.Dataset) -> Figure:
    """Draw both sides of each measure of a `compare` result.

    A dot is a unit or reference, a ring a network's mean, the dark line the side's mean, and the
    grey box one standard deviation around it. Stars follow the Holm-corrected p-value.
    """
    figure, panels = _panels(result, "compare")
    names = [textwrap.fill(name, 14) for name in settings(result)["names"]]
    for axes, row in panels:
        for place, (side, colour) in enumerate([("a", BLUE), ("b", ORANGE)]):
            mean, sd = float(row[f"mean_{side}"]), float(row[f"sd_{side}"])
            axes.fill_between([place - 0.38, place + 0.38], mean - sd, mean + sd, color="0.9", lw=0)
            axes.plot([place - 0.38, place + 0.38], [mean, mean], color="0.25", zorder=4)
            own = row["value"].isel(sample=row["side"] == side)
            _strip(axes, pd.Series(own.values, own["network"].values).dropna(), place, colour)
        axes.set_xticks([0, 1], names)
        axes.set_xlim(-0.6, 1.6)
        _title(axes, row, "distance", "statistic", f"d = {float(row['standardised']):.2f}")
    return figure


def _strip(axes: Axes, values: pd.Series, place: int, colour: str) -> None:
    # Spread by the golden ratio: even, like a good jitter, and the same every time.
    def spread(count: int) -> np.ndarray:
        return place + 0.6 * ((np.arange(count) * 0.618034 + 0.5) % 1 - 0.5)

    crowding = np.clip(100 / max(len(values), 1), 0.2, 0.8)
    axes.scatter(
        spread(len(values)),
        values,
        s=20 * crowding,
        color=colour,
        alpha=crowding,
        lw=0,
        rasterized=True,
    )
    means = values.groupby(level=0).mean()
    if 1 < len(means) < len(values):
        size = np.clip(600 / len(means), 8, 36)
        axes.scatter(
            spread(len(means)), means, s=size, color="white", edgecolor="0.15", lw=0.9, zorder=3
        )


@styled
def correlations(result: xr.Dataset) -> Figure:
    """Draw each measure of a `correlation` result, and their combination, against its target.

    A dot is a network's or a layer's mean. Stars follow the Holm-corrected p-value.
    """
    figure, panels = _panels(result, "correlate")
    against = settings(result)["against"]
    for axes, row in panels:
        points = row[["value", "target"]].to_dataframe().dropna(subset=["value", "target"])
        combined = row["measure"].item() == "combined"
        colour = ORANGE if combined else BLUE
        # A line joins the layers of one network.
        for _, layers in points.sort_values("target").groupby("point_network"):
            axes.plot(layers["target"], layers["value"], color=colour, alpha=0.3, lw=1)
        axes.scatter(points["target"], points["value"], s=18, color=colour, alpha=0.8, lw=0)
        axes.set_xlabel(against)
        if combined:
            axes.set_ylabel(f"fitted {against}")
        detail = f"n = {int(row['n'])}"
        if combined:
            detail = f"cross-validated {float(row['rho_cv']):.2f}"
        _title(axes, row, "\N{GREEK SMALL LETTER RHO}", "rho", detail)
    return figure


def _panels(result: xr.Dataset, analysis: str) -> tuple[Figure, list[tuple[Axes, xr.Dataset]]]:
    """A figure with a panel for each measure that has values."""
    if not isinstance(result, xr.Dataset) or result.attrs.get("analysis") != analysis:
        maker = "rs.compare" if analysis == "compare" else "rs.correlation"
        raise RepscopeError(f"This figure draws a result of {maker}.")
    result = _by_measure(result)
    rows = [result.sel(measure=name) for name in result["measure"].values]
    rows = [row for row in rows if row["value"].count()]
    figure, axes = panel_grid(len(rows), 5, height=2.9)
    return figure, list(zip(axes, rows, strict=True))


def _title(axes: Axes, row: xr.Dataset, symbol: str, variable: str, detail: str) -> None:
    statistic, pvalue = float(row[variable]), float(row["holm"])
    lines = ["not tested"]
    if not math.isnan(statistic):
        tested = "no p-value" if math.isnan(pvalue) else f"Holm p = {pvalue:.2g}{stars(pvalue)}"
        lines = [
            f"{symbol} = {statistic:.2f}, {detail}",
            WITHIN if row.get("within_bounds") else tested,
        ]
    axes.set_title(str(row["measure"].item()), fontsize=10, fontweight="bold", pad=30)
    axes.annotate(
        "\n".join(lines),
        (0.5, 1),
        (0, 4),
        xycoords="axes fraction",
        textcoords="offset points",
        ha="center",
        va="bottom",
        fontsize=9,
    )
