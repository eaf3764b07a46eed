"""The pictures of `visualize` as image files."""

from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image

from repscope import report, results
from repscope.report.markup import DPI
from repscope.report.pictures import as_bytes
from repscope.studies.folder import unit_file_name

KINDS = ("picture", "transparent")


def write_pictures(result: xr.Dataset, folder: Path) -> None:
    """A sheet of the first units, and each unit's picture: plain, and with its opacity."""
    for kind in KINDS:  # of a result that this one has replaced
        for earlier in folder.glob(f"unit{4 * '[0-9]'}*-{kind}.png"):
            earlier.unlink()
    with results.atomic(folder / "sheet.png") as draft:
        report.unit_pictures(result).savefig(draft, dpi=DPI)
    rows = results.table(result).to_dict("records")
    arrays = (result[name].to_numpy() for name in ("picture", "opacity", "window"))
    for row, picture, opacity, (*_, height, width) in zip(rows, *arrays, strict=True):
        if row["status"] == "ok":
            both = np.dstack([as_bytes(picture), as_bytes(opacity[None])[..., 0]])[:height, :width]
            for kind, pixels in zip(KINDS, (both[..., :3], both), strict=True):
                with results.atomic(folder / f"{unit_file_name(row, kind)}.png") as draft:
                    Image.fromarray(pixels).save(draft, compress_level=3)
