"""A design of a model's own inputs."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.stimuli.design import Design


class Takes(Protocol):
    """What a model's input is."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def frame(self) -> tuple[int, ...]: ...
    @property
    def displayable(self) -> np.ndarray: ...
    def framed(self, inputs: Tensor) -> Tensor: ...
    def light(self, frames: Tensor) -> Tensor: ...


class Inputs(Design):
    """An observed set whose images are a model's inputs already, and are shown as they are."""

    takes: Takes

    def row(self, row: int) -> np.ndarray:
        image = torch.from_numpy(np.array(self.draw(range(self.size)[row]), np.float32))
        frame = self.takes.framed(image[None])[0].numpy()
        if frame.shape != self.takes.frame or not np.isfinite(frame).all():
            raise RepscopeError(
                f"Image {row} must be an input of shape {self.takes.shape} with no NaN or infinity."
            )
        return frame

    def picture(self, drawn: np.ndarray) -> np.ndarray:
        light = self.takes.light(torch.from_numpy(drawn)[None])[0].clamp(0, 1).movedim(0, -1)
        still = light.flatten(0, -4) if light.ndim > 3 else light[None]
        picture = still[len(still) // 2].numpy()
        return picture if picture.shape[2] == 3 else picture.mean(2, keepdims=True).repeat(3, 2)
