"""CSV files, as spreadsheets save them and people type them."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from repscope.errors import RepscopeError
from repscope.stimuli.files import AnyPath, folded
from repscope.stimuli.text import visible

_SEPARATORS = ",;\t|"
_ENCODINGS = ("utf-8", "cp1252")  # in turn, where no byte-order mark names one
_NUMBER = re.compile(r"(?i)[-+\N{MINUS SIGN}]?([\d.,]*\d\.?(e[-+]?\d+)?|inf)")
_MISSING = re.compile(r"(?i)|-|nan?|#?n/a")


def read_text(path: AnyPath) -> str:
    """A text file in UTF-8, UTF-16 or Windows-1252, without its byte-order mark."""
    try:
        data = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise RepscopeError(f"The file {path} cannot be read: {error.strerror}.") from error
    read = UnicodeDammit(data, user_encodings=_ENCODINGS)
    text = read.unicode_markup or ""
    if data and (not str(read.original_encoding).startswith(("utf", "cp1252")) or "\0" in text):
        raise RepscopeError(f"The file {path} is not text: save it as CSV in UTF-8.")
    return text


def read_table(path: AnyPath, required: str | None = None, row_names: str = "") -> pd.DataFrame:
    """Read a CSV file, keeping every cell as text.

    The header is the first row that names `required`, in any letter case, and that row shows the
    separator: comma, semicolon, tab or bar. Lines above it, blank rows, empty columns and the
    spaces around cells are dropped. ``NA`` and ``01`` stay as they are.

    Parameters
    ----------
    path
        The file.
    required
        The name of a column that the table must have. The result spells it this way. With none,
        the header is the first row, unless that holds measurements: the columns are then numbered.
    row_names
        What to call a first column of words that has no name, as pandas and R write one.

    Returns
    -------
    pandas.DataFrame
        Strings, with "" for an empty cell. The index is each row's line in the file.
    """
    text = read_text(path)
    try:
        header, rows = _split(text, required, path) if required else _split_at_top(text, path)
    except csv.Error as error:
        raise RepscopeError(f"The table {path} has a misplaced quote: {error}.") from error
    if not rows:
        raise RepscopeError(f"The table {path} has no rows below its header.")
    for line, row in rows.items():
        if any(row[len(header) :]):
            raise RepscopeError(
                f"Line {line} of {path} has {len(row)} cells but the header has {len(header)}: "
                "put quotes around any cell that holds the separator."
            )
    if not (header[0] or row_names in header or all(_is_value(row[0]) for row in rows.values())):
        header[0] = row_names
    columns = {}
    for index, name in enumerate(header):
        if name in columns:
            raise RepscopeError(f"The table {path} has two columns called {name!r}.")
        if name:  # A column with no name is empty, or holds the row numbers of pandas or R.
            columns[name] = [row[index] if index < len(row) else "" for row in rows.values()]
    return pd.DataFrame(columns, index=pd.Index(list(rows), name="line"), dtype=str)


def numbers(cells: pd.Series, path: AnyPath) -> pd.Series:
    """A column of `read_table` as floats, with NaN for an empty or ``NA`` cell.

    Decimals may follow a point or a comma, thousands may be grouped, and a trailing % is dropped.
    `path` names the table in errors.
    """
    if cells.str.fullmatch(r"(-?\d+(\.\d+)?([eE][-+]?\d+)?)?").all():  # quickly, for wide tables
        return cells.replace("", "nan").astype(float)
    text = cells.str.replace("\N{MINUS SIGN}", "-").str.removesuffix("%").str.strip()
    point, comma = _floats(text, ".", ","), _floats(text, ",", ".")
    # 1,234 and 1.234 read both ways, so the column's other cells decide.
    both = text[point.notna() & comma.notna() & (point != comma)]
    has_point = (point.notna() & comma.isna()).any()
    has_comma = (comma.notna() & point.isna()).any()
    doubtful = both if has_comma else both[both.str.contains(",")]
    if len(doubtful) and has_point == has_comma:
        raise RepscopeError(
            f"On line {doubtful.index[0]} of {path}, the mark in {doubtful.iloc[0]!r} could be for "
            "decimals or thousands: write the column with decimal points and no other marks."
        )
    values = comma.fillna(point) if has_comma else point.fillna(comma)
    bad = cells[values.isna() & ~text.str.fullmatch(_MISSING.pattern)]
    if len(bad):
        raise RepscopeError(
            f"On line {bad.index[0]} of {path}, {cells.name} is {bad.iloc[0]!r}, not a number."
        )
    return values


def read_numbers(path: AnyPath) -> np.ndarray:
    """A table of numbers as a matrix, without any header or column of names."""
    table = read_table(path)
    if table.shape[1] > 1 and not table.iloc[:, 0].map(_NUMBER.fullmatch).any():
        table = table.iloc[:, 1:]
    cells = pd.Series(table.to_numpy().ravel(), table.index.repeat(table.shape[1]), str, "a cell")
    return numbers(cells, path).to_numpy().reshape(table.shape)


def _floats(text: pd.Series, decimal: str, thousands: str) -> pd.Series:
    """The cells that are numbers when written with these marks, and NaN for the others."""
    mark = f"[{thousands}' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
    grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({mark}\d{{3}})+([{decimal}]\d*)?")
    plain = text.mask(grouped, text.str.replace(mark, "", regex=True))
    plain = plain.mask(plain.str.contains(thousands, regex=False), "")
    return pd.to_numeric(plain.str.replace(decimal, "."), errors="coerce").astype(float)


def _split(text: str, required: str, path: AnyPath) -> tuple[list[str], dict[int, list[str]]]:
    """The header, and the rows below it by line number."""
    lines = io.StringIO(text, newline=None).readlines()
    for start, line in enumerate(lines):
        if folded(required) not in folded(line):
            continue
        for separator in _SEPARATORS:
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            header = [required if _same(name, required) else visible(name) for name in names]
            if required in header:
                return header, _rows(lines, start + 1, separator)
    raise RepscopeError(f"The table {path} has no column called {required!r}.")


def _split_at_top(text: str, path: AnyPath) -> tuple[list[str], dict[int, list[str]]]:
    """The same for a table whose columns are not known."""
    lines = io.StringIO(text, newline=None).readlines()
    top = re.sub(r'"[^"]*"', "", next(filter(str.strip, lines), "")).strip(" \n")
    # The comma late, as it may be for decimals. NumPy parts its numbers by spaces.
    marks = "\t;|," + " " * all(map(_is_value, top.split()))
    rows = _rows(lines, 0, next((mark for mark in marks if mark in top), ","))
    first, *others = list(rows.values()) or [[""]]
    if _is_header(first, others, path):
        return first, dict(list(rows.items())[1:])
    return [str(number) for number in range(len(first))], rows


def _is_header(first: list[str], others: list[list[str]], path: AnyPath) -> bool:
    """Whether a table's first row names its columns."""
    has_labels = len(first) > 1 and any(not _is_value(row[0]) for row in others)
    if not all(map(_is_value, names := first[has_labels:])):
        return True
    if first and not first[0]:  # as pandas and R leave it, above the rows' names or numbers
        names, labels = first[1:], [row[0] for row in others]
        is_numbered = all(label.isdecimal() for label in labels) and len({*labels}) == len(labels)
        return has_labels or (is_numbered and all(name.isdecimal() for name in names))
    if len(names) < 2 or len({*names}) < len(names) or not all(map(str.isdecimal, names)):
        return False
    has_decimals = any(re.search(r"\d[.,]\d", cell) for row in others for cell in row[has_labels:])
    are_places = any(names == [str(start + n) for n in range(len(names))] for start in (0, 1))
    if are_places and (len(names) > 8 or (len(names) > 2 and has_decimals)):
        return True
    if has_labels and _is_unlike(first[0], [row[0] for row in others]):
        return True
    if are_places or (len(names) > 2 and has_decimals) or _exceeds(names, others, has_labels):
        raise RepscopeError(
            f"The first row of {path}, {' '.join(first[:8])}, could be values or the columns' "
            "numbers: give the table a header of words."
        )
    return False


def _is_unlike(title: str, labels: list[str]) -> bool:
    """Whether it alone comes only once, or it alone has no digit."""
    if len(labels) < 3 or title in labels:
        return False
    has_digits = [bool(re.search(r"\d", text)) for text in (title, *labels)]
    return min(Counter(labels).values()) > 1 or (all(has_digits[1:]) and not has_digits[0])


def _exceeds(ids: list[str], rows: list[list[str]], start: int) -> bool:
    """Whether most of these whole numbers are far above all the counts below them."""
    counts = [int(cell) for row in rows for cell in row[start:] if cell.isdecimal()]
    return len(rows) > 2 and bool(np.median([*map(int, ids)]) > 2 * max(counts, default=np.inf))


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _MISSING.fullmatch(cell))


def _rows(lines: list[str], start: int, separator: str) -> dict[int, list[str]]:
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    rows = ((start + reader.line_num, list(map(_cell, row))) for row in reader)
    return {number: row for number, row in rows if any(row)}


def _cell(text: str) -> str:
    """A cell without spaces around it, or the apostrophe that keeps it from being a formula."""
    text = visible(text)
    return text[1:] if text.startswith(("'-", "'=", "'+", "'@")) else text


def _same(name: str, other: str) -> bool:
    return folded(name) == folded(other)
