"""The pictures of `visualize` as image files."""

import io
from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image

from repscope import report, results
from repscope.report.markup import file_of
from repscope.report.pictures import as_bytes
from repscope.results.ownership import remove_own, write_own
from repscope.studies.folder import unit_file_name


def write_pictures(result: xr.Dataset, folder: Path) -> None:
    """A sheet of the first units, and each unit's picture: plain, and with its opacity."""
    written = {write_own(folder / "sheet.png", file_of(report.unit_pictures(result), "png"))}
    rows = results.table(result).to_dict("records")
    arrays = (result[name].to_numpy() for name in ("picture", "opacity", "window"))
    for row, picture, opacity, (*_, height, width) in zip(rows, *arrays, strict=True):
        if row["status"] == "ok":
            both = np.dstack([as_bytes(picture), as_bytes(opacity[None])[..., 0]])[:height, :width]
            for kind, pixels in (("picture", both[..., :3]), ("transparent", both)):
                Image.fromarray(pixels).save(file := io.BytesIO(), "png", compress_level=3)
                written.add(write_own(folder / f"{unit_file_name(row, kind)}.png", file.getvalue()))
    for earlier in {*folder.glob("*.png")} - written:  # of a result that this one has replaced
        remove_own(earlier)
