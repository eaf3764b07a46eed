"""A sphere or a ring inside a box: each value of a point has a lowest and a highest."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.search.sphere import Ring, Sphere, dot, length, unit

ROUNDS = 40
# For this many rounds a value may leave its limit again. After that the rounds must end.
RELEASING = 8
TOLERANCE = 1e-5
# How far to lean towards the box's farthest corner, where a vector's own side has no room.
LEANS = (0.0, 0.1, 0.5, 3.0, 100.0)


class NoRoom(RepscopeError):
    """No point of a sphere or ring lies inside the box."""


def no_room(whole: Sphere) -> NoRoom:
    angle = isinstance(whole, Ring) and float(torch.as_tensor(whole.angle).max())
    where = f" at {angle / math.pi:.3g} pi from the optimum" if angle else ""
    return NoRoom(
        f"No stimulus of this energy was found inside the value range{where}. Lower the "
        "energy, or give the model a blank nearer the middle of its range."
    )


@dataclass(frozen=True)
class Part(Sphere):
    """The part of a sphere or ring that some limits leave."""

    whole: Sphere

    @property
    def radius(self) -> Tensor | float:
        return self.whole.radius

    def point(self, direction: Tensor) -> Tensor:
        return self.whole.point(direction)

    def enter(self, direction: Tensor) -> Tensor:
        return self.direction(direction)


@dataclass(frozen=True)
class Bounded(Part):
    """The part of `whole` between `low` and `high`, which are (row, size) and hold zero."""

    low: Tensor
    high: Tensor

    def __getitem__(self, rows: slice | Tensor) -> Bounded:
        return Bounded(self.whole[rows], self.low[rows], self.high[rows])

    def direction(self, vector: Tensor) -> Tensor:
        direction, fits = self._nearest(vector)
        for lean in LEANS[1:]:
            if fits.all():
                break
            corner = torch.where(self.high >= -self.low, self.high, self.low).clamp(-1, 1)
            other, other_fits = self._nearest(unit(vector) + lean * unit(corner))
            direction, fits = torch.where(fits, direction, other), fits | other_fits
        if not fits.all():
            raise no_room(self.whole)
        return direction

    def step(self, direction: Tensor, stride: Tensor, velocity: Tensor) -> Tensor:
        moved, fits = self._nearest(torch.addcmul(direction, stride, velocity))
        return torch.where(fits, moved, direction)

    def tangent(self, direction: Tensor, vector: Tensor) -> Tensor:
        """Also without the values that press against a limit, as they would use up the step."""
        point = self.point(direction)
        top, bottom = point >= self.high * (1 - 1e-4) - 1e-7, point <= self.low * (1 - 1e-4) + 1e-7
        free = ~(top | bottom)
        for _ in range(2):
            across, outward = vector, point
            if isinstance(self.whole, Ring):
                across, outward = (_without(v, self.whole.axis, free) for v in (vector, direction))
            across = _without(across, outward, free)
            free = ~(top & (across >= 0) | bottom & (across <= 0))
        return across * free

    def _nearest(self, vector: Tensor) -> tuple[Tensor, Tensor]:
        """The direction of clip(a vector + b axis) with the right length and angle, if any.

        Given the values that are clipped, a and b have a closed form, so each round solves for
        them and clips again.
        """
        ring = self.whole if isinstance(self.whole, Ring) else None
        shut = self.low == self.high
        fixed, point = shut, torch.zeros_like(vector)
        for index in range(ROUNDS):
            free, edge = ~fixed, point * fixed
            left, across, along = 1 - dot(edge, edge), vector, torch.zeros_like(vector)
            if ring:
                owed = ring.cosine - dot(ring.axis, edge)
                weight = owed / dot(ring.axis * free, ring.axis).clamp_min(1e-12)
                across, along = _without(vector, ring.axis, free), weight * ring.axis
                left = left - weight * owed
            scale = left.clamp_min(0).sqrt() / length(across * free).clamp_min(1e-20)
            wanted = torch.addcmul(along, scale, across)
            point = wanted.clamp(self.low, self.high)
            clipped = shut | (point != wanted)
            if index >= RELEASING:
                point, clipped = torch.where(fixed, edge, point), clipped | fixed
            if torch.equal(clipped, fixed) and torch.equal(point * fixed, edge):
                break
            fixed = clipped
        fits = (length(point) - 1).abs() < TOLERANCE
        if not ring:
            return point, fits
        fits &= (dot(point, ring.axis) - ring.cosine).abs() < TOLERANCE
        return (point - ring.cosine * ring.axis) / ring.radius, fits


def _without(vectors: Tensor, axes: Tensor, free: Tensor) -> Tensor:
    """The vectors less the multiple of `axes` that leaves their `free` values at right angles."""
    part = axes * free
    return vectors - axes * (dot(vectors, part) / dot(part, part).clamp_min(1e-12))
