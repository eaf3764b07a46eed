"""The commands that take a stored result's stimuli elsewhere: to a monitor, or another model."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from repscope.cli import options as o
from repscope.cli.groups import with_groups
from repscope.cli.running import load_model, output_folder
from repscope.cli.searches import with_readout
from repscope.console import messages, progress_bars

commands = typer.Typer()

Result = Annotated[
    Path,
    typer.Argument(
        metavar="RESULT.nc",
        help="Of optimal, visualize, tuning, diverse, population or invert.",
        show_default=False,
    ),
]


@commands.command()
@with_groups
def export(
    result: Result,
    model: o.ModelName,
    loading: o.Loading,
    output: Annotated[Path, Option("--output", "-o", help="The folder to write.")] = Path("export"),
    kind: Annotated[
        list[str] | None,
        Option(help="Such as optimal or invariant_path. Repeatable. By default all."),
    ] = None,
    gamma: Annotated[
        float, Option(help="The monitor's, for a model whose input is linear in light.")
    ] = 1.0,
    value_range: Annotated[
        tuple[float, float] | None,
        Option(metavar="BLACK WHITE", help="Input values. By default the model's own."),
    ] = None,
    readout: Annotated[Path | None, Option(help="The matrix file of the search.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an export.")] = False,
) -> None:
    """Write a result's stimuli as PNGs for a monitor, with their predicted responses."""
    from repscope import results
    from repscope.studies import export as writing

    stored = results.open(result)
    loaded = load_model(model, **loading)
    if readout:
        name, source = _site_of(stored)
        loaded, _ = with_readout(loaded, source, readout, name)
    with progress_bars() as bar:
        table = writing.export(
            stored, loaded, output, kinds=kind or None, gamma=gamma, value_range=value_range,
            overwrite=overwrite, progress=bar("images"),
        )  # fmt: skip
    messages.print(
        f"{len(table)} images are listed in {output / writing.TABLE}. "
        f"The most clipped has {table['clipped'].max():.2%} of its pixels clipped."
    )


@commands.command()
@with_groups
def evaluate(
    result: Result,
    model: o.ModelName,
    loading: o.Loading,
    output: o.Output = Path("out"),
    layer: Annotated[
        str | None, Option("--layer", "-l", metavar="NAME", help="By default the result's.")
    ] = None,
    units: Annotated[
        str | None,
        Option(help="One for each of the result's. By default the same ids or numbers."),
    ] = None,
    position: o.Position = None,
    images: Annotated[
        Path | None, Option(help="For a population: the natural images of its search, if your own.")
    ] = None,
    readout: o.Readout = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Show a result's stimuli to another model, and store its responses and curves."""
    from repscope import results
    from repscope.analyses import evaluate as analysis
    from repscope.results.catalogue import ANALYSES
    from repscope.results.files import result_name
    from repscope.studies.jobs import Job, run_jobs

    stored = results.open(result)
    loaded = load_model(model, **loading)
    if readout:
        name, source = _site_of(stored)
        loaded, layer = with_readout(loaded, layer or source, readout, None if layer else name)

    def run(result: Path, units: str | None, **arguments: Any) -> Any:
        return analysis.evaluate(stored, units=o.parse_units(units), **arguments)

    arguments = {"result": result, "model": loaded, "layer": layer, "units": units}
    arguments |= {"images": images} if images else {}
    job = Job(
        result_name("evaluate", result.stem, "on", loaded.name, *filter(None, [layer])),
        run,
        arguments | {"position": o.parse_position(position)},
        ANALYSES["evaluate"].algorithm,
    )
    with output_folder(output, overwrite) as folder:
        with progress_bars() as bar:
            run_jobs([job], folder, bar=bar).check()
        table = results.table(folder.read(job.name))
        names = [
            name for name in ("transfer", "mismatch", "invariance", "selectivity") if name in table
        ]
        print(table[names].describe().to_string(float_format="{:.3f}".format, na_rep="-"))


def _site_of(result: Any) -> tuple[str | None, str]:
    """The name of the read-out that a result measured, if it did, and the layer under it."""
    from repscope.results import settings

    made = settings(result)
    layer, readouts = made.get("layer", "output"), made.get("model", {}).get("readouts", {})
    return (layer, readouts[layer]) if layer in readouts else (None, layer)
