"""The models of a profile: their names, steps and layers."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from numbers import Real
from typing import Any

from repscope.errors import RepscopeError, Unmeasurable
from repscope.inference.measured import STEP
from repscope.models.model import SHUFFLED, Model
from repscope.results.files import result_name

type Models = Model | Iterable[Model] | Mapping[str, Model] | Mapping[float, Model]


@dataclass(frozen=True)
class Subject:
    """A model under a name of its own, and the layers to measure in it."""

    model: Model
    step: float | None
    searched: list[str]
    shown: list[str]
    is_chosen: bool = False
    left_out: Mapping[str, str] = field(default_factory=dict)  # why, by layer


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
    steady, left_out = [], {}
    for name in dict.fromkeys([*(stages := model.stages()), "output"]):
        try:
            steady.append(model.layer(name))
        except Unmeasurable as error:
            left_out[name] = str(error)
    searched = [layer.name for layer in steady if layer.name in stages]
    if not searched:
        raise RepscopeError(left_out[stages[0]])
    # The pass that shows the scenes gives the output, such as an embedding, at no further cost.
    shown = list({layer.node: layer.name for layer in reversed(steady)}.values())[::-1]
    return Subject(
        model, step, searched, sorted(shown, key=[*stages, "output"].index), left_out=left_out
    )
