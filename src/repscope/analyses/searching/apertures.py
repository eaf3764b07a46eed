"""Where each target's stimulus goes, so that units with their own places can share a batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from repscope.models.inputs import InputMapping, Window


class Aperture(NamedTuple):
    """One target's window, the mask (y, x) that fills it if any, and the energy shown there."""

    window: Window
    mask: Tensor | None
    energy: float


@dataclass
class Apertures:
    """The apertures of some targets, whose windows have one size. A single one serves any."""

    each: Sequence[Aperture]
    targets: Sequence[int]
    mapping: InputMapping
    device: torch.device

    def __post_init__(self) -> None:
        self.frame = Window.around(one.window for one in self.each)
        self.size = self.each[0].window[2:]
        tops, lefts, _, _ = np.transpose([one.window.inside(self.frame) for one in self.each])
        down = tops[:, None, None] + np.arange(self.size[0])[:, None]
        across = lefts[:, None, None] + np.arange(self.size[1])
        pixels = torch.from_numpy(down * self.frame.width + across)
        self._pixels = pixels.flatten(1)[:, None].to(self.device)
        self._rows = torch.zeros(max(self.targets) + 1, dtype=torch.long, device=self.device)
        self._rows[list(self.targets)] = torch.arange(len(self.targets), device=self.device)
        masks = [one.mask for one in self.each if one.mask is not None]
        self.masks = torch.stack(masks).to(self.device) if masks else None
        self.energies = torch.tensor([one.energy for one in self.each], device=self.device)
        blanks = [one.window.of(self.mapping.blank) for one in self.each]
        self.blanks = torch.stack(blanks).to(self.device)

    def of(self, values: Tensor, targets: Tensor | None) -> Tensor:
        """Those targets' rows of `masks`, `energies` or `blanks`. With None, all of them."""
        return values if targets is None or len(values) == 1 else values[self._rows[targets]]

    def paste(self, stimuli: Tensor, targets: Tensor | None) -> Tensor:
        """Each stimulus at its target's place in the `frame`."""
        if self.size == self.frame[2:]:
            return stimuli
        values = stimuli.to(self.device).flatten(2)
        frames = F.pad(values[..., :0], (0, self.frame.height * self.frame.width))
        pixels = self.of(self._pixels, targets).expand_as(values)
        return frames.scatter_(2, pixels, values).unflatten(2, self.frame[2:])

    def cut(self, frames: Tensor, targets: Tensor | None) -> Tensor:
        """Each target's window of its frame."""
        if self.size == self.frame[2:]:
            return frames
        pixels = self.of(self._pixels, targets).expand(-1, frames.shape[1], -1)
        return frames.flatten(2).gather(2, pixels).unflatten(2, self.size)
