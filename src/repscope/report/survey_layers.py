"""A survey's result, a layer at a time."""

import numpy as np
import xarray as xr

from repscope.errors import RepscopeError, unknown

LEAST_PATCH, POSITIONS = 16, 4  # pixels, and positions, across a patch of a large field


def layers(result: xr.Dataset) -> list[xr.Dataset]:
    """Each layer's part, by depth, without the units that pad it."""
    if not isinstance(result, xr.Dataset) or "top_source" not in result:
        raise RepscopeError("This needs a result of survey.")
    if "layer" in result.dims:
        return [x for k in np.argsort(result["depth"].data) for x in layers(result.isel(layer=k))]
    result = result if "unit" in result.dims else result.expand_dims("unit")
    return [result.isel(unit=result["mean"].notnull().data)]


def one_layer(result: xr.Dataset, layer: str | None) -> xr.Dataset:
    """The named layer's part, or by default the deepest's."""
    parts = {part["layer"].item(): part for part in layers(result)}
    if layer not in (None, *parts):
        raise unknown("layer", layer, parts)
    return parts[layer or list(parts)[-1]]


def patch_size(part: xr.Dataset) -> np.ndarray:
    """That of a unit's field. If that is large, it is the middle half, which matters most."""
    field, stride = part["field"].data, part["stride"].data
    return np.minimum(field, np.maximum(np.maximum(POSITIONS * stride, field / 2), LEAST_PATCH))
