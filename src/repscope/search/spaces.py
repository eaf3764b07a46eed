"""Stimulus spaces: a search moves a point z on a sphere, and the model sees x = Wz."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor

Shape = tuple[int, int, int]  # channels, rows, columns

# Amplitude falls as 1/f^EXPONENT in the natural space.
EXPONENT = 0.75
# The relative contrast of photographs along luminance, red against blue, and green against both.
COLOUR_GAINS = (1.0, 0.3, 0.15)


class PixelSpace:
    """W is the identity, as in the paper."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def stimuli(self, points: Tensor) -> Tensor:
        """Wz, as (..., channel, y, x)."""
        return points.unflatten(-1, self.shape)

    def points(self, stimuli: Tensor) -> Tensor:
        """The z of each stimulus."""
        return stimuli.flatten(-3)

    def pull_back(self, gradients: Tensor) -> Tensor:
        """A gradient with respect to x, as one with respect to z."""
        return gradients.flatten(-3)

    def filtered(self, images: Tensor) -> Tensor:
        """W as a symmetric filter, from images to images."""
        return images

    def record(self) -> dict[str, Any]:
        return {"name": "pixel"}

    @cached_property
    def rounded(self) -> "PixelSpace":
        """The same in bfloat16, for stimuli that are about to be rounded further."""
        return self


class NaturalSpace(PixelSpace):
    """z holds cosine-transform coefficients, and W gives them a photograph's amplitudes.

    W is invertible, and scaled so that white noise in z keeps its energy in x.
    """

    def __init__(
        self,
        shape: Shape,
        exponent: float = EXPONENT,
        colour_gains: tuple[float, ...] = COLOUR_GAINS,
        device: torch.device | None = None,
    ) -> None:
        super().__init__(shape)
        self._exponent, self._colour_gains = exponent, colour_gains
        channels, rows, columns = shape
        down, across = (np.arange(size) / size for size in (rows, columns))
        frequency = np.hypot(down[:, None], across).clip(min=1 / max(rows, columns))
        is_colour = channels == len(colour_gains)
        gains = np.reshape(colour_gains if is_colour else 1, (-1, 1, 1)) / frequency**exponent
        # Over red, green and blue, the cosine transform's axes are the three opponent ones.
        colours = _cosines(channels) if is_colour else np.eye(channels)
        self._gains, self._colours, self._down, self._across = (
            torch.tensor(array, dtype=torch.float32, device=device)
            for array in (
                gains / np.sqrt(np.mean(gains**2)),
                colours,
                _cosines(rows),
                _cosines(columns),
            )
        )

    def stimuli(self, points: Tensor) -> Tensor:
        coefficients = points.unflatten(-1, self.shape) * self._gains
        return _transform(coefficients, self._colours.T, self._down.T, self._across.T)

    def points(self, stimuli: Tensor) -> Tensor:
        return (self._coefficients(stimuli) / self._gains).flatten(-3)

    def pull_back(self, gradients: Tensor) -> Tensor:
        return self._coefficients(gradients).mul_(self._gains).flatten(-3)

    def filtered(self, images: Tensor) -> Tensor:
        return self.stimuli(self._coefficients(images).flatten(-3))

    def record(self) -> dict[str, Any]:
        gains = list(self._colour_gains)
        return {"name": "natural", "exponent": self._exponent, "colour_gains": gains}

    @cached_property
    def rounded(self) -> PixelSpace:
        rounded = copy.copy(self)
        rounded._down, rounded._across = self._down.bfloat16(), self._across.bfloat16()
        return rounded

    def _coefficients(self, stimuli: Tensor) -> Tensor:
        return _transform(stimuli, self._colours, self._down, self._across)


def make_space(
    shape: Shape, name: str, device: torch.device | None = None, **parameters: Any
) -> PixelSpace:
    """The space that a record describes."""
    return (
        PixelSpace(shape) if name == "pixel" else NaturalSpace(shape, device=device, **parameters)
    )


def _cosines(size: int) -> np.ndarray:
    return dct(np.eye(size), axis=0, norm="ortho")


def _transform(images: Tensor, colours: Tensor, down: Tensor, across: Tensor) -> Tensor:
    # Matrix products beat an FFT here: receptive fields are small, and often of prime size.
    mixed = (colours @ images.flatten(-2)).unflatten(-1, images.shape[-2:])
    turned = _along_rows(_along_rows(mixed.to(across.dtype), across).mT, down)
    return turned.mT.contiguous().to(images.dtype)


def _along_rows(images: Tensor, matrix: Tensor) -> Tensor:
    if not (images.is_cpu and torch.backends.mkldnn.is_available()):
        return images @ matrix.T
    # oneDNN uses every processor's widest vectors. MKL, behind `@`, takes twice as long on AMD's.
    both = (images.contiguous(), matrix.contiguous())
    return torch.ops.mkldnn._linear_pointwise(*both, None, "none", [], "")
