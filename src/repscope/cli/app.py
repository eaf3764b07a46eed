"""The `repscope` command. Commands import what they need when they run, so help is instant."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from repscope.cli import faces, factors, responses, searches, statistics, stimulus_sets
from repscope.cli.aubry_russell import aubry_russell
from repscope.cli.profile import profile
from repscope.cli.running import draw_report
from repscope.console import messages
from repscope.errors import RepscopeError
from repscope.process import keep_freed_memory, spare_the_collector

app = typer.Typer(
    help="Measure what the units and layers of a vision network represent.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
reproduce = typer.Typer(help="Rerun a paper's experiments.", no_args_is_help=True)
reproduce.command()(aubry_russell)
reproduce.command()(faces.tsai_cox)
app.command()(profile)
app.add_typer(responses.commands)
app.add_typer(searches.commands)
app.add_typer(stimulus_sets.commands)
app.add_typer(factors.commands)
app.add_typer(faces.commands)
app.add_typer(statistics.commands)
app.add_typer(reproduce, name="reproduce")


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(help="A folder of stored results.")],
    figures: Annotated[
        str | None, typer.Option(metavar="pdf|svg|png", help="Also save each figure as a file.")
    ] = None,
) -> None:
    """Draw the report again from stored results. The model is not needed."""
    draw_report(folder, figures)


def _show_warning(message: Any, *details: Any, **named: Any) -> None:
    messages.print(f"Warning: {message}")


def main(arguments: list[str] | None = None) -> None:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(arguments, prog_name="repscope")
    except (RepscopeError, OSError) as error:
        messages.print(f"Error: {error}")
        sys.exit(1)


def program() -> None:
    """`main` as a process of its own, which spares PyTorch's many objects from being scanned."""
    spare_the_collector()
    keep_freed_memory()
    main()
