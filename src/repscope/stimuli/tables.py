"""CSV files, as spreadsheets save them and people type them."""

import csv
import io
import re
from pathlib import Path

import charset_normalizer
import pandas as pd

from repscope.errors import RepscopeError
from repscope.stimuli.files import AnyPath

_SEPARATORS = ",;\t|"


def read_text(path: AnyPath) -> str:
    """A text file in UTF-8, UTF-16 or Windows-1252, without its byte-order mark."""
    try:
        data = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise RepscopeError(f"The file {path} cannot be read: {error.strerror}.") from error
    match = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if match is None or "\0" in str(match):
        raise RepscopeError(f"The file {path} is not text: save it as CSV in UTF-8.")
    return str(match)


def read_table(path: AnyPath, required: str | None = None) -> pd.DataFrame:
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

    Returns
    -------
    pandas.DataFrame
        Strings, with "" for an empty cell. The index is each row's line in the file.
    """
    text = read_text(path)
    try:
        header, rows = _split(text, required, path) if required else _split_at_top(text)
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
    bad = cells[values.isna() & ~text.str.fullmatch(r"|-|nan?|#?n/a", flags=re.IGNORECASE)]
    if len(bad):
        raise RepscopeError(
            f"On line {bad.index[0]} of {path}, {cells.name} is {bad.iloc[0]!r}, not a number."
        )
    return values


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
        if required.casefold() not in line.casefold():
            continue
        for separator in _SEPARATORS:
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            header = [required if _same(name, required) else name.strip() for name in names]
            if required in header:
                return header, _rows(lines, start + 1, separator)
    raise RepscopeError(f"The table {path} has no column called {required!r}.")


def _split_at_top(text: str) -> tuple[list[str], dict[int, list[str]]]:
    """The same for a table whose columns are not known."""
    lines = io.StringIO(text, newline=None).readlines()
    top = re.sub(r'"[^"]*"', "", next(filter(str.strip, lines), ""))
    # The comma last, as it may be for decimals.
    rows = _rows(lines, 0, next((mark for mark in "\t;|" if mark in top), ","))
    first = next(iter(rows.values()), [])
    counting = [[str(start + n) for n in range(len(first))] for start in (0, 1)]
    is_data = all(re.fullmatch(r"(?i)[-+]?[\d.,]*\d(e[-+]?\d+)?|nan?", cell) for cell in first)
    if is_data and first not in counting:
        return counting[0], rows
    return first, dict(list(rows.items())[1:])


def _rows(lines: list[str], start: int, separator: str) -> dict[int, list[str]]:
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    rows = ((start + reader.line_num, list(map(_cell, row))) for row in reader)
    return {number: row for number, row in rows if any(row)}


def _cell(text: str) -> str:
    """A cell without spaces around it, or the apostrophe that keeps it from being a formula."""
    return re.sub(r"^'(?=[-=+@])", "", text.strip())


def _same(name: str, other: str) -> bool:
    return name.strip().casefold() == other.casefold()
