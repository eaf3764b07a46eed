"""Stored stimuli, as points of the space that was searched."""

import numpy as np
import torch
import xarray as xr

from repscope.errors import unknown
from repscope.results import settings
from repscope.results.stimuli import departures
from repscope.search.masked import MaskedSpace
from repscope.search.spaces import make_space


def coordinates(result: xr.Dataset, variable: str = "optimal") -> xr.DataArray:
    """The point z of each stimulus in `variable`, in the same shape.

    Its length is `energy`, and the paths' angles are between such points. In pixel space it is
    the stimulus minus the blank.
    """
    names = [str(name) for name in result if result[name].dims[-3:] == ("channel", "y", "x")]
    if variable not in names:
        raise unknown("stimulus variable", variable, names)
    points = np.zeros_like(result[variable])
    for row, stimuli in enumerate(departures(result, variable)):
        space = make_space(stimuli.shape[-3:], **settings(result)["space"])
        if "mask" in result:
            mask = result["mask"].to_numpy()[row, None, : stimuli.shape[-2], : stimuli.shape[-1]]
            space = MaskedSpace(space, torch.tensor(mask))
        found = space.points(torch.from_numpy(stimuli)).reshape(stimuli.shape)
        points[row, ..., : stimuli.shape[-2], : stimuli.shape[-1]] = found.numpy()
    return result[variable].copy(data=points)
