"""Stored results and CSV tables, read for `compare` and `correlate`."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from repscope import results
from repscope.analyses.measured import ITEMS, NAMES, Source
from repscope.errors import RepscopeError, unknown
from repscope.report.style import by_depth
from repscope.stimuli.tables import numbers, read_table

_NUMBER = r"[-+\N{MINUS SIGN}]?[\d.,]*\d([eE][-+]?\d+)?\s*%?"


def read_sources(
    paths: Sequence[Path], layers: Sequence[str], models: Sequence[str], *, key: str = "model"
) -> list[Source]:
    """The results and tables at `paths`, narrowed to some layers and models if any are named.

    A folder gives every result of `tuning` or `population` below it. `key` is the column that names
    a table's rows.
    """
    found = [source for path in paths for source in _read(path, key)]
    return _narrowed(_narrowed(found, "model", models), "layer", layers)


def read_performance(path: Path, key: str, column: str | None) -> pd.Series:
    """One column of numbers in a CSV table, by the names in its `key` column."""
    table = read_table(path, key)
    choices = _numeric_columns(table.drop(columns=key))
    if column is None and len(choices) != 1:
        raise RepscopeError(
            f"The table {path} has several columns of numbers ({', '.join(choices)}): choose one "
            "with --column."
            if choices
            else f"The table {path} has no column of numbers."
        )
    if column is not None and column not in table:
        raise unknown("column", column, choices)
    return numbers(table[column or choices[0]], path).set_axis(table[key])


def _read(path: Path, key: str) -> list[Source]:
    if not path.is_dir() and path.suffix != ".nc":
        table = read_table(path, key)
        if key not in ("model", "layer"):
            table["model"] = table.pop(key)
        return [table.assign(**{c: numbers(table[c], path) for c in _numeric_columns(table)})]
    files = sorted(path.rglob("[!.]*.nc")) if path.is_dir() else [path]
    # Without their stimuli, the results of hundreds of networks fit in memory.
    stored = (results.open(file).drop_dims("x", errors="ignore") for file in files)
    usable = [result for result in stored if result.attrs["analysis"] in ITEMS]
    if not usable:
        raise RepscopeError(f"{path} holds no result of tuning or population.")
    return list(by_depth(usable))


def _numeric_columns(table: pd.DataFrame) -> list[str]:
    """Columns with any number in them, so that a typo in one is an error and not a lost measure."""
    return [c for c in table if c not in NAMES and table[c].str.fullmatch(_NUMBER).any()]


def _narrowed(sources: list[Source], label: str, patterns: Sequence[str]) -> list[Source]:
    if not patterns:
        return sources
    if any(label not in source for source in sources):
        raise RepscopeError(f"A table has no {label} column to choose by.")
    names = dict.fromkeys(name for source in sources for name in source[label].to_numpy().flat)
    chosen = []
    for pattern in patterns:
        # Only * is special, as names may hold brackets.
        matches = re.compile(re.escape(pattern).replace(r"\*", ".*")).fullmatch
        if not (found := [name for name in names if matches(name)]):
            raise unknown(label, pattern, names)
        chosen += found
    return [
        source[keep] if isinstance(source, pd.DataFrame) else source
        for source in sources
        if (keep := source[label].isin(chosen)).any()
    ]
