"""What the commands share: loading a model, an output folder, progress bars and messages."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from repscope.cli.options import parse_numbers, parse_shape
from repscope.console import messages, progress_bars

if TYPE_CHECKING:
    from repscope.models.model import Model
    from repscope.report.page import Report
    from repscope.studies.folder import Folder
    from repscope.studies.jobs import Executor, Job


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
def output_folder(
    path: Path, overwrite: bool = False, report: Report | None = None
) -> Iterator[Folder]:
    """A folder that only this run writes to. Its report is drawn when the block ends."""
    from repscope.studies.folder import Folder

    with Folder(path, overwrite).held() as folder:
        try:
            yield folder
        except KeyboardInterrupt:
            again = "the same command, without --overwrite," if overwrite else "the same command"
            messages.print(f"Stopped. What had finished is in {path}, and {again} does the rest.")
            raise typer.Exit(130) from None
        draw_report(path, report=report)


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


def draw_report(path: Path, figures: str | None = None, report: Report | None = None) -> None:
    with messages.status("Drawing the report"):
        from repscope.report.page import Report

        page = (report or Report(path, figures)).write()
    messages.print(f"Report: {page}")
