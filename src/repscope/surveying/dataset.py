"""The result of `survey`, laid out as one flat dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from repscope.models.class_names import first_name
from repscope.models.graph.fields import structural_window
from repscope.models.graph.lattice import lattice
from repscope.models.graph.layers import Site, site
from repscope.models.model import Model
from repscope.presentation.trials import Trials
from repscope.stimuli.changes import CHANGES
from repscope.surveying.spread import QUANTILES, Spread

_NONE = -1  # the number of no image


def of_layer(
    model: Model, read: Site, spread: Spread, tolerance: Sequence[np.ndarray]
) -> xr.Dataset:
    """One layer's part, in which images are still numbers."""
    layer, size = read.layer, model.mapping.frame[1:]
    # What is pooled has no one place, and sees the whole image.
    places = None if read.position == "cls" or read.averages else lattice(layer, size)
    centres = places.centres if places else np.full((np.prod(layer.grid, dtype=int), 2), np.nan)
    if places and not isinstance(read.position, str):
        centres = centres[[np.ravel_multi_index(read.position, layer.grid)]]
    field = places and structural_window(model, site(layer, None))
    variables: dict[str, Any] = {
        name: (("unit", "quantile")[: values.ndim], values)
        for name, values in spread.numbers().items()
    }
    for name, ranked in (("top", spread.top), ("bottom", spread.bottom)):
        (counts, responses, images, positions), axes = spread.ranks(ranked), ("unit", "rank")
        where = np.where(counts[..., None], centres[positions], np.nan)
        variables |= {
            f"{name}_source": (axes, np.where(counts, images, _NONE)),
            f"{name}_response": (axes, np.where(counts, responses, np.nan)),
            f"{name}_place": ((*axes, "axis"), where.astype(np.float32)),
        }
    for name, ends in zip(("tolerance", "median_tolerance"), tolerance, strict=False):
        for end, values in zip(("", "_low", "_high"), ends, strict=True):
            variables[name + end] = (("unit", "transformation", "level")[-values.ndim :], values)
    variables["field"] = ("axis", list(field.size if field else size[-2:]))
    variables["stride"] = ("axis", places.stride if places else np.array(size[-2:], float))
    names = map(first_name, layer.names) if layer.names else map(str, layer.ids or ())
    if labels := list(names):
        variables["unit_name"] = ("unit", np.array(labels, object))
    return xr.Dataset(variables, {"unit": np.arange(layer.shape[0])})


def joined(
    sites: Sequence[Site],
    parts: Sequence[xr.Dataset],
    trials: Trials,
    pictures: Mapping[int, bytes],
    amounts: Mapping[str, Sequence[float]],
) -> xr.Dataset:
    """All the layers, with narrower ones padded, and the images' names and pictures."""
    fills: dict[str, Any] = {"dead": False, "unit_name": ""}
    fills |= dict.fromkeys(("top_source", "bottom_source"), _NONE)
    if any("unit_name" in part for part in parts):
        blanks = (np.full(part.sizes["unit"], "", object) for part in parts)
        parts = [
            x if "unit_name" in x else x.assign(unit_name=("unit", y))
            for x, y in zip(parts, blanks, strict=True)
        ]
    result = xr.concat(parts, "layer", data_vars="all", join="outer", fill_value=fills)
    used = np.unique([result["top_source"], result["bottom_source"]]).tolist()
    names = np.array(["" if number == _NONE else trials.name(number) for number in used], object)
    for name in ("top_source", "bottom_source"):
        result[name] = (result[name].dims, names[np.searchsorted(used, result[name])])
    kept = {name: pictures[n] for name, n in zip(names, used, strict=True) if n in pictures}
    result["picture_bytes"] = ("byte", np.frombuffer(bytearray().join(kept.values()), np.uint8))
    result["picture_end"] = ("picture", np.cumsum(list(map(len, kept.values())), dtype=np.int64))
    coordinates: dict[str, Any] = {
        "layer": np.array([each.layer.name for each in sites], object),
        "depth": ("layer", [each.layer.depth for each in sites]),
        "rank": np.arange(result.sizes["rank"]) + 1,
        "quantile": list(QUANTILES),
        "axis": np.array(["y", "x"], object),
        "picture": np.array(list(kept), object),
    }
    if amounts:
        levels = result.sizes["level"]
        padded = [[*own, *[np.nan] * (levels - len(own))] for own in amounts.values()]
        coordinates["transformation"] = np.array(list(amounts), object)
        coordinates["amount"] = (("transformation", "level"), padded)
        coordinates["amount_unit"] = (
            "transformation",
            np.array([CHANGES[x][1] for x in amounts], object),
        )
    return result.assign_coords(coordinates)
