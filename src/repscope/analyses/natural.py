"""Natural patches, as one model takes them."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models.inputs import InputMapping, Window
from repscope.stimuli.patches import Photographs, photographs

Images: TypeAlias = str | os.PathLike[str] | np.ndarray | Tensor | None


def input_array(name: str, images: Any, mapping: InputMapping) -> np.ndarray:
    """The user's array of inputs, checked, as (n, channel, y, x)."""
    given = images.detach().cpu().float() if isinstance(images, Tensor) else images
    array = np.asarray(given)
    if array.dtype.kind != "f" and not (array.dtype.kind in "iu" and mapping.value_range):
        raise RepscopeError(
            f"{name} must be a folder, or floats in the model's input values, not {array.dtype}. "
            "model.inputs_from(pictures) converts pictures."
        )
    array = array.astype(np.float32)
    if array.shape[1:] == mapping.shape:
        array = array.reshape(-1, *mapping.frame)
    if array.ndim != 4 or not len(array) or array.shape[1] != mapping.frame[0]:
        raise RepscopeError(
            f"{name} must be a folder, or an array of inputs of shape "
            f"(n, {', '.join(map(str, mapping.shape))}), not {np.shape(given)}."
        )
    if not np.isfinite(array).all():
        raise RepscopeError(f"{name} holds NaN or infinite values.")
    return array


class NaturalPatches:
    """Crops of a folder, of an array of inputs, or of the bundled photographs."""

    def __init__(self, mapping: InputMapping, images: Images) -> None:
        self._mapping = mapping
        self._are_inputs = not (images is None or isinstance(images, str | os.PathLike))
        self.photographs: Photographs | None = None
        if self._are_inputs:
            array = input_array("images", images, mapping).transpose(0, 2, 3, 1)
            self.photographs = Photographs(list(array), [str(i) for i in range(len(array))])
        elif mapping.takes_pictures:
            self.photographs = photographs(images, mapping.frame[1:])  # type: ignore[arg-type]
        elif images is not None:
            raise RepscopeError(
                f"Image files do not fit an input of shape {mapping.shape}: "
                "give images as an array of inputs."
            )

    def __bool__(self) -> bool:
        return self.photographs is not None

    @cached_property
    def record(self) -> str | None:
        return None if self.photographs is None else self.photographs.digest

    def batches(self, window: Window, which: int | np.ndarray, seed: int = 0) -> Iterator[Tensor]:
        """The first so many patches, or those with these numbers, as differences from the blank."""
        if self.photographs is None:
            return
        size = (window.height, window.width)
        if any(np.less(image.shape[:2], size).any() for image in self.photographs.images[:1]):
            raise RepscopeError(f"The images are smaller than the {size[0]} x {size[1]} field.")
        numbers = np.arange(which) if isinstance(which, int) else which
        places = self.photographs.places(size, numbers.max() + 1, seed)[numbers]
        for batch in self.photographs.cut(size, places):
            if self._are_inputs:
                patches = torch.from_numpy(batch).permute(0, 3, 1, 2)
            else:
                patches = self._mapping.from_pictures(batch, resize=False)
            yield patches.sub_(window.of(self._mapping.blank))

    def patches(self, window: Window, which: int | np.ndarray, seed: int = 0) -> Tensor:
        return torch.cat(list(self.batches(window, which, seed)))
