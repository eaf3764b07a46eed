"""The commands that show controlled scenes."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from repscope.cli import options as o
from repscope.cli import stimuli as s
from repscope.cli.groups import Group, with_groups
from repscope.cli.running import (
    load_model,
    messages,
    output_folder,
    print_table,
    progress_bars,
    run_in_folder,
)

commands = typer.Typer()


_MORE = "With --samples: further cells, for the total effects."
_PAIRS = "Split the residual among pairs of factors."
_STYLE = "The factor to resample for intervals. By default style."
_EXACT = "Dimensions are exact up to this many values."
# The keywords of the function.
FACTORS = Group(
    **s.SHOWING,
    baselines=(s.Baselines, True),
    samples=(s.Samples, None),
    total_effect_samples=(Annotated[int, Option(metavar="N", help=_MORE)], 0),
    interactions=(Annotated[bool, Option("--interactions", help=_PAIRS)], False),
    style=(Annotated[str | None, Option(metavar="FACTOR", help=_STYLE)], None),
    position=(o.Position, None),
    precision=(s.Precision, "auto"),
    exact_size=(Annotated[int, Option(metavar="N", help=_EXACT)], 2**25),
    seed=(o.Seed, 0),
)


@commands.command()
@with_groups
def factors(
    model: s.ModelOrResponses,
    described: s.DesignOptions,
    options: Annotated[dict[str, Any], FACTORS],
    loading: o.Loading,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    axes: s.Axes = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Split each stage's variance among viewpoint, style, colour, light and other factors."""
    options["position"] = o.parse_position(options["position"])
    if s.names_responses(model):
        recording = s.recording_from(model, described, axes)
        from repscope.analyses.factors import factors
        from repscope.studies.analysis_jobs import job_of

        job = job_of(
            factors, [recording.name, "_".join(recording.levels)], model=recording, **options
        )
        return run_in_folder([job], output, overwrite, _print_shares)
    design = s.design_from(described)
    loaded = load_model(model, **loading)
    from repscope.studies.analysis_jobs import run_factors

    with output_folder(output, overwrite) as folder:
        with progress_bars() as bar:
            progress = bar(f"factors, {options['samples'] or design.size:,} images")
            layers = layer or loaded.stages()
            result = run_factors(folder, loaded, design, layers, progress, **options)
        _print_shares(result)


def _print_shares(result: Any) -> None:
    from repscope.report.factors import retrieval_table, share_table, signal_table
    from repscope.results import settings

    print_table(share_table(result))
    if "signal_share" in result:
        print("\nSignal shares, without the noise among repeats:")
        print_table(signal_table(result))
    if "retrieval" in result:
        print(f"\nTop-1 retrieval of {settings(result)['identity']} when only this changes:")
        print_table(retrieval_table(result))


@commands.command()
@with_groups
def neighbors(
    model: o.ModelName,
    queries: Annotated[Path, Option(help="A folder of photographs to match.", show_default=False)],
    described: s.DesignOptions,
    loading: o.Loading,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    k: Annotated[int, Option("-k", min=1, help="How many neighbours to keep.")] = 5,
    metric: Annotated[str, Option(metavar="dot|cosine", help="The similarity.")] = "dot",
    position: o.Pooling = None,
    preprocess: s.Preprocess = False,
    samples: s.Samples = None,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Find the views that a layer takes each photograph for."""
    loaded = load_model(model, **loading)
    design = s.images_from(described, loaded)
    from repscope.report.thumbnails import nearest_table
    from repscope.studies.analysis_jobs import run_neighbors

    names = dict.fromkeys(loaded.layer(name).name for name in layer or ["output"])
    options: dict[str, Any] = {"k": k, "metric": metric, "samples": samples, "seed": seed}
    options |= {"preprocess": preprocess, "position": position}
    with output_folder(output, overwrite) as folder:
        with progress_bars() as bar:
            found = [
                run_neighbors(folder, loaded, design, queries, n, bar(f"neighbors {n}"), **options)
                for n in names
            ]
        for result in found:
            nearest = nearest_table(result)
            print(nearest.to_string(index=False, max_rows=12, float_format="{:.4g}".format))


@commands.command()
@with_groups
def render(
    described: s.DesignOptions,
    output: Annotated[Path, Option("--output", "-o", help="The folder to write.")] = Path("out"),
    samples: s.Samples = None,
    seed: o.Seed = 0,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace images already there.")] = False,
) -> None:
    """Write stimuli as PNG files, with their table and a contact sheet."""
    design = s.design_from(described)
    from repscope.studies import render as files

    with progress_bars() as bar:
        count, sheet = files.render(design, output, samples, seed, overwrite, bar("render"))
    messages.print(f"{count:,} images. Table: {output / files.TABLE}. Sheet: {sheet}")
