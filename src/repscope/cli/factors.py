"""The commands that show controlled scenes."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from repscope.cli import options as o
from repscope.cli import stimuli as s
from repscope.cli.groups import Group, with_groups
from repscope.cli.running import load_model, messages, output_folder, progress_bars

commands = typer.Typer()


_MORE = "With --samples: further cells, for the total effects."
_PAIRS = "Split the residual among pairs of factors."
_STYLE = "The factor to resample for intervals. By default style."
_PRECISION = "auto may use bfloat16, after a check."
_EXACT = "Dimensions are exact up to this many values."
# The keywords of the function.
FACTORS = Group(
    **s.SHOWING,
    samples=(s.Samples, None),
    total_effect_samples=(Annotated[int, Option(metavar="N", help=_MORE)], 0),
    interactions=(Annotated[bool, Option("--interactions", help=_PAIRS)], False),
    style=(Annotated[str | None, Option(metavar="FACTOR", help=_STYLE)], None),
    position=(o.Position, None),
    precision=(Annotated[str, Option(metavar="auto|float32", help=_PRECISION)], "auto"),
    exact_size=(Annotated[int, Option(metavar="N", help=_EXACT)], 2**25),
    seed=(o.Seed, 0),
)


@commands.command()
@with_groups
def factors(
    model: o.ModelName,
    described: s.DesignOptions,
    options: Annotated[dict[str, Any], FACTORS],
    loading: o.Loading,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Split each stage's variance among viewpoint, style, colour, light and other factors."""
    design = s.design_from(described)
    loaded = load_model(model, **loading)
    from repscope.report.factors import retrieval_table, share_table
    from repscope.studies.analysis_jobs import run_factors

    options["position"] = o.parse_position(options["position"])
    with output_folder(output, overwrite) as folder:
        with progress_bars() as bar:
            progress = bar(f"factors, {options['samples'] or design.size:,} images")
            layers = layer or loaded.stages()
            result = run_factors(folder, loaded, design, layers, progress, **options)
        print(share_table(result).to_string(index=False))
        if (identity := options["identity"]) is not None:
            print(f"\nTop-1 retrieval of {identity} when only this changes:")
            print(retrieval_table(result).to_string(index=False))


@commands.command()
@with_groups
def neighbors(
    model: o.ModelName,
    photos: Annotated[Path, Option(help="A folder of photographs to match.", show_default=False)],
    described: Annotated[dict[str, Any], s.DESIGN.without("photos", "pattern", "variations")],
    loading: o.Loading,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    k: Annotated[int, Option("-k", min=1, help="How many neighbours to keep.")] = 5,
    metric: Annotated[str, Option(metavar="dot|cosine", help="The similarity.")] = "dot",
    position: Annotated[
        str | None, Option(metavar="cls|mean", help="Pool the layer. By default it is read whole.")
    ] = None,
    preprocess: s.Preprocess = False,
    samples: s.Samples = None,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Find the rendered views that a layer takes each photograph for."""
    design = s.design_from(described)
    loaded = load_model(model, **loading)
    from repscope.report.thumbnails import nearest_table
    from repscope.studies.analysis_jobs import run_neighbors

    names = dict.fromkeys(loaded.layer(name).name for name in layer or ["output"])
    options: dict[str, Any] = {"k": k, "metric": metric, "samples": samples, "seed": seed}
    options |= {"preprocess": preprocess, "position": position}
    with output_folder(output, overwrite) as folder:
        with progress_bars() as bar:
            found = [
                run_neighbors(folder, loaded, design, photos, n, bar(f"neighbors {n}"), **options)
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
        count = files.render(design, output, samples, seed, overwrite, bar("render"))
    messages.print(
        f"{count:,} images. Table: {output / files.TABLE}. Sheet: {output / files.SHEET}"
    )
