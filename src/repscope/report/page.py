"""report.html: one page with no outside files, drawn from a folder of results."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from repscope import report, results
from repscope.errors import RepscopeError, unknown
from repscope.measures import TRANSFORMATIONS
from repscope.report import explorer, markup, style
from repscope.report.provenance import provenance
from repscope.report.summaries import layer_means
from repscope.results import omissions
from repscope.results.catalogue import ANALYSES, MEASURED
from repscope.results.folders import from_usable, results_in
from repscope.results.ownership import write_own

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from repscope.report.findings import Finding

# Each analysis's template gets `results`, the figure functions as `draw`, and `show` and `tabulate`
# to put them on the page. These have a browser of their units or references.
EXPLORED = ("tuning", "optimal", "population")
FORMATS = ("pdf", "svg", "png")
# The bytes of searches' pictures in a page of up to that many results: one model's profile.
ALLOWANCE, PROFILE_FILES = 15e6, 16
LEAST_ALLOWANCE, MOST_ALLOWANCE = 0.4e6, 8e6


def write_report(folder: str | os.PathLike[str], figures: str | None = None) -> Path:
    """Draw report.html from the results in a folder, and return its path.

    With `figures` ("pdf", "svg" or "png"), each figure is also saved in the subfolder figures/.
    """
    if figures not in (None, *FORMATS):
        raise unknown("figure format", figures, FORMATS)
    root = Path(folder).expanduser()
    if not (files := list(results_in(root))):
        raise RepscopeError(f"There are no stored results (.nc files) in {root}.")

    def drawn(files: Sequence[Path]) -> str:
        page = _Page(root, figures)
        for file, allowance in zip(files, _allowances(files), strict=True):
            page.add(file, allowance)
        return page.html()

    return write_own(root / "report.html", from_usable(files, drawn).encode(), _is_unlisted_page)


def _is_unlisted_page(content: bytes) -> bool:
    """Whether it is a report of a version that kept no list of its files."""
    return b'"kicker">repscope report<' in content and b'name="generator"' not in content


def _allowances(files: Sequence[Path]) -> list[float]:
    """Each result's bytes of pictures: more for a large one, and more in all for several models."""
    weights = [math.sqrt(file.stat().st_size + 1) for file in files]
    each = ALLOWANCE * math.sqrt(max(len(files) / PROFILE_FILES, 1)) / sum(weights)
    return [min(max(each * weight, LEAST_ALLOWANCE), MOST_ALLOWANCE) for weight in weights]


class _Page:
    """Takes results one at a time, and keeps a search's stimuli only as pictures."""

    def __init__(self, root: Path, figures: str | None) -> None:
        self._root, self._figures = root, figures
        self._stored: dict[str, xr.Dataset] = {}
        self._layers: dict[str, list[tuple[Any, dict[str, Any]]]] = defaultdict(list)

    def add(self, file: Path, allowance: float) -> None:
        result = results.open(file)
        if (analysis := result.attrs["analysis"]) in EXPLORED:
            parts = style.by_depth(result)
            for part in parts:
                data = explorer.layer_data(part, allowance / len(parts)) | {"file": file.name}
                self._layers[analysis].append((style.place_in_order(part), data))
                if self._figures:
                    self._save_all(report.publication.of_layer(part))
            result = _without_stimuli(result, ("stimulus", "inversion") if self._figures else ())
        elif analysis == "factors" and self._figures:
            self._save_all(report.publication.of_scenes(result))
        self._stored[file.name] = result

    def html(self) -> str:
        by_analysis: dict[str, list[xr.Dataset]] = defaultdict(list)
        for result in self._stored.values():
            by_analysis[result.attrs["analysis"]].append(result)
        sections = [(a, ANALYSES[a].title, by_analysis[a]) for a in ANALYSES if a in by_analysis]
        if self._figures:
            across = report.publication.across_layers
            self._save_all(across(by_analysis["tuning"], by_analysis["population"]))
        layers = {
            analysis: [data for _, data in sorted(listed, key=lambda pair: pair[0])]
            for analysis, listed in self._layers.items()
        }
        for data in (*layers.get("tuning", ()), *layers.get("optimal", ())):
            data["scenes"] = explorer.scene_shares(data, by_analysis["factors"])
        kinds = ("model", "model_a", "model_b")
        labels = (x[kind] for x in self._stored.values() for kind in kinds if kind in x.coords)
        return (
            self._environment()
            .get_template("page.html")
            .render(
                models=list(dict.fromkeys(name for label in labels for name in label.data.flat)),
                everything=list(self._stored.values()),
                findings=self._findings([analysis for analysis, _, _ in sections]),
                sections=sections,
                layers=layers,
                made=provenance(self._stored),
            )
        )

    def _findings(self, analyses: Collection[str]) -> list[Finding]:
        if not any(analysis in analyses for analysis in (*MEASURED, "factors")):
            return []
        from repscope.report.findings import not_measured, summary  # slow to import

        return summary(self._stored.values()) + not_measured(omissions.read(self._root).values())

    def _environment(self) -> Environment:
        loader = PackageLoader("repscope.report")
        environment = Environment(
            loader=loader,
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        environment.globals.update(
            draw=report, show=self._show, tabulate=markup.tabulated, settings=results.settings,
            table=results.table, by_depth=style.by_depth, layer_means=layer_means,
            embedding_data=explorer.embedding_data, kind_data=explorer.kind_data, style=style,
            TRANSFORMATIONS=TRANSFORMATIONS, ANALYSES=ANALYSES,
            read=lambda name: results.open(self._root / f"{name}.nc"),
            verbatim=lambda name: Markup(loader.get_source(environment, name)[0]),
        )  # fmt: skip
        return environment

    def _show(self, figure: Figure | None, name: str, caption: str = "") -> Markup:
        """A figure in the page. `name` is its text alternative, and names its file."""
        if figure is None:
            return Markup()
        if self._figures:
            self._save_all([(figure, name)])
        return markup.embedded(figure, name, caption)

    def _save_all(self, named: Iterable[tuple[Figure, str]]) -> None:
        for figure, name in named:
            stem = re.sub(r"[^\w.#]+", "-", name.lower()).strip("-")[-200:]
            content = markup.file_of(figure, str(self._figures), 2 * markup.DPI)
            write_own(self._root / "figures" / f"{stem}.{self._figures}", content)


def _without_stimuli(result: xr.Dataset, kept: Collection[str]) -> xr.Dataset:
    stimuli = [name for name, array in result.items() if {"y", "x"} <= set(array.dims)]
    return result.drop_vars([name for name in stimuli if name not in kept])
