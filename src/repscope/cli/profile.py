"""The command `profile`, and how it reads its models."""

import re
import shutil
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from repscope.cli import options as o
from repscope.cli import stimuli as s
from repscope.cli.groups import with_groups
from repscope.cli.running import executor_of, load_model, output_folder
from repscope.errors import RepscopeError

if TYPE_CHECKING:
    from repscope.models.model import Model
    from repscope.profiling.stimuli import Meshes
    from repscope.stimuli.design import Design


@with_groups
def profile(
    cluster: o.Cluster,
    models: Annotated[
        list[str],
        Argument(
            metavar="MODEL...",
            help="A timm name (resnet18), torchvision:NAME, hf:NAME or FILE.py:FUNCTION. "
            "MODEL@WEIGHTS.pt and MODEL@untrained give one of several its own weights. "
            "MODEL@shuffled is the control that has lost what it learned.",
            show_default=False,
        ),
    ],
    settings: Annotated[dict[str, Any], o.SETTINGS.without("effort", "keep")],
    described: Annotated[dict[str, Any], s.OF_A_PROFILE],
    showing: Annotated[dict[str, Any], s.SHOWING],
    meaning: o.Meaning,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    parts: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="Of survey, factors, decode, similarity, visualize, invert, tuning and "
            "population. By default all but population.",
        ),
    ] = None,
    effort: Annotated[
        str, Option(metavar="quick|standard|thorough", help="How long to search, and how much.")
    ] = "standard",
    unit_count: Annotated[
        int | None,
        Option(
            min=1,
            help="How many units to search at a stage. By default fewer where they cost more.",
        ),
    ] = None,
    references: Annotated[
        int | None, Option(min=1, help="Also measure populations, with so many references a stage.")
    ] = None,
    keep: Annotated[
        str | None,
        Option(
            metavar="WHICH",
            help="The stimuli to store. By default fewer of large ones.",
        ),
    ] = None,
    overwrite: o.Overwrite = False,
    samples: s.Samples = None,
    input_shape: Annotated[
        list[str] | None,
        o.model_option("The shape of one input. Once for each model, with - for its own.", "C,H,W"),
    ] = None,
    weights: o.Weights = None,
    pretrained: o.Pretrained = True,
    checkpoints: Annotated[
        list[str] | None,
        o.model_option("One run's weights: a folder, a file or 'run/*.pt'. Repeatable.", "FILES"),
    ] = None,
    steps: Annotated[
        str | None,
        o.model_option("The checkpoints' steps. By default from their names.", "0,100,..."),
    ] = None,
    device: o.Device = None,
) -> None:
    """Find what each stage of a network has learned, compare networks, and write a report."""
    design = _design(described)
    from repscope.models.loading.weights import WEIGHTS
    from repscope.profiling.run import Run
    from repscope.profiling.study import findings
    from repscope.profiling.subjects import subjects
    from repscope.report.findings import as_text
    from repscope.report.page import Report

    for name in models:
        if name.lower().endswith(WEIGHTS) and Path(name).is_file():
            raise RepscopeError(
                f"{name} holds weights, not a model. Write MODEL@{name}, or for a run's "
                "checkpoints give their folder or a pattern in quotes: --checkpoints 'run/*.pt'."
            )
    where = executor_of(cluster, device)
    shapes = _shapes(input_shape, len(models))
    load = partial(load_model, device=device, **meaning)
    if checkpoints:
        if len(models) > 1 or weights or not pretrained or o.parse_model(models[0])[0] != models[0]:
            raise RepscopeError("--checkpoints takes one MODEL, and gives it its weights.")
        loaded, numbers = _checkpoints(models[0], shapes[0], checkpoints, steps, load)
    elif steps is not None:
        raise RepscopeError("--steps goes with --checkpoints.")
    else:
        loaded, numbers = _models(models, shapes, weights, pretrained, load), None
    run = Run(
        subjects(loaded, numbers, layer),
        parts and re.split(r"[,\s]+", parts.strip(", ")),
        {"unit_count": unit_count, "references": references, "samples": samples},
        design,
        showing,
        o.parse_settings(settings) | {"effort": effort} | ({"keep": keep} if keep else {}),
    )
    with output_folder(output, overwrite, report := Report(output)) as folder:
        outcome = run.in_folder(folder, where, report)
        print(_wrapped(as_text(findings(folder))))
    outcome.check()


def _wrapped(text: str) -> str:
    """Lines that fit the terminal, and never part a number from its margin or its p."""
    width, tie = min(shutil.get_terminal_size().columns, 100), "\N{NO-BREAK SPACE}"
    lines = re.sub(r" ([±=<]) ", rf"{tie}\1{tie}", text).splitlines()
    filled = (textwrap.fill(line, width, break_on_hyphens=False) for line in lines)
    return "\n".join(filled).replace(tie, " ")


def _design(given: dict[str, Any]) -> Design | Meshes | None:
    """The user's design. Meshes without --vary are shown as the built-in ones are."""
    options = {name: value for name, value in given.items() if value is not None}
    others = [name for name in (*s.SOURCES, "pattern") if name != "meshes" and given[name]]
    if others or {"vary", "shades"} & options.keys():
        chairs = {} if others else {"meshes": given["meshes"] or "chairs"}
        return s.design_from(given | chairs)
    if not options:
        return None
    from repscope.profiling.stimuli import Meshes
    from repscope.stimuli import parse_levels

    how: dict[str, Any] = {name: options[name] for name in ("up", "size") if name in options}
    return Meshes(given["meshes"], given["styles"], parse_levels(given["levels"] or []), how)


def _shapes(given: list[str] | None, models: int) -> list[str | None]:
    if given and len(given) != models:
        raise RepscopeError(
            f"Give --input-shape once for each of the {models} models, in order, with - for a "
            "model's own."
            if models > 1
            else "Give --input-shape once."
        )
    return [None if shape == "-" else shape for shape in given or ["-"] * models]


def _models(
    names: list[str],
    shapes: list[str | None],
    weights: Path | None,
    pretrained: bool,
    load: Callable[..., Model],
) -> list[Model]:
    sources = [o.parse_model(name) for name in names]
    if (weights or not pretrained) and (len(names) > 1 or sources[0][1:] != (None, True)):
        raise RepscopeError(
            "--weights and --untrained do not say which model they are for. Write "
            "MODEL@WEIGHTS.pt or MODEL@untrained instead."
        )
    return [
        load(name, shape, own or weights, published and pretrained)
        for (name, own, published), shape in zip(sources, shapes, strict=True)
    ]


def _checkpoints(
    name: str, shape: str | None, places: list[str], steps: str | None, load: Callable[..., Model]
) -> tuple[list[Any], list[float]]:
    from repscope.profiling.checkpoints import checkpoint_files, step_in
    from repscope.profiling.subjects import checked_steps

    files = checkpoint_files(places, needs_steps=steps is None)
    if steps is not None and not re.fullmatch(r"\d+(\.\d+)?(, *\d+(\.\d+)?)*", steps):
        raise RepscopeError(f"Write the steps as in 0,100,200, not {steps!r}.")
    given = list(map(step_in, files) if steps is None else map(float, steps.split(",")))
    numbers = checked_steps(given, len(files))
    last = files[numbers.index(max(numbers))]
    return [partial(load, name, shape, f, True, is_stated=f == last) for f in files], numbers
