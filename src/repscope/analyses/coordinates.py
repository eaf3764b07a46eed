"""Stored stimuli, as points of the space that was searched."""

import numpy as np
import torch
import xarray as xr

from repscope.errors import unknown
from repscope.models.devices import measuring
from repscope.presentation.stored import presentations
from repscope.results.stimuli import departures


@measuring()
def coordinates(result: xr.Dataset, variable: str = "optimal") -> xr.DataArray:
    """The point z of each stimulus in `variable`, in the same shape.

    Its length is `energy`, and the paths' angles are between such points. In pixel space it is
    the stimulus minus the blank.
    """
    names = [str(name) for name in result if {"channel", "x"} <= set(result[name].dims)]
    if variable not in names:
        raise unknown("stimulus variable", variable, names)
    points = np.zeros_like(result[variable])
    rows = zip(points, departures(result, variable), presentations(result), strict=True)
    for row, stimuli, shown in rows:
        # Where the mask is shut this is NaN, which `points` never reads.
        patterns = torch.from_numpy(stimuli) / shown.space.masked(torch.ones(stimuli.shape))
        found = shown.space.points(patterns).view_as(patterns)
        row[..., *map(slice, shown.windows[0].size)] = found.numpy()
    return result[variable].copy(data=points)
