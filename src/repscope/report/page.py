"""report.html: one page with no outside files, drawn from a folder of results."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from repscope import report, results
from repscope.errors import RepscopeError, unknown
from repscope.measures import TRANSFORMATIONS
from repscope.report import contents, explorer, markup, style
from repscope.report.provenance import provenance
from repscope.report.summaries import layer_means
from repscope.results import omissions
from repscope.results.catalogue import ANALYSES, MEASURED
from repscope.results.folders import from_usable, results_in
from repscope.results.ownership import write_own

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from repscope.report.findings import Finding

FORMATS = ("pdf", "svg", "png")
SUMMARISED = (*MEASURED, "survey", "factors", "decode", "similarity")


def write_report(folder: str | os.PathLike[str], figures: str | None = None) -> Path:
    """Draw report.html from the results in a folder, and return its path.

    With `figures` ("pdf", "svg" or "png"), each figure is also saved in the subfolder figures/.
    """
    return Report(folder, figures).write()


class Report:
    """A folder's page. Writing it again draws only the sections whose results have changed.

    Each analysis's template gets its `results` and their `twins`, the figure functions as `draw`,
    and `show` and `tabulate` to put them on the page.
    """

    def __init__(self, folder: str | os.PathLike[str], figures: str | None = None) -> None:
        if figures not in (None, *FORMATS):
            raise unknown("figure format", figures, FORMATS)
        self._root, self._figures = Path(folder).expanduser(), figures
        self._with_inversions: list[xr.Dataset] = []
        self._made: dict[Hashable, tuple[Any, Any]] = {}

    def write(self) -> Path:
        if not (numbers := results_in(self._root)):
            raise RepscopeError(f"There are no stored results (.nc files) in {self._root}.")
        page = from_usable(list(numbers), lambda files: self._html({f: numbers[f] for f in files}))
        return write_own(self._root / "report.html", page.encode(), _is_unlisted_page)

    def _once[Made](self, name: Hashable, state: Any, make: Callable[[], Made]) -> Made:
        if name not in self._made or self._made[name][0] != state:
            self._made[name] = (state, make())
        return self._made[name][1]

    def _html(self, numbers: dict[Path, xr.Dataset]) -> str:
        read, states = {}, defaultdict(list)
        for file, allowance in contents.allowances(numbers).items():
            state = (file.name, file.stat().st_mtime_ns)
            reading = partial(contents.read, file, allowance, self._save_own)
            read[file.name] = self._once(file, (state, allowance), reading)
            states[numbers[file].attrs["analysis"]].append(state)
        stored = {name: content.result for name, content in read.items()}
        everything = list(stored.values())
        shown = contents.current(everything)
        sections = []
        for analysis in (analysis for analysis in ANALYSES if analysis in states):
            own = [r for r in everything if r.attrs["analysis"] == analysis]
            listed = own if analysis in contents.PICTURED else contents.current(own)
            twins = list(filter(contents.is_twin, own))
            drawing = partial(self._section, analysis, listed or twins, twins if listed else [])
            sections.append((analysis, self._once(analysis, states[analysis], drawing)))
        scenes = [result for result in shown if result.attrs["analysis"] == "factors"]
        labels = (x[k] for x in shown for k in ("model", "model_a", "model_b") if k in x.coords)
        return self._environment.get_template("page.html").render(
            models=list(dict.fromkeys(name for label in labels for name in label.data.flat)),
            everything=everything,
            findings=self._findings(everything),
            sections=dict(sections),
            scenes=scenes,
            entries=contents.entries(read.values(), scenes),
            photographs={name: x.photographs for name, x in read.items() if x.photographs},
            made=provenance(stored),
            version=version("repscope"),
        )

    def _section(self, analysis: str, own: list[xr.Dataset], twins: list[xr.Dataset]) -> Markup:
        if self._figures and analysis in MEASURED:
            whole = own if analysis == "tuning" else self._with_inversions
            self._save_all(report.publication.across_layers(whole))
        template = self._environment.get_template(f"{analysis}.html")
        return Markup(template.render(results=own, twins=twins, analysis=analysis))

    def _save_own(self, result: xr.Dataset) -> None:
        """The figures of a result that the page shows in another way."""
        if self._figures and not contents.is_twin(result):
            self._save_all(report.publication.of_result(result))
            if result.attrs["analysis"] == "population":
                unused = ("invariant_set", "selective_set", "invariant_path", "selective_path")
                self._with_inversions.append(result.drop_vars(unused, errors="ignore"))

    def _findings(self, found: Sequence[xr.Dataset]) -> list[Finding]:
        if not any(result.attrs["analysis"] in SUMMARISED for result in found):
            return []
        from repscope.report.findings import summary  # slow to import

        return summary(found, omissions.read(self._root).values())

    @cached_property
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


def _is_unlisted_page(content: bytes) -> bool:
    """Whether it is a report of a version that kept no list of its files."""
    return b'"kicker">repscope report<' in content and b'name="generator"' not in content
