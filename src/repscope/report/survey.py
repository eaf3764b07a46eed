"""A survey's photographs, tolerances and tables."""

import io
import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from repscope.errors import RepscopeError, unknown
from repscope.report.pictures import EMPTY
from repscope.report.sheets import Sheet
from repscope.report.style import Results, looks_of, new_figure, styled
from repscope.report.survey_layers import LEAST_PATCH, layers, one_layer, patch_size
from repscope.results.tables import tolerance_columns

MOST_UNITS, SIDE = 24, 72
TABULATED = ("shift 4", "rotation 37", "scale 1.67", "mirror", "hue 180", "negative")
Units = Sequence[int | str] | None


def patches(
    result: xr.Dataset, units: Sequence[int], layer: str | None = None, end: str = "top"
) -> list[list[Image.Image]]:
    """For each unit, the parts of its "top" or "bottom" photographs that drove it, in order."""
    own = one_layer(result, layer).sel(unit=list(units))
    size = patch_size(own)
    ends = np.append(0, result["picture_end"].data)
    numbers = {name: number for number, name in enumerate(result["picture"].data)}

    @cache
    def picture(number: int) -> Image.Image:
        stored = result["picture_bytes"].data[ends[number] : ends[number + 1]]
        return Image.open(io.BytesIO(stored.tobytes())).convert("RGB")

    def patch(name: str, place: np.ndarray) -> Image.Image:
        whole = picture(numbers[name])
        if np.isnan(place).any():
            return whole
        # Moved inside the photograph, where it would pass the edge.
        room = np.subtract(whole.size[::-1], size).clip(0)
        (top, left), (height, width) = (
            np.clip(place - (size - 1) / 2, 0, room).round(),
            size.round(),
        )
        return whole.crop((left, top, left + width, top + height))

    rows = zip(own[f"{end}_source"].data, own[f"{end}_place"].data, strict=True)
    return [[patch(*x) for x in zip(*row, strict=True) if x[0] in numbers] for row in rows]


@styled
def top_patches(result: xr.Dataset, units: Units = None, layer: str | None = None) -> Figure:
    """The places that drive some units most, and the one that suppresses each most.

    By default 24 evenly spaced units that are not dead, of the deepest layer.
    """
    own = one_layer(result, layer)
    chosen, ranks = _chosen(own, units), min(own.sizes["rank"], 6)
    tops, bottoms = (patches(own, chosen, end=end) for end in ("top", "bottom"))
    across, width = min(2, len(chosen)), ranks + 1.45 + 1.15 * any(bottoms)
    sheet = Sheet(math.ceil(len(chosen) / across), across * width, top=0.4, cell=0.6)
    for column in range(across):
        sheet.text(-0.2, column * width + 1.4 + ranks / 2, "highest")
        sheet.text(-0.2, column * width + 2.05 + ranks, "lowest" * any(bottoms))
    for index, (unit, top, bottom) in enumerate(zip(chosen, tops, bottoms, strict=True)):
        (row, column), about = divmod(index, across), own.sel(unit=unit)
        label = [str(unit), about["unit_name"].item()[:13] if "unit_name" in own else ""]
        label += ["dead" if about["dead"] else ""]
        sheet.text(
            row + 0.5, column * width + 1.35, "\n".join(filter(None, label)), "right", size=7.5
        )
        for first, strip, count in [(1.4, top, ranks), (1.55 + ranks, bottom, 1)][
            : 1 + any(bottoms)
        ]:
            sheet.show_strip(
                row, column * width + first, [_tile(x) for x in [*strip, *[None] * count][:count]]
            )
    return sheet.figure


def _tile(patch: Image.Image | None) -> np.ndarray:
    if patch is None:
        return np.full((SIDE, SIDE, 3), EMPTY, np.uint8)
    way = Image.Resampling.NEAREST if patch.width < LEAST_PATCH else Image.Resampling.BICUBIC
    return np.asarray(patch.resize((SIDE, SIDE), way))


def _chosen(own: xr.Dataset, units: Units) -> list[int]:
    numbers = own["unit"].data.tolist()
    if units is None:
        living = own["unit"].data[~own["dead"].data].tolist() or numbers
        return living[:: max(len(living) // MOST_UNITS, 1)][:MOST_UNITS]
    names = own["unit_name"].data.tolist() if "unit_name" in own else numbers
    known = dict(zip(names, numbers, strict=True)) | dict(zip(numbers, numbers, strict=True))
    for unit in (unit for unit in units if unit not in known):
        raise unknown("unit", unit, map(str, known))
    return [known[unit] for unit in units]


@styled
def tolerances(results: Results) -> Figure:
    """The median unit's tolerance of each change across depth, and the middle half of the units.

    Several results, such as a model's and its shuffled twin's, share the panels.
    """
    listed = [results] if isinstance(results, xr.Dataset) else list(results)
    if not (listed := [each for each in listed if "tolerance" in each]):
        raise RepscopeError("This figure needs a survey that measured tolerances.")
    tables = [{x["layer"].item(): tolerance_columns(x) for x in layers(each)} for each in listed]
    depths = {x["layer"].item(): float(x["depth"]) for each in listed for x in layers(each)}
    names = sorted(depths, key=depths.__getitem__)
    changes = list(dict.fromkeys(c for own in tables for frame in own.values() for c in frame))
    across = min(len(changes), 6 if len(names) < 8 else 3)
    down = math.ceil(len(changes) / across)
    figure = new_figure(max(across * max(1.6, 0.2 * len(names)) + 0.6, 4), 1.55 * down + 1.3)
    panels = figure.subplots(down, across, squeeze=False).ravel()
    looks = looks_of(models := [each["model"].item() for each in listed])
    for index, (axes, change) in enumerate(zip(panels, changes, strict=False)):
        for k, own in enumerate(tables):
            held = [name for name in own if change in own[name]]
            quartiles = np.reshape(
                [own[x][change].quantile([0.25, 0.5, 0.75]) for x in held], (-1, 3)
            )
            places = np.array([names.index(x) for x in held]) + 0.1 * (k - (len(tables) - 1) / 2)
            axes.vlines(places, *quartiles.T[::2], color=looks[models[k]]["color"], lw=3, alpha=0.3)
            axes.plot(places, quartiles[:, 1], ms=3, lw=1.2, **looks[models[k]])
        labels = names if index + across >= len(changes) else [""] * len(names)
        axes.set_xticks(range(len(names)), labels, rotation=50, ha="right", rotation_mode="anchor")
        axes.axhline(0, color="#cccccc", lw=0.8, zorder=0)
        lowest = -1.05 if axes.get_ylim()[0] < -0.2 else -0.2
        axes.set(title=change, xlim=(-0.5, len(names) - 0.5), ylim=(lowest, 1.05))
    for axes in panels[len(changes) :]:
        axes.set_axis_off()
    figure.supylabel("tolerance", size=9)
    keys = [Line2D([], [], ms=3, **looks[model]) for model in models]
    figure.legend(keys, models, loc="outside upper left", ncols=4)
    return figure


def surveyed(result: xr.Dataset, units: Units = None) -> list[Figure]:
    """The deepest layer's patches, and unless `units` are chosen, the tolerances."""
    more = [tolerances(result)] if "tolerance" in result and units is None else []
    return [top_patches(result, units), *more]


def layer_table(result: xr.Dataset) -> pd.DataFrame:
    """A row for each layer: its dead units, and its median sparseness and tolerances."""
    rows = []
    for part in layers(result):
        row = {"layer": part["layer"].item(), "units": part.sizes["unit"]}
        # In a layer that can be negative, the few units that never were do not speak for it.
        live = part["sparseness"].to_series()[~part["dead"].to_numpy()]
        row["dead"] = int(part["dead"].sum())
        row["sparseness"] = live.median() if live.notna().mean() > 0.5 else np.nan
        medians = tolerance_columns(part).median() if "tolerance" in part else pd.Series()
        rows.append(row | dict(medians.filter(TABULATED) if len(medians) > 6 else medians))
    return pd.DataFrame(rows)
