"""The images that drive each unit most, and where, as their responses stream past."""

import torch
from torch import Tensor


class Highest:
    """The `values`, `images` and `positions` (rank, unit) of each unit's `count` best so far.

    With `sign` -1 they are its worst, and the values are negated. A rank with no image is at minus
    infinity. Of the images that share one of `sources`, only the best is kept.
    """

    def __init__(self, units: int, count: int, sign: int = 1, sources: Tensor | None = None):
        self._sign, self._sources, self._seen = sign, sources, 0
        self.values = torch.full((count, units), -torch.inf)
        self.images, self.positions = torch.zeros(2, count, units, dtype=torch.long)

    def add(self, peaks: Tensor, positions: Tensor) -> None:
        """Take the next images' extreme responses (image, unit), and the position of each."""
        signed = self._sign * peaks
        first, self._seen = self._seen, self._seen + len(peaks)
        units = (signed > self.values[-1]).any(0).nonzero()[:, 0]  # few, once the lists are full
        numbers = torch.arange(first, self._seen)[:, None].expand_as(peaks)
        held, new = (self.values, self.images, self.positions), (signed, numbers, positions)
        joined = [torch.cat([a[:, units], b[:, units]]) for a, b in zip(held, new, strict=True)]
        joined = _sorted(joined)
        if self._sources is not None:
            sources = self._sources[joined[1]].T
            joined[0][(sources[:, :, None] == sources[:, None]).tril(-1).any(2).T] = -torch.inf
            joined = _sorted(joined)
        for old, update in zip(held, joined, strict=True):
            old[:, units] = update[: len(old)]


def _sorted(columns: list[Tensor]) -> list[Tensor]:
    """All in the falling order of the first, in which ties keep theirs."""
    order = columns[0].argsort(dim=0, descending=True, stable=True)
    return [each.gather(0, order) for each in columns]
