"""Messages and progress bars, on standard error or in a notebook."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.progress import Progress as Display

from repscope.progress import Bars, Progress

# Without markup, so that brackets and colons in users' names stay as they are.
messages = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextmanager
def progress_bars() -> Iterator[Bars]:
    """Gives `bar(description)`, which makes a `progress` argument for an analysis."""
    columns = (
        *(TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()),
        *(TimeElapsedColumn(), TimeRemainingColumn(), TextColumn("left")),
    )
    with Display(*columns, console=messages, speed_estimate_period=300) as bars:

        def bar(description: str) -> Progress:
            task = bars.add_task(description, total=None, start=False)

            def update(done: float, total: float) -> None:
                bars.start_task(task)
                bars.update(task, completed=done if total else 1, total=total or 1)

            return update

        yield bar
