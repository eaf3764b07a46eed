"""A model's black, white and order of colours, from what its preprocessing does to flat colours."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image

from repscope.models.inputs import InputMapping

_FLAT = ((0, 0, 0), (255, 255, 255), (128, 128, 128), (255, 0, 0), (0, 255, 0), (0, 0, 255))
_SIDE, _CLOSE = 256, 0.01  # of the range

log = logging.getLogger(__name__)


def measured(preprocess: Callable[[Any], Any], given: InputMapping) -> dict[str, Any]:
    """`mean`, `std` and `channel_order`, if each colour is only scaled and moved."""
    if not given.takes_pictures or given.fixed_channels:
        return {}
    try:
        inputs = [
            given.one_frame(preprocess(Image.new("RGB", (_SIDE, _SIDE), rgb))) for rgb in _FLAT
        ]
    except Exception:  # It is the user's, and its faults are told when it is put to use.
        return {}
    middle: tuple[Any, ...] = (..., *(size // 2 for size in given.frame[1:]))
    black, white, *others = torch.stack(inputs)[middle].double().numpy()
    if not (np.isfinite([black, white]).all() and (white > black).all()):
        return {}
    grey, *colours = (np.array(others) - black) / (white - black)
    is_permuted = len(black) == 1 or np.allclose(np.sort(colours).T, np.c_[[0, 0, 1]], atol=_CLOSE)
    if not (is_permuted and np.allclose(grey, 128 / 255, atol=_CLOSE)):
        return {}
    order = "".join("rgb"[colour] for colour in np.argmax(colours, 0)) if len(black) == 3 else "rgb"
    is_given = given.mean is not None or given.value_range is not None
    if is_given and (np.abs(given.displayable - [black, white]) <= _CLOSE * (white - black)).all():
        return {"channel_order": order}
    # Rounded, or float32's errors would be part of the model's record.
    mean, std = ([float(f"{x:.6g}") + 0 for x in each / (white - black)] for each in (-black, 1))
    if is_given:
        log.warning(
            "preprocess has a mean of %s and a std of %s. These are used, not yours.", mean, std
        )
    return {"mean": mean, "std": std, "value_range": None, "channel_order": order}
