"""Levels as users write them: ``rotation=-30:30:7``, colour names, pairs, a table's columns."""

import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from PIL import ImageColor

from repscope.errors import RepscopeError, unknown
from repscope.stimuli.text import as_seen, spelt_alike

MAX_LEVELS = 1_000_000

_NUMBER = r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)"


@dataclass(frozen=True)
class Factor:
    """A factor of a built-in design."""

    levels: list[Any]
    """Its levels when it varies and the user names none."""
    check: Callable[[list[Any]], list[Any]]
    """Turns the user's levels into the form that is drawn, or raises ValueError."""
    fixed: Any = None
    """Its one level when it does not vary."""


def parse_levels(options: str | Iterable[str]) -> dict[str, list[Any]]:
    """Turn ``name=levels`` texts into the `levels` argument of a built-in design.

    Levels are separated by commas. Each is a number, a word, numbers joined by ``/``, or
    ``first:last:count``, which includes both ends.

    Examples
    --------
    >>> parse_levels(["rotation=-30:30:3,90", "position=0/0.1", "background=red,#0000ff"])
    {'rotation': [-30.0, 0.0, 30.0, 90], 'position': [(0, 0.1)], 'background': ['red', '#0000ff']}
    """
    parsed: dict[str, list[Any]] = {}
    for option in [options] if isinstance(options, str) else options:
        name, _, text = (part.strip() for part in option.partition("="))
        if not name or not text:
            raise RepscopeError(f"Write levels like rotation=-30:30:7, not {option!r}.")
        parsed.setdefault(name, []).extend(_parse(text))
    return parsed


def given_levels(
    factors: Mapping[str, Factor], levels: Mapping[str, Any] | None
) -> dict[str, list[Any]]:
    """The user's levels, checked. Each factor's may be a list, one value, or text to parse."""
    checked = {}
    for name, values in (levels or {}).items():
        if name not in factors:
            raise unknown("factor", name, factors)
        if isinstance(values, str):
            values = _parse(values)
        values = list(values) if isinstance(values, Iterable) else [values]
        if not values:
            raise RepscopeError(f"The factor {name} has no levels.")
        try:
            checked[name] = factors[name].check(values)
        except (TypeError, ValueError) as error:
            reason = str(error).rstrip(".")
            raise RepscopeError(f"The levels of {name} are not valid: {reason}.") from error
        if len(set(checked[name])) < len(checked[name]):
            raise RepscopeError(f"The levels of {name} repeat: give each one once.")
    return checked


def used_levels(
    factors: Mapping[str, Factor],
    given: Mapping[str, list[Any]],
    varied: Collection[str],
    styles: int | None,
) -> dict[str, list[Any]]:
    """Each factor's levels: one unless it is `varied`. Of the styles, `styles` evenly spaced."""
    for name in sorted({*varied} - {*factors}):
        raise unknown("factor", name, factors)
    used = {
        name: given.get(name, factor.levels if name in varied else [factor.fixed])
        for name, factor in factors.items()
    }
    count = min(styles or len(used["style"]), len(used["style"]))
    used["style"] = [used["style"][i * len(used["style"]) // count] for i in range(count)]
    for name, values in used.items():
        if len(values) > 1 and name not in varied:
            raise RepscopeError(
                f"{name} has {len(values)} levels but does not vary: "
                "add it to vary (--vary), or give it one level."
            )
    return used


def style_factor(names: list[str]) -> Factor:
    """The factor whose levels users choose by name, with ``*`` for any text."""

    def check(patterns: list[Any]) -> list[str]:
        return [name for pattern in patterns for name in matching("style", str(pattern), names)]

    return Factor(names, check, names[0])


def from_columns(columns: Mapping[str, Sequence[Any]]) -> tuple[dict[str, list[Any]], np.ndarray]:
    """Each factor's levels in order, and the cells, from a level for each image."""
    columns = {name: spelt_alike(own) for name, own in columns.items()}
    factors = {name: sorted(set(own), key=counting_order) for name, own in columns.items()}
    indices = ({level: i for i, level in enumerate(levels)} for levels in factors.values())
    cells = [
        [own[x] for x in column] for own, column in zip(indices, columns.values(), strict=True)
    ]
    return factors, np.array(cells, int).T


def counting_order(level: Any) -> tuple[list[Any], str]:
    """Sorts -30 before -10, 0.25 before 0.5, and cow2 before cow10."""
    if isinstance(level, Real):
        return ["", float(level), ""], ""
    parts = re.split(r"((?:^-)?\d+(?:\.\d+)?)", as_seen(str(level)))
    return [float(part) if i % 2 else part for i, part in enumerate(parts)], str(level)


def identity_of(factors: Collection[str], named: str | None) -> str | None:
    """The factor whose levels are the objects: the one that is named, or else by its usual name."""
    if named not in (None, *factors):
        raise unknown("factor", named, factors)
    return named or next((name for name in ("style", "object") if name in factors), None)


def factor_names(vary: str | Iterable[str]) -> list[str]:
    """A `vary` argument as a list without repeats. Text is split at commas."""
    names = vary.split(",") if isinstance(vary, str) else vary
    return list(dict.fromkeys(name.strip() for name in names if name.strip()))


def matching(kind: str, pattern: str, names: Collection[str]) -> list[str]:
    """The names that a pattern means. Only ``*`` is special, as names may hold brackets."""
    if pattern in names:
        return [pattern]
    matches = re.compile(re.escape(pattern).replace(r"\*", ".*")).fullmatch
    if not (found := list(filter(matches, names))):
        raise unknown(kind, pattern, names)
    return found


def spaced(first: float, last: float, count: int) -> list[float]:
    """Evenly spaced levels, rounded so that 0 is not labelled 1e-17."""
    return (np.linspace(first, last, count).round(12) + 0.0).tolist()


def as_numbers(
    values: Iterable[Any], low: float = -math.inf, high: float = math.inf
) -> list[float]:
    """Finite floats from `low` to `high`."""
    numbers = [float(value) for value in values]
    for number in numbers:
        if not math.isfinite(number):
            raise ValueError(f"{number} is not finite")
        if not low <= number <= high:
            raise ValueError(f"{number:g} is outside {low:g} to {high:g}")
    return numbers


def as_points(values: list[Any], low: float, high: float) -> list[tuple[float, ...]]:
    """Pairs of numbers from `low` to `high`. Single numbers give the square grid of them."""
    if all(np.ndim(value) == 0 for value in values):
        if len(values) ** 2 > MAX_LEVELS:
            raise ValueError(f"their square grid is past the limit of {MAX_LEVELS:,} levels")
        values = list(itertools.product(values, repeat=2))
    if any(np.shape(value) != (2,) for value in values):
        raise ValueError("give pairs, or single numbers for a square grid")
    return [tuple(as_numbers(value, low, high)) for value in values]


def as_colors(values: list[Any]) -> list[str]:
    """``#rrggbb`` for each name, grey or RGB triple. White is 1, or 255 if any value passes 1."""
    peak = max((np.max(value) for value in values if not isinstance(value, str)), default=0)
    return [_color_code(value, white=255 if peak > 1 else 1) for value in values]


def _color_code(value: Any, white: int) -> str:
    if isinstance(value, str):
        return "#" + bytes(ImageColor.getrgb(value)[:3]).hex()
    if np.shape(value) not in ((), (3,)):
        raise ValueError(f"{value!r} is not a name, a grey, or red, green and blue")
    channels = as_numbers(np.broadcast_to(value, 3), 0, white)
    return "#" + bytes(round(channel * 255 / white) for channel in channels).hex()


def color_cube(steps: int) -> list[str]:
    """Every colour with `steps` evenly spaced values a channel, blue changing fastest."""
    if not 2 <= steps <= round(MAX_LEVELS ** (1 / 3)):
        raise RepscopeError(f"A colour channel can take from 2 to 100 values, not {steps}.")
    channel = np.linspace(0, 255, steps).round().astype(int).tolist()
    return ["#" + bytes(color).hex() for color in itertools.product(channel, repeat=3)]


def rgb(code: str) -> np.ndarray:
    """A ``#rrggbb`` colour as three uint8."""
    return np.frombuffer(bytes.fromhex(code[1:]), np.uint8)


def _parse(text: str) -> list[Any]:
    levels: list[Any] = []
    for item in filter(None, map(str.strip, text.split(","))):
        if ":" in item:
            levels += _range(item)
        elif re.fullmatch(rf"{_NUMBER}(/{_NUMBER})*", item):
            parts = tuple(float(part) if "." in part else int(part) for part in item.split("/"))
            levels.append(parts if len(parts) > 1 else parts[0])
        else:
            levels.append(item)
    return levels


def _range(item: str) -> list[float]:
    match = re.fullmatch(rf"({_NUMBER}):({_NUMBER}):(\d+)", item.replace(" ", ""))
    if not match or not 1 <= int(match[3]) <= MAX_LEVELS:
        raise RepscopeError(
            f"Write a range as first:last:count, with a count up to {MAX_LEVELS:,}, not {item!r}."
        )
    return spaced(float(match[1]), float(match[2]), int(match[3]))
