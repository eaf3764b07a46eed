"""The commands that search for stimuli, and the one that lists what they can measure."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from repscope.cli import options as o
from repscope.cli.running import load_model, messages, output_folder, progress_bars

commands = typer.Typer()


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


@commands.command()
def optimal(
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
    """Find the stimulus that drives each unit most."""
    from repscope.analyses.optimal import Optimal

    search(
        partial(Optimal, units=o.parse_units(units), keep=keep),
        partial(load_model, model, input_shape, weights, pretrained, device),
        layer, readout, output, overwrite, position, like, space=space, energy=energy,
        images=images, mask=mask, in_range=in_range, effort=effort, budget=budget, seed=seed,
    )  # fmt: skip


@commands.command()
def tuning(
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
    """Measure how invariant and how selective each unit is."""
    from repscope.analyses.tuning import Tuning

    search(
        partial(Tuning, units=o.parse_units(units), keep=keep),
        partial(load_model, model, input_shape, weights, pretrained, device),
        layer, readout, output, overwrite, position, like, space=space, energy=energy,
        images=images, mask=mask, in_range=in_range, effort=effort, budget=budget, seed=seed,
    )  # fmt: skip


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

    search(
        partial(Diverse, units=o.parse_units(units), share=share, count=count, keep=keep),
        partial(load_model, model, input_shape, weights, pretrained, device),
        layer, readout, output, overwrite, position, like, space=space, energy=energy,
        images=images, mask=mask, in_range=in_range, effort=effort, seed=seed,
    )  # fmt: skip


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
    search(
        partial(Population, smoothness=smoothness, keep=keep, **chosen),
        partial(load_model, model, input_shape, weights, pretrained, device),
        layer, readout, output, overwrite, position, like, space=space, energy=energy,
        images=images, mask=mask, in_range=in_range, effort=effort, budget=budget, seed=seed,
    )  # fmt: skip


def search(
    make_work: Callable[..., Any],
    load: Callable[[], Any],
    layers: list[str] | None,
    readout: Path | None,
    output: Path,
    overwrite: bool,
    position: str | None,
    like: Path | None,
    **conditions: Any,
) -> None:
    """Run a search on each layer, store it, and print its means."""
    from repscope import results
    from repscope.analyses.searching.conditions import Conditions
    from repscope.studies.searches import run_searches

    conditions |= {"position": o.parse_position(position), "like": like and results.open(like)}
    model = load()
    # A model for each read-out, so that a result does not depend on which others were asked for.
    sites = [
        with_readout(model, name, readout) if readout else (model, name)
        for name in dict.fromkeys(layers or ["output"])
    ]
    with messages.status("Reading the images"):
        works = [make_work(Conditions(*site, **conditions)) for site in sites]
    with output_folder(output, overwrite) as folder:
        with progress_bars() as bar:
            found = run_searches(works, folder, bar)
        print_means(found)


def with_readout(model: Any, layer: str, file: Path, name: str | None = None) -> tuple[Any, str]:
    """The model with a matrix file's read-out of a layer, and that read-out's name."""
    from repscope.models.readout import read_matrix

    name = name or f"{layer}@{file.stem}"
    return model.with_readout(name, layer, read_matrix(file)), name


def print_means(found: list[Any]) -> None:
    from repscope.report.summaries import layer_means

    for analysis in dict.fromkeys(result.attrs["analysis"] for result in found):
        means = layer_means([result for result in found if result.attrs["analysis"] == analysis])
        print(means.to_string(index=False, float_format="{:.3f}".format, na_rep="-"))
