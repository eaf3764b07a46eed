"""Changed copies of whole inputs, and where each change takes their content."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from numbers import Real

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from repscope.errors import RepscopeError, unknown
from repscope.stimuli.levels import factor_names

# Each change's default amounts, and their unit. The turn of a 3-4-5 triangle, and a scale of 5/3,
# take some positions of any map exactly onto others.
CHANGES = {
    "shift": ((1, 4, 16), "pixels"),
    "rotation": ((10, 37, 90), "degrees"),
    "scale": ((1.2, 1.67), "times"),
    "mirror": ((1,), ""),
    "hue": ((60, 180), "degrees"),
    "contrast": ((0.5, 0.2), "times"),
    "negative": ((1,), ""),
    "blur": ((1, 3), "pixels"),
    "noise": ((0.05, 0.2), "of the range"),
}
_SPATIAL = ("shift", "rotation", "scale", "mirror", "blur")
Wanted = Mapping[str, Iterable[float] | float] | Iterable[str] | str | None


def amounts(wanted: Wanted, frame: tuple[int, ...]) -> dict[str, list[float]]:
    """Those of each change. By default all that suit inputs of that shape."""
    channels, side = frame[0], min(frame[1:])
    fitting = [
        n for n in CHANGES if (side > 1 or n not in _SPATIAL) and (channels == 3 or n != "hue")
    ]
    if len(frame) > 3 and wanted:
        raise RepscopeError("Tolerances are measured on images, and not on clips.")
    chosen, fitting = {}, fitting if len(frame) == 3 else []
    for name in fitting if wanted is None else factor_names(wanted):
        if name not in fitting:
            raise unknown("transformation of such an input called", name, fitting)
        own = [x for x in CHANGES[name][0] if name != "shift" or x <= max(side / 4, 1)]  # type: ignore[attr-defined]
        if isinstance(wanted, Mapping):
            own = np.array(wanted[name], ndmin=1).tolist()
        if not own or not all(isinstance(x, Real) and 0 < float(x) < math.inf for x in own):
            raise RepscopeError(f"The amounts of {name} must be numbers above 0, not {own}.")
        if name == "shift" and any(x % 1 or x >= side for x in own):
            raise RepscopeError(f"A shift must be a whole number of pixels, below {side}.")
        chosen[name] = list(dict.fromkeys(map(float, own)))
    return chosen


class Changes:
    """Changes batches (n, channel, y, x) whose black and white are `limits`.

    Turning, scaling and mirroring are about the pixel `pivot`. What comes into view is reflected.
    """

    def __init__(self, frame: tuple[int, ...], limits: Tensor, pivot: np.ndarray, seed: int):
        self._frame, self._limits, self._pivot, self._seed = frame, limits, pivot, seed
        self._sampling, self._blurring = lru_cache(1)(self._taps), lru_cache(2)(self._smoother)

    def moved(self, name: str, amount: float, places: np.ndarray) -> np.ndarray:
        """Where to read a copy for the content at some (y, x) places. A shift is not followed."""
        return (places - self._pivot) @ _matrix(name, amount).T + self._pivot

    def __call__(self, name: str, amount: float, inputs: Tensor, first: int) -> Tensor:
        """Copies of the inputs that are numbered from `first`."""
        if name == "shift":  # to the right and down, by turns
            margins = [(int(amount), 0, 0, 0), (0, 0, int(amount), 0)]
            padded = (F.pad(x, margins[n % 2], "reflect") for n, x in enumerate(inputs, first))
            return torch.stack([x[:, : self._frame[1], : self._frame[2]] for x in padded])
        if name in ("rotation", "scale", "mirror"):
            # As grid_sample's bicubic, but four times as fast, as all images share the weights.
            pixels, weights = self._sampling(name, amount, inputs.device)
            table = inputs.flatten(0, 1).flatten(1).T.contiguous()
            copies = F.embedding_bag(pixels, table, mode="sum", per_sample_weights=weights)
            return copies.T.contiguous().view_as(inputs)
        if name == "blur":
            down, across = (self._blurring(amount, n, inputs.device) for n in self._frame[1:])
            return down @ inputs @ across.T
        black, white = self._limits.to(inputs)
        grey, span = (black + white) / 2, white - black
        if name == "negative":
            return 2 * grey - inputs
        if name == "contrast":
            copies = torch.lerp(grey, inputs, amount)
        elif name == "hue":
            mixing = _about_grey(amount).to(inputs) * span[:, 0] / span[:, 0].T
            offset = black - (mixing @ black[:, 0])[:, None]
            copies = (mixing @ inputs.flatten(2)).view_as(inputs).add_(offset)
        else:
            noise = [self._noise_of(number) for number in range(first, first + len(inputs))]
            copies = inputs.addcmul(torch.stack(noise).to(inputs), amount * span)
        # Inputs that were already beyond black or white have no known range to keep to.
        lowest, highest = inputs.amin((2, 3), True), inputs.amax((2, 3), True)
        inside = (lowest >= black - span / 100) & (highest <= white + span / 100)
        beyond = torch.where(inside.all(1, True), 0, torch.inf)
        return copies.clamp_(black - beyond, white + beyond)

    def _taps(self, name: str, amount: float, device: torch.device) -> tuple[Tensor, Tensor]:
        """For each pixel of a copy, the 16 pixels that it is made from, and their weights."""
        rows, columns = self._frame[1:]
        offsets = np.indices((rows, columns)).reshape(2, -1).T - self._pivot
        sources = (offsets @ np.linalg.inv(_matrix(name, amount)).T + self._pivot).round(6)
        (y, down), (x, across) = map(_cubic, torch.from_numpy(sources.T), (rows, columns))
        pixels, weights = y[:, :, None] * columns + x[:, None], down[:, :, None] * across[:, None]
        return pixels.flatten(1).to(device), weights.flatten(1).to(device)

    @staticmethod
    def _smoother(deviation: float, size: int, device: torch.device) -> Tensor:
        weights = ndimage.gaussian_filter1d(np.eye(size, dtype=np.float32), deviation, axis=0)
        return torch.from_numpy(weights).to(device)

    def _noise_of(self, number: int) -> Tensor:
        """A stretch of one long run, as drawing afresh would take longer than a small network."""
        size = math.prod(self._frame)
        start = number * size * 5 // 7 % (len(self._noise) - size)
        return self._noise[start : start + size].view(self._frame)

    @cached_property
    def _noise(self) -> Tensor:
        generator = torch.Generator().manual_seed(self._seed)
        return torch.randn(2**20 + 2 * math.prod(self._frame), generator=generator)


def _matrix(name: str, amount: float) -> np.ndarray:
    """What a change does to (y, x) offsets from the pivot."""
    cos, sin = math.cos(math.radians(amount)), math.sin(math.radians(amount))
    matrices = {
        "rotation": [[cos, -sin], [sin, cos]],  # anticlockwise, as y points down
        "scale": [[amount, 0], [0, amount]],
        "mirror": [[1, 0], [0, -1]],
    }
    return np.array(matrices.get(name, np.eye(2)), float)


def _cubic(places: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The four pixels around each place, reflected at the ends, and Keys' weights for a = -0.75."""
    near = places.floor().long()[:, None] + torch.arange(-1, 3)
    d, last = (near - places[:, None]).abs().float(), size - 1
    weights = torch.where(d < 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    return last - (near % (2 * last) - last).abs(), weights


def _about_grey(degrees: float) -> Tensor:
    """The matrix that turns colours about the grey axis."""
    same, grey, angle = torch.eye(3), torch.full((3, 3), 1 / 3), math.radians(degrees)
    sideways = (same.roll(1, 0) - same.roll(-1, 0)) / math.sqrt(3)
    return grey + math.cos(angle) * (same - grey) + math.sin(angle) * sideways
