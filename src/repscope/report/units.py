"""Pictures of units' stimuli."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from repscope.errors import RepscopeError
from repscope.models.class_names import named
from repscope.report.pictures import DIRECTIONS, contrast_of, main_directions, unit_label
from repscope.report.sheets import Sheet, picture
from repscope.report.style import INVARIANT, SELECTIVE, by_depth, styled
from repscope.results.stimuli import departures
from repscope.results.tables import unit_names


def chosen_units(
    result: xr.Dataset,
    units: Sequence[int | str] | None,
    most: int,
    *variables: str,
    only_ok: bool = True,
) -> xr.Dataset:
    """The named units, or the first few."""
    (result,) = by_depth(result, *variables)
    if units is not None:
        names = unit_names(result)
        units = [units] if isinstance(units, str) else units
        units = [named(unit, names) if names and isinstance(unit, str) else unit for unit in units]
        if missing := set(units) - set(result["unit"].to_numpy().tolist()):
            raise RepscopeError(f"This result has no unit {min(missing, key=str)}.")
        result = result.sel(unit=list(units))
    rows = np.flatnonzero((result["status"] == "ok") | (not only_ok))
    if not len(rows):
        raise RepscopeError("None of these units has paths: all are silent or unconverged.")
    return result.isel(unit=rows[:most] if units is None else rows)


def row_label(result: xr.Dataset, row: int) -> str:
    """In lines short enough for a sheet's margin."""
    return textwrap.fill(unit_label(result.isel(unit=row)), 10)


def angle_labels(angles: np.ndarray) -> list[str]:
    return [f"{angle / math.pi:.3g}π" for angle in angles]


@styled
def paths(result: xr.Dataset, units: Sequence[int] | None = None) -> Figure:
    """Both paths of `units`, by default the first 8, leaving the optimum in the middle."""
    result = chosen_units(result, units, 8, "invariant_path")
    count, middle = result.sizes["unit"], result.sizes["angle"]
    sheet = Sheet(count, 2 * middle + 1.9, left=0.8, top=0.5)
    labels = angle_labels(result["angle"].data)
    sheet.label_columns([*labels[::-1], "optimal", *labels])
    contrasts = []
    for row, optimum in enumerate(departures(result, "optimal")):
        contrasts.append(contrast_of(optimum))
        sheet.label_row(row, row_label(result, row))
        sheet.show(row, middle, picture(optimum, result), response=1)
    sides = (
        ("invariant_path", "invariance_curve", 1, "invariant path →", INVARIANT),
        ("selective_path", "selectivity_curve", -1, "← selective path", SELECTIVE),
    )
    for variable, curve, side, title, colour in sides:
        sheet.text(
            -0.36, middle + 0.5 + side * (middle + 1) / 2, title, color=colour, weight="bold"
        )
        for row, path in enumerate(departures(result, variable)):
            for step, stimulus in enumerate(path):
                image = picture(stimulus, result, contrasts[row])
                sheet.show(
                    row, middle + side * (step + 1), image, response=result[curve].data[row, step]
                )
    sheet.colour_bar(2 * middle + 1, "response")
    return sheet.figure


@styled
def subspace(result: xr.Dataset, units: Sequence[int] | None = None) -> Figure:
    """The main directions in which each unit's invariant stimuli leave its optimum.

    Each is captioned with its share of the squared distance from the optimum's line.
    """
    result = chosen_units(result, units, 8, "invariant_set")
    sheet = Sheet(result.sizes["unit"], DIRECTIONS + 1, left=0.8, top=0.25, captions=True)
    sheet.label_columns(["optimal", *(f"direction {n + 1}" for n in range(DIRECTIONS))])
    rows = zip(departures(result, "optimal"), departures(result, "invariant_set"), strict=True)
    for row, (optimum, stimuli) in enumerate(rows):
        sheet.label_row(row, row_label(result, row))
        sheet.show(row, 0, picture(optimum, result))
        for rank, (direction, share) in enumerate(main_directions(optimum, stimuli), 1):
            sheet.show(row, rank, picture(direction, result), f"{share:.0%}")
    return sheet.figure
