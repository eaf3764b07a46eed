"""What searches have found: points and their values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Found(NamedTuple):
    """Points (..., size) and their values."""

    points: Tensor
    values: Tensor

    @classmethod
    def nothing(cls, centres: Tensor, count: int) -> Found:
        """NaN in place of `count` points for each centre."""
        rows, size = centres.shape
        return cls(*(centres.new_full(s, torch.nan) for s in ((rows, count, size), (rows, count))))

    def of(self, rows: Any) -> Found:
        return Found(self.points[rows], self.values[rows])

    def put(self, rows: Tensor, other: Found) -> None:
        self.points[rows], self.values[rows] = other


class Climbed(NamedTuple):
    """Where climbs ended, and where they were before their last and longest run."""

    points: Tensor
    values: Tensor
    earlier_points: Tensor
    earlier_values: Tensor
    start_values: Tensor
    capped: Tensor  # whether each was still gaining when it ran out of steps

    @classmethod
    def at(cls, starts: Found) -> Climbed:
        """Climbs that have not moved."""
        capped = torch.zeros_like(starts.values, dtype=torch.bool)
        return cls(*starts, *starts, starts.values, capped).apply(torch.clone)

    @property
    def found(self) -> Found:
        return Found(self.points, self.values)

    @property
    def stages(self) -> Found:
        """The ends and the earlier points, along a new second axis."""
        points, values = (self.points, self.earlier_points), (self.values, self.earlier_values)
        return Found(torch.stack(points, 1), torch.stack(values, 1))

    def signed(self, sign: int) -> Climbed:
        names = (name for name in self._fields if name.endswith("values"))
        return self._replace(**{name: sign * getattr(self, name) for name in names})

    def apply(self, change: Callable[[Tensor], Tensor]) -> Climbed:
        return Climbed(*map(change, self))

    def put(self, rows: Any, other: Climbed) -> None:
        for own, new in zip(self, other, strict=True):
            own[rows] = new


def best(candidates: Tensor, values: Tensor) -> Found:
    """The best of each row's candidates (row, candidate, size) and its value. NaN never wins."""
    return leading(Found(candidates, values), 1).of((slice(None), 0))


def leading(found: Found, count: int) -> Found:
    """The best few of each row's candidates."""
    order = found.values.nan_to_num(-torch.inf).argsort(descending=True, stable=True)[:, :count]
    rows = torch.arange(len(order), device=order.device)[:, None]
    return Found(found.points[rows, order], found.values[rows, order])


def better_of(ends: Found, starts: Found) -> Found:
    """Each run's end, or its start if that was better."""
    kept = ends.values.isnan() | (starts.values > ends.values)
    return Found(
        starts.points.where(kept[..., None], ends.points), starts.values.where(kept, ends.values)
    )
