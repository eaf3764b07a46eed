"""report.html: one page with no outside files, drawn from a folder of results."""

import base64
import io
import json
import os
import re
from collections import defaultdict
from pathlib import Path

import pandas as pd
import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from repscope import report, results
from repscope.errors import RepscopeError, unknown
from repscope.measures import MEASURES
from repscope.report.style import by_depth
from repscope.report.summaries import layer_means

# Each analysis's heading, in the page's order. Its section is templates/ANALYSIS.html, which gets
# `results`, the figure functions as `draw`, and `show` and `tabulate` to put them on the page.
SECTIONS = {
    "tsai_cox": "Tsai & Cox (2016)",
    "aubry_russell": "Aubry & Russell (2015)",
    "tuning": "Units",
    "optimal": "Optimal stimuli",
    "population": "Populations",
    "factors": "Scene factors",
    "neighbors": "Nearest views",
    "faces": "Face pair matching",
    "compare": "Comparisons",
    "correlate": "Correlations",
}
FORMATS = ("pdf", "svg", "png")
DPI = 150


def write_report(folder: str | os.PathLike[str], figures: str | None = None) -> Path:
    """Draw report.html from the results in a folder, and return its path.

    With `figures` ("pdf", "svg" or "png"), each figure is also saved in the subfolder figures/.
    """
    if figures not in (None, *FORMATS):
        raise unknown("figure format", figures, FORMATS)
    root = Path(folder)
    stored = {f.name: results.open(f) for f in sorted(root.glob("*.nc")) if f.name[0] != "."}
    if not stored:
        raise RepscopeError(f"There are no stored results (.nc files) in {root}.")
    by_analysis: dict[str, list[xr.Dataset]] = defaultdict(list)
    for result in stored.values():
        by_analysis[result.attrs["analysis"]].append(result)

    def show(figure: Figure, name: str, caption: str = "") -> Markup:
        """A figure in the page. `name` is its text alternative, and names its file."""
        if figures:
            stem = re.sub(r"[^\w.#]+", "-", name.lower()).strip("-")[-200:]
            with results.atomic(root / "figures" / f"{stem}.{figures}") as draft:
                figure.savefig(draft, dpi=2 * DPI)
        return _embedded(figure, name, caption)

    environment = Environment(
        loader=PackageLoader("repscope.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        draw=report, show=show, tabulate=_tabulated, settings=results.settings, table=results.table,
        by_depth=by_depth, layer_means=layer_means, MEASURES=MEASURES,
        read=lambda name: results.open(root / f"{name}.nc"),
    )  # fmt: skip
    labels = (result["model"] for result in stored.values() if "model" in result.coords)
    html = environment.get_template("page.html").render(
        models=list(dict.fromkeys(name for label in labels for name in label.data.flat)),
        sections=[(a, title, by_analysis[a]) for a, title in SECTIONS.items() if a in by_analysis],
        provenance={name: _provenance(result) for name, result in stored.items()},
    )
    with results.atomic(root / "report.html") as draft:
        draft.write_text(html, encoding="utf-8")
    return root / "report.html"


def _embedded(figure: Figure, name: str, caption: str) -> Markup:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="webp", dpi=DPI, pil_kwargs={"quality": 90, "method": 1})
    width, height = (figure.get_size_inches() * 125).round().astype(int)
    return Markup(
        '<figure><img src="data:image/webp;base64,{}" alt="{}" width="{}" height="{}">'
        "<figcaption>{}</figcaption></figure>"
    ).format(base64.b64encode(buffer.getvalue()).decode(), name, width, height, caption)


def _tabulated(frame: pd.DataFrame) -> Markup:
    named = frame.rename(columns=lambda name: str(name).replace("_", " "))
    html = named.to_html(index=False, border=0, na_rep="-", float_format="{:.3f}".format)
    return Markup('<div class="wide" tabindex="0">{}</div>').format(Markup(html))


def _provenance(result: xr.Dataset) -> dict[str, str]:
    """A result's settings and attributes, each as one line."""
    attributes = {name: value for name, value in result.attrs.items() if name != "settings"}
    lines = {
        name: value
        if isinstance(value, str)
        else json.dumps(value, default=str, ensure_ascii=False)
        for name, value in (results.settings(result) | attributes).items()
    }
    return {name: line if len(line) < 600 else f"{line[:600]} ..." for name, line in lines.items()}
