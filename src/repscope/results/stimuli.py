"""The stimuli in a result."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from repscope.results.provenance import settings


def departures(result: xr.Dataset, variable: str) -> Iterator[np.ndarray]:
    """Each unit's or reference's stimuli, cut to its window, as differences from the blank."""
    blank = np.asarray(settings(result)["model"]["blank"], np.float32)
    rows = zip(result[variable].to_numpy(), result["window"].to_numpy().astype(int), strict=True)
    for stimuli, (top, left, height, width) in rows:
        behind = (
            blank[:, None, None]
            if blank.ndim == 1
            else blank[:, top : top + height, left : left + width]
        )
        yield stimuli[..., :height, :width] - behind
