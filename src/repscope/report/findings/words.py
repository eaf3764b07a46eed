"""A finding, and how numbers and lists are written in one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

_CHANGES = {
    "shift": "a shift of {} pixels",
    "rotation": "a turn of {} degrees",
    "scale": "a {}-fold zoom",
    "mirror": "mirroring",
    "hue": "a hue shift of {} degrees",
    "contrast": "{} times the contrast",
    "negative": "the negative image",
    "blur": "a blur of {} pixels",
    "noise": "noise of {}",
}


@dataclass(frozen=True, eq=False)
class Finding:
    """Some sentences of plain text, never markup, and the tests or numbers behind them."""

    topic: str
    text: str
    table: pd.DataFrame | None = None
    is_detail: bool = False  # which the page folds away, and the printed summary leaves out


def label(analysis: str, measure: str) -> str:
    """A measure's name. A population's is marked where units have one of the same name."""
    shared = analysis == "population" and measure in ("invariance", "selectivity", "capacity")
    return f"{'population ' if shared else ''}{measure.replace('_', ' ')}"


def place(layer: object) -> str:
    """A layer's name, which must not read as a number or a bare noun."""
    name = str(layer)
    return "the output" if name == "output" else f"layer {name}" if name[:1].isdigit() else name


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def listing(parts: Iterable[str]) -> str:
    *most, last = parts
    return f"{', '.join(most)} and {last}" if most else last


def plus_minus(value: float, margin: float = math.nan) -> str:
    """Two decimals, or three where the margin would vanish in two."""
    if not margin >= 0.0005:
        return f"{value:z.2f}"
    digits = 2 if margin >= 0.005 else 3
    return f"{value:z.{digits}f} ± {margin:.{digits}f}"


def interval(value: float, low: float, high: float) -> str:
    """With a margin, unless the measure's range has cut one end short."""
    if not abs((high - value) - (value - low)) > 1e-9:
        return plus_minus(value, high - value)
    return f"{value:z.2f} ({low:z.2f} to {high:z.2f})"


def score(row: Any, value: float | None = None) -> str:
    """A row of `estimates`, or another value of its kind."""
    value = row.value if value is None else value
    if row.kind in ("R2", "tolerance"):
        return f"{'R\N{SUPERSCRIPT TWO} ' * (row.kind == 'R2')}{value:z.2f}"
    return percent(value)


def change(term: Any) -> str:
    """One of a survey's, with its amount.

    Examples
    --------
    >>> change("shift 4"), change("mirror")
    ('a shift of 4 pixels', 'mirroring')
    """
    name, _, amount = str(term).partition(" ")
    return _CHANGES[name].format(amount).replace("of 1 pixels", "of 1 pixel")


def percent(share: float, margin: float = 0.0) -> str:
    """A share in points, with a margin unless it is exact."""
    if margin > min(share, 1 - share) >= 0:
        low, high = max(share - margin, 0), min(share + margin, 1)
        return f"{percent(share)} ({percent(low)} to {percent(high)})"
    digits = int((abs(share) < 0.0995 and share != 0) or 0 < margin < 0.005)
    spread = f" ± {100 * margin:.{digits}f}" if margin >= 0.0005 else ""
    return f"{100 * share:z.{digits}f}{spread}%"


def p(value: float) -> str:
    """A p-value, rounded up, so that it never looks smaller than it is."""
    if value < 0.001:
        return "p < 0.001"
    digits = 3 if value < 0.05 else 2
    return f"p = {math.ceil(round(value * 10**digits, 6)) / 10**digits:.{digits}f}"
