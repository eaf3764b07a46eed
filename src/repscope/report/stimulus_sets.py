"""Diverse sets, and how a result's stimuli do on another model."""

import math
from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from repscope.report.pictures import contrast_of
from repscope.report.sheets import Sheet, picture
from repscope.report.style import CONTROL, INVARIANT, SELECTIVE, by_depth, new_figure, styled
from repscope.report.units import chosen_units, row_label
from repscope.results.stimuli import departures

MOST_MEMBERS = 12
# Each variable of an evaluation that is drawn against the source's own, with its title.
PAIRS = {
    "response": "Response to the optimum",
    "diverse_set_response": "Response to the diverse set",
    "mismatch": "Mismatch of the inversions",
}
CURVES = {
    "invariance_curve": ("invariant", INVARIANT),
    "selectivity_curve": ("selective", SELECTIVE),
}


@styled
def diverse_sets(result: xr.Dataset, units: Sequence[int] | None = None) -> Figure:
    """The optimum and the diverse set of `units`, by default the first 8, at one contrast a row.

    Each member is captioned with its normalised response and its angle from the optimum.
    """
    result = chosen_units(result, units, 8, "diverse_set").isel(sample=slice(MOST_MEMBERS))
    sheet = Sheet(result.sizes["unit"], result.sizes["sample"] + 1.2, 1, 0.25, captions=True)
    sheet.label_columns(["optimal"])
    rows = zip(departures(result, "optimal"), departures(result, "diverse_set"), strict=True)
    for row, (optimum, members) in enumerate(rows):
        own, contrast = result.isel(unit=row), contrast_of(optimum)
        sheet.label_row(row, row_label(result, row))
        sheet.show(row, 0, picture(optimum, result))
        for index, member in enumerate(members):
            kept, angle = (own[f"diverse_set_{name}"].data[index] for name in ("response", "angle"))
            caption = f"{kept:.0%} at {angle / math.pi:.2f}π"
            sheet.show(row, index + 1.2, picture(member, result, contrast), caption)
    return sheet.figure


@styled
def transfer(result: xr.Dataset) -> Figure:
    """An evaluation: the other model's responses against the source's, and both models' curves."""
    (result,) = by_depth(result, "source_model")
    pairs, has_curves = [name for name in PAIRS if name in result], "invariance_curve" in result
    figure = new_figure(3.4 * (len(pairs) + has_curves), 3.2)
    panels = figure.subplots(1, len(pairs) + has_curves, squeeze=False)[0]
    source, model = f"{result['source_model'].item()} (searched)", str(result["model"].item())
    for name, axes in zip(pairs, panels, strict=False):
        before, after = (result[key].to_numpy().ravel() for key in (f"source_{name}", name))
        axes.plot(before, after, "o", markersize=3, alpha=0.7, rasterized=len(before) > 1000)
        axes.axline((0, 0), slope=1, color=CONTROL, linewidth=0.8)
        axes.set(title=PAIRS[name], xlabel=source, ylabel=model)
    if has_curves:
        axes, angles = panels[-1], np.r_[0, result["angle"]] / math.pi
        for name, (path, colour) in CURVES.items():
            shared = result[[name, f"source_{name}"]].where(result[name].notnull())
            # The median, as a unit that is barely driven has a huge normalised response.
            for key, style, label in ((name, "-", path), (f"source_{name}", ":", None)):
                middle = shared[key].to_pandas().median()
                axes.plot(angles, np.r_[1, middle], style, color=colour, label=label)
        axes.plot([], [], ":", color=CONTROL, label=source)
        axes.set(title="Median curves", xlabel="angle / π", ylabel="normalised response")
        axes.legend()
    return figure
