"""Which row of one set of stimuli is which of another."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from repscope.errors import RepscopeError
from repscope.presentation.recordings import Recording, level_keys, level_table
from repscope.stimuli.design import Design
from repscope.stimuli.files import folded
from repscope.stimuli.levels import counting_order


class Stimuli(NamedTuple):
    owner: str
    names: list[str]  # of their images, if those are known
    levels: pd.DataFrame  # a row for each
    is_folder: bool = False

    @classmethod
    def of(cls, source: Design | Recording) -> Stimuli:
        if isinstance(source, Recording):
            return cls(source.name, source.images, source.levels)
        table = level_table(source)
        return cls(source.name, table.pop("image").tolist(), table, source.is_folder)


def matched(first: Stimuli, other: Stimuli) -> np.ndarray:
    """The other's row for each of the first's: by name, or else by levels, or else in order."""
    first, other = _with_places(first, other), _with_places(other, first)
    are_named = _is_named(first) and _is_named(other)
    if first.names and other.names:
        # A table often leaves out the folders, or the suffix.
        shortenings: list[Callable[[str], str]] = [str, folded, _file_name, _stem]
        for short in shortenings:
            if (
                rows := _found(*([short(x) for x in own.names] for own in (first, other)))
            ) is not None:
                return rows
    if are_named:
        known = Counter(map(_stem, other.names))
        lost = next((name for name in first.names if known[_stem(name)] != 1), first.names[0])
        raise RepscopeError(
            f"The image {lost!r} of {first.owner} is not in {other.owner}, or is there twice."
        )
    if shared := [name for name in first.levels if name in other.levels]:
        keys = [level_keys(own.levels[shared]) for own in (first, other)]
        if (rows := _found(*keys)) is not None:
            return rows
        if keys[0] != keys[1] and len(keys[0]) == len(keys[1]):
            raise RepscopeError(
                f"{first.owner} and {other.owner} differ in their levels of {', '.join(shared)}, "
                "row by row. Name each row's image in a column called image."
            )
    if len(first.levels) != len(other.levels):
        raise RepscopeError(
            f"{first.owner} has responses to {len(first.levels):,} stimuli, and {other.owner} has "
            f"{len(other.levels):,}."
        )
    counted = sorted(other.names, key=counting_order) if other.is_folder else other.names
    for one, another in (
        pair for pair in zip(other.names, counted, strict=True) if len({*pair}) > 1
    ):
        raise RepscopeError(
            f"{first.owner} does not name its images, and it is unclear whether {one} or {another} "
            "comes first. Give the files as a list or a table, in its order."
        )
    return np.arange(len(first.levels))


def _is_named(stimuli: Stimuli) -> bool:
    """Images that were given as an array are named only by their places."""
    return stimuli.names not in ([], _places(stimuli))


def _places(stimuli: Stimuli, start: int = 0) -> list[str]:
    return [str(start + row) for row in range(len(stimuli.levels))]


def _with_places(own: Stimuli, other: Stimuli) -> Stimuli:
    """Stimuli with no names take their places, if the other's names are those in another order."""
    if _is_named(own) or not _is_named(other):
        return own
    if set(other.names) == set(from_one := _places(own, 1)) and other.names != from_one:
        raise RepscopeError(
            f"{other.owner} numbers its images from 1, but not in order, and {own.owner} does not "
            "name them. Sort its rows, or number them from 0."
        )
    return own._replace(names=_places(own)) if set(other.names) == set(_places(own)) else own


def _found(sought: Sequence[object], among: Sequence[object]) -> np.ndarray | None:
    """Their places, if each is there exactly once."""
    counts, places = Counter(among), {key: place for place, key in enumerate(among)}
    is_clear = len(set(sought)) == len(sought) and all(counts[key] == 1 for key in sought)
    return np.array([places[key] for key in sought]) if is_clear else None


def _file_name(name: str) -> str:
    return folded(PurePosixPath(name.replace("\\", "/")).name)


def _stem(name: str) -> str:
    return PurePosixPath(_file_name(name)).stem
