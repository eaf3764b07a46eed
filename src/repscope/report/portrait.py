"""All that is known of a unit, on one row."""

import math
from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from repscope.report import pictures
from repscope.report.plots import CURVES
from repscope.report.sheets import picture
from repscope.report.style import CONTROL, TRANSFORMATION_STYLES, new_figure, styled
from repscope.report.units import chosen_units
from repscope.results.stimuli import departures


@styled
def portraits(result: xr.Dataset, units: Sequence[int] | None = None) -> Figure:
    """A row for each of `units`, by default the first 4.

    It has the optimum, its best natural patches, the response along both paths and each
    transformation, and how much of the invariant set each transformation explains.
    """
    result = chosen_units(result, units, 4, "invariance_curve")
    widths = {"optimal": 2.0, "natural_top": 2.0, "invariance_curve": 3.8, "explained": 2.4}
    widths = {name: width for name, width in widths.items() if name in result}
    count = result.sizes["unit"]
    figure = new_figure(sum(widths.values()) + 0.6, 2.4 * count + 0.6)
    grid = figure.subplots(count, len(widths), squeeze=False, width_ratios=list(widths.values()))
    for row, line in enumerate(grid):
        panels, own = dict(zip(widths, line, strict=True)), result.isel(unit=[row])
        _stimuli(panels, own)
        _diagram(panels["invariance_curve"], own.isel(unit=0))
        if "explained" in panels:
            _explained(panels["explained"], own.isel(unit=0))
    keys = {
        label: handle
        for axes in grid.flat
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=len(widths) + 2)
    return figure


def _stimuli(panels: dict[str, Axes], own: xr.Dataset) -> None:
    (optimum,) = departures(own, "optimal")
    part = optimum[..., *(box := pictures.focus(optimum))]
    size, whole = (" \N{MULTIPLICATION SIGN} ".join(map(str, x.shape[1:])) for x in (part, optimum))
    views = {"optimal": (picture(part, own), pictures.unit_label(own, 28))}
    if (photographs := pictures.top_photographs(own, box)) is not None:
        views["natural_top"] = (photographs, "best natural patches")
    elif "natural_top" in panels:
        panels["natural_top"].set_axis_off()
    for variable, (image, title) in views.items():
        panels[variable].imshow(image, aspect="auto")
        shape = float(np.clip(image.shape[0] / image.shape[1], 0.2, 5))
        panels[variable].set(title=title, xticks=[], yticks=[], frame_on=False, box_aspect=shape)
    panels["optimal"].set_xlabel(size if size == whole else f"{size} of {whole}")


def _diagram(axes: Axes, unit: xr.Dataset) -> None:
    angles = np.insert(unit["angle"].data, 0, 0) / math.pi
    lines = {variable: np.insert(unit[variable].data, 0, 1) for variable, *_ in CURVES}
    axes.fill_between(angles, lines["invariance_curve"], lines["selectivity_curve"], color="0.95")
    for variable, label, colour, marks in CURVES:
        axes.plot(angles, lines[variable], marks, color=colour, ms=3.5, label=label, zorder=3)
    for name, (colour, marker) in TRANSFORMATION_STYLES.items() if "explained" in unit else ():
        own = unit.sel(transformation=name)
        turns = own["transformation_angle"].data / math.pi
        responses = own["transformation_response"].data
        if np.isnan(responses).all():
            continue
        axes.plot(turns, responses, marker, color=colour, ms=3, label=name)
        # Each sign of the amount is one way out of the optimum. A mirror is a jump.
        amounts = own["transformation_amount"].data
        for sign in () if name == "mirror" else (1, -1):
            way = [level for level in np.argsort(np.abs(amounts)) if sign * amounts[level] > 0]
            axes.plot([0, *turns[way]], [1, *responses[way]], color=colour, lw=0.8)
    fine = np.linspace(0, min(axes.get_xlim()[1], 1))
    axes.plot(fine, np.cos(math.pi * fine), "k--", lw=1, label="linear unit (cosine)", scaley=False)
    axes.set(xlabel="angle / π", ylabel="normalised response")


def _explained(axes: Axes, unit: xr.Dataset) -> None:
    shares = unit["explained"].to_series().dropna()
    colours = [TRANSFORMATION_STYLES[name][0] for name in shares.index]
    widths = [*shares, 1 - float(unit["unexplained"]), float(unit["explained_chance"])]
    bars = axes.barh(
        [*shares.index, "together", "by chance"], widths, color=[*colours, "k", CONTROL]
    )
    axes.bar_label(bars, [f"{width:.1%}" for width in widths], padding=2)
    axes.set(xlim=(0, 1.25), xticks=[0, 0.5, 1], xlabel="of the invariant set explained")
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1))
