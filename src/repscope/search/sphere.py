"""The constraints: unit length, and a fixed angle from an axis. Each row is its own problem."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


def dot(a: Tensor, b: Tensor) -> Tensor:
    return torch.linalg.vecdot(a, b).unsqueeze(-1)


def length(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)


def unit(vectors: Tensor) -> Tensor:
    """The vectors at length 1. A zero vector stays zero."""
    return vectors / length(vectors).clamp_min(1e-30)


def angle_between(a: Tensor, b: Tensor) -> Tensor:
    """The angle between unit vectors. Unlike acos of their product, it is precise near 0."""
    return 2 * torch.atan2(length(a - b), length(a + b))[..., 0]


def reject(vectors: Tensor, axes: Tensor) -> Tensor:
    """What is left of the vectors at right angles to unit `axes`."""
    return torch.addcmul(vectors, dot(vectors, axes), axes, value=-1)


@dataclass(frozen=True)
class Sphere:
    """All points of unit length. A search moves a unit `direction`, here the point itself."""

    @property
    def radius(self) -> Tensor | float:
        return 1.0

    def __getitem__(self, rows: slice | Tensor) -> Sphere:
        return self

    def centre(self, like: Tensor) -> Tensor:
        """The point from which all others are equally far."""
        return torch.zeros_like(like)

    def point(self, direction: Tensor) -> Tensor:
        return direction

    def direction(self, vector: Tensor) -> Tensor:
        """The feasible direction nearest to any vector."""
        return unit(vector)

    def enter(self, direction: Tensor) -> Tensor:
        """A start, moved inside any limits that this sphere has."""
        return direction

    def step(self, direction: Tensor, stride: Tensor, velocity: Tensor) -> Tensor:
        """Where a move along a tangent leads."""
        return unit(torch.addcmul(direction, stride, velocity))

    def tangent(self, direction: Tensor, vector: Tensor) -> Tensor:
        """The part of a vector that keeps the constraints, to first order."""
        return reject(vector, direction)


@dataclass(frozen=True)
class Ring(Sphere):
    """The points at `angle` from `axis`: cos(angle) axis + sin(angle) direction."""

    axis: Tensor
    angle: Tensor | float  # one for all, or (row, 1)

    @cached_property
    def cosine(self) -> Tensor:
        return torch.as_tensor(self.angle).cos()

    @cached_property
    def radius(self) -> Tensor:
        return torch.as_tensor(self.angle).sin()

    def __getitem__(self, rows: slice | Tensor) -> Ring:
        angle = self.angle
        return Ring(self.axis[rows], angle[rows] if isinstance(angle, Tensor) else angle)

    def centre(self, like: Tensor) -> Tensor:
        return self.axis

    def point(self, direction: Tensor) -> Tensor:
        return (self.cosine * self.axis).add_(self.radius * direction)

    def direction(self, vector: Tensor) -> Tensor:
        # Twice, as rounding leaves some of the axis in a vector that lay almost along it.
        return unit(reject(unit(reject(vector, self.axis)), self.axis))

    def tangent(self, direction: Tensor, vector: Tensor) -> Tensor:
        return reject(reject(vector, self.axis), direction)
