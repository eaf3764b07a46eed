"""The reproduction of Tsai and Cox: its table, and the figures that no other report has."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from repscope.report.pictures import SET_ANGLE, contrast_of
from repscope.report.sheets import Sheet, picture
from repscope.report.style import COLOURS, CONTROL, INVARIANT, SELECTIVE, new_figure, styled
from repscope.results import table
from repscope.results.stimuli import departures

FAMILIES = ("shallow", "deep")


def side_by_side(summary: xr.Dataset) -> pd.DataFrame:
    """Each published value beside ours, as text."""
    rows = table(summary)

    def text(value: float, spread: float) -> str:
        if math.isnan(value):
            return "-"
        digits = 1 if abs(value) > 20 else 2
        if math.isnan(spread):
            return f"{value:,.{0 if value.is_integer() else digits}f}"
        return f"{value:z.{digits}f} ± {spread:.{digits}f}"

    columns = {
        side: list(map(text, rows[side], rows[f"{side}_sd"])) for side in ("published", "measured")
    }
    pvalues = ["" if math.isnan(p) else f"{p:.2g}" for p in rows["pvalue"]]
    return pd.DataFrame({"quantity": rows["quantity"], **columns, "p": pvalues})


@styled
def accuracies(summary: xr.Dataset) -> Figure:
    """The paper's figure 2: how the accuracies of each family are spread."""
    figure = new_figure(6, 3)
    axes, accuracy = figure.subplots(), summary["accuracy"].to_series()
    edges = np.histogram_bin_edges(accuracy.dropna(), 20).tolist()
    for family, colour in zip(FAMILIES, COLOURS, strict=False):
        own = accuracy[summary["family"].data == family].dropna()
        axes.hist(own, edges, color=colour, alpha=0.55, label=family)
        axes.axvline(own.mean(), color=colour, ls="--")
    axes.set(xlabel="accuracy, %", ylabel="networks")
    axes.locator_params("y", integer=True)
    figure.legend(loc="outside upper center", ncols=2)
    return figure


@styled
def curves(summary: xr.Dataset) -> Figure:
    """The paper's figure 4, with every unit's curves, and its rotation control."""
    figure = new_figure(9.5, 3.4)
    panels = figure.subplots(1, 3, sharey=True)
    angles = np.insert(summary["angle"].data, 0, 0) / math.pi
    kinds = (
        ("invariance_curve", "invariant path", INVARIANT),
        ("selectivity_curve", "selective path", SELECTIVE),
        ("random_curve", "random walk", CONTROL),
    )
    for family, axes in zip(FAMILIES, panels, strict=False):
        for name, label, colour in kinds:
            every = summary[f"{family}_{name}"].dropna(f"{family}_unit").data
            lines = np.insert(every, 0, 1, axis=1)
            if colour != CONTROL:
                points = np.stack(np.broadcast_arrays(angles, lines), -1)
                faint = np.clip(20 / len(lines), 0.01, 0.3)
                axes.add_collection(
                    LineCollection(list(points), color=colour, lw=0.6, alpha=faint, rasterized=True)
                )
            axes.plot(angles, lines.mean(0), "o-", color=colour, ms=4, mec="white", label=label)
        axes.set_title(f"{len(lines):,} {family} units")
    tried = summary["turned_path"].notnull().data
    distance, response = (summary[f"turned_{x}"].data[tried] for x in ("distance", "response"))
    faint = np.clip(1000 / len(distance), 0.15, 0.7)
    panels[2].scatter(
        distance / math.pi, response, 4, COLOURS[2], alpha=faint, rasterized=True, lw=0
    )
    selective = summary["shallow_selectivity_curve"].mean("shallow_unit")
    panels[2].plot(angles, [1, *selective.data], "o-", color=SELECTIVE, ms=4, mec="white")
    panels[2].set_title("shallow optima, turned")
    fine = np.linspace(0, angles[-1])
    for axes in panels:
        axes.plot(fine, np.cos(math.pi * fine), "k--", lw=1, label="linear unit (cosine)")
        axes.set_xlabel("angle / π")
    panels[0].set_ylabel("normalised response")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


@styled
def good_and_bad(examples: Mapping[str, xr.Dataset]) -> Figure:
    """The paper's figure 6, from `population` results named like "good invertibility".

    Each reference stands beside two inversions, or two directions that leave it.
    """
    count = next(iter(examples.values())).sizes["reference"]
    sheet = Sheet(len(examples), 3.3 * count, left=2.1, top=0.25, captions=True)
    for index in range(count):
        sheet.label_columns(["reference"], first=3.3 * index)
    for row, (name, result) in enumerate(examples.items()):
        measure = name.split()[1]
        sheet.label_row(row, f"{name.replace('_', ' ')}\n{result['model'].item()}")
        is_inversion = measure == "invertibility"
        variable = "invariant_set" if measure.startswith("invariance") else "selective_set"
        found = departures(result, "inversion" if is_inversion else variable)
        for index, reference in enumerate(departures(result, "stimulus")):
            value = f"{result[measure].data[index]:.3f}"
            sheet.show(row, 3.3 * index, picture(reference, result), value)
            for column, stimulus in enumerate(next(found)[:2], 1):
                if is_inversion:
                    image = picture(stimulus, result, contrast_of(reference))
                else:
                    image = picture(stimulus - math.cos(SET_ANGLE) * reference, result)
                sheet.show(row, 3.3 * index + column, image, "inversion" if is_inversion else "Δ")
    return sheet.figure
