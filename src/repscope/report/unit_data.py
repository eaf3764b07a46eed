"""What the page shows of every unit: its photographs, tolerances, picture and tuning curves."""

import base64
import io
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr
from PIL import Image

from repscope.report import pictures
from repscope.report.explorer import plain, position_name
from repscope.report.survey_layers import patch_size
from repscope.results import settings
from repscope.results.stimuli import departures
from repscope.results.tables import tolerance_columns

RANKS, DIGITS = 6, 3
MOST_LEVELS = 40  # of a factor whose tuning curves are drawn
# Each scale and JPEG quality for a survey's photographs, once they do not fit as they are.
GRADES = ((1, 65), (0.75, 60), (0.55, 60), (0.4, 60), (0.25, 55))
SIDES = (512, 224, 160, 112, 80, 56)  # for the pictures of units


def about(result: xr.Dataset) -> dict[str, Any]:
    """What tells one layer of one model from all others."""
    fingerprint = settings(result)["model"]["fingerprint"]
    return {name: result[name].item() for name in ("model", "layer")} | {"fingerprint": fingerprint}


def photographs(survey: xr.Dataset, allowance: float) -> list[tuple[str, str, int]]:
    """Each one's name, picture and true width, in about so many bytes."""
    ends, stored = np.append(0, survey["picture_end"].data), survey["picture_bytes"].data
    files = [stored[start:end].tobytes() for start, end in pairwise(ends)]

    def shrunk(file: bytes, scale: float, quality: int) -> bytes:
        image = Image.open(io.BytesIO(file))
        size = [max(round(scale * side), min(side, 32)) for side in image.size]
        image.resize(size).save(buffer := io.BytesIO(), "JPEG", quality=quality)
        return buffer.getvalue()

    shown, room, probes = files, 0.75 * allowance, files[:: len(files) // 8 + 1]
    if len(stored) > room:
        sizes = ((g, np.mean([len(shrunk(file, *g)) for file in probes])) for g in GRADES)
        grade = next((grade for grade, size in sizes if size * len(files) <= room), GRADES[-1])
        shown = [shrunk(file, *grade) for file in files]
    urls = (f"data:image/jpeg;base64,{base64.b64encode(file).decode()}" for file in shown)
    widths = (Image.open(io.BytesIO(file)).width for file in files)
    return list(zip(survey["picture"].data.tolist(), urls, widths, strict=True))


def surveyed(part: xr.Dataset) -> dict[str, Any]:
    """One layer of a survey. A source is a photograph's number, or the name of any other input."""
    numbers = {name: number for number, name in enumerate(part["picture"].data)}
    part = part.isel(rank=slice(RANKS))
    found = {
        name: plain(part[name], DIGITS)
        for name in ("dead", "sparseness", "unit_name")
        if name in part
    }
    for end in ("top", "bottom"):
        own = part.isel(rank=slice(RANKS if end == "top" else 2))
        found[end] = {
            "sources": [[numbers.get(x, x) for x in row if x] for row in own[f"{end}_source"].data],
            "places": plain(own[f"{end}_place"].round(1)),
            "responses": plain(own[f"{end}_response"], DIGITS),
        }
    if "tolerance" in part:
        table = tolerance_columns(part)
        found |= {"changes": list(table), "tolerance": plain(table.round(2))}
    how = {"images": int(part.attrs["images"]), "size": plain(patch_size(part))}
    return found | how | {"numbers": plain(part["unit"])}


def median_tolerances(part: xr.Dataset) -> dict[str, float]:
    return tolerance_columns(part).dropna(axis=1, how="all").median().round(2).to_dict()


def drawn(result: xr.Dataset, allowance: float) -> dict[str, Any]:
    """One layer's result of `visualize`, with each picture cut to the part that matters."""
    pairs = zip(result["picture"].data, result["opacity"].data, strict=True)
    cut = [pictures.as_bytes(x[:, *pictures.visible_part(np.nan_to_num(y))]) for x, y in pairs]
    fitting = (s for s in SIDES if len(pictures.data_url(cut[0], s, 92)) * len(cut) <= allowance)
    side = next(fitting, SIDES[-1])
    names = ("status", "steadiness", "natural_ratio", "unit_id", "unit_name")
    found = {name: plain(result[name], DIGITS) for name in names if name in result.variables}
    urls = [pictures.data_url(each, side, 92) for each in cut]
    return found | {"numbers": plain(result["unit"]), "urls": urls}


def inverted(result: xr.Dataset) -> dict[str, Any]:
    """The first reference of one layer's result of `invert`, and its best-matched inversion."""
    own = result.isel(reference=[0])
    reference, rebuilt = next(departures(own, "stimulus")), next(departures(own, "inversion"))
    best = int(np.nan_to_num(own["inversion_mismatch"].data[0], nan=np.inf).argmin())
    urls = [
        pictures.data_url(pictures.photograph(np.nan_to_num(each), own), SIDES[0], 90)
        for each in (reference, rebuilt[best])
    ]
    mismatch = plain(own["inversion_mismatch"][0, best], DIGITS)
    return {"urls": urls, "mismatch": mismatch, "status": own["status"].item()}


def scenes(layer: dict[str, Any], units: Sequence[int], results: Sequence[xr.Dataset]) -> list[Any]:
    """The shares and tuning curves of a layer's units, from each `factors` of its weights."""
    found = []
    for result in results:
        made = settings(result)
        is_same = made["model"]["fingerprint"] == layer["fingerprint"]
        if not is_same or layer["layer"] not in result["layer"].data:
            continue
        own = result.drop_vars("thumbnail").sel(layer=layer["layer"]).reindex(unit=list(units))
        curves = []
        for factor in dict.fromkeys(own["level_factor"].data) if "tuning_curve" in own else ():
            if (levels := own.isel(level=own["level_factor"].data == factor)).sizes[
                "level"
            ] <= MOST_LEVELS:
                responses = plain(levels["tuning_curve"].transpose("unit", "level"), DIGITS + 1)
                curves.append([factor, plain(levels["level_label"]), responses])
        found.append(
            {
                "design": result.attrs["design"],
                "position": position_name(made["position"]),
                "sampled": result.attrs["design_kind"] == "sampled",
                "terms": plain(own["term"]),
                "units": plain(own["unit_share"].transpose("unit", "term").round(DIGITS)),
                "layer": plain(own["share"]),
                "curves": curves,
            }
        )
    return found
