"""Which units to measure: by number, by name, by the user's own ids, or as the most active."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from repscope.errors import RepscopeError, check_count, unknown
from repscope.models.class_names import named
from repscope.models.graph.layers import Layer

DEFAULT_UNITS = 32


class Numbers(list[int]):
    """Units by their places in the layer, counted from 0."""


class Ids(list[int | str]):
    """Units by the ids given to the model as `unit_ids`."""


@dataclass(frozen=True)
class MostActive:
    """The `count` units that respond most to the `images` of a search."""

    count: int = DEFAULT_UNITS

    def __post_init__(self) -> None:
        check_count("The count of most active units", self.count)


type Units = Iterable[int | str] | int | str | MostActive | None


def spaced(count: int, most: int) -> Numbers:
    """Up to `most` evenly spaced indices below `count`."""
    return Numbers((np.arange(min(count, most)) * count // min(count, most)).tolist())


def choose_units(units: Any, layer: Layer) -> list[int]:
    """The numbers of the chosen units, each once."""
    if units is None:
        return spaced(layer.shape[0], DEFAULT_UNITS)
    if isinstance(units, str) and units == "all":
        return list(range(layer.shape[0]))
    given = _plain(units.to_numpy() if hasattr(units, "to_numpy") else units)
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    chosen = [given] if is_one else [_plain(one) for one in given]
    if not chosen:
        raise RepscopeError("No units were chosen.")
    said = isinstance(units, Ids | Numbers)
    ids = set(map(str, layer.ids or ()))
    are_names = [
        not said and bool(layer.names) and isinstance(one, str) and one not in ids for one in chosen
    ]
    others = [one for one, is_name in zip(chosen, are_names, strict=True) if not is_name]
    if not said:
        _check_not_names(others, layer)
    by_id = isinstance(units, Ids) if said else _are_ids(others, layer)
    numbers = iter(_by_id(others, layer) if by_id else _by_number(others, layer))
    pairs = zip(chosen, are_names, strict=True)
    return list(
        dict.fromkeys(
            named(one, layer.names or ()) if is_name else next(numbers) for one, is_name in pairs
        )
    )


def _check_not_names(chosen: list[Any], layer: Layer) -> None:
    """Classes from folders called 1, 10 and 2 have names that look like other units' numbers."""
    names = layer.names or ()
    for one in chosen:
        if isinstance(one, int) and str(one) in names and names.index(str(one)) != one:
            raise RepscopeError(
                f'Unit {one} could be a class or a place in the layer. Say which, with "{one}" or '
                f"rs.Numbers([{one}]), or in a command with name:{one} or number:{one}."
            )


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _are_ids(chosen: list[Any], layer: Layer) -> bool:
    """Whether bare values are ids. Whole numbers that could be meant either way are refused."""
    ids, count = layer.ids, layer.shape[0]
    if ids is None or not all(isinstance(one, int) for one in chosen):
        return ids is not None
    if isinstance(ids[0], str):
        # Text such as "17" is easily typed as a number.
        known = set(ids)
        doubtful = [n for n in chosen if str(n) in known and 0 <= n < count and ids[n] != str(n)]
    else:
        if not any(0 <= n < count for n in chosen):
            return True
        # Anywhere among the ids, as one that is missing may be that of a neuron left out.
        among = range(int(min(ids)), int(max(ids)) + 1)
        doubtful = [n for n in chosen if n in among and not (0 <= n < count and ids[n] == n)]
    if doubtful:
        raise RepscopeError(
            f"Unit {doubtful[0]} could be an id or a place in the layer. Say which, with "
            "rs.Ids([...]) or rs.Numbers([...]), or in a command with id:3,17 or number:0:16."
        )
    return False


def _by_id(chosen: list[Any], layer: Layer) -> list[int]:
    if layer.ids is None:
        raise RepscopeError(f"Layer {layer.name!r} has no ids: give the model unit_ids.")
    numbers = {str(name): number for number, name in enumerate(layer.ids)}
    for name in chosen:
        if str(name) not in numbers:
            raise unknown("unit with the id", name, numbers)
    return [numbers[str(name)] for name in chosen]


def _by_number(chosen: list[Any], layer: Layer) -> list[int]:
    count = layer.shape[0]
    for number in chosen:
        if isinstance(number, str):
            raise RepscopeError(
                f"There is no unit {number!r}: layer {layer.name!r} has no class names, "
                f"only units 0 to {count - 1}."
            )
        if isinstance(number, bool) or not isinstance(number, int) or not 0 <= number < count:
            raise RepscopeError(f"There is no unit {number!r}: this layer has 0 to {count - 1}.")
    return chosen
