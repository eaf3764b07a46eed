"""The commands that run or redraw a whole study."""

from pathlib import Path
from typing import Annotated

import typer

from repscope.cli.aubry_russell import aubry_russell
from repscope.cli.profile import profile
from repscope.cli.running import draw_report

commands = typer.Typer()
reproduce = typer.Typer(help="Rerun a paper's experiments.", no_args_is_help=True)
commands.add_typer(reproduce, name="reproduce")
reproduce.command()(aubry_russell)
commands.command()(profile)


@commands.command()
def report(
    folder: Annotated[Path, typer.Argument(help="A folder of stored results.")],
    figures: Annotated[
        str | None, typer.Option(metavar="pdf|svg|png", help="Also save each figure as a file.")
    ] = None,
) -> None:
    """Draw the report again from stored results. The model is not needed."""
    draw_report(folder, figures)
