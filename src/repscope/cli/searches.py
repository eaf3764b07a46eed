"""The commands that search for stimuli, and the one that lists what they can measure."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from repscope.cli import options as o
from repscope.cli.groups import Group, with_groups
from repscope.cli.running import load_model, output_folder
from repscope.console import messages, progress_bars

if TYPE_CHECKING:
    from repscope.synthesis.base import Synthesis

commands = typer.Typer()


@commands.command()
@with_groups
def layers(
    model: o.ModelName,
    loading: o.Loading,
    stages: Annotated[bool, Option("--stages", help="List only the stages.")] = False,
) -> None:
    """List a model's layers, with their shapes and receptive fields."""
    loaded = load_model(model, **loading)
    table, chosen = loaded.layers(), loaded.stages()
    table = table.map(lambda sizes: " x ".join(map(str, sizes)) or "-")
    table["stage"] = ["*" if name in chosen else "" for name in table.index]
    table = (table.loc[chosen] if stages else table).reset_index()
    rows = [list(table), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


# What to search, and where the results go.
Where = Annotated[
    dict[str, Any],
    Group(
        model=(o.ModelName, Parameter.empty),
        output=(o.Output, Path("out")),
        layer=(o.Layers, None),
        readout=(o.Readout, None),
        overwrite=(o.Overwrite, False),
        **o.LOADING,
    ),
]


@commands.command()
@with_groups
def optimal(
    where: Where,
    settings: o.Settings,
    units: o.Units = None,
    goal: Annotated[str, Option(help="max, min, or the response to aim at.")] = "max",
) -> None:
    """Find the stimulus that drives each unit most, or least, or to a set response."""
    from repscope.analyses.optimal import Optimal

    aim: str | float = goal
    with suppress(ValueError):
        aim = float(goal)
    # Each goal has its own file. A name cannot hold a minus sign.
    suffix = [] if aim == "max" else [str(aim).replace("-", "minus")]
    _search(Optimal, {"units": o.parse_units(units), "goal": aim}, settings, suffix, **where)


@commands.command()
@with_groups
def visualize(where: Where, settings: o.PictureSettings, units: o.Units = None) -> None:
    """Draw what each unit looks for, as PNG files and a sheet."""
    from repscope.analyses.visualize import Visualize
    from repscope.studies.picture_files import write_pictures

    _search(Visualize, {"units": o.parse_units(units)}, settings, write=write_pictures, **where)


@commands.command()
@with_groups
def tuning(where: Where, settings: o.Settings, units: o.Units = None) -> None:
    """Measure how invariant and how selective each unit is."""
    from repscope.analyses.tuning import Tuning

    _search(Tuning, {"units": o.parse_units(units)}, settings, **where)


@commands.command()
@with_groups
def diverse(
    where: Where,
    settings: Annotated[dict[str, Any], o.SETTINGS.without("budget")],
    units: o.Units = None,
    share: Annotated[float, Option(help="The least of the response to keep.")] = 0.85,
    count: Annotated[int, Option(help="The stimuli in each unit's set.")] = 8,
) -> None:
    """Find stimuli as different as possible that each keep most of a unit's response."""
    from repscope.analyses.diverse import Diverse

    own = {"units": o.parse_units(units), "share": share, "count": count}
    _search(Diverse, own, settings, **where)


@commands.command()
@with_groups
def population(
    where: Where,
    settings: o.Settings,
    references: Annotated[
        str, Option(metavar="FOLDER|COUNT", help="Images, or how many natural patches.")
    ] = "16",
    units: o.Channels = None,
    smoothness: o.Smoothness = 0.0,
) -> None:
    """Measure what a layer keeps of an image, and what it throws away."""
    from repscope.analyses.population import Population

    own = {"references": o.parse_references(references), "units": o.parse_units(units)}
    _search(Population, own | {"smoothness": smoothness}, settings, **where)


@commands.command()
@with_groups
def invert(
    where: Where,
    settings: Annotated[dict[str, Any], o.SETTINGS.without("images")],
    images: Annotated[
        str, Option(metavar="PATH|COUNT", help="A folder or a file, or how many natural patches.")
    ] = "4",
    count: Annotated[int, Option(help="The inversions of each image.")] = 4,
    units: o.Channels = None,
    smoothness: o.Smoothness = 0.0,
) -> None:
    """Find images that give a whole layer the same responses as yours."""
    from repscope.analyses.invert import Invert

    own = {"references": o.parse_references(images), "units": o.parse_units(units)}
    _search(Invert, own | {"count": count, "smoothness": smoothness}, settings, **where)


def _search(
    analysis: type[Synthesis],
    arguments: dict[str, Any],
    settings: dict[str, Any],
    suffix: Sequence[str] = (),
    *,
    write: Callable[[Any, Path], None] | None = None,
    model: str,
    output: Path,
    layer: list[str] | None,
    readout: Path | None,
    overwrite: bool,
    **loading: Any,
) -> None:
    """Run a search on each layer, store it, and print its means.

    `write` puts more files of a result into a folder of its own.
    """
    from repscope.report.summaries import layer_means
    from repscope.results.files import result_name
    from repscope.studies.folder import Folder
    from repscope.studies.jobs import ChunkedJob, run_jobs

    arguments |= o.parse_settings(settings)
    loaded, jobs = load_model(model, **loading), []
    with messages.status("Reading the images and setting the energy"):
        for name in dict.fromkeys(layer or ["output"]):
            # A model for each read-out, so that a result does not depend on which others there are.
            own, name = with_readout(loaded, name, readout) if readout else (loaded, name)
            file = result_name(analysis.analysis, own.name, name, *suffix)
            # Made here, so that a mistake is refused before the folder is touched.
            work = analysis(own, name, Folder(output, overwrite).settings(file), **arguments)
            jobs.append(ChunkedJob(file, lambda work=work, **_: work, {}))
    with output_folder(output, overwrite) as folder:
        with progress_bars() as bar:
            run_jobs(jobs, folder, bar=bar).check()
        found = {folder.path / job.name: folder.read(job.name) for job in jobs}
        if write:
            for path, result in found.items():
                write(result, path)
                messages.print(f"Pictures: {path}")
        means = layer_means(found.values())
        print(means.to_string(index=False, float_format="{:.3f}".format, na_rep="-"))


def with_readout(model: Any, layer: str, file: Path, name: str | None = None) -> tuple[Any, str]:
    """The model with a matrix file's read-out of a layer, and that read-out's name."""
    from repscope.models.readout import read_matrix

    name = name or f"{layer}@{file.stem}"
    return model.with_readout(name, layer, read_matrix(file)), name
