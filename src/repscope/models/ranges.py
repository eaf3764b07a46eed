"""The input values that a monitor can show. Reports need them, and load no PyTorch."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray


def displayable(mean: Any, std: Any, value_range: Any) -> NDArray[np.float32]:
    """Those of black and of white: (2, channel), or (2, 1) if all the channels share them."""
    if mean is None:
        return np.array(value_range or (0, 1), np.float32).reshape(-1, 2).T
    return (np.array([[0], [1]], np.float32) - np.float32(mean)) / np.float32(std)


def shown_channels(count: int, order: str | None, fixed: Collection[int] | None) -> list[int]:
    """The channels that are red, green and blue, or else all that are not `fixed`."""
    free = [channel for channel in range(count) if channel not in (fixed or ())]
    return [free[(order or "rgb").index(colour)] for colour in "rgb"] if len(free) == 3 else free
