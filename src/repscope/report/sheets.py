"""Sheets of pictures."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from repscope.report.notebook import Plot
from repscope.report.pictures import rgb, still

CELL = 0.95  # inches
RESPONSE_COLOURS = ScalarMappable(Normalize(0, 1), "viridis")


def picture(departure: np.ndarray, result: xr.Dataset, contrast: float | None = None) -> np.ndarray:
    """A difference from the blank as RGB, with the blank mid-grey. A clip's frames are tiled."""
    return still(rgb(departure, result, contrast)) / 255


class Sheet:
    """A grid of pictures on one pair of axes, which draws far faster than axes for each."""

    def __init__(
        self,
        rows: int,
        columns: float,
        left: float = 0,
        top: float = 0,
        captions: bool = False,
        cell: float = CELL,
    ) -> None:
        """`left` and `top` are margins for labels, in cells of `cell` inches."""
        self._pitch = 1 + 0.19 / cell if captions else 1.0
        self._size = (columns + left, rows * self._pitch + top)
        self.figure: Figure = Plot(figsize=(cell * self._size[0], cell * self._size[1]))
        self._axes = self.figure.add_axes((0, 0, 1, 1))
        self._axes.set_axis_off()
        self._axes.set(xlim=(-left, columns), ylim=(rows * self._pitch, -top))

    def show(
        self,
        row: int,
        column: float,
        image: np.ndarray,
        caption: str = "",
        response: float | None = None,
    ) -> None:
        """One picture, with a caption below it or a border coloured by a normalised response."""
        # A vector is stretched, or it would be a hairline.
        height, width = 0.88 * np.clip(np.divide(image.shape[:2], max(image.shape[:2])), 0.2, 1)
        left, top = column + (1 - width) / 2, row * self._pitch + (1 - height) / 2
        extent = (left, left + width, top + height, top)
        self._axes.imshow(image, extent=extent, aspect="auto", interpolation="auto")
        if response is not None:
            colour = RESPONSE_COLOURS.to_rgba(np.array(response))
            self._axes.add_patch(Rectangle((left, top), width, height, fill=False, ec=colour, lw=3))
        if caption:
            self.caption(row, column + 0.5, caption)

    def show_strip(self, row: int, column: float, tiles: Sequence[np.ndarray]) -> None:
        """Square pictures of one size, side by side as one image, which is quicker to draw."""
        gap = max(len(tiles[0]) // 24, 1)
        strip = np.hstack(
            [np.pad(x, ((0, gap), (0, gap), (0, 0)), constant_values=255) for x in tiles]
        )
        top = row * self._pitch + 0.02
        self._axes.imshow(
            strip, extent=(column, column + len(tiles), top + 0.96, top), aspect="auto"
        )

    def caption(self, row: int, x: float, text: str) -> None:
        self.text((row + 0.5) * self._pitch + 0.43, x, text, size=7.5)

    def label_row(self, row: int, text: str) -> None:
        self.text(row * self._pitch + 0.5, -0.06, text, ha="right")

    def label_columns(self, texts: Sequence[str], first: float = 0, above: float = 0.12) -> None:
        for index, text in enumerate(texts):
            self.text(-above, first + index + 0.5, text)

    def text(self, y: float, x: float, text: str, ha: str = "center", **style: object) -> None:
        self._axes.text(x, y, text, ha=ha, va="center", **style)  # type: ignore[arg-type]

    def colour_bar(self, column: float, label: str) -> None:
        """The key to the borders, to the right of `column`."""
        bounds = (column + 0.15, 0.08, 0.12, min(self._axes.get_ylim()[0], 2) - 0.16)
        axes = self._axes.inset_axes(bounds, transform=self._axes.transData)
        self.figure.colorbar(RESPONSE_COLOURS, cax=axes, label=label, ticks=[0, 0.5, 1])
