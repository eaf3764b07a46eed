"""The models of a profile: their names, steps and layers."""

import copy
import glob
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

from repscope.errors import RepscopeError
from repscope.inference.measured import STEP
from repscope.models.model import SHUFFLED, Model
from repscope.results.files import result_name
from repscope.stimuli.files import find_files

Models: TypeAlias = Model | Iterable[Model] | Mapping[str, Model] | Mapping[float, Model]
WEIGHTS = (".pt", ".pth", ".ckpt", ".bin", ".safetensors")

_NUMBER = r"(\d+(?:\.\d+)?)([km](?![a-z]))?"
# Where a checkpoint's name has its step, from the surest place to the least.
_STEPS = (
    rf"(?:step|iter(?:ation)?)s?[\W_]?{_NUMBER}",
    rf"(?:epoch|(?<![a-z])ep?)s?[\W_]?{_NUMBER}",
    rf"(?:checkpoint|ckpt)[\W_]?{_NUMBER}",
    rf"(?<![a-z\d.]){_NUMBER}$",
)


@dataclass(frozen=True)
class Subject:
    """A model under a name of its own, and the layers to measure in it."""

    model: Model
    step: float | None
    searched: list[str]
    shown: list[str]
    is_chosen: bool = False


def subjects(
    models: Models, steps: Iterable[float] | None, layers: Iterable[str] | str | None
) -> list[Subject]:
    """The models in the order given, or checkpoints in the order of their steps."""
    keys: list[Any] = list(models) if isinstance(models, Mapping) else []
    given: Any = models.values() if isinstance(models, Mapping) else models
    listed = list(given) if isinstance(given, Iterable) else [given]
    if not listed or not all(isinstance(model, Model) for model in listed):
        raise RepscopeError(
            "Give a model or a list of models, made with rs.load(name) or rs.Model(module, shape)."
        )
    if keys and steps is not None:
        raise RepscopeError("Give steps= with a list of checkpoints, or a dict from step to model.")
    numbers: Sequence[float | None] = [None] * len(listed)
    if steps is not None or not all(isinstance(key, str) for key in keys):
        numbers = checked_steps(keys if steps is None else list(steps), len(listed))
        order = sorted(range(len(listed)), key=lambda index: numbers[index] or 0)
        listed, numbers = [listed[index] for index in order], [numbers[index] for index in order]
        run = listed[0].name.partition("@")[0]  # without the name of its weights file
        run += SHUFFLED if listed[0].name.endswith(SHUFFLED) else ""
        keys = [f"{run}{STEP}{number}" for number in numbers]
    named = _renamed(listed, keys or [model.name for model in listed])
    wanted = [layers] if isinstance(layers, str) else list(dict.fromkeys(layers or ()))
    held = [_held(model, wanted) for model in named]
    for layer in wanted:
        if not any(layer in own for own in held):
            named[0].layer(layer)  # raises, with the nearest names
    return [_subject(*row) for row in zip(named, numbers, held, strict=True)]


def checked_steps(steps: list[Any], models: int) -> list[float]:
    if len(steps) != models:
        raise RepscopeError(f"Give a step for each of the {models} checkpoints, not {len(steps)}.")
    for step in steps:
        if not isinstance(step, Real) or not math.isfinite(step):
            raise RepscopeError(f"A step must be a number, not {step!r}.")
        if steps.count(step) > 1:
            raise RepscopeError(f"Two checkpoints have step {step}.")
    return [int(step) if step == int(step) else float(step) for step in steps]


def _renamed(models: list[Model], names: list[str]) -> list[Model]:
    """Copies with names that differ even as files: a second "net" becomes "net#2"."""
    taken, renamed = set(), []
    for model, name in zip(models, names, strict=True):
        choices = (f"{name}#{number}" if number > 1 else name for number in count(1))
        renamed.append(copy.copy(model))
        renamed[-1].name = next(c for c in choices if result_name(c).casefold() not in taken)
        taken.add(result_name(renamed[-1].name).casefold())
    return renamed


def _held(model: Model, wanted: list[str]) -> list[str]:
    """Those of the named layers that a model has, which must be some."""
    held, errors = [], []
    for layer in wanted:
        try:
            held.append(model.layer(layer).name)
        except RepscopeError as error:
            errors.append(error)
    if errors and not held:
        raise RepscopeError(f"In {model.name}: {errors[0]}")
    return held


def _subject(model: Model, step: float | None, named: list[str]) -> Subject:
    if named:
        return Subject(model, step, named, named, is_chosen=True)
    stages = model.stages()
    # The pass that shows the scenes gives the output, such as an embedding, at no further cost.
    is_stage = any(model.layer(stage).node is model.layer().node for stage in stages)
    return Subject(model, step, stages, stages if is_stage else [*stages, "output"])


def checkpoint_files(places: Iterable[str]) -> list[Path]:
    """The weights that each file, folder or pattern names: in the order given, then of numbers."""
    files: list[Path] = []
    for place in places:
        path = Path(place).expanduser()
        matches = [path] if path.exists() else glob.glob(str(path))  # noqa: PTH207 (absolute)
        if not matches:
            raise RepscopeError(f"No checkpoint matches {place}.")
        found = [file for match in matches for file in find_files(match, WEIGHTS, "checkpoints")]
        files += sorted(found, key=lambda f: re.sub(r"\d+", lambda n: n[0].zfill(20), str(f)))
    return files


def step_in(file: Path) -> float:
    """The step in a checkpoint's name, or else in its folder's, as in checkpoint-500/model.bin.

    Examples
    --------
    >>> [step_in(Path(name)) for name in ("resnet18_e3.pt", "epoch=2-step=900.ckpt", "20k.pt")]
    [3, 900, 20000]
    """
    # A folder's bare number is more often a run's than a step.
    for name, patterns in ((file.stem, _STEPS), (file.parent.name, _STEPS[:-1])):
        for pattern in patterns:
            if found := re.search(pattern, name.lower()):
                step = float(found[1]) * {None: 1, "k": 1e3, "m": 1e6}[found[2]]
                return int(step) if step.is_integer() else step
    raise RepscopeError(
        f"The name of {file} shows no step. Leave it out, as with --checkpoints 'run/step*.pt', "
        "or name each file and give --steps."
    )
