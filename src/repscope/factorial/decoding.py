"""What a read-out is asked about each factor, what is held out from it, and how it is scored."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from repscope.errors import RepscopeError, unknown
from repscope.stats import jackknife, ridge
from repscope.stimuli.levels import identity_of
from repscope.variance.gram import Gram
from repscope.variance.layout import indicator

PERIODS = {"angle": 360, "orientation": 180}  # in degrees
KINDS = ("category", "amount", *PERIODS)
ANGLES = ("angle", "azimuth", "direction", "phase", "rotation")
STIMULI, TRIALS = "stimuli", "trials"  # held out where no factor is


class Question(NamedTuple):
    kind: str
    targets: np.ndarray  # (row, column): one for each class, or each part of an amount
    held_out: str  # nothing, if the factor cannot be tested
    levels: str  # how many, and the range of an amount, on which its score depends


class Questions:
    """One for each factor, about rows with these `cells`, each a trial of one of the `stimuli`."""

    def __init__(
        self,
        factors: Mapping[str, Sequence[Any]],
        cells: np.ndarray,
        stimuli: np.ndarray,
        identity: str | None = None,
        hold_out: str | None = None,
        kinds: Mapping[str, str] | None = None,
        seed: int = 0,
    ) -> None:
        columns = {name: _numbered(own) for name, own in zip(factors, cells.T, strict=True)}
        self._groups = {STIMULI: _numbered(stimuli), TRIALS: np.arange(len(cells))} | columns
        self.identity = identity_of(factors, identity)
        for name in kinds or ():
            if name not in factors:
                raise unknown("factor", name, factors)
        if hold_out not in (None, *self._groups):
            raise unknown("thing to hold out", hold_out, self._groups)
        self._columns, self.each = columns, {}
        for (name, levels), own in zip(factors.items(), cells.T, strict=True):
            kind = (kinds or {}).get(name) or _kind(name, levels)
            targets = _targets(name, kind, levels, own)
            span = _span(kind, [levels[i] for i in np.unique(own)])
            self.each[name] = Question(kind, targets, self._held_out(name, kind, hold_out), span)
        if not any(question.held_out for question in self.each.values()):
            raise RepscopeError(
                "Nothing can be decoded: a factor needs two levels or more, and a category needs "
                "examples both to learn from and to be tested on."
            )
        used = {question.held_out for question in self.each.values()} - {""}
        self.folds = {name: self._folds(self._groups[name], seed) for name in used}
        self._spare = self._folds(self._groups[TRIALS], seed, 3)

    def _held_out(self, name: str, kind: str, wanted: str | None) -> str:
        """The first that can be: the identity, a finer factor, the largest one, or stimuli."""
        own, stimuli = self._columns[name], self._groups[STIMULI].max()
        others = [
            other for other, x in self._columns.items() if other != name and x.max() < stimuli
        ]
        others.sort(key=lambda other: -self._columns[other].max())
        others.sort(key=lambda x: (x != self.identity, not _determines(self._columns[x], own)))
        for other in [*([wanted] if wanted not in (None, name) else []), *others, STIMULI, TRIALS]:
            groups = self._groups[str(other)]
            # A class that lies wholly in one group would never have been seen when it is tested.
            is_spread = kind != "category" or _in_several(own, groups).mean() > 0.5
            if own.max() and groups.max() and is_spread:
                return str(other)
        return ""

    def _folds(self, groups: np.ndarray, seed: int, most: int = ridge.FOLDS) -> np.ndarray:
        """With the levels that the groups determine, such as categories, spread over them."""
        nested = [
            x for x in self._columns.values() if x.max() < groups.max() and _determines(groups, x)
        ]
        strata = np.column_stack([*sorted(nested, key=np.max), np.zeros_like(groups)])
        return ridge.folds_of(groups, np.unique(strata, axis=0, return_inverse=True)[1], seed, most)

    def _is_unbalanced(self, name: str) -> bool:
        """Whether its classes differ in size in some fold. If not, it can share others' fits."""
        kind, targets, held_out, _ = self.each[name]
        sizes = indicator(folds := self.folds[held_out], folds.max() + 1) @ targets
        return kind == "category" and bool(np.ptp(sizes, axis=1).any())

    @property
    def chances(self) -> list[float]:
        """What a read-out that ignores the responses would score."""
        chances = (1 / x.targets.shape[1] * (x.kind == "category") for x in self.each.values())
        return [
            p if x.held_out else np.nan for p, x in zip(chances, self.each.values(), strict=True)
        ]

    def scores(self, gram: Gram) -> np.ndarray:
        """(3, factor): each score, and the ends of its 95% interval over what is held out."""
        together, found = defaultdict(list), dict.fromkeys(self.each, np.full(3, np.nan))
        for name, question in self.each.items():
            if question.held_out:
                weighted = name if self._is_unbalanced(name) else None
                together[question.held_out, weighted].append(name)
        for (held_out, weighted), names in together.items():
            folds, targets = self.folds[held_out], [self.each[name].targets for name in names]
            classes = np.zeros_like(folds) if weighted is None else self._columns[weighted]
            predictions = ridge.held_out(gram, targets, folds, self._spare, classes)
            for name, actual, predicted in zip(names, targets, predictions, strict=True):
                groups = self._groups[held_out]
                if self.each[name].kind == "category":
                    ends = _ends(*_balanced_accuracy(actual, predicted, folds, groups))
                    # A jackknife sees no spread where every answer is right, however few they are.
                    low, high = _wilson(ends[0], len(actual))
                    found[name] = np.clip([ends[0], min(ends[1], low), max(ends[2], high)], 0, 1)
                else:
                    found[name] = _ends(*_explained(actual, predicted, groups)).clip(max=1)
        return np.column_stack(list(found.values()))


def _ends(value: float, left_out: np.ndarray) -> np.ndarray:
    return value + np.array([0, -1, 1]) * jackknife.margin(left_out)


def _wilson(share: float, count: int, z: float = 1.96) -> np.ndarray:
    """The 95% interval of a share of so many independent trials."""
    spread = z * np.sqrt(share * (1 - share) * count + z**2 / 4)
    return (share * count + z**2 / 2 + np.array([-spread, spread])) / (count + z**2)


def _balanced_accuracy(
    actual: np.ndarray, predicted: np.ndarray, folds: np.ndarray, groups: np.ndarray
) -> tuple[float, np.ndarray]:
    """The mean over classes of the share that are right, and the same without each group."""
    members = indicator(folds, folds.max() + 1) @ actual
    known = (members.sum(0) - members)[folds]
    odds = np.where(known > 0, predicted, -np.inf)
    tested = actual * (known > 0)
    hits = tested * (odds.argmax(1) == actual.argmax(1))[:, None]
    by_group = indicator(groups, groups.max() + 1)
    right, tried = (np.vstack([x.sum(0), x.sum(0) - by_group @ x]) for x in (hits, tested))
    scores = (right / np.maximum(tried, 1)).sum(1) / np.maximum((tried > 0).sum(1), 1)
    return scores[0], scores[1:]


def _explained(
    actual: np.ndarray, predicted: np.ndarray, groups: np.ndarray
) -> tuple[float, np.ndarray]:
    """R squared over all the columns, and the same without each group."""
    squares = np.column_stack([((actual - x) ** 2).sum(1) for x in (predicted, actual.mean(0))])
    (errors, total), own = squares.sum(0), indicator(groups, groups.max() + 1) @ squares
    return 1 - errors / total, 1 - (errors - own[:, 0]) / np.maximum(
        total - own[:, 1], 1e-9 * total
    )


def _kind(name: str, levels: Sequence[Any]) -> str:
    """Whole numbers are taken for labels, unless the factor's name is that of an angle."""
    if len(levels) < 3 or (amounts := _amounts(levels)) is None:
        return "category"
    if amounts.shape[1] == 1 and name.lower() in (*ANGLES, "orientation"):
        return "orientation" if name.lower() == "orientation" else "angle"
    return "category" if amounts.shape[1] == 1 and not (amounts % 1).any() else "amount"


def _amounts(levels: Sequence[Any]) -> np.ndarray | None:
    """(level, part), if each level is a number or a point, or the text of one."""
    parts = [
        x.split(", ") if isinstance(x, str) else [x] if isinstance(x, Real) else x for x in levels
    ]
    try:
        amounts = np.array(parts, float)
    except TypeError, ValueError:
        return None
    return amounts if amounts.ndim == 2 and np.isfinite(amounts).all() else None


def _span(kind: str, levels: Sequence[Any]) -> str:
    if kind == "category" or (amounts := _amounts(levels)) is None:
        return f"{len(levels):,}"
    return f"{len(levels):,}, from {amounts.min():g} to {amounts.max():g}"


def _targets(name: str, kind: str, levels: Sequence[Any], cells: np.ndarray) -> np.ndarray:
    if kind not in KINDS:
        raise unknown("kind of factor", kind, KINDS)
    if kind == "category":
        return (cells[:, None] == np.unique(cells)).astype(float)
    if (amounts := _amounts(levels)) is None:
        raise RepscopeError(f"To be decoded as an {kind}, the levels of {name} must be numbers.")
    if kind in PERIODS:
        turns = 2 * np.pi * amounts / PERIODS[kind]
        amounts = np.hstack([np.sin(turns), np.cos(turns)])
    return amounts[cells]


def _numbered(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]


def _in_several(classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether each class is found in more than one group."""
    return pd.Series(groups).groupby(classes).nunique().to_numpy() > 1


def _determines(finer: np.ndarray, coarser: np.ndarray) -> bool:
    return not _in_several(finer, coarser).any()
