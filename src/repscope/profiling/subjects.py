"""The models of a profile: their names, steps, layers and twins."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from numbers import Real
from typing import Any

from repscope.errors import RepscopeError, Unmeasurable
from repscope.inference.by_depth import TWIN
from repscope.inference.measured import STEP
from repscope.models import twin_names
from repscope.models.model import Model
from repscope.results.files import result_name

type Loader = Callable[[], Model]
type Models = Model | Iterable[Model | Loader] | Mapping[Any, Model | Loader]


@dataclass(frozen=True)
class Subject:
    """A model under a name of its own, and the layers to measure in it.

    Its results get the `labels` as coordinates. A twin or an earlier checkpoint is not a main one.
    """

    model: Model
    searched: list[str]
    shown: list[str]
    is_chosen: bool = False
    left_out: Mapping[str, str] = field(default_factory=dict)  # why, by layer
    labels: Mapping[str, Any] = field(default_factory=dict)
    is_main: bool = True
    _twins: dict[int, Subject | None] = field(default_factory=dict)

    def twin(self, seed: int) -> Subject | None:
        """The control of a main model, if it has weights that can be shuffled."""
        if self.is_main and seed not in self._twins:
            try:
                model = self.model.shuffled(seed)
            except RepscopeError:
                self._twins[seed] = None
            else:
                model.name, labels = self.model.name + TWIN, {"twin_of": self.model.name}
                self._twins[seed] = replace(
                    self, model=model, labels=labels, is_main=False, _twins={}
                )
        return self._twins.get(seed)


@dataclass(frozen=True)
class Checkpoint:
    """One that is loaded only while it is measured, so that a long run fits in memory."""

    name: str
    step: float
    given: Model | Loader
    layers: list[str]

    def subject(self, is_main: bool = False) -> Subject:
        (model,) = _renamed([_loaded(self.given)], [self.name])
        own = _subject(model, _held(model, self.layers))
        return replace(own, labels={"step": self.step}, is_main=is_main)


def subjects(
    models: Models, steps: Iterable[float] | None, layers: Iterable[str] | str | None
) -> tuple[list[Subject], list[Checkpoint]]:
    """The main models in the order given. Of a run that is the last, with those before it."""
    keys: list[Any] = list(models) if isinstance(models, Mapping) else []
    given: Any = models.values() if isinstance(models, Mapping) else models
    listed = list(given) if isinstance(given, Iterable) else [given]
    if keys and steps is not None:
        raise RepscopeError("Give steps= with a list of checkpoints, or a dict from step to model.")
    wanted = [layers] if isinstance(layers, str) else list(dict.fromkeys(layers or ()))
    if steps is None and all(isinstance(key, str) for key in keys):
        loaded = [_loaded(each, is_run=False) for each in listed or [None]]
        named = _renamed(loaded, keys or [model.name for model in loaded])
        _check_layers(named, wanted)
        return [_subject(model, _held(model, wanted)) for model in named], []
    numbers = checked_steps(keys if steps is None else list(steps), len(listed))
    *earlier, (step, last) = sorted(zip(numbers, listed, strict=True), key=lambda pair: pair[0])
    _check_layers([last := _loaded(last)], wanted)
    run = last.name.partition("@")[0]  # without the name of its weights file
    run += twin_names.suffix(twin_names.split(last.name)[1])
    *before, final = (
        Checkpoint(f"{run}{STEP}{n}", n, x, wanted) for n, x in [*earlier, (step, last)]
    )
    return [final.subject(is_main=True)], before


def _loaded(given: Any, is_run: bool = True) -> Model:
    is_loader = is_run and callable(given) and not hasattr(given, "forward")
    if not isinstance(model := given() if is_loader else given, Model):
        raise RepscopeError(
            "Give a model or a list of models, made with rs.load(name) or rs.Model(module, shape)."
        )
    return model


def checked_steps(steps: list[Any], models: int) -> list[float]:
    if len(steps) != models or not models:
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


def _check_layers(models: Sequence[Model], wanted: list[str]) -> None:
    held = [name for model in models for name in _held(model, wanted)]
    for layer in wanted:
        if layer not in held:
            models[0].layer(layer)  # raises, with the nearest names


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


def _subject(model: Model, named: list[str]) -> Subject:
    if named:
        return Subject(model, named, named, is_chosen=True)
    steady, left_out = [], {}
    for name in dict.fromkeys([*(stages := model.stages()), "output"]):
        try:
            steady.append(model.layer(name))
        except Unmeasurable as error:
            left_out[name] = str(error)
    searched = [layer.name for layer in steady if layer.name in stages]
    if not searched:
        raise RepscopeError(left_out[stages[0]])
    # A forward pass gives the output, such as an embedding, at no further cost.
    shown = list({layer.node: layer.name for layer in reversed(steady)}.values())[::-1]
    return Subject(model, searched, sorted(shown, key=[*stages, "output"].index), left_out=left_out)
