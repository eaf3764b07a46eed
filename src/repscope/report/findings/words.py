"""A finding, and how numbers and lists are written in one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from repscope.stats.association import mean_and_margin


@dataclass(frozen=True, eq=False)
class Finding:
    """Some sentences of plain text, never markup, and the tests or numbers behind them."""

    topic: str
    text: str
    table: pd.DataFrame | None = None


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


def mean(values: pd.Series) -> str:
    return plus_minus(*mean_and_margin(values.to_numpy()))


def percent(share: float, margin: float = 0.0) -> str:
    """A share in points, with a margin unless it is exact."""
    digits = int(abs(share) < 0.0995 or 0 < margin < 0.005)
    spread = f" ± {100 * margin:.{digits}f}" if margin >= 0.0005 else ""
    return f"{100 * share:z.{digits}f}{spread}%"


def p(value: float) -> str:
    """A p-value, rounded up, so that it never looks smaller than it is."""
    if value < 0.001:
        return "p < 0.001"
    digits = 3 if value < 0.05 else 2
    return f"p = {math.ceil(round(value * 10**digits, 6)) / 10**digits:.{digits}f}"
