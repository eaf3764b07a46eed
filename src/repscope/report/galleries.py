"""Each unit's picture or optimum, beside the photographs that drive it most."""

import math
from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from repscope.report.pictures import EMPTY, as_bytes, top_photographs, unit_label, visible_part
from repscope.report.sheets import Sheet, picture
from repscope.report.style import styled
from repscope.report.units import chosen_units
from repscope.results.stimuli import departures

MOST = 64
BESIDE = 0.9  # from a unit's picture to its photographs, in cells


@styled
def gallery(result: xr.Dataset, units: Sequence[int | str] | None = None) -> Figure:
    """The optimal stimuli of `units`, by default the first 64, each at full contrast."""
    result = chosen_units(result, units, MOST, "optimal", only_ok=False)
    whole, images = (slice(None), slice(None)), departures(result, "optimal")
    return _sheet(result, [(picture(image, result), whole) for image in images])


@styled
def unit_pictures(result: xr.Dataset, units: Sequence[int | str] | None = None) -> Figure:
    """The pictures of `units`, by default the first 64, each cut to the part that matters."""
    result, cells = chosen_units(result, units, MOST, "picture", only_ok=False), []
    for image, opacity in zip(result["picture"].data, result["opacity"].data, strict=True):
        box = visible_part(np.nan_to_num(opacity))  # which pads a concatenation
        cells.append((as_bytes(image[:, *box]), box))
    return _sheet(result, cells)


def _sheet(result: xr.Dataset, cells: list[tuple[np.ndarray, tuple[slice, slice]]]) -> Figure:
    """From each unit's image, and the box of its window that this shows."""
    tops = [top_photographs(result.isel(unit=[row]), box) for row, (_, box) in enumerate(cells)]
    width = 1 if all(top is None for top in tops) else 2
    # A large field needs room, or what it shows cannot be made out.
    cell = 1.7 if result.sizes["x"] > 128 else 1.1
    across = min(len(cells), round(10 / cell / width))
    sheet = Sheet(math.ceil(len(cells) / across), across * width, captions=True, cell=cell)
    for index, ((image, _), top) in enumerate(zip(cells, tops, strict=True)):
        own, (row, place) = result.isel(unit=[index]), divmod(index, across)
        status, column = own["status"].item(), place * width
        # What a silent unit's search ended on means nothing.
        sheet.show(row, column, np.full(image.shape, 0.5) if status == "silent" else image)
        if width > 1:
            sheet.show(
                row, column + BESIDE, np.full(image.shape, EMPTY / 255) if top is None else top
            )
        caption = unit_label(own, round(15 * cell * width)) + (
            "" if status == "ok" else f" {status}"
        )
        sheet.caption(row, column + (1 + (width - 1) * BESIDE) / 2, caption)
    return sheet.figure
