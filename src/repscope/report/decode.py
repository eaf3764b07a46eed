"""What can be decoded across depth, beside the controls."""

import math

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repscope.errors import RepscopeError
from repscope.report.style import AS_TWIN, COLOURS, CONTROL, new_figure, styled


def _checked(result: xr.Dataset) -> xr.Dataset:
    if not isinstance(result, xr.Dataset) or "held_out" not in result:
        raise RepscopeError("This needs a result of decode.")
    result = result.expand_dims([name for name in ("layer", "term") if name not in result.dims])
    return result.sortby("depth") if result["depth"].dims else result


def with_interval(
    axes: Axes, places: np.ndarray, own: xr.Dataset, name: str, **style: object
) -> None:
    """A variable as a line, with bars from its ``_low`` to its ``_high``."""
    (line,) = axes.plot(places, own[name], marker="o", ms=4, **style)  # type: ignore[arg-type]
    axes.vlines(places, own[f"{name}_low"], own[f"{name}_high"], line.get_color(), lw=1)


@styled
def decoding(result: xr.Dataset) -> Figure:
    """Each factor's score across depth with its 95% interval, beside the controls and chance."""
    result = _checked(result)
    terms, layers = result["term"].data[result["held_out"].data != ""], result["layer"].data
    across, places = min(len(terms), 3), np.arange(len(layers))
    down = math.ceil(len(terms) / across)
    figure = new_figure(across * float(np.clip(0.4 * len(layers) + 1.2, 2.4, 4)) + 1.6, 3.1 * down)
    for index, term in enumerate(terms):
        axes, own = figure.add_subplot(down, across, index + 1), result.sel(term=term)
        with_interval(axes, places, own, "accuracy", color=COLOURS[0], label=own["model"].item())
        if "accuracy_shuffled" in own:
            twin = AS_TWIN | {"color": COLOURS[0], "label": "shuffled twin"}
            with_interval(axes, places + 0.08, own, "accuracy_shuffled", **twin)
        if "accuracy_pixels" in own:
            axes.axhline(own["accuracy_pixels"].item(), color=COLOURS[1], lw=1.2, label="pixels")
        axes.axhline(own["chance"].data[0], color=CONTROL, ls="--", lw=1, label="chance")
        axes.set_xticks(places, layers, rotation=40, ha="right", rotation_mode="anchor")
        is_class = own["kind"].item() == "category"
        axes.set(
            title=f"{term}, for new {_held_out(own['held_out'].item())}",
            ylabel="balanced accuracy" if is_class else "R\N{SUPERSCRIPT TWO}",
            xlim=(-0.5, len(layers) - 0.5),
            ylim=(max(min(axes.get_ylim()[0], -0.03), -1), 1.03),
        )
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    return figure


def _held_out(name: str) -> str:
    return name if name in ("stimuli", "trials") else f"levels of {name}"


def score_table(result: xr.Dataset) -> pd.DataFrame:
    """A column for each factor. A row for each layer and control, and for how it was tested."""
    result = _checked(result)

    def cells(own: xr.Dataset, name: str) -> list[str]:
        ends = zip(*(own[name + end].data for end in ("", "_low", "_high")), strict=True)
        return ["-" if np.isnan(x[0]) else "{:z.2f} ({:z.2f} to {:z.2f})".format(*x) for x in ends]

    names = result["layer"].data
    rows = {name: cells(result.sel(layer=name), "accuracy") for name in names}
    if "accuracy_shuffled" in result:
        best = result["accuracy_shuffled"].fillna(-np.inf).argmax("layer")
        rows["(shuffled, at best)"] = cells(result.isel(layer=best), "accuracy_shuffled")
    first = result.isel(layer=0)
    if "accuracy_pixels" in result:
        rows["(pixels)"] = cells(first, "accuracy_pixels")
    rows["(chance)"] = [f"{chance:.2f}".replace("nan", "-") for chance in first["chance"].data]
    rows["(score)"] = ["accuracy" if kind == "category" else "R2" for kind in first["kind"].data]
    if "levels" in result:
        rows["(levels)"] = list(first["levels"].data)
    rows["(held out)"] = [name or "cannot be tested" for name in first["held_out"].data]
    frame = pd.DataFrame.from_dict(rows, "index", columns=result["term"].data)
    return frame.rename_axis("layer").reset_index(allow_duplicates=True)
