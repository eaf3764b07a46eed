"""The commands that run or redraw a whole study."""

from pathlib import Path
from typing import Annotated

import typer

from repscope.cli import options as o
from repscope.cli.aubry_russell import aubry_russell
from repscope.cli.running import draw_report, load_model, output_folder, progress_bars
from repscope.cli.units import print_means

commands = typer.Typer()
reproduce = typer.Typer(help="Rerun a paper's experiments.", no_args_is_help=True)
commands.add_typer(reproduce, name="reproduce")
reproduce.command()(aubry_russell)


@commands.command()
def profile(
    model: o.ModelName,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    units: Annotated[int, typer.Option(min=1, help="How many units to measure a stage.")] = 8,
    space: o.Space = None,
    images: o.Images = None,
    effort: o.Effort = "standard",
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    input_shape: o.InputShape = None,
    weights: o.Weights = None,
    pretrained: o.Pretrained = True,
    device: o.Device = None,
) -> None:
    """Measure a network across depth, and write a report."""
    loaded = load_model(model, input_shape, weights, pretrained, device)
    from repscope.studies.cluster import executor
    from repscope.studies.jobs import run_jobs
    from repscope.studies.profile import profile_jobs

    where = executor(workers, scheduler, device)
    jobs = profile_jobs(loaded, layer, units, space=space, images=images, effort=effort, seed=seed)
    with output_folder(output, overwrite) as folder:
        with progress_bars() as bar:
            outcome = run_jobs(jobs, folder, where, bar)
        print_means([folder.read(name) for name in outcome.finished])
    outcome.check()


@commands.command()
def report(
    folder: Annotated[Path, typer.Argument(help="A folder of stored results.")],
    figures: Annotated[
        str | None, typer.Option(metavar="pdf|svg|png", help="Also save each figure as a file.")
    ] = None,
) -> None:
    """Draw the report again from stored results. The model is not needed."""
    draw_report(folder, figures)
