"""Each unit's extremes and moments over the positions of each image, from one reading."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from repscope.jit import kernel
from repscope.variance.backends import HOST, in_parts
from repscope.variance.kernels import as_float

_RUN = 64  # positions that are summed in float32, before the sum goes to float64


class MapSummary(NamedTuple):
    """Each is (2, image, unit), in the main memory."""

    extremes: Tensor  # the highest response, and the lowest
    positions: Tensor  # the first position with each
    moments: Tensor  # the sum, and the sum of squares


def summarised(responses: Tensor, origin: Tensor) -> MapSummary:
    """Of responses (image, position, unit). The moments are about each unit's `origin`."""
    return (_compiled if responses.is_cpu else _on_device)(responses, origin.float())


def _on_device(responses: Tensor, origin: Tensor) -> MapSummary:
    extremes, positions = zip(responses.max(1), responses.min(1), strict=True)
    centred = responses - origin
    moments = centred.sum(1), centred.square_().sum(1)
    found = MapSummary(*(torch.stack(each).cpu() for each in (extremes, positions, moments)))
    return MapSummary(found.extremes.float(), found.positions, found.moments.double())


def _compiled(responses: Tensor, origin: Tensor) -> MapSummary:
    shape, kinds = (2, *responses.shape[::2]), (torch.float32, torch.int64, torch.float64)
    found = MapSummary(*(torch.zeros(shape, dtype=kind) for kind in kinds))
    in_parts(_summarise, HOST.take(responses), origin.numpy(), *(each.numpy() for each in found))
    return found


@kernel
def _summarise(
    batch: np.ndarray, origin: np.ndarray, extremes: np.ndarray, positions: np.ndarray,
    moments: np.ndarray, part: int, parts: int,
) -> None:  # fmt: skip
    images, count, units = batch.shape
    for i in range(part, images, parts):
        high, low = np.full(units, -np.inf, np.float32), np.full(units, np.inf, np.float32)
        high_at, low_at = np.zeros(units, np.int32), np.zeros(units, np.int32)
        for start in range(0, count, _RUN):
            sums, squares = np.zeros(units, np.float32), np.zeros(units, np.float32)
            for position in range(start, min(start + _RUN, count)):
                response, here = batch[i, position], np.int32(position)
                for j in range(units):
                    value = as_float(response[j])
                    above, below = value > high[j], value < low[j]
                    high[j], high_at[j] = value if above else high[j], here if above else high_at[j]
                    low[j], low_at[j] = value if below else low[j], here if below else low_at[j]
                for j in range(units):
                    centred = as_float(response[j]) - origin[j]
                    sums[j] += centred
                    squares[j] += centred * centred
            moments[0, i] += sums
            moments[1, i] += squares
        extremes[0, i], extremes[1, i] = high, low
        positions[0, i], positions[1, i] = high_at, low_at
