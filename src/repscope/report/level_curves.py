"""Single units' mean responses at each level of each factor."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repscope.errors import RepscopeError, unknown
from repscope.report.factors import by_layer, factor_names
from repscope.report.style import COLOURS, new_figure, styled

MOST_UNITS, MOST_LABELS = 6, 12


@styled
def tuning_curves(
    result: xr.Dataset, units: Sequence[int | str] | None = None, layer: str | None = None
) -> Figure:
    """A column for each unit and a row for each factor. A recording's bars are standard errors.

    By default the deepest layer, and the six units whose curves vary most.
    """
    result = by_layer(result)
    if "tuning_curve" not in result:
        raise RepscopeError("This result has no tuning curves: measure fewer layers or levels.")
    if layer not in (None, *result["layer"].data):
        raise unknown("layer", layer, result["layer"].data)
    own = result.sel(layer=layer) if layer else result.isel(layer=-1)
    spread = pd.DataFrame(own["tuning_curve"].to_pandas()).std(axis=1).dropna()
    names = own["unit_name"].to_series() if "unit_name" in own else pd.Series("", spread.index)
    known = {name: n for n, name in names.items() if name} | {n: n for n in spread.index}
    for unit in (unit for unit in units or () if unit not in known):
        raise unknown("unit", unit, map(str, known))
    chosen = [known[unit] for unit in units] if units else spread.nlargest(MOST_UNITS).index
    factors = factor_names(result)
    figure = new_figure(1.75 * len(chosen) + 0.6, 1.7 * len(factors) + 0.3)
    panels = figure.subplots(len(factors), len(chosen), sharey="col", squeeze=False)
    for column, unit in zip(panels.T, chosen, strict=True):
        column[0].set_title(f"unit {unit} {names[unit][:14]}".strip())
        for k, (axes, factor) in enumerate(zip(column, factors, strict=True)):
            levels = own.sel(unit=unit).isel(level=own["level_factor"].data == factor)
            _curve(axes, levels, factor, COLOURS[k % len(COLOURS)])
    figure.supylabel(f"mean response in {own['layer'].item()}", size=9)
    return figure


def _curve(axes: Axes, own: xr.Dataset, factor: str, colour: str) -> None:
    """A line through levels that are numbers, and a dot for each of any others."""
    labels = own["level_label"].data
    numbers = pd.to_numeric(pd.Series(labels), errors="coerce").to_numpy()
    is_amount = bool(np.isfinite(numbers).all()) and factor != "style"
    order = np.argsort(numbers) if is_amount else np.arange(len(labels))
    own, places = own.isel(level=order), numbers[order] if is_amount else order
    style = "o-" if is_amount else "o"
    axes.errorbar(
        places,
        own["tuning_curve"],
        own.get("tuning_curve_error"),
        fmt=style,
        color=colour,
        ms=2.5,
        lw=1,
    )
    if is_amount and len(places) > 3 and places[0] > 0 and np.ptp(np.diff(np.log(places))) < 0.01:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
    if not is_amount:
        shown = [label[:10] for label in labels] if len(labels) <= MOST_LABELS else []
        axes.set_xticks(
            places[: len(shown)], shown, rotation=60, ha="right", rotation_mode="anchor"
        )
    axes.tick_params(labelsize=7)
    axes.set_xlabel(factor, size=8)
