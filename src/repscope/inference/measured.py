"""The measures in any mix of results and tables, a row for each unit, reference or table row."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from repscope.errors import RepscopeError, unknown
from repscope.inference.comparable import CONDITIONS, conditions, display_scale
from repscope.results import settings
from repscope.results.catalogue import ENDS, MEASURED
from repscope.results.identity import model_key
from repscope.stats.bounds import closest

type Source = xr.Dataset | pd.DataFrame
type Sources = Source | Sequence[Source]

ROUNDING = 1e-6
# What stands between a run's name and its step, in the name of a checkpoint.
STEP = " step "
# A table's columns that are never measures.
NAMES = ("model", "layer", *(each.item for each in MEASURED.values()), "status")


@dataclass(frozen=True)
class Measured:
    """Measures and what they were measured on, in two frames with the same rows.

    Attributes
    ----------
    values
        A column for each measure. NaN where an item has no trustworthy value.
    labels
        ``network``, ``layer``, ``kind`` (unit, reference or row), ``item``, ``status``, and where
        known ``fingerprint``, ``depth``, ``energy``, each of the `CONDITIONS`, the
        pixels of the ``window``, and the training ``run`` of a checkpoint.
    kinds
        The kind of item that each measure belongs to.
    lows, highs
        The bounds of the values. A value that has none is its own.
    """

    values: pd.DataFrame
    labels: pd.DataFrame
    kinds: dict[str, str]
    lows: pd.DataFrame
    highs: pd.DataFrame

    def rows(self, measure: str) -> pd.Series:
        """Which rows the measure applies to."""
        return self.labels["kind"] == self.kinds[measure]

    def choose(self, only: Sequence[str] | str | None) -> list[str]:
        """The measures that a user named, or all of them."""
        names = [only] if isinstance(only, str) else list(dict.fromkeys(only or self.kinds))
        for name in names:
            if name not in self.kinds:
                raise unknown("measure", name, self.kinds)
        return names

    def complete(self, names: list[str]) -> Measured:
        """These measures, kept only for the items that have all of their kind's."""
        lacking = pd.concat([self.values[name].isna() & self.rows(name) for name in names], axis=1)
        values = self.values[names].mask(lacking.any(axis=1))
        return replace(self, values=values, kinds={name: self.kinds[name] for name in names})

    def ends(self, measure: str) -> pd.DataFrame:
        """Each usable value of a measure, and its low and high bounds."""
        parts = (self.values, self.lows, self.highs)
        return pd.concat([part[measure] for part in parts], axis=1, ignore_index=True).dropna()

    def room(self, measure: str) -> pd.DataFrame:
        """Those bounds, less the value."""
        return (ends := self.ends(measure))[[1, 2]].sub(ends[0], axis=0)

    def closest(self, names: list[str]) -> tuple[Measured, list[str]]:
        """With the layers' means as close as their bounds allow, and the measures that meet."""
        values, meeting = self.values.copy(), []
        for name in names:
            layers = self.ends(name).groupby([self.labels["network"], self.labels["layer"]])
            if layers.ngroups:
                shifts, meet = closest(*layers.mean().to_numpy().T)
                values[name] += layers.ngroup().map(pd.Series(shifts))
                meeting += [name] * meet
        return replace(self, values=values), meeting

    def repeated_run(self) -> str | None:
        """A training run that several of the networks are checkpoints of, if there is one."""
        checkpoints = self.labels.groupby("run")["network"].nunique()
        return next(iter(checkpoints.index[checkpoints > 1]), None)

    def record(self) -> dict[str, Any]:
        """What a result's settings say of its input: the layers, and a digest of the values."""
        layers = self.labels[["network", "layer", "fingerprint"]].drop_duplicates()
        digest = hashlib.sha256(self.values.fillna(np.inf).to_numpy().tobytes()).hexdigest()
        return {"layers": layers.fillna("").to_dict("records"), "values": digest[:16]}

    def census(self) -> str:
        """How many items and networks there are, with items that are not ok counted apart."""
        parts = []
        for kind, status in self.labels.groupby("kind", sort=False)["status"]:
            others = [f"{n} {why}" for why, n in status[status != "ok"].value_counts().items()]
            left_out = f" ({', '.join(others)} left out)" if others else ""
            parts.append(count(int((status == "ok").sum()), str(kind)) + left_out)
        networks = self.labels["network"].nunique()
        return " and ".join(parts) + (f" in {networks:,} networks" if networks > 1 else "")


def count(number: int, noun: str) -> str:
    """A number with its noun, such as "1 unit" or "3,200 units"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def floats(values: ArrayLike, what: str) -> np.ndarray:
    """A user's numbers as a 1-D array, with NaN for those that are missing."""
    try:
        array: np.ndarray = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise RepscopeError(f"{what} must hold only numbers ({error}).") from error
    if array.ndim != 1:
        raise RepscopeError(f"{what} must have one dimension, but its shape is {array.shape}.")
    if np.isinf(array).any():
        raise RepscopeError(f"{what} holds an infinite value: use NaN for one that is missing.")
    return array


def holds_sources(value: object) -> bool:
    """Whether this is a result or a table, or a list of them."""
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(item, xr.Dataset | pd.DataFrame) for item in value)
    return isinstance(value, xr.Dataset | pd.DataFrame)


def measured(sources: Sources) -> Measured:
    """Gather the measures of results, concatenations of results, and tables."""
    listed = [sources] if isinstance(sources, xr.Dataset | pd.DataFrame) else sources
    parts = [_result(item) if isinstance(item, xr.Dataset) else _table(item) for item in listed]
    if len({kind for part in parts for kind in part.kinds.values()}) > 1:
        parts = [_prefixed(part) for part in parts]
    labels = pd.concat([part.labels for part in parts], ignore_index=True)
    values, lows, highs = (
        pd.concat([getattr(part, name) for part in parts], ignore_index=True)
        for name in ("values", "lows", "highs")
    )

    # Models that share a name, as modules of one class do, are told apart by their weights.
    namesakes = labels.groupby("network")["fingerprint"].transform("nunique") > 1
    labels.loc[namesakes, "network"] += " " + labels["fingerprint"].fillna("").str[:8]
    repeated = labels[labels.duplicated(["network", "layer", "kind", "item"])]
    if len(repeated):
        row = repeated.iloc[0]
        where = f"{row['network']} {row['layer']}".strip() or "the table"
        raise RepscopeError(
            f"{row['kind'].capitalize()} {row['item']} of {where} is given twice: leave out the "
            "repeat, or give each model its own name."
        )
    kinds = {name: kind for part in parts for name, kind in part.kinds.items()}
    return Measured(values, labels, kinds, lows, highs)


def _prefixed(part: Measured) -> Measured:
    """Keep a population's invariance apart from its units'."""
    names = {name: f"population_{name}" for name in part.kinds if part.kinds[name] == "reference"}
    kinds = {names.get(name, name): kind for name, kind in part.kinds.items()}
    values, *ends = (each.rename(columns=names) for each in (part.values, part.lows, part.highs))
    return Measured(values, part.labels, kinds, *ends)


def _result(result: xr.Dataset) -> Measured:
    made = settings(result)
    analysis = result.attrs["analysis"]
    if analysis not in MEASURED:
        raise RepscopeError(
            f"A result of {analysis} has no measures to test: pass those of tuning or population."
        )
    wanted = [name for name in (*MEASURED[analysis].measures, "status", "energy") if name in result]
    bounds = [f"{name}_{end}" for name in wanted for end in ENDS if f"{name}_{end}" in result]
    frame = result[[*wanted, *bounds]].to_dataframe().reset_index()
    # A concatenation pads the units that one of its parts lacks.
    frame = frame.dropna(
        subset=[name for name in wanted if name != "status"], how="all"
    ).reset_index(drop=True)
    part = _table(frame)
    # A concatenation keeps only its first part's settings, so only that fingerprint is known.
    labels = part.labels
    own_model = labels["network"] == made["model"]["name"]
    labels.loc[own_model, "fingerprint"] = model_key(made["model"])
    labels.loc[own_model, "display_scale"] = display_scale(made["model"])
    labels[list(CONDITIONS)] = list(conditions(made).values())
    if "window" in result:
        sides = np.nanmedian(
            result["window"].to_numpy().reshape(-1, 2, result.sizes["edge"] // 2)[:, 1], axis=0
        )
        labels["window"] = sides.prod()
    return part


def _table(table: pd.DataFrame) -> Measured:
    named = [name for name in table.index.names if name in NAMES and name not in table]
    frame = (
        (table.reset_index(named) if named else table).reset_index(drop=True).rename(columns=str)
    )
    if frame.empty:
        raise RepscopeError("A table or result is empty.")
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise RepscopeError(f"The table has two columns called {twice!r}.")
    analysis = next((name for name, each in MEASURED.items() if each.item in frame), None)
    kind = MEASURED[analysis].item if analysis else "row"
    # A result's table has many numbers that are not measures.
    ours = analysis is not None and "energy" in frame
    if analysis and ours:
        names = [name for name in MEASURED[analysis].measures if name in frame]
    else:
        names = [name for name in frame if name not in NAMES and _is_numeric(frame[name])]
    if not names:
        raise RepscopeError("A table or result has no measures: no column of it holds numbers.")

    labels = pd.DataFrame({"kind": kind}, index=frame.index)
    for label, column, default in [
        ("network", "model", ""),
        ("layer", "layer", ""),
        ("item", kind, frame.index + 1),
    ]:
        known = frame[column] if column in NAMES and column in frame else default
        labels[label] = pd.Series(known, index=frame.index).map(str)
    labels["status"] = frame["status"].map(str) if analysis and "status" in frame else "ok"
    for label in ("energy", "depth"):
        labels[label] = frame[label].astype(float) if ours and label in frame else np.nan
    labels["window"] = labels["display_scale"] = np.nan
    for label in ("fingerprint", *CONDITIONS, "run"):
        labels[label] = pd.Series(None, index=frame.index, dtype=object)
    if ours and "step" in frame:
        runs = labels["network"].map(lambda name: name.rpartition(STEP)[0] or name)
        labels["run"] = runs.astype(object).where(frame["step"].notna())

    def columns(suffix: str) -> pd.DataFrame:
        found = {name: name + suffix if ours and name + suffix in frame else name for name in names}
        values = pd.DataFrame({n: floats(frame[c], f"The column {c!r}") for n, c in found.items()})
        # A linear unit's zero comes out as float32 rounding, in which a test would find effects.
        return values.mask(ours & (values.abs() < ROUNDING), 0.0).where(labels["status"] == "ok")

    values = columns("")
    lows, highs = (columns(f"_{end}").fillna(values) for end in ENDS)
    return Measured(values, labels, dict.fromkeys(names, kind), lows, highs)


def _is_numeric(column: pd.Series) -> bool:
    """Text is skipped, but a column of numbers with a typo in it must raise, not vanish."""
    return column.dtype.kind in "fiu" or pd.to_numeric(column, errors="coerce").notna().any()
