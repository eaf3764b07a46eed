"""The photographs that some unit ranks, as the model saw them, kept as JPEG."""

import io
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from repscope.models.inputs import InputMapping
from repscope.presentation.highest import Highest

_SPARE = 256  # pictures that may wait to be found unwanted


class Album:
    """`pictures` has the bytes of each, by its number in the pass."""

    def __init__(self, mapping: InputMapping, rankings: Sequence[Highest]) -> None:
        self._mapping, self._rankings, self._limit = mapping, rankings, _SPARE
        self.pictures: dict[int, bytes] = {}

    def add(self, first: int, inputs: Tensor) -> None:
        """Call it once the rankings have taken these inputs."""
        if not self._mapping.takes_pictures:
            return
        ranked = np.concatenate([each.images.numpy().ravel() for each in self._rankings])
        new = np.unique(ranked[ranked >= first])
        light = self._mapping.light(inputs[new - first].cpu())
        light = light[:, :, light.shape[2] // 2] if self._mapping.has_time else light
        levels = light.mul_(255).add_(0.5)
        for number, image in zip(new.tolist(), levels.clamp_(0, 255).to(torch.uint8), strict=True):
            bands = [Image.fromarray(band) for band in image.numpy()]
            picture, file = Image.merge("RGB" if len(bands) == 3 else "L", bands), io.BytesIO()
            # With all its colour, as a first layer's patches are a few pixels wide.
            picture.save(file, "JPEG", quality=80 if picture.width > 64 else 98, subsampling=0)
            self.pictures[number] = file.getvalue()
        if len(self.pictures) > self._limit:
            self.pictures = {number: self.pictures[number] for number in np.unique(ranked).tolist()}
            self._limit = len(self.pictures) + _SPARE
