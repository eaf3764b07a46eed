"""Maps and curves of how alike layers are."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repscope.errors import RepscopeError
from repscope.report.decode import with_interval
from repscope.report.style import CONTROL, new_figure, styled

TITLES = {"cka": "CKA", "rsa": "RSA", "procrustes": "Procrustes"}
MOST_WRITTEN = 8  # layers along a side of a map that has its numbers in it


def measures(result: xr.Dataset) -> list[str]:
    if not isinstance(result, xr.Dataset) or "layer_a" not in result.coords:
        raise RepscopeError("This needs a result of similarity.")
    return [name for name in TITLES if name in result]


@styled
def similarities(result: xr.Dataset) -> Figure:
    """Each measure for every pair of layers. Against one layer, a curve with its 95% interval."""
    return _panels([(TITLES[name], result, name) for name in measures(result)])


@styled
def factor_similarities(result: xr.Dataset) -> Figure:
    """The first measure, between each factor's level means."""
    if (name := f"factor_{measures(result)[0]}") not in result:
        raise RepscopeError("This needs a similarity on a design, with four levels of a factor.")
    title = TITLES[measures(result)[0]]
    terms = result["term"].data
    return _panels([(f"{title} of {term}", result.sel(term=term), name) for term in terms])


def _panels(panels: list[tuple[str, xr.Dataset, str]]) -> Figure:
    across = min(len(panels), 3)
    down = -(-len(panels) // across)
    figure = new_figure(3.3 * across + 0.8, 3.4 * down)
    for index, (title, own, name) in enumerate(panels):
        axes = figure.add_subplot(down, across, index + 1, title=title)
        own = own.expand_dims([axis for axis in ("layer_a", "layer_b") if axis not in own.dims])
        (_curve if min(own[name].shape) == 1 else _map)(axes, own, name)
    if images := [image for axes in figure.axes for image in axes.images]:
        figure.colorbar(images[0], ax=figure.axes, shrink=0.7)
    return figure


def _map(axes: Axes, own: xr.Dataset, name: str) -> None:
    values = own[name].transpose("layer_a", "layer_b").data
    axes.imshow(values, vmin=0, vmax=1, origin="lower", aspect="auto")
    _along(axes, own, "b")
    step = values.shape[0] // 25 + 1
    axes.set_yticks(range(0, len(values), step), own["layer_a"].data[::step])
    axes.set_ylabel(own["model_a"].item())
    for (row, column), value in np.ndenumerate(values) if max(values.shape) <= MOST_WRITTEN else ():
        colour = "white" if value < 0.6 else "black"
        axes.text(column, row, f"{value:z.2f}", ha="center", va="center", color=colour, size=7)


def _curve(axes: Axes, own: xr.Dataset, name: str) -> None:
    many, one = ("a", "b") if own.sizes["layer_b"] == 1 else ("b", "a")
    own = own.isel({f"layer_{one}": 0})
    with_interval(axes, np.arange(own.sizes[f"layer_{many}"]), own, name)
    if (halves := f"split_half_{name}_{one}") in own:
        axes.axhline(own[halves].item(), color=CONTROL, ls="--", lw=1, label="between its halves")
        axes.legend()
    _along(axes, own, many)
    axes.set(ylim=(min(axes.get_ylim()[0], 0), 1.02), xlim=(-0.5, own.sizes[f"layer_{many}"] - 0.5))
    axes.set_ylabel(f"with {own[f'model_{one}'].item()} {own[f'layer_{one}'].item()}")


def _along(axes: Axes, own: xr.Dataset, side: str) -> None:
    names = own[f"layer_{side}"].data
    step = len(names) // 16 + 1
    axes.set_xticks(
        range(0, len(names), step), names[::step], rotation=40, ha="right", rotation_mode="anchor"
    )
    axes.set_xlabel(own[f"model_{side}"].item())


def pair_table(result: xr.Dataset) -> pd.DataFrame:
    """The first measure with its interval, with a's layers as rows and b's as columns."""
    name = measures(result)[0]
    value, low, high = (
        result[name + end].to_pandas().map("{:z.2f}".format) for end in ("", "_low", "_high")
    )
    cells = (value + " (" + low + " to " + high + ")").where(value != "nan", "-")
    return cells.rename_axis(index=TITLES[name], columns=None).reset_index(allow_duplicates=True)
