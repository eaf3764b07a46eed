"""The face task, and the reproduction of Tsai and Cox that uses it."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from repscope.cli import options as o
from repscope.cli.groups import with_groups
from repscope.cli.running import executor_of, load_model, output_folder
from repscope.console import messages, progress_bars

commands = typer.Typer()

PairsFile = Annotated[
    Path | None, Option(help="The pairs file. By default pairs.txt, in the folder or beside it.")
]


@commands.command()
@with_groups
def faces(
    model: o.ModelName,
    folder: Annotated[Path, Argument(help="A folder laid out like LFW.", show_default=False)],
    loading: o.Loading,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    pairs: PairsFile = None,
    function: Annotated[
        list[str] | None,
        Option(
            metavar="sqrt|absolute|squared|product",
            help="How two responses become a pair's features. Repeatable. By default sqrt.",
        ),
    ] = None,
    crop: Annotated[float, Option(help="The middle share of each image's sides to show.")] = 1.0,
    standardise: Annotated[
        bool, Option("--standardise", help="Give each input a mean of 0 and a spread of 1.")
    ] = False,
    stride: Annotated[
        int | None, Option(help="Read every so many positions. By default, up to 16,384 values.")
    ] = None,
    position: o.Pooling = None,
    cost: Annotated[
        float | None, Option(help="The SVM's C times the number of features. By default 0.3.")
    ] = None,
    float32: Annotated[bool, Option("--float32", help="Never use faster arithmetic.")] = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Match pairs of faces with a linear read-out of a layer."""
    from repscope.analyses.faces import COST, Matching
    from repscope.report.faces import accuracies
    from repscope.stimuli.pairs import read_pairs
    from repscope.studies.analysis_jobs import matching_job
    from repscope.studies.jobs import run_jobs

    dataset = read_pairs(folder, pairs)
    loaded = load_model(model, **loading)
    how = (function or "sqrt", crop, standardise, stride, COST if cost is None else cost, float32)
    names = dict.fromkeys(layer or ["output"])
    jobs = [matching_job(Matching(loaded, dataset, name, *how, position)) for name in names]
    with output_folder(output, overwrite) as store:
        with progress_bars() as bar:
            outcome = run_jobs(jobs, store, bar=bar)
        table = accuracies([store.read(name) for name in outcome.finished])
        print(table.to_string(index=False, float_format="{:.4f}".format))
    outcome.check()


@with_groups
def tsai_cox(
    cluster: o.Cluster,
    output: o.Output = Path("out"),
    faces: Annotated[
        Path | None,
        Option(help="A folder laid out like LFW. Without it, only the units are measured."),
    ] = None,
    pairs: PairsFile = None,
    networks: Annotated[int, Option(min=2, help="How many shallow networks, and deep.")] = 100,
    unit_count: Annotated[int, Option(min=1, max=32, help="How many units of each.")] = 32,
    optimiser: Annotated[
        str, Option(metavar="gradient|cma", help="cma is the paper's, and far slower.")
    ] = "gradient",
    effort: o.Effort = "standard",
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
    device: o.Device = None,
) -> None:
    """Tsai and Cox (2016): shallow against deep random networks, and what predicts accuracy."""
    from repscope.papers.tsai_cox.study import Reproduction
    from repscope.report.tsai_cox import side_by_side

    where = executor_of(cluster, device)
    with messages.status("Reading the images and drawing the networks"):
        study = Reproduction(faces, pairs, networks, effort, seed, device, optimiser, unit_count)
    with output_folder(output, overwrite) as folder:
        with progress_bars() as bar:
            summary, outcome = study.run(folder, where, bar)
        print(side_by_side(summary).to_string(index=False))
    outcome.check()
