"""The commands that test stored results."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from repscope.cli import options as o
from repscope.cli.running import output_folder
from repscope.errors import RepscopeError

if TYPE_CHECKING:
    import xarray as xr

commands = typer.Typer()

SOURCE = "A stored result, a folder of them, or a CSV table."
Permutations = Annotated[
    int, Option(min=1, help="How many to draw. If there are no more, the test is exact.")
]
Only = Annotated[list[str] | None, Option(metavar="MEASURE", help="Test this measure. Repeatable.")]
Key = Annotated[str, Option(metavar="COLUMN", help="The column of names in CSV tables.")]
Output = Annotated[
    Path | None, Option("--output", "-o", help="A folder for the result and its report.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a stored test.")]
Names = list[str] | None


@commands.command()
def compare(
    a: Annotated[Path, Argument(help=SOURCE)],
    b: Annotated[Path | None, Argument(help="The other side. By default A again.")] = None,
    layer: Annotated[
        Names,
        Option("--layer", "-l", metavar="NAME", help="Once for both sides, or once for each."),
    ] = None,
    model: Annotated[
        Names,
        Option(metavar="NAME", help="Likewise, the models to take. * matches anything."),
    ] = None,
    paired: Annotated[
        bool, Option("--paired", help="Swap within each network, or unit or reference.")
    ] = False,
    only: Only = None,
    allow_mismatch: Annotated[
        bool, Option("--allow-mismatch", help="Accept other spaces, angles or energies.")
    ] = False,
    key: Key = "model",
    permutations: Permutations = 10**6,
    seed: o.Seed = 0,
    output: Output = None,
    overwrite: Overwrite = False,
) -> None:
    """Test whether two layers, models or groups of models differ."""
    from repscope.analyses.compare import compare
    from repscope.studies.sources import read_sources

    paths, layers, models = (a, b or a), _sides(layer, "--layer"), _sides(model, "--model")
    sides = list(zip(paths, layers, models, strict=True))
    if sides[0] == sides[1]:
        raise RepscopeError("The sides are the same: give two paths, two --layer or two --model.")
    first, second = (read_sources([path], *chosen, key=key) for path, *chosen in sides)
    result = compare(
        first,
        second,
        paired=paired,
        permutations=permutations,
        seed=seed,
        only=only,
        names=_names(paths, models, layers),
        allow_mismatch=allow_mismatch,
    )
    _finish(result, output, overwrite)


def _sides(given: list[str] | None, option: str) -> tuple[list[str], list[str]]:
    names = given or []
    if len(names) > 2:
        raise RepscopeError(f"Give {option} once for both sides, or once for each.")
    return names[:1], names[-1:]


def _names(paths: tuple[Path, Path], *choices: tuple[list[str], list[str]]) -> tuple[str, str]:
    """Call the sides by whatever the user told them apart with."""
    pairs = [(paths[0].resolve().name, paths[1].resolve().name)]
    pairs += [("".join(a), "".join(b)) for a, b in choices]
    differing = [pair for pair in pairs if pair[0] != pair[1]] or [(str(paths[0]), str(paths[1]))]
    a, b = (" ".join(parts) for parts in zip(*differing, strict=True))
    return a, b


@commands.command()
def correlate(
    sources: Annotated[list[Path], Argument(help=f"{SOURCE} One or more.")],
    against: Annotated[
        str,
        Option(
            metavar="FILE|COLUMN|depth",
            help="A CSV table of performance, a column of the sources, or depth.",
        ),
    ],
    column: Annotated[
        str | None, Option(help="The performance, where its table has several numbers.")
    ] = None,
    layer: Annotated[
        Names,
        Option("--layer", "-l", metavar="NAME", help="Take only this layer. Repeatable."),
    ] = None,
    model: Annotated[
        Names,
        Option(metavar="NAME", help="Take only these models. * matches anything."),
    ] = None,
    only: Only = None,
    checkpoints: Annotated[
        bool, Option("--checkpoints", help="The networks are one run's: give no p-values.")
    ] = False,
    key: Key = "model",
    permutations: Permutations = 10**5,
    seed: o.Seed = 0,
    output: Output = None,
    overwrite: Overwrite = False,
) -> None:
    """Correlate each measure, and all combined, with performance or depth."""
    from repscope.analyses.correlate import correlation
    from repscope.studies.sources import read_performance, read_sources

    is_table = Path(against).is_file() or against.lower().endswith(".csv")
    if column is not None and not is_table:
        raise RepscopeError("--column chooses from a table of performance, and --against is none.")
    result = correlation(
        read_sources(sources, layer or [], model or [], key=key),
        read_performance(Path(against), key, column) if is_table else against,
        permutations=permutations,
        seed=seed,
        only=only,
        checkpoints=checkpoints,
    )
    _finish(result, output, overwrite)


def _finish(result: xr.Dataset, output: Path | None, overwrite: bool) -> None:
    from repscope.report.statistics import heading, outcomes
    from repscope.results import settings
    from repscope.results.files import result_name

    print(result.attrs["summary"], outcomes(result).to_string(index=False), sep="\n\n", flush=True)
    if output is not None:
        name = result_name(result.attrs["analysis"], heading(result))
        with output_folder(output, overwrite) as folder:
            folder.stored(name, settings(result))  # refuses to replace another test
            folder.write(name, result)
