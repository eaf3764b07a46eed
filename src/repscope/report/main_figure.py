"""One function that shows any result."""

import base64
import io
import logging
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image

from repscope import report
from repscope.errors import RepscopeError
from repscope.report.notebook import Plot
from repscope.report.style import Results, by_depth
from repscope.report.units import chosen_units
from repscope.results.catalogue import ANALYSES, MEASURED

DPI = 150
MOST_STACKED = 12


def figure(results: Results, units: Sequence[int | str] | int | str | None = None) -> Figure:
    """The main figure of a result, or of a list of them.

    One layer's search shows its stimuli, for `units` or the first few. Several layers or models of
    `tuning`, `population` and `factors` show their measures across depth, and checkpoints across
    steps. Other results' figures are put one above another.
    """
    # A profile is a list of its tuning results, with the others beside it.
    if hasattr(results, "findings") and units is None:
        found = results.results  # type: ignore[union-attr]
        drawn = report.across_steps(found) or report.beside_twins(found)
        return _stacked(list(filter(None, [drawn, report.across_depth(found)])))
    is_many = isinstance(results, Iterable) and not isinstance(results, xr.Dataset)
    listed: list[Any] = list(results) if is_many else [results]
    if not listed or not all(isinstance(r, xr.Dataset) and "analysis" in r.attrs for r in listed):
        raise RepscopeError("figure draws a repscope result, or a list of them.")
    # A unit or a reference that was selected alone has lost its dimension.
    items = ("unit", "reference")
    listed = [
        r.expand_dims([n for n in items if n in r.coords and n not in r.dims]) for r in listed
    ]
    # A concatenation of searches holds several layers or models.
    parts = [part for r in listed for part in (by_depth(r) if "window" in r else [r])]
    if units is not None:
        chosen = np.atleast_1d(np.array(units, object)).tolist()
        return _stacked([_of_one(part, chosen) for part in parts])
    figures: list[Figure | None] = []
    if len(parts) > 1:
        measured = [p for p in parts if p.attrs["analysis"] in (*MEASURED, "factors")]
        parts = [part for part in parts if not any(part is other for other in measured)]
        if over_steps := report.across_steps(measured):
            figures = [over_steps]
        else:
            figures = [report.across_depth(measured), report.shares_across_depth(measured)]
    if len(parts) > MOST_STACKED:
        raise RepscopeError(f"Draw at most {MOST_STACKED} such results at once, not {len(parts)}.")
    return _stacked([*filter(None, figures), *map(_of_one, parts)])


def as_html(result: Results) -> str:
    """A result's figure for a notebook, or nothing for a part of a result that has none."""
    try:
        png = figure(result)._repr_png_()  # type: ignore[attr-defined]
    except Exception:  # a user's selection may lack any variable or dimension
        logging.getLogger(__name__).debug("This dataset has no figure.", exc_info=True)
        return ""
    return f'<img alt="Figure" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def _of_one(result: xr.Dataset, units: list[int | str] | None = None) -> Figure:
    if (analysis := ANALYSES.get(result.attrs["analysis"])) is None or not analysis.figure:
        raise RepscopeError(f"There is no figure for a result of {result.attrs['analysis']}.")
    draw = attrgetter(analysis.figure)(report)
    if analysis.centre == "optimal":
        chosen = chosen_units(result, units, result.sizes["unit"], only_ok=False)
        return (draw if (chosen["status"] == "ok").any() else report.gallery)(result, units)
    if analysis.centre == "picture":
        return draw(result, units)
    if units is not None and "share" in result:
        return report.tuning_curves(result, units)
    if units is not None and "top_source" not in result:
        raise RepscopeError("units= is for results that have units.")
    drawn = draw(result) if units is None else draw(result, units)
    return _stacked(drawn) if isinstance(drawn, list) else drawn


def _stacked(figures: list[Figure]) -> Figure:
    """Several figures as pictures, one above another. One alone stays as it is."""
    if not figures:
        raise RepscopeError("These results hold nothing to draw.")
    if len(figures) == 1:
        return figures[0]
    sizes = np.array([each.get_size_inches() for each in figures])
    width, height = sizes[:, 0].max(), sizes[:, 1].sum()
    whole = Plot(figsize=(width, height))
    for each, size, below in zip(figures, sizes, height - sizes[:, 1].cumsum(), strict=True):
        buffer = io.BytesIO()
        each.savefig(buffer, format="png", dpi=DPI)
        axes = whole.add_axes((0, below / height, size[0] / width, size[1] / height))
        axes.imshow(Image.open(buffer), aspect="auto")
        axes.set_axis_off()
    return whole
