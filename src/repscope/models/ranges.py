"""The input values that a monitor can show. Reports need them, and load no PyTorch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def displayable(mean: Any, std: Any, value_range: Any) -> NDArray[np.float32]:
    """Those of black and of white: (2, channel), or (2, 1) without a normalisation."""
    if mean is None:
        return np.array(value_range or (0, 1), np.float32)[:, None]
    return (np.array([[0], [1]], np.float32) - np.float32(mean)) / np.float32(std)
