"""What the poster says in words and trends, checked against the measured shares.

A verdict is about these weights and these stimuli, so it has no p-value. Where a grid was sampled,
it is given only if other samples would nearly always agree.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from repscope.papers.aubry_russell.tables import select

MUCH_LARGER = 2
"""The ratio that counts as "much larger"."""

_REDRAWS = 1000
_COLOURS, _POSE = ("foreground", "background"), ("style", "rotation")

Finding = tuple[str, str]  # the numbers, and the verdict
NOT_RUN: Finding = ("", "not run")


def family(model: str) -> str | None:
    """Which of the paper's networks a model's name says that it stands for."""
    return next((f for f in ("Places", "AlexNet", "VGG") if f.lower() in model.lower()), None)


def _estimate(rows: pd.DataFrame, role: str, term: str, column: str = "share") -> np.ndarray:
    """The mean over the categories, and then what it might have been with other sampled cells."""
    own = rows[(rows["role"] == role) & (rows["term"] == term)]
    values = np.full(1 + _REDRAWS, own[column].mean(skipna=False))
    if column == "share":
        for row, error in own["sampling_error"].items():
            values[1:] += np.random.default_rng(row).normal(0, error / len(own), _REDRAWS)
    return values


def _verdict(holds: np.ndarray, *estimates: np.ndarray) -> str:
    if any(np.isnan(estimate[0]) for estimate in estimates):
        return "undefined"
    if np.mean(holds == holds[0]) < 0.95:
        return "too few samples to tell"
    return "holds" if holds[0] else "does not hold"


def _roles(rows: pd.DataFrame) -> list[str]:
    return [role for role in rows.sort_values("depth")["role"].unique() if role]


def _trend(shares: pd.DataFrame, part: str, category: str, falls: str, rises: str) -> Finding:
    roles = _roles(rows := select(shares, part, category))
    if len(roles) < 2:
        return NOT_RUN
    ends = (roles[0], roles[-1])
    a, b, c, d = (_estimate(rows, role, term) for term in (falls, rises) for role in ends)
    text = f"{falls} {a[0]:.1f} to {b[0]:.1f}%, {rises} {c[0]:.1f} to {d[0]:.1f}%"
    return f"{' to '.join(ends)}: {text}", _verdict((b < a) & (d > c), a, b, c, d)


def _background(shares: pd.DataFrame) -> Finding:
    if not (roles := _roles(rows := select(shares, "squares"))):
        return NOT_RUN
    gaps = [_estimate(rows, r, "background") - _estimate(rows, r, "foreground") for r in roles]
    listed = ", ".join(f"{role} {gap[0]:+.1f}" for role, gap in zip(roles, gaps, strict=True))
    verdict = _verdict(np.min(gaps, axis=0) > 0, *gaps)
    return f"background minus foreground, in points: {listed}", verdict


def _last(shares: pd.DataFrame, part: str, term: str, column: str = "share") -> np.ndarray:
    """In the model's last layer."""
    return _estimate(select(shares, part), _roles(shares)[-1], term, column)


def _dimensions(shares: pd.DataFrame) -> Finding:
    if select(shares, "rotation").empty:
        return NOT_RUN
    style, rotation = (_last(shares, "rotation", term, "dimension") for term in _POSE)
    styles = _last(shares, "rotation", "style", "levels")[0]
    text = f"{_roles(shares)[-1]}: style {style[0]:.1f} ({styles:g} levels), view {rotation[0]:.1f}"
    holds = style >= MUCH_LARGER * rotation
    # A factor has fewer dimensions than levels, and near that limit more styles would add more.
    if not holds[0] and styles - 1 < max(MUCH_LARGER * rotation[0], 2 * style[0]):
        return text, "too few styles to tell"
    return text, _verdict(holds, style, rotation)


def _ratio(
    shares: pd.DataFrame, part: str, above: str, below: str, column: str = "share"
) -> np.ndarray:
    divisor = _last(shares, part, below, column)
    return _last(shares, part, above, column) / np.where(divisor > 0, divisor, np.nan)


def _fewer_style_dimensions(places: pd.DataFrame, other: pd.DataFrame) -> Finding:
    a, b = (_ratio(rows, "rotation", *_POSE, "dimension") for rows in (places, other))
    text = f"style's dimensions over rotation's: {a[0]:.2f} against {b[0]:.2f}"
    return text, _verdict(a < b, a, b)


def _less_viewpoint(vgg: pd.DataFrame, other: pd.DataFrame) -> Finding:
    a, b = (_last(rows, "rotation", "rotation") for rows in (vgg, other))
    return f"rotation's share: {a[0]:.1f}% against {b[0]:.1f}%", _verdict(a < b, a, b)


def _colour(places: pd.DataFrame, other: pd.DataFrame, most_in_background: bool) -> Finding:
    a, b, c, d = (_ratio(rows, p, p, "style") for p in _COLOURS for rows in (places, other))
    text = f"foreground {a[0]:.2f} against {b[0]:.2f}, background {c[0]:.2f} against {d[0]:.2f}"
    # The two colours' ratios are on different scales, so compare multiples: c / d > a / b.
    holds = (c > d) & (c * b > a * d if most_in_background else a > b)
    return f"colour's share over style's: {text}", _verdict(holds, a, b, c, d)


_OF_ONE: dict[str, Callable[[pd.DataFrame], Finding]] = {
    "Rectangles: with depth, position's share falls and aspect's rises": partial(
        _trend, part="rectangles", category="", falls="position", rises="aspect"
    ),
    "Squares: the background's share is larger than the foreground's": _background,
    "Cars: with depth, rotation's share falls and style's rises": partial(
        _trend, part="rotation", category="car", falls="rotation", rises="style"
    ),
    "ETH-80: with depth, rotation's share falls and style's rises": partial(
        _trend, part="eth80", category="", falls="rotation", rises="style"
    ),
    "In the last layer, style takes far more dimensions than viewpoint": _dimensions,
}
# Each claim's subject, the parts that it needs, and its check against one other network.
_OF_TWO: dict[str, tuple[str, tuple[str, ...], Callable[..., Finding]]] = {
    "Style's lead in dimensions is smaller for Places than for {}": (
        ("Places", ("rotation",), _fewer_style_dimensions)
    ),
    "VGG's last layer is less sensitive to viewpoint than that of {}": (
        ("VGG", ("rotation",), _less_viewpoint)
    ),
    "Relative to style, colour matters more to Places than to {}": (
        ("Places", _COLOURS, partial(_colour, most_in_background=False))
    ),
    "Places differs from {} more in background colour than in foreground colour": (
        ("Places", _COLOURS, partial(_colour, most_in_background=True))
    ),
}


def claims(shares: pd.DataFrame) -> pd.DataFrame:
    """A row for each claim and each model, or pair of models, that it can be put to."""
    by_model = {str(model): rows for model, rows in shares.groupby("model")}
    lines = [
        (claim, model, *check(rows))
        for claim, check in _OF_ONE.items()
        for model, rows in by_model.items()
    ]
    for claim, (subject, parts, check_pair) in _OF_TWO.items():
        for rival in (name for name in ("AlexNet", "VGG", "Places") if name != subject):
            sides = [[model for model in by_model if family(model) == f] for f in (subject, rival)]
            if not all(sides):
                absent = [f for f, side in zip((subject, rival), sides, strict=True) if not side]
                lines.append((claim.format(rival), "", f"needs {' and '.join(absent)}", "not run"))
            for a, b in product(*sides):
                # Only on stimuli that both models saw.
                common = set(by_model[a]["hash"]) & set(by_model[b]["hash"])
                first, second = (by_model[m][by_model[m]["hash"].isin(common)] for m in (a, b))
                finding = check_pair(first, second) if set(parts) <= set(first["part"]) else NOT_RUN
                lines.append((claim.format(rival), f"{a} against {b}", *finding))
    return pd.DataFrame(lines, columns=["claim", "model", "measured", "verdict"])
