"""Figures made of the scenes themselves: embeddings, neighbours and contact sheets."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from repscope.errors import RepscopeError, unknown
from repscope.report.factors import by_layer, factor_names
from repscope.report.sheets import Sheet
from repscope.report.style import new_figure, styled
from repscope.results import settings, table

MOST_LAYERS = 6
_CANVAS = 640  # pixels across a panel


@styled
def embeddings(
    result: xr.Dataset,
    factor: str | None = None,
    layers: Sequence[str] | None = None,
    components: tuple[int, int] = (1, 2),
) -> Figure:
    """A factor's levels on two of its first three principal components, each drawn as its picture.

    By default the first factor, in up to six evenly spaced layers.
    """
    result = by_layer(result)
    factor = factor_names(result)[0] if factor is None else factor
    if factor not in factor_names(result):
        raise unknown("factor", factor, factor_names(result))
    if len(components) != 2 or len({1, 2, 3} - set(components)) != 1:
        raise RepscopeError(f"components must be two of 1, 2 and 3, not {components!r}.")
    # The one that is left decides which picture lies on top.
    axis_order = np.array([*components, 6 - sum(components)]) - 1
    names = list(result["layer"].data)
    if layers is None:
        places = np.linspace(0, len(names) - 1, min(len(names), MOST_LAYERS))
        layers = [names[round(place)] for place in places]
    for layer in layers:
        if layer not in names:
            raise unknown("layer", layer, names)
    shown = (result["level_factor"].data == factor) & (result["level_images"].data > 0)
    own = result.isel(level=shown).sel(term=factor)
    # Levels that are numbers have an order, which a line can follow.
    numbers = pd.to_numeric(pd.Series(own["level_label"].data), errors="coerce")
    order = numbers.argsort().to_numpy() if numbers.notna().all() and factor != "style" else None

    across = math.ceil(len(layers) / math.ceil(len(layers) / 3))
    down = math.ceil(len(layers) / across)
    figure = new_figure(3.3 * across, 3.65 * down)
    for index, layer in enumerate(layers):
        axes = figure.add_subplot(down, across, index + 1)
        axes.set(title=layer, xticks=[], yticks=[], xlim=(0, 1), ylim=(0, 1), aspect="equal")
        found = own.sel(layer=layer).isel(component=axis_order)
        if not found["dimension"] > 0:
            reason = "no variance of its own" if found["dimension"] == 0 else "no more than chance"
            axes.text(0.5, 0.5, reason, ha="center")
            continue
        held = zip(components, found["component_share"].data, strict=False)
        x, y = (f"component {number}: {share:.0%}" for number, share in held)
        axes.set(xlabel=x, ylabel=y)
        _scatter(axes, found["embedding"].data, found["thumbnail"].data, order)
    return figure


def _scatter(
    axes: Axes, points: np.ndarray, pictures: np.ndarray, order: np.ndarray | None
) -> None:
    """Paste the pictures on one canvas, with both axes on one scale."""
    side = round(_CANVAS * np.clip(0.62 / math.sqrt(len(points)), 0.02, 0.14))
    plane = points[:, :2] - (points[:, :2].max(axis=0) + points[:, :2].min(axis=0)) / 2
    plane = 0.5 + plane / (np.ptp(plane, axis=0).max() or 1) * (0.97 - side / _CANVAS)
    canvas = Image.new("RGBA", (_CANVAS, _CANVAS))
    for level in np.argsort(points[:, 2]):
        picture = Image.fromarray(pictures[level]).resize((side, side), Image.Resampling.LANCZOS)
        if side > 16:
            picture = ImageOps.expand(picture, 1, "#bbbbbb")
        x, y = plane[level] * _CANVAS
        canvas.paste(
            picture, (round(x - picture.width / 2), round(_CANVAS - y - picture.width / 2))
        )
    if order is not None:
        axes.plot(*plane[order].T, color="#999999", lw=0.8, zorder=0)
    axes.imshow(canvas, extent=(0, 1, 0, 1), zorder=1)


@styled
def nearest(result: xr.Dataset, most: int = 12) -> Figure:
    """Up to `most` evenly spaced photographs, each beside its nearest views."""
    if "similarity" not in result:
        raise RepscopeError("This figure needs a result of neighbors.")
    count = min(result.sizes["pictured"], most)
    result = result.isel(pictured=np.arange(count) * result.sizes["pictured"] // count)
    factors = [name for name in result if name not in ("similarity", "thumbnail")]
    rows = []
    for photo, pictures in zip(result["pictured"].data, result["thumbnail"].data, strict=True):
        levels = np.column_stack([result[name].data[photo] for name in factors])
        captions = [[result["photo"].data[photo]], *levels.tolist()]
        rows.append(list(zip(pictures, captions, strict=False)))
    heads = ["photograph", "nearest", *map(str, range(2, result.sizes["column"]))]
    return contact_sheet(rows, heads)


def nearest_table(result: xr.Dataset) -> pd.DataFrame:
    """Each photograph's nearest view."""
    rows = table(result.isel(rank=[0]))
    return rows.drop(columns=["model", "rank"]).rename(
        columns={"similarity": settings(result)["metric"]}
    )


@styled
def contact_sheet(
    rows: Sequence[Sequence[tuple[np.ndarray, Sequence[str]]]], heads: Sequence[str] = ()
) -> Figure:
    """Rows of pictures, each above its lines of text, under optional column heads."""
    lines = max(len(texts) for row in rows for _, texts in row)
    pitch = 1 + 0.13 * lines
    sheet = Sheet(len(rows) * pitch, max(map(len, rows)), top=0.25 * bool(heads))  # type: ignore[arg-type]
    sheet.label_columns(heads)
    for index, row in enumerate(rows):
        for column, (picture, texts) in enumerate(row):
            sheet.show(index * pitch, column, picture)  # type: ignore[arg-type]
            for line, text in enumerate(texts):
                short = text if len(text) <= 17 else f"\N{HORIZONTAL ELLIPSIS}{text[-16:]}"
                sheet.text(index * pitch + 1.02 + 0.13 * line, column + 0.5, short, size=6.5)
    return sheet.figure
