"""Tsai and Cox's control: does turning a unit's optimum silence it faster than the search did?"""

import numpy as np
import torch
import xarray as xr
from scipy import ndimage

from repscope.models.evaluator import Evaluator
from repscope.models.model import Model
from repscope.presentation.stored import presentations
from repscope.results.stimuli import departures

DEGREES = (-90, -60, -45, -30, -20, -10, -5, 5, 10, 20, 30, 45, 60, 90)


def rotation_control(model: Model, result: xr.Dataset) -> xr.Dataset:
    """Turn each optimum of a pixel-space `tuning` result, measured at the layer's centre.

    Returns
    -------
    xarray.Dataset
        For each unit and `turn` in degrees, with the energy restored: the `distance` from the
        optimum in radians, the normalised `response`, and the selective `path`'s response at that
        distance, which is NaN past its last angle.
    """
    optima = np.stack(list(departures(result, "optimal")))
    turned = np.stack([ndimage.rotate(optima, turn, (2, 3), reshape=False) for turn in DEGREES], 1)
    energy = result["energy"].data[:, None]
    turned *= (energy / np.sqrt(np.square(turned).sum((2, 3, 4))))[..., None, None, None]
    distance = np.arccos((np.einsum("utcyx,ucyx->ut", turned, optima) / energy**2).clip(-1, 1))

    evaluator = Evaluator(model, result["layer"].item())
    window = next(presentations(result)).frame
    everything = evaluator.responses(torch.from_numpy(turned).flatten(0, 1), window).cpu().numpy()
    own = everything.reshape(*distance.shape, -1)[np.arange(len(optima)), :, result["unit"].data]
    baseline, peak = (result[name].data[:, None] for name in ("baseline", "response"))

    # Between the path's angles, acos(response) is far straighter than the response.
    bent = np.arccos(result["selectivity_curve"].data.clip(-1, 1))
    path = [
        np.interp(distances, [0, *result["angle"].data], [0, *curve], right=np.nan)
        for distances, curve in zip(distance, bent, strict=True)
    ]
    arrays = {
        "distance": distance,
        "response": (own - baseline) / (peak - baseline),
        "path": np.cos(path),
    }
    variables = {name: (("unit", "turn"), values) for name, values in arrays.items()}
    return xr.Dataset(variables, {"unit": result["unit"].data, "turn": list(DEGREES)})
