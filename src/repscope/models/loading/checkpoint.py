"""A trainer's checkpoint: which entries are a module's weights, and what it says of inputs."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from repscope.errors import RepscopeError, first_line, unknown
from repscope.models.loading.weights import read_tensors, stem, weights_file

State = dict[str, Tensor]
USUAL = ("", "state_dict", "model_state_dict", "model")  # entries that win over any others
_WRAPPERS = ("module", "_orig_mod")
_AVERAGED = r"(?i)(?<![a-z])(ema|swa|averaged?)(?![a-z])"
# What a training module holds beside the network.
_BESIDE = r"(?i)[^.]*(loss|criterion|metric|acc(uracy)?|n_averaged)[^.]*(\..*)?"


class Checkpoint:
    """`entry` names the weights to take, as the keys that lead to them and any prefix of theirs."""

    def __init__(self, path: Path, entry: str | None = None) -> None:
        self.file, self._entry = weights_file(path.expanduser()), entry
        self.name = (path.name if path.is_dir() else stem(path)) + (f":{entry}" if entry else "")
        self._content = read_tensors(self.file)
        self._states = dict(_states(self._content))
        if not self._states:
            is_module = "_modules" in getattr(self._content, "__dict__", ())
            held = "a whole module" if is_module else f"a {type(self._content).__name__}"
            raise RepscopeError(
                f"{self.file} holds {held} and not a state dict, and repscope runs no pickled "
                "code. Save module.state_dict() instead."
            )

    def settings(self) -> dict[str, Any]:
        """The trainer's arguments, and timm's record of the input in it or beside it."""
        content = self._content if isinstance(self._content, Mapping) else {}
        parts = [self._beside("config.json").get("pretrained_cfg")]
        parts += map(content.get, ("default_cfg", "pretrained_cfg", "hyper_parameters", "args"))
        merged: dict[str, Any] = {}
        for part in (part for part in parts if isinstance(part, Mapping)):
            own = getattr(part, "__dict__", {}) | dict(part)
            merged |= {name: value for name, value in own.items() if value is not None}
        return merged

    def _beside(self, name: str) -> dict[str, Any]:
        file = self.file.with_name(name)
        try:
            return dict(json.loads(file.read_bytes())) if file.is_file() else {}
        except (ValueError, TypeError) as error:
            raise RepscopeError(f"{file} is damaged ({first_line(error)}).") from error

    def state(self, fits: Callable[[Collection[str]], float], ends: Collection[str]) -> State:
        """The entry and prefix whose keys `fits` scores highest. `ends` are some wanted keys."""
        found: dict[str, State] = {}
        for place, state in self._states.items():
            prefixes = {
                k.removesuffix(end) for k in state for end in ends if f".{k}".endswith(f".{end}")
            }
            for prefix in sorted(prefixes or {""}):
                own = {k.removeprefix(prefix): x for k, x in state.items() if k.startswith(prefix)}
                found[f"{place}.{prefix}".strip(".")] = own
        scores = {name: fits(own) for name, own in found.items()}
        best = [name for name in found if scores[name] == max(scores.values())]
        if self._entry is not None:
            if not (best := [x for x in best if f".{self._entry}." in f".{x}."]):
                raise unknown(f"weights in {self.file} called", self._entry, found)
        else:
            best = [name for name in best if not re.search(_AVERAGED, name)] or best
            best = [name for name in best if name in USUAL][:1] or best
        first = found[best[0]]
        if any(not x.equal(found[name].get(k, x)) for name in best[1:] for k, x in first.items()):
            raise RepscopeError(
                f"{self.file} holds several sets of weights that fit: {', '.join(best)}. Choose "
                "one with weights_entry (--weights-entry)."
            )
        return first

    def load_into(self, module: Any) -> None:
        if not isinstance(module, nn.Module):
            raise RepscopeError("A weights file needs a torch.nn.Module to load into.")
        wanted = {_unwrapped(key): key for key in module.state_dict()}
        found = self.state(lambda keys: len(wanted.keys() & keys), [*wanted][:1] + [*wanted][-1:])
        kept = (key for key in found if key in wanted or not re.fullmatch(_BESIDE, key))
        state = {wanted.get(key, key): found[key] for key in kept}
        # The head may be for other classes, as for Places.
        linear = [
            (name, part) for name, part in module.named_modules() if isinstance(part, nn.Linear)
        ]
        for place, head in linear[-1:]:
            weight = state.get(f"{place}.weight", head.weight)
            if weight.shape[1:] == head.weight.shape[1:] and len(weight) != head.out_features:
                resized = nn.Linear(head.in_features, len(weight), head.bias is not None)
                module.set_submodule(place, resized)
        try:
            module.load_state_dict(state)
        except RuntimeError as error:
            raise self.misfit(" ".join(str(error).split("\n\t")[1:2])) from error

    def misfit(self, cause: str) -> RepscopeError:
        return RepscopeError(f"The weights in {self.file} do not fit the model: {cause[:200]}")


def _states(content: Any, place: str = "") -> Iterator[tuple[str, State]]:
    """Each dict that holds tensors, under the keys that lead to it."""
    if isinstance(content, Mapping):
        items = [(key, value) for key, value in content.items() if isinstance(key, str)]
        if tensors := {_unwrapped(key): x for key, x in items if isinstance(x, Tensor)}:
            yield place, tensors
        for key, value in items:
            yield from _states(value, f"{place}.{key}".lstrip("."))


def _unwrapped(key: str) -> str:
    """Without what DataParallel and torch.compile add, to the whole or to any part."""
    return ".".join(part for part in key.split(".") if part not in _WRAPPERS)
