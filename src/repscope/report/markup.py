"""Figures and tables as HTML. All text in them is escaped."""

import base64
import io
import math
from typing import TYPE_CHECKING, Any

import pandas as pd
from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DPI = 150
MOST_DRAWN = 10_000  # values in a figure's pictures, past which it is smaller as pixels than as SVG
P_VALUES = ("pvalue", "holm", "smallest_pvalue")


def file_of(figure: Figure, kind: str, dpi: float = DPI, **options: Any) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format=kind, dpi=dpi, **options)
    return buffer.getvalue()


def embedded(figure: Figure, name: str, caption: str) -> Markup:
    """A figure that shrinks to fit, until its text would be too small, and then scrolls."""
    from matplotlib import rc_context

    if sum(math.prod(x.get_size()) for axes in figure.axes for x in axes.images) < MOST_DRAWN:
        with rc_context({"svg.hashsalt": "repscope"}):
            kind, content = "svg+xml", file_of(figure, "svg", metadata={"Date": None})
    else:
        kind, content = "webp", file_of(figure, "webp", pil_kwargs={"quality": 90, "method": 1})
    width, height = (figure.get_size_inches() * 115).round().astype(int)
    return Markup(
        '<figure><div class="wide" tabindex="0"><img src="data:image/{};base64,{}" alt="{}" '
        'width="{}" height="{}" style="min-width: {}px"></div><figcaption>{}</figcaption></figure>'
    ).format(kind, base64.b64encode(content).decode(), name, width, height, width // 2, caption)


def tabulated(frame: pd.DataFrame) -> Markup:
    """A table with numbers to the right, and text to the left."""
    is_text = [_is_text(column) for _, column in frame.items()]

    def row(tag: str, cells: Any) -> Markup:
        forms = (Markup(f"<{tag}{' class=text' * text}>{{}}</{tag}>") for text in is_text)
        filled = (form.format(cell) for form, cell in zip(forms, cells, strict=True))
        return Markup("<tr>{}</tr>").format(Markup("").join(filled))

    head = row("th", (str(name).replace("_", " ") for name in frame))
    lines = (map(_cell, cells, frame.columns) for cells in frame.itertuples(index=False))
    body = Markup("\n").join(row("td", line) for line in lines)
    return Markup(
        '<div class="wide" tabindex="0"><table><thead>{}</thead><tbody>{}</tbody></table></div>'
    ).format(head, body)


def _is_text(column: pd.Series) -> bool:
    """Whether a column holds words. Numbers that are already formatted do not count."""
    return any(isinstance(cell, str) and cell[:1].isalpha() for cell in column)


def _cell(value: Any, column: str) -> str:
    if pd.isna(value):
        return "-"
    if not isinstance(value, float):
        return str(value)
    if column in P_VALUES:
        return f"{value:.2g}" if value >= 1e-12 else "< 1e-12"
    # A small number is not zero, but rounding error is.
    return f"{value:.1e}" if 1e-9 < abs(value) < 0.001 else f"{round(value, 3) + 0:.3f}"
