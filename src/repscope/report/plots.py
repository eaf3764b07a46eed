"""Curves against angle, and measures against depth."""

import math

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repscope.inference.by_depth import Stage
from repscope.report.style import (
    COLOURS,
    CONTROL,
    INVARIANT,
    SELECTIVE,
    Results,
    by_depth,
    new_figure,
    styled,
)
from repscope.results.catalogue import MEASURED

MOST_LINES = 200
CURVES = (
    ("invariance_curve", "invariant path", INVARIANT, "o-"),
    ("selectivity_curve", "selective path", SELECTIVE, "s-"),
    ("random_curve", "random walk", CONTROL, ".-"),
)


def panel_grid(
    count: int, most_across: int, height: float, **shared: bool
) -> tuple[Figure, list[Axes]]:
    across = math.ceil(count / math.ceil(count / most_across))
    down = math.ceil(count / across)
    figure = new_figure(max(2.3 * across + 0.5, 5), height * down + 0.4)
    panels = list(figure.subplots(down, across, squeeze=False, **shared).flat)  # type: ignore[call-overload]
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def _models(results: list[xr.Dataset]) -> list[str]:
    return list(dict.fromkeys(result["model"].item() for result in results))


@styled
def curves(results: Results) -> Figure:
    """Response against angle, a panel for each result: thin for each unit, thick for the mean."""
    listed = by_depth(results, "invariance_curve")
    figure, panels = panel_grid(len(listed), 5, 2.5, sharey=True)
    is_units = "unit" in listed[0].coords
    for result, axes in zip(listed, panels, strict=True):
        angles = np.insert(result["angle"].data, 0, 0) / math.pi
        for variable, label, colour, marks in CURVES:
            lines = np.insert(result[variable].data[result["status"].data == "ok"], 0, 1, axis=1)
            if len(lines) and colour != CONTROL:
                axes.plot(angles, lines[:MOST_LINES].T, color=colour, lw=0.6, alpha=0.3)
            mean = lines.mean(0) if len(lines) else angles * np.nan
            axes.plot(angles, mean, marks, color=colour, ms=3.5, label=label)
        if is_units:
            fine = np.linspace(0, angles[-1])
            axes.plot(fine, np.cos(math.pi * fine), "k--", lw=1, label="linear unit (cosine)")
        model = f"{result['model'].item()}\n" if len(_models(listed)) > 1 else ""
        axes.set(title=model + result["layer"].item(), xlabel="angle / π")
    panels[0].set_ylabel("normalised response" if is_units else "fitness")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


@styled
def depth(results: Results) -> Figure:
    """Each measure across layers: every unit or reference, and the mean with its 95% interval.

    The band is the bounds of each mean.
    """
    listed = by_depth(results, "capacity")
    measures, models = MEASURED[listed[0].attrs["analysis"]].measures, _models(listed)
    names = [name for name in measures if all(name in result for result in listed)]
    figure, panels = panel_grid(len(names), 3, 2.9)
    for name, axes in zip(names, panels, strict=True):
        for index, model in enumerate(models):
            own = [result for result in listed if result["model"].item() == model]
            # One model's layers are evenly spaced. Several models share only relative depth.
            places = [float(r["depth"]) if models[1:] else i for i, r in enumerate(own)]
            stages = list(map(Stage, own))
            samples = [stage.values(name).to_numpy() for stage in stages]
            colour, width = COLOURS[index % len(COLOURS)], 0.015 if models[1:] else 0.15
            for place, values in zip(places, samples, strict=True):
                jitter = width * np.linspace(-1, 1, len(values) + 2)[1:-1]
                axes.plot(place + jitter, values, ".", color=colour, ms=3, alpha=0.35)
            means, *ends = np.transpose([stage.mean(name) for stage in stages])
            lows, highs = np.transpose([stage.bounds(name) for stage in stages])
            axes.fill_between(places, lows, highs, color=colour, alpha=0.15, lw=0)
            margins = abs(ends - means)
            axes.errorbar(places, means, margins, fmt="o-", color=colour, ms=4, label=model)
        axes.set_title(name.replace("_", " "))
        if models[1:]:
            axes.set_xlabel("relative depth")
        else:
            layers = [result["layer"].item() for result in listed]
            axes.set_xticks(
                range(len(layers)), layers, rotation=40, ha="right", rotation_mode="anchor"
            )
            axes.set_xlim(-0.5, len(layers) - 0.5)
    if models[1:]:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
