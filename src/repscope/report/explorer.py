"""What the page's scripts are given: each result's numbers and pictures, as plain JSON values."""

import math
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from repscope.report.item_pictures import ItemPictures
from repscope.report.pictures import data_url
from repscope.results import settings
from repscope.results.catalogue import ANALYSES, ENDS
from repscope.results.stimuli import edges

# Besides the measures, where a result holds them.
ARRAYS = (
    *("unit_id", "unit_name", "source"),
    *("status", "cause", "stopped", "energy", "evaluations"),
    *("angle", "invariance_curve", "selectivity_curve", "random_curve", "invariant_set_response"),
    *("transformation", "transformation_amount", "transformation_angle", "transformation_response"),
    *("explained", "explained_chance", "gain", "contrast_response"),
    *("natural_response", "natural_source", "inversion_ssim", "inversion_mismatch"),
)
ATLAS_SIDE = 2400  # pixels: enough for 1,331 colours at full size


def plain(values: ArrayLike, digits: int = 5) -> Any:
    """Nested lists of text, or of numbers to so many digits with None for NaN."""
    array = np.asarray(values)
    if array.dtype.kind in "iub":
        return array.tolist()
    if array.dtype.kind != "f":
        return array.astype(str).tolist()
    known = np.isfinite(array)
    numbers = np.where(known, array, 0).astype(float)
    sizes = np.floor(np.log10(np.where(np.abs(numbers) > 1e-17, np.abs(numbers), 1)))
    scale = 10 ** (digits - 1 - sizes)
    return np.ma.masked_array(np.round(numbers * scale) / scale, ~known).tolist()


def layer_data(result: xr.Dataset, allowance: float) -> dict[str, Any]:
    """One layer's search, with pictures of about `allowance` bytes."""
    made, analysis = settings(result), ANALYSES[result.attrs["analysis"]]
    bounds = [f"{name}_{end}" for name in analysis.measures for end in ENDS]
    names = [name for name in (*analysis.explained, *bounds, *ARRAYS) if name in result.variables]
    windows = {"window": plain(result["window"].sel(edge=edges(2)))}  # without a clip's frames
    return {
        "layer": result["layer"].item(),
        "position": position_name(made["position"]),
        "goal": made.get("goal", "max"),
        "space": made["space"]["name"],
        "numbers": plain(result[analysis.item]),
        "arrays": {name: plain(result[name]) for name in names} | windows,
        **ItemPictures(result).within(allowance),
    }


def kind_data(analysis: str) -> dict[str, Any]:
    """What the layers of one analysis have in common."""
    kind = ANALYSES[analysis]
    measures = {
        name: {"meaning": m.meaning, "marks": m.marks} for name, m in kind.explained.items()
    }
    return {"item": kind.item, "measures": measures}


def position_name(position: Any) -> str:
    named = {"cls": "the class token", "mean": "the mean over positions", "all": "all positions"}
    if isinstance(position, str):
        return named[position]
    places = (":".join(map(str, x)) if isinstance(x, list) else str(x) for x in position or ())
    return f"position ({', '.join(places)})" if position else ""


def embedding_data(result: xr.Dataset) -> list[dict[str, Any]]:
    """For each factor of a result, its levels' pictures and their places in every layer."""
    result, found = result.sortby("depth"), []
    for factor in dict.fromkeys(result["level_factor"].data):
        shown = (result["level_factor"].data == factor) & (result["level_images"].data > 0)
        own = result.isel(level=shown).sel(term=factor)
        found.append(
            {
                "model": result["model"].item(),
                "design": result.attrs["design"],
                "factor": factor,
                "levels": plain(own["level_label"]),
                "layers": plain(own["layer"]),
                "points": plain(own["embedding"]),
                "held": plain(own["component_share"]),
                "share": plain(own["share"]),
                "dimension": plain(own["dimension"]),
                **_atlas(own["thumbnail"].data),
            }
        )
    return found


def _atlas(thumbnails: np.ndarray) -> dict[str, Any]:
    """All of a factor's pictures as one, which is far smaller and quicker to decode."""
    thumbnails = _trimmed(thumbnails)
    count, height, width, _ = thumbnails.shape
    across = math.ceil(math.sqrt(count))
    tiles = np.full((across * across, height, width, 3), 255, np.uint8)
    tiles[:count] = thumbnails
    sheet = tiles.reshape(across, across, height, width, 3).swapaxes(1, 2)
    pixels = sheet.reshape(across * height, across * width, 3)
    return {"atlas": data_url(pixels, ATLAS_SIDE, 88), "across": across}


def _trimmed(thumbnails: np.ndarray) -> np.ndarray:
    """Without most of the plain margin that all of them have, so that small objects can be seen."""
    differs = (np.abs(thumbnails.astype(int) - thumbnails[:, :1, :1]) > 8).any(axis=(0, 3))
    lines = (differs.any(0), differs.any(1))
    margin = max(min(int(line[::way].argmax()) for line in lines for way in (1, -1)) - 3, 0)
    return thumbnails[:, margin : -margin or None, margin : -margin or None]
