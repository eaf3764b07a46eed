"""The mapping between pictures and a model's input values."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional as F

from repscope.errors import RepscopeError
from repscope.models.axes import check_axes, frame_of, framed, plain_axes, unframed
from repscope.models.ranges import displayable, shown_channels
from repscope.models.windows import Window

LUMINANCE = (0.299, 0.587, 0.114)  # ITU-R 601, as Pillow uses
# The arguments that make a mapping, and the items of its record.
MAPPING = (
    "input_shape",
    "mean",
    "std",
    "blank",
    "value_range",
    "axes",
    "channel_order",
    "fixed_channels",
)
GREY = 0.8  # the middle share of the range, in which an input of zero serves as the blank


@dataclass(frozen=True)
class InputMapping:
    """What a model takes. An input is held as a frame: (channel, y, x), or (channel, t, y, x)."""

    shape: tuple[int, ...]
    axes: str
    mean: NDArray[np.float32] | None
    std: NDArray[np.float32] | None
    blank: Tensor
    value_range: tuple[Any, ...] | None  # black and white, or those of each channel
    channel_order: str = "rgb"
    fixed_channels: tuple[int, ...] = ()

    @classmethod
    def checked(
        cls,
        input_shape: Any,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        blank: ArrayLike | None = None,
        value_range: ArrayLike | None = None,
        axes: str | None = None,
        channel_order: str | None = None,
        fixed_channels: Iterable[int] | None = None,
    ) -> InputMapping:
        """From the arguments of `Model`, or the items of a `record`."""
        shape = checked_shape(input_shape)
        check_axes(axes := plain_axes(len(shape)) if axes is None else axes, shape)
        channels = (frame := frame_of(shape, axes))[0]
        if (mean is None) != (std is None):
            raise RepscopeError("Give both mean and std, or neither.")
        means = None if mean is None else _per_channel("mean", mean, channels)
        stds = None if std is None else _per_channel("std", std, channels)
        if stds is not None and (stds <= 0).any():
            raise RepscopeError(f"std must be positive, not {stds.tolist()}.")
        if sorted(order := str(channel_order or "rgb").lower()) != sorted("rgb"):
            raise RepscopeError(f'channel_order must be such as "bgr", not {channel_order!r}.')
        held: Any = [] if fixed_channels is None else fixed_channels
        fixed = tuple(sorted({*np.ravel(held).tolist()}))
        if not {*fixed} < {*range(channels)}:
            raise RepscopeError(
                f"fixed_channels must be some, but not all, of 0 to {channels - 1}."
            )
        ends = _checked_range(value_range, channels)
        mapping = cls(shape, axes, means, stds, torch.zeros(()), ends, order, fixed)
        return replace(mapping, blank=mapping._blank_from(blank).expand(frame))

    def _blank_from(self, blank: ArrayLike | None) -> Tensor:
        field = np.asarray([] if blank is None else blank, np.float32).copy()
        if field.size == math.prod(self.frame):
            shape = self.shape if field.shape == self.shape else self.frame
            return self.framed(torch.from_numpy(field).reshape(1, *shape))[0]
        black, white = self.displayable
        free = self.shown
        # Zero is the mean of a normalised model's images, which is grey unless that mean is 0.
        is_grey = (np.abs(black + white) < GREY * (white - black))[free].all()
        if blank is None and (self.mean is not None or self.value_range) and not is_grey:
            blank = np.where(np.isin(range(len(black)), free), (black + white) / 2, 0)
        return self.each_channel(_per_channel("blank", 0 if blank is None else blank, len(black)))

    @cached_property
    def frame(self) -> tuple[int, ...]:
        return frame_of(self.shape, self.axes)

    @property
    def has_time(self) -> bool:
        return "t" in self.axes

    @property
    def window(self) -> Window:
        """The whole input."""
        return Window((0,) * len(self.frame[1:]), self.frame[1:])

    @property
    def shown(self) -> list[int]:
        """The channels that a stimulus may change: red, green and blue in turn, if it has three."""
        return shown_channels(self.frame[0], self.channel_order, self.fixed_channels)

    @property
    def free(self) -> Tensor:
        """Whether each channel is one of those, to broadcast against frames."""
        return self.each_channel(np.isin(range(self.frame[0]), self.shown))

    def values_in(self, window: Window) -> int:
        """How many values a stimulus has that fills this window."""
        return len(self.shown) * window.area

    @property
    def takes_pictures(self) -> bool:
        """Whether an input is a grey or a colour image, or a clip of them."""
        return "y" in self.axes and len(self.shown) in (1, 3)

    @property
    def displayable(self) -> NDArray[np.float32]:
        """The input values of black and of white, (2, channel)."""
        return displayable(self.mean, self.std, self.value_range) + np.zeros(self.frame[0], "f4")

    @property
    def limits(self) -> Tensor:
        """The same, to broadcast against frames."""
        return self.each_channel(self.displayable)

    def each_channel(self, values: np.ndarray) -> Tensor:
        """Values (..., channel), to broadcast against frames."""
        return torch.from_numpy(values)[..., *[None] * len(self.frame[1:])]  # type: ignore[index]

    def check_blank(self) -> None:
        """Refuse a blank that is beyond black or white by more than rounding."""
        if (self.light(self.blank[None]) - 0.5).abs().max() > 0.5 + 1e-5:
            raise RepscopeError(
                "The model's blank lies outside its value range: set blank= or value_range=."
            )

    def framed(self, inputs: Tensor) -> Tensor:
        """A batch of frames, from one in the model's layout. Any other stays as it is."""
        return framed(inputs, self.shape, self.axes) if inputs.shape[1:] == self.shape else inputs

    def unframed(self, frames: Tensor) -> Tensor:
        return unframed(frames, self.shape, self.axes)

    def one_frame(self, preprocessed: Any) -> Tensor:
        """From what a model's preprocessing made of a picture: an input, or one image of a clip."""
        one = torch.as_tensor(preprocessed).float()[None]
        if self.has_time and one.shape[1:] == (self.frame[0], *self.frame[2:]):
            return one.transpose(0, 1).expand(self.frame)
        if self.framed(one).shape[1:] != self.frame:
            raise RepscopeError(
                f"The model's preprocessing gave an input of shape {tuple(one.shape[1:])}, "
                f"not {self.shape}."
            )
        return self.framed(one)[0]

    def light(self, frames: Tensor) -> Tensor:
        """Red, green and blue, or grey, from 0 for black to 1 for white."""
        black, white = self.limits.to(frames)
        return ((frames - black) / (white - black))[:, self.shown]

    def from_pictures(self, pictures: ArrayLike, resize: bool = True) -> Tensor:
        """Frames from (n, y, x, 3) pictures, uint8 or 0 to 1, or from (n, t, y, x, 3) clips.

        In a clip, a picture stands still.
        """
        if not self.takes_pictures:
            raise RepscopeError(f"An input of shape {self.shape} is not a grey or colour image.")
        given = torch.from_numpy(np.require(pictures, requirements=["C", "W"]))
        white, shown = 255 if given.dtype == torch.uint8 else 1, self.shown
        images = given.flatten(0, -4).permute(0, 3, 1, 2).contiguous().to(torch.float32, copy=True)
        if len(shown) == 1:
            images = torch.einsum("ncyx,c->nyx", images, torch.tensor(LUMINANCE).float())[:, None]
        if resize and images.shape[2:] != self.frame[-2:]:
            images = F.interpolate(images, self.frame[-2:], mode="bilinear", antialias=True)
        if self.has_time:
            images = images.unflatten(0, (len(given), -1)).transpose(1, 2)
        low, high = self.limits[:, shown]
        images = images.mul_((high - low) / white).add_(low)
        if self.has_time and given.ndim == 4:
            images = images.repeat(1, 1, self.frame[1], 1, 1)
        if shown == list(range(self.frame[0])):
            return images
        held = (
            self.blank
            if images.shape[2:] == self.frame[1:]
            else self.blank[:, *[slice(1)] * (images.ndim - 2)]
        )
        return held.expand(len(images), -1, *images.shape[2:]).index_copy(
            1, torch.tensor(shown), images
        )

    def probes(self, count: int, gain: float = 1) -> Tensor:
        """Frames of fixed noise around the blank, at several contrasts."""
        noise = torch.randn(count, *self.frame, generator=torch.Generator().manual_seed(0))
        low, high = self.limits
        contrast = torch.tensor([0.1, 0.5, 0.25, 1.0]).repeat(count)[:count]
        return (
            self.blank
            + noise * contrast.view(-1, *[1] * len(self.frame)) * gain * (high - low) * self.free
        )

    def record(self) -> dict[str, Any]:
        """The mapping as plain values. A blank that is flat is stored as one value a channel."""
        blank = self.blank.flatten(1)
        record = {
            "input_shape": list(self.shape),
            "mean": None if self.mean is None else self.mean.tolist(),
            "std": None if self.std is None else self.std.tolist(),
            "blank": (blank[:, 0] if (blank == blank[:, :1]).all() else self.blank).tolist(),
            "value_range": self.value_range and np.array(self.value_range).tolist(),
        }
        # None where they are as usual, which is how results from before them read.
        return record | {
            "axes": None if self.axes == plain_axes(len(self.shape)) else self.axes,
            "channel_order": None if self.channel_order == "rgb" else self.channel_order,
            "fixed_channels": list(self.fixed_channels) or None,
        }

    def describe(self) -> str:
        """In words."""
        black, white = (", ".join(f"{x:.3g}" for x in end[self.shown]) for end in self.displayable)
        colours = f", in the order {self.channel_order.upper()}" if len(self.shown) == 3 else ""
        blank = ", ".join(f"{x:.3g}" for x in self.blank.flatten(1).mean(1)[self.shown])
        return (
            f"inputs of {' x '.join(map(str, self.shape))} ({self.axes}){colours}, in which black "
            f"is {black}, white is {white}, and the blank is {blank}"
        )


def checked_shape(shape: Any) -> tuple[int, ...]:
    sizes = tuple(shape) if np.ndim(shape) else (shape,)
    if not sizes or not all(isinstance(n, int | np.integer) and n > 0 for n in sizes):
        raise RepscopeError(
            f"input_shape must be the sizes of one input, such as (3, 224, 224), not {shape}."
        )
    return tuple(map(int, sizes))


def _checked_range(given: ArrayLike | None, channels: int) -> tuple[Any, ...] | None:
    if given is None:
        return None
    ends = np.array(given, float)
    if ends.shape not in ((2,), (channels, 2)) or not (ends[..., 0] < ends[..., 1]).all():
        raise RepscopeError(
            f"value_range must be (lowest, highest), or such a pair for each channel, not {given}."
        )
    return tuple(ends.tolist())


def _per_channel(name: str, values: ArrayLike, channels: int) -> NDArray[np.float32]:
    array = np.asarray(values, np.float32).ravel()
    if array.size not in (1, channels) or not np.isfinite(array).all():
        raise RepscopeError(
            f"{name} needs one finite value, or one for each of {channels} channels."
        )
    return np.resize(array, channels)
