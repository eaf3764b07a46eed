"""The mapping between pictures and a model's input values."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional as F

from repscope.errors import RepscopeError
from repscope.models.ranges import displayable

LUMINANCE = (0.299, 0.587, 0.114)  # ITU-R 601, as Pillow uses


class Window(NamedTuple):
    """A box of the input, along its axes after the channel."""

    corner: tuple[int, ...]
    size: tuple[int, ...]

    @classmethod
    def between(cls, starts: ArrayLike, stops: ArrayLike) -> "Window":
        return cls(tuple(np.ravel(starts).tolist()), tuple(np.subtract(stops, starts).tolist()))

    @classmethod
    def around(cls, windows: Iterable["Window"]) -> "Window":
        """The smallest window that holds them all."""
        corners, sizes = np.array(list(windows)).swapaxes(0, 1)
        return cls.between(corners.min(0), (corners + sizes).max(0))

    def __str__(self) -> str:
        return " x ".join(map(str, self.size))

    @property
    def area(self) -> int:
        return math.prod(self.size)

    def inside(self, outer: "Window") -> "Window":
        """The same box, counted from the corner of one around it."""
        return self._replace(corner=tuple(np.subtract(self.corner, outer.corner).tolist()))

    def of(self, inputs: Tensor) -> Tensor:
        """That box of the last axes of a tensor."""
        return inputs[..., *(slice(i, i + n) for i, n in zip(*self, strict=True))]  # type: ignore[index]

    def within(self, outer: "Window", stimuli: Tensor) -> Tensor:
        """Stimuli that fill this box, cut or padded with zeros to fill another."""
        if self == outer:
            return stimuli
        before = self.inside(outer).corner
        margins = zip(before, np.subtract(outer.size, self.size) - before, strict=True)
        return F.pad(stimuli, [int(n) for pair in reversed(list(margins)) for n in pair])


@dataclass(frozen=True)
class InputMapping:
    """What a model takes. Every input is seen as (channel, y, x): a vector is one row."""

    shape: tuple[int, ...]
    mean: NDArray[np.float32] | None
    std: NDArray[np.float32] | None
    blank: Tensor
    value_range: tuple[float, float] | None

    @classmethod
    def checked(
        cls,
        shape: Any,
        mean: ArrayLike | None,
        std: ArrayLike | None,
        blank: ArrayLike | None,
        value_range: tuple[float, float] | None,
    ) -> "InputMapping":
        sizes = tuple(shape) if np.ndim(shape) else (shape,)
        if not sizes or not all(isinstance(n, int | np.integer) and n > 0 for n in sizes):
            raise RepscopeError(
                f"input_shape must be the sizes of one input, such as (3, 224, 224), not {shape}."
            )
        sizes = tuple(map(int, sizes))
        frame = _frame(sizes)
        if (mean is None) != (std is None):
            raise RepscopeError("Give both mean and std, or neither.")
        means = None if mean is None else _per_channel("mean", mean, frame[0])
        stds = None if std is None else _per_channel("std", std, frame[0])
        if stds is not None and (stds <= 0).any():
            raise RepscopeError(f"std must be positive, not {stds.tolist()}.")
        if blank is not None and np.asarray(blank).size == math.prod(frame):
            field = np.asarray(blank, np.float32).reshape(frame).copy()
        else:
            field = _per_channel("blank", 0 if blank is None else blank, frame[0])[:, None, None]
        if value_range is not None and not value_range[0] < value_range[1]:
            raise RepscopeError(f"value_range must be (lowest, highest), not {value_range}.")
        return cls(sizes, means, stds, torch.from_numpy(field).expand(frame), value_range)

    @property
    def frame(self) -> tuple[int, int, int]:
        """Channels, rows and columns."""
        return _frame(self.shape)

    @property
    def window(self) -> Window:
        """The whole input."""
        return Window((0,) * len(self.frame[1:]), self.frame[1:])

    def values_in(self, window: Window) -> int:
        """How many values a stimulus has that fills this window."""
        return self.frame[0] * window.area

    @property
    def takes_pictures(self) -> bool:
        """Whether an input is a grey or a colour image."""
        return len(self.shape) > 1 and self.frame[0] in (1, 3)

    @property
    def displayable(self) -> NDArray[np.float32]:
        """The input values of black and of white, (2, channel)."""
        return displayable(self.mean, self.std, self.value_range) + np.zeros(self.frame[0], "f4")

    @property
    def limits(self) -> Tensor:
        """The same, to broadcast against inputs."""
        return torch.from_numpy(self.displayable)[:, :, None, None]

    def check_blank(self) -> None:
        """Refuse a blank that is beyond black or white by more than rounding."""
        black, white = self.limits
        if ((self.blank - black) / (white - black) - 0.5).abs().max() > 0.5 + 1e-5:
            raise RepscopeError(
                "The model's blank lies outside its value range: set blank= or value_range=."
            )

    def from_pictures(self, pictures: ArrayLike, resize: bool = True) -> Tensor:
        """Inputs (n, channel, y, x) from (n, y, x, 3) pictures, uint8 or 0 to 1."""
        if not self.takes_pictures:
            raise RepscopeError(f"An input of shape {self.shape} is not a grey or colour image.")
        images = torch.from_numpy(np.require(pictures, requirements=["C", "W"])).permute(0, 3, 1, 2)
        white = 255 if images.dtype == torch.uint8 else 1
        images = images.contiguous().to(torch.float32, copy=True)
        if self.frame[0] == 1:
            images = torch.einsum("ncyx,c->nyx", images, torch.tensor(LUMINANCE))[:, None]
        if resize and images.shape[2:] != self.frame[1:]:
            images = F.interpolate(images, self.frame[1:], mode="bilinear", antialias=True)
        low, high = self.limits
        return images.mul_((high - low) / white).add_(low)

    def as_batch(self, frames: Tensor, device: torch.device) -> Tensor:
        """Inputs in the shape and type that the network takes."""
        return frames.to(device, torch.float32).reshape(-1, *self.shape)

    def probes(self, count: int, gain: float = 1) -> Tensor:
        """Fixed noise around the blank, at several contrasts, (count, channel, y, x)."""
        noise = torch.randn(count, *self.frame, generator=torch.Generator().manual_seed(0))
        low, high = self.limits
        contrast = torch.tensor([0.1, 0.5, 0.25, 1.0]).repeat(count)[:count, None, None, None]
        return self.blank + noise * contrast * gain * (high - low)

    def record(self) -> dict[str, Any]:
        """The mapping as plain values. A blank that is flat is stored as one value a channel."""
        flat = bool((self.blank == self.blank[:, :1, :1]).all())
        return {
            "input_shape": list(self.shape),
            "mean": None if self.mean is None else self.mean.tolist(),
            "std": None if self.std is None else self.std.tolist(),
            "blank": (self.blank[:, 0, 0] if flat else self.blank).tolist(),
            "value_range": self.value_range and list(map(float, self.value_range)),
        }


def _frame(shape: tuple[int, ...]) -> tuple[int, int, int]:
    *channels, rows, columns = (1, *shape)
    return math.prod(channels), rows, columns


def _per_channel(name: str, values: ArrayLike, channels: int) -> NDArray[np.float32]:
    array = np.asarray(values, np.float32).ravel()
    if array.size not in (1, channels) or not np.isfinite(array).all():
        raise RepscopeError(
            f"{name} needs one finite value, or one for each of {channels} channels."
        )
    return np.resize(array, channels)
