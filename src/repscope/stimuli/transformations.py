"""Stimuli shifted, rotated, scaled, mirrored, and changed in phase, hue and contrast."""

import math
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

MARGIN = 2  # pixels of interpolated values kept around a stimulus
FINER = 4


class Transformations:
    """Changes a batch of stimuli (n, channel, y, x), each by its own amount (n).

    The frames of a clip are further channels here: (n, channel x frame, y, x).

    Stimuli are differences from the blank, which also fills what moves into view. Each turns
    about its own centre of energy, as a field need not lie in the middle of its window.
    `ranges` is each channel's difference between white and black.
    """

    def __init__(self, stimuli: Tensor, ranges: Tensor) -> None:
        self._stimuli, self._ranges = stimuli, ranges[:, None, None]
        rows, columns = (torch.arange(n).to(stimuli) for n in stimuli.shape[2:])
        self._places = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)
        power = stimuli.square().sum(1)
        power = power / power.sum((1, 2), keepdim=True)
        self._centre = torch.einsum("nyx,yxk->nk", power, self._places)[:, None, None]
        self._offsets = self._places - self._centre
        self._radius = (power * self._offsets.square().sum(-1)).sum((1, 2)).sqrt()

    def applies(self, name: str) -> bool:
        channels, sides = len(self._ranges), self._stimuli.shape[2:]
        return name == "contrast" or (min(sides) > 1 and (name != "hue" or channels == 3))

    def shift(self, radii: Tensor, along: bool = False) -> Tensor:
        """Across its stripes, or `along` them, by a multiple of its root-mean-square radius."""
        heading = self._across + (math.pi / 2 if along else 0)
        step = (radii * self._radius)[:, None] * torch.stack([heading.cos(), heading.sin()], -1)
        return self._sampled(self._offsets - step[:, None, None])

    def rotation(self, degrees: Tensor) -> Tensor:
        """Anticlockwise."""
        turn = torch.polar(torch.ones_like(degrees), degrees.deg2rad())[:, None, None]
        return self._sampled(torch.view_as_real(torch.view_as_complex(self._offsets) * turn))

    def scale(self, octaves: Tensor) -> Tensor:
        return self._sampled(self._offsets / 2 ** _each(octaves))

    def mirror(self, degrees: Tensor) -> Tensor:
        """About the vertical for 0 degrees, and about the horizontal for 90."""
        sign = _each(2 * degrees).deg2rad().cos()
        return self._sampled(self._offsets * torch.cat([-sign, sign], -1))

    def phase(self, degrees: Tensor) -> Tensor:
        """Every spatial frequency advanced by one phase. Half a turn gives the negative."""
        angle = _each(degrees.deg2rad())
        return angle.cos() * self._stimuli + angle.sin() * self._quadrature

    def hue(self, degrees: Tensor) -> Tensor:
        """Each colour turned about the grey axis."""
        angle = _each(degrees.deg2rad())
        colours = self._stimuli.reshape(len(self._stimuli), 3, 1, -1) / self._ranges
        grey = colours.mean(1, keepdim=True)
        sideways = (colours.roll(1, 1) - colours.roll(-1, 1)) / math.sqrt(3)
        turned = grey + angle.cos() * (colours - grey) + angle.sin() * sideways
        return (turned * self._ranges).reshape(self._stimuli.shape)

    def contrast(self, octaves: Tensor) -> Tensor:
        """Each value to the power 2^octaves: strong parts gain on faint ones, or lose."""
        peak = self._stimuli.abs().amax((1, 2, 3), keepdim=True)
        return self._stimuli.sign() * peak * (self._stimuli.abs() / peak) ** 2 ** _each(octaves)

    @cached_property
    def _spectrum(self) -> tuple[Tensor, Tensor]:
        """The padded Fourier transform, and each frequency as a complex number, x + iy."""
        size = [2 * side for side in self._stimuli.shape[2:]]
        down, across = torch.fft.fftfreq(size[0]), torch.fft.rfftfreq(size[1])
        frequencies = (across + 1j * down[:, None]).to(self._stimuli.device)
        return torch.fft.rfft2(self._stimuli, size), frequencies

    @cached_property
    def _across(self) -> Tensor:
        """The heading in which each stimulus changes fastest, from its structure tensor."""
        spectrum, frequencies = self._spectrum
        power = torch.view_as_real(spectrum).square().sum((1, 4))
        power[..., [0, -1]] /= 2  # the other columns also stand for their conjugates
        return (power * frequencies**2).sum((1, 2)).angle() / 2

    @cached_property
    def _quadrature(self) -> Tensor:
        """The Hilbert transform across the stripes."""
        (spectrum, frequencies), (rows, columns) = self._spectrum, self._stimuli.shape[2:]
        side = (frequencies * torch.exp(-1j * _each(self._across))).real.sign()
        return torch.fft.irfft2(spectrum * -1j * side)[..., :rows, :columns]

    @cached_property
    def _fine(self) -> Tensor:
        """The stimuli on a finer grid. Linear interpolation alone would blur fine stripes."""

        def sinc(size: int) -> Tensor:
            places = torch.arange(-FINER * MARGIN, FINER * (size - 1 + MARGIN) + 1) / FINER
            return torch.sinc(places[:, None] - torch.arange(size)).to(self._stimuli)

        rows, columns = self._stimuli.shape[2:]
        return sinc(rows) @ self._stimuli @ sinc(columns).T

    def _sampled(self, offsets: Tensor) -> Tensor:
        """The stimuli at these (x, y) offsets from their centres."""
        grid = 2 * (offsets + self._centre + MARGIN) / (self._places[-1, -1] + 2 * MARGIN) - 1
        return F.grid_sample(self._fine, grid, align_corners=True)


def _each(amounts: Tensor) -> Tensor:
    return amounts[:, None, None, None]
