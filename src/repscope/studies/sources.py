"""Stored results and CSV tables, read for `compare` and `correlate`."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from repscope import results
from repscope.errors import RepscopeError, unknown
from repscope.inference.measured import NAMES, Source
from repscope.report.style import by_depth
from repscope.results.catalogue import MEASURED
from repscope.results.folders import results_among
from repscope.stimuli.files import find_files
from repscope.stimuli.levels import matching
from repscope.stimuli.tables import numbers, read_table
from repscope.stimuli.text import as_seen

_NUMBER = r"[-+\N{MINUS SIGN}]?[\d.,'\s]*\d([eE][-+]?\d+)?\s*%?"
_SUMMARY = r"(?i)((grand |sub)?totals?|sum|mean|average|avg|median|std|sd):?"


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
    table = _table(path, key)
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
    if not path.is_dir() and path.suffix.lower() != ".nc":
        table = _table(path, key)
        if key not in ("model", "layer"):
            table["model"] = table.pop(key)
        return [table.assign(**{c: numbers(table[c], path) for c in _numeric_columns(table)})]
    files = find_files(path, [".nc"], "stored results")
    stored = results_among(files).values() if path.is_dir() else [results.open_numbers(path)]
    usable = [result for result in stored if result.attrs["analysis"] in MEASURED]
    if not usable:
        raise RepscopeError(f"{path} holds no result of tuning or population.")
    return list(by_depth(usable))


def _table(path: Path, key: str) -> pd.DataFrame:
    """A table in which every row is an observation."""
    table = read_table(path, key)
    spelled = {name: name.lower() for name in table if name != key and name.lower() in NAMES}
    table = table.rename(columns={old: new for old, new in spelled.items() if new not in table})
    table = table.assign(**{c: table[c].map(as_seen) for c in table if c in (key, *NAMES)})
    for line, name in table[key][table[key].str.fullmatch(f"{_SUMMARY}|")].items():
        raise RepscopeError(
            f"Line {line} of {path} is called {name!r}, and would count as one more {key}: "
            "remove it if it sums up the others, or else rename it."
            if name
            else f"Line {line} of {path} has no {key}: fill it in, or remove the row."
        )
    return table


def _numeric_columns(table: pd.DataFrame) -> list[str]:
    """Columns with any number in them, so that a typo in one is an error and not a lost measure."""
    return [c for c in table if c not in NAMES and table[c].str.fullmatch(_NUMBER).any()]


def _narrowed(sources: list[Source], label: str, patterns: Sequence[str]) -> list[Source]:
    if not patterns:
        return sources
    if any(label not in source for source in sources):
        raise RepscopeError(f"A table has no {label} column to choose by.")
    names = dict.fromkeys(name for source in sources for name in source[label].to_numpy().flat)
    chosen = [name for pattern in patterns for name in matching(label, pattern, names)]
    return [
        source[keep] if isinstance(source, pd.DataFrame) else source
        for source in sources
        if (keep := source[label].isin(chosen)).any()
    ]
