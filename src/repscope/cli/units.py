"""The commands that measure single units."""

from pathlib import Path
from typing import Annotated, Any

import typer

from repscope.cli import options as o
from repscope.cli.running import load_model, output_folder, progress_bars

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
    width = max(map(len, ["layer", *table["layer"]]))
    table = table.rename(columns={"layer": "layer".ljust(width)})
    print(table.to_string(index=False, formatters={0: lambda name: name.ljust(width)}))


@commands.command()
def optimal(
    model: o.ModelName,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    units: o.Units = None,
    position: o.Position = None,
    space: o.Space = None,
    energy: o.Energy = None,
    like: o.Like = None,
    images: o.Images = None,
    effort: o.Effort = "standard",
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
    input_shape: o.InputShape = None,
    weights: o.Weights = None,
    pretrained: o.Pretrained = True,
    device: o.Device = None,
) -> None:
    """Find the stimulus that drives each unit most."""
    from repscope.analyses.optimal import Optimal

    chosen: Any = o.parse_units(units)
    search(locals(), lambda conditions: Optimal(conditions, chosen))


@commands.command()
def tuning(
    model: o.ModelName,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    units: o.Units = None,
    position: o.Position = None,
    space: o.Space = None,
    energy: o.Energy = None,
    like: o.Like = None,
    images: o.Images = None,
    effort: o.Effort = "standard",
    keep: o.Keep = "all",
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
    input_shape: o.InputShape = None,
    weights: o.Weights = None,
    pretrained: o.Pretrained = True,
    device: o.Device = None,
) -> None:
    """Measure how invariant and how selective each unit is."""
    from repscope.analyses.tuning import Tuning

    chosen: Any = o.parse_units(units)
    search(locals(), lambda conditions: Tuning(conditions, chosen, keep=keep))


def search(given: dict[str, Any], make_work: Any) -> None:
    """Run a search on each layer that a command's arguments name."""
    from repscope import results
    from repscope.analyses.conditions import Conditions
    from repscope.studies.searches import run_searches

    shared = {name: given[name] for name in ("space", "energy", "images", "effort", "seed")}
    shared["position"] = o.parse_position(given["position"])
    shared["like"] = given["like"] and results.open(given["like"])
    source = ("model", "input_shape", "weights", "pretrained", "device")
    model = load_model(*(given[name] for name in source))
    names = dict.fromkeys(given["layer"] or [None])
    works = [make_work(Conditions(model, name, **shared)) for name in names]
    with output_folder(given["output"], given["overwrite"]) as folder:
        with progress_bars() as bar:
            found = run_searches(works, folder, bar)
        print_means(found)


def print_means(found: list[Any]) -> None:
    from repscope.report.summaries import layer_means

    for analysis in dict.fromkeys(result.attrs["analysis"] for result in found):
        means = layer_means([result for result in found if result.attrs["analysis"] == analysis])
        print(means.to_string(index=False, float_format="{:.3f}".format, na_rep="-"))
