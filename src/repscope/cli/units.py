"""The commands that search for stimuli, and the one that lists what they can measure."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from repscope.cli import options as o
from repscope.cli.running import load_model, messages, output_folder, progress_bars

commands = typer.Typer()

_LOADING = ("model", "input_shape", "weights", "pretrained", "device")
_CONDITIONS = ("space", "energy", "images", "mask", "in_range", "effort", "budget", "seed")


@commands.command()
def layers(
    model: o.ModelName,
    stages: Annotated[bool, typer.Option("--stages", help="List only the stages.")] = False,
    input_shape: o.InputShape = None,
    weights: o.Weights = None,
    pretrained: o.Pretrained = True,
    device: o.Device = None,
) -> None:
    """List a model's layers, with their shapes and receptive fields."""
    loaded = load_model(model, input_shape, weights, pretrained, device)
    table, chosen = loaded.layers(), loaded.stages()
    table = table.map(lambda sizes: " x ".join(map(str, sizes)) or "-")
    table["stage"] = ["*" if name in chosen else "" for name in table.index]
    table = (table.loc[chosen] if stages else table).reset_index()
    rows = [list(table), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


@commands.command("tuning", help="Measure how invariant and how selective each unit is.")
@commands.command("optimal", help="Find the stimulus that drives each unit most.")
def optimal_or_tuning(
    context: typer.Context,
    model: o.ModelName,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    readout: o.Readout = None,
    units: o.Units = None,
    position: o.Position = None,
    space: o.Space = None,
    energy: o.Energy = None,
    like: o.Like = None,
    images: o.Images = None,
    mask: o.Mask = None,
    in_range: o.InRange = False,
    effort: o.Effort = "standard",
    keep: o.Keep = "all",
    budget: o.Budget = None,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
    input_shape: o.InputShape = None,
    weights: o.Weights = None,
    pretrained: o.Pretrained = True,
    device: o.Device = None,
) -> None:
    from repscope.analyses.optimal import Optimal
    from repscope.analyses.tuning import Tuning

    analysis = Tuning if context.command.name == "tuning" else Optimal
    _search(partial(analysis, units=o.parse_units(units), keep=keep), locals())


@commands.command()
def diverse(
    model: o.ModelName,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    readout: o.Readout = None,
    units: o.Units = None,
    share: Annotated[float, typer.Option(help="The least of the response to keep.")] = 0.85,
    count: Annotated[int, typer.Option(help="The stimuli in each unit's set.")] = 8,
    position: o.Position = None,
    space: o.Space = None,
    energy: o.Energy = None,
    like: o.Like = None,
    images: o.Images = None,
    mask: o.Mask = None,
    in_range: o.InRange = False,
    effort: o.Effort = "standard",
    keep: o.Keep = "all",
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
    input_shape: o.InputShape = None,
    weights: o.Weights = None,
    pretrained: o.Pretrained = True,
    device: o.Device = None,
) -> None:
    """Find stimuli as different as possible that each keep most of a unit's response."""
    from repscope.analyses.diverse import Diverse

    chosen = o.parse_units(units)
    _search(partial(Diverse, units=chosen, share=share, count=count, keep=keep), locals())


@commands.command()
def population(
    model: o.ModelName,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    readout: o.Readout = None,
    references: Annotated[
        str, typer.Option(metavar="FOLDER|COUNT", help="Images, or how many natural patches.")
    ] = "16",
    units: Annotated[
        str | None, typer.Option(help="The population's channels, such as 0:16. By default all.")
    ] = None,
    position: Annotated[
        str | None,
        typer.Option(metavar="ROW,COLUMN", help="Or cls, mean, or all for the whole layer."),
    ] = None,
    space: o.Space = None,
    energy: o.Energy = None,
    like: o.Like = None,
    images: o.Images = None,
    mask: o.Mask = None,
    in_range: o.InRange = False,
    effort: o.Effort = "standard",
    smoothness: Annotated[float, typer.Option(help="A penalty on rough inversions.")] = 0.0,
    keep: o.Keep = "all",
    budget: o.Budget = None,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
    input_shape: o.InputShape = None,
    weights: o.Weights = None,
    pretrained: o.Pretrained = True,
    device: o.Device = None,
) -> None:
    """Measure what a layer keeps of an image, and what it throws away."""
    from repscope.analyses.population import Population

    is_count = references.isdecimal() and not Path(references).exists()
    chosen = {
        "references": int(references) if is_count else references,
        "units": o.parse_units(units),
    }
    _search(partial(Population, smoothness=smoothness, keep=keep, **chosen), locals())


def _search(make_work: Callable[..., Any], given: dict[str, Any]) -> None:
    """Run a search on each layer that a command's arguments name, store it, and print its means."""
    from repscope import results
    from repscope.analyses.searching.conditions import Conditions
    from repscope.report.summaries import layer_means
    from repscope.studies.searches import run_searches

    conditions = {name: given[name] for name in _CONDITIONS if name in given}
    conditions["position"] = o.parse_position(given["position"])
    conditions["like"] = given["like"] and results.open(given["like"])
    model, readout = load_model(*(given[name] for name in _LOADING)), given["readout"]
    # A model for each read-out, so that a result does not depend on which others were asked for.
    sites = [
        with_readout(model, name, readout) if readout else (model, name)
        for name in dict.fromkeys(given["layer"] or ["output"])
    ]
    with messages.status("Reading the images"):
        works = [make_work(Conditions(*site, **conditions)) for site in sites]
    with output_folder(given["output"], given["overwrite"]) as folder:
        with progress_bars() as bar:
            found = run_searches(works, folder, bar)
        means = layer_means(found)
        print(means.to_string(index=False, float_format="{:.3f}".format, na_rep="-"))


def with_readout(model: Any, layer: str, file: Path, name: str | None = None) -> tuple[Any, str]:
    """The model with a matrix file's read-out of a layer, and that read-out's name."""
    from repscope.models.readout import read_matrix

    name = name or f"{layer}@{file.stem}"
    return model.with_readout(name, layer, read_matrix(file)), name
