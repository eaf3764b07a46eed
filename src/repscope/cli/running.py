"""What the commands share: loading a model, an output folder, progress bars and messages."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from repscope.cli.options import parse_numbers, parse_shape

if TYPE_CHECKING:
    from repscope.models.model import Model
    from repscope.studies.folder import Folder
    from repscope.studies.jobs import Executor, Job

# Without markup, so that brackets and colons in users' names stay as they are.
messages = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def load_model(
    name: str,
    input_shape: str | None,
    weights: Path | None,
    pretrained: bool,
    device: str | None,
    *,
    is_stated: bool = True,
    **meaning: Any,
) -> Model:
    """From the options of `MEANING`. Of the user's weights or code, it says what it assumes."""
    meaning |= {key: parse_numbers(f"--{key}", meaning.get(key)) for key in ("mean", "std")}
    meaning |= {"axes": meaning.pop("input_axes", None), "input_shape": parse_shape(input_shape)}
    with messages.status("Loading the model"):
        from repscope.models.loading.load import is_own, load

        model = load(name, weights=weights, pretrained=pretrained, device=device, **meaning)
    if is_stated and (weights or is_own(name)):
        messages.print(f"{model.name} is given {model.mapping.describe()}. See --mean and --std.")
    return model


def executor_of(cluster: dict[str, Any], device: str | None) -> Executor:
    """From the options of `CLUSTER`."""
    from repscope.studies.cluster import executor

    names = {
        "tls_ca_file": "tls_ca_file",
        "tls_client_cert": "tls_cert",
        "tls_client_key": "tls_key",
    }
    files = {name: str(cluster[option]) for name, option in names.items() if cluster[option]}
    return executor(cluster["workers"], cluster["scheduler"], device, files or None)


@contextmanager
def progress_bars() -> Iterator[Callable[[str], Callable[[float, float], None]]]:
    """Gives `bar(description)`, which makes a `progress` argument for an analysis."""
    columns = (
        *(TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()),
        *(TimeElapsedColumn(), TimeRemainingColumn(), TextColumn("left")),
    )
    with Progress(*columns, console=messages, speed_estimate_period=300) as bars:

        def bar(description: str) -> Callable[[float, float], None]:
            task = bars.add_task(description, total=None, start=False)

            def update(done: float, total: float) -> None:
                bars.start_task(task)
                bars.update(task, completed=done if total else 1, total=total or 1)

            return update

        yield bar


@contextmanager
def output_folder(path: Path, overwrite: bool = False) -> Iterator[Folder]:
    """A folder that only this run writes to. Its report is drawn when the block ends."""
    from repscope.studies.folder import Folder

    with Folder(path, overwrite).held() as folder:
        try:
            yield folder
        except KeyboardInterrupt:
            again = "the same command, without --overwrite," if overwrite else "the same command"
            messages.print(f"Stopped. What had finished is in {path}, and {again} does the rest.")
            raise typer.Exit(130) from None
        draw_report(path)


def run_in_folder(
    jobs: Sequence[Job], path: Path, overwrite: bool, tell: Callable[[Any], None]
) -> None:
    """Do those that are not stored there yet, and `tell` of each result."""
    from repscope.studies.jobs import run_jobs

    with output_folder(path, overwrite) as folder:
        with progress_bars() as bar:
            outcome = run_jobs(jobs, folder, bar=bar)
        for name in outcome.finished:
            if len(jobs) > 1:
                print(f"\n{name}")
            tell(folder.read(name))
    outcome.check()


def print_table(frame: Any) -> None:
    print(frame.to_string(index=False, float_format="{:.2f}".format, na_rep="-"))


def draw_report(path: Path, figures: str | None = None) -> None:
    with messages.status("Drawing the report"):
        from repscope.report.page import write_report

        page = write_report(path, figures)
    messages.print(f"Report: {page}")
