"""The pictures of `visualize` as image files."""

from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image

from repscope import report, results
from repscope.report.markup import DPI
from repscope.report.pictures import as_bytes
from repscope.studies.folder import unit_file_name

LIST = ".pictures.txt"  # the files that are ours


def write_pictures(result: xr.Dataset, folder: Path) -> None:
    """A sheet of the first units, and each unit's picture: plain, and with its opacity."""
    written: list[str] = []
    with results.atomic(folder / "sheet.png") as draft:
        report.unit_pictures(result).savefig(draft, dpi=DPI)
    rows = results.table(result).to_dict("records")
    arrays = (result[name].to_numpy() for name in ("picture", "opacity", "window"))
    for row, picture, opacity, (*_, height, width) in zip(rows, *arrays, strict=True):
        if row["status"] == "ok":
            both = np.dstack([as_bytes(picture), as_bytes(opacity[None])[..., 0]])[:height, :width]
            for kind, pixels in (("picture", both[..., :3]), ("transparent", both)):
                written.append(f"{unit_file_name(row, kind)}.png")
                with results.atomic(folder / written[-1]) as draft:
                    Image.fromarray(pixels).save(draft, compress_level=3)
    # Those of a result that this one has replaced.
    earlier = (folder / LIST).read_text("utf-8").splitlines() if (folder / LIST).exists() else []
    for file in folder.glob("*.png"):
        if file.name in earlier and file.name not in written:
            file.unlink()
    with results.atomic(folder / LIST) as draft:
        draft.write_text("\n".join(written), "utf-8")
