"""The command that reruns Aubry & Russell (2015)."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from repscope.cli import options as o
from repscope.cli.groups import with_groups
from repscope.cli.running import executor_of, load_model, output_folder
from repscope.console import messages, progress_bars

Folder = Path | None
_SIZE = "Size (by default, everything)"
_GRID = "Cut position, scale, lighting and colour to this many styles and levels."


def _size(least: int, text: str) -> Any:
    return Option(min=least, help=text, rich_help_panel=_SIZE)


@with_groups
def aubry_russell(
    cluster: o.Cluster,
    models: Annotated[
        list[str] | None,
        Argument(
            metavar="[MODEL]...",
            help="Model names, each with any weights file after @. By default vgg16.tv_in1k.",
        ),
    ] = None,
    output: o.Output = Path("out"),
    meshes: Annotated[
        Folder, Option(help="Holds chair/, car/, sofa/, toilet/, bed/. By default built-in ones.")
    ] = None,
    eth80: Annotated[Folder, Option(help="ETH-80, with a subfolder for each category.")] = None,
    queries: Annotated[
        Folder, Option(help="Photographs for the neighbours, in folders named after the classes.")
    ] = None,
    stages: Annotated[
        bool, Option("--stages", help="Measure every stage, as well as pool5, fc6 and fc7.")
    ] = False,
    only: Annotated[
        str | None,
        Option(
            metavar="PARTS",
            help="Some of colors, rectangles, squares, rotation, position, scale, lighting, "
            "foreground, background, eth80 and neighbors, with commas between.",
            rich_help_panel=_SIZE,
        ),
    ] = None,
    styles: Annotated[int | None, _size(2, "Meshes a class.")] = None,
    grid: Annotated[int | None, _size(2, _GRID)] = None,
    squares: Annotated[int | None, _size(1, "Images of the 15,625 squares.")] = None,
    views: Annotated[int | None, _size(1, "Views a class to find neighbours in.")] = None,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
    input_shape: o.InputShape = None,
    device: o.Device = None,
) -> None:
    """Split pool5, fc6 and fc7 among scene factors, and set the result beside the paper's."""
    with messages.status("Reading the stimuli"):
        from repscope.papers.aubry_russell.experiments import Sizes, experiments
        from repscope.papers.aubry_russell.study import jobs_for, write_summary
        from repscope.stimuli.levels import factor_names
        from repscope.studies.jobs import run_jobs

        where = executor_of(cluster, device)
        sizes = Sizes(styles, grid, squares, views)
        sets = experiments(meshes, eth80, queries, sizes, factor_names(only) if only else ())
    sources = map(o.parse_model, dict.fromkeys(models or ["vgg16.tv_in1k"]))
    loaded = [
        load_model(name, input_shape, file, trained, device) for name, file, trained in sources
    ]
    jobs = jobs_for(loaded, sets, stages, seed)
    images = sum(experiment.images for experiment in sets)
    messages.print(f"Images for each model: {images:,}. Jobs: {len(jobs)}.")
    with output_folder(output, overwrite) as folder:
        with progress_bars() as bar:
            outcome = run_jobs(jobs, folder, where, bar)
        for claim in write_summary(folder)["claims"].query("verdict != 'not run'").itertuples():
            print(f"{claim.claim}\n  {claim.verdict} for {claim.model} ({claim.measured})")
    outcome.check()
