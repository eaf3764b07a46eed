"""What one layer's units did over all the images and positions of a pass."""

import numpy as np
import torch
from torch import Tensor

from repscope.presentation.highest import Highest
from repscope.surveying.map_summary import summarised

QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
SAMPLES = 2048  # of each unit's responses, for the quantiles
ROUNDING = 1e-5


class Spread:
    """Takes responses (image, position, unit). `blank` has those to the blank."""

    def __init__(
        self, blank: Tensor, images: int, top: int, sources: Tensor | None, seed: int
    ) -> None:
        positions, units = blank.shape
        self._blank, self._seen = blank.float().cpu(), 0
        # One more than is wanted, to see which are tied.
        self.top, self.bottom = (Highest(units, top + 1, sign, sources) for sign in (1, -1))
        self._sums = torch.zeros(2, units, dtype=torch.float64)
        self._origin, self._first = torch.empty(0), torch.empty(0)
        self._varies = torch.zeros(units, dtype=torch.bool)
        # As even over the images as can be, at random places in them.
        total, rng = images * positions, np.random.default_rng(seed)
        edges = np.linspace(0, total, min(total, SAMPLES) + 1).astype(np.int64)
        self._sampled = np.divmod(rng.integers(edges[:-1], edges[1:]), positions)
        self._sample = torch.empty(len(edges) - 1, units)

    def add(self, responses: Tensor) -> None:
        if not self._seen:  # from a typical response, so that a large mean cancels before squaring
            self._origin = responses[0].float().median(0).values
        extremes, places, moments = summarised(responses, self._origin)
        self.top.add(extremes[0], places[0])
        self.bottom.add(extremes[1], places[1])
        self._sums += moments.sum(1)
        summary = torch.stack([*extremes, moments[0].float() / responses.shape[1]], 1)
        self._first = self._first if self._seen else summary[0]
        change = (summary - self._first).abs().amax((0, 1))
        self._varies |= change > ROUNDING * self._first.abs().amax(0)
        images, positions = self._sampled
        own = slice(*images.searchsorted([self._seen, self._seen + len(responses)]))
        self._sample[own] = responses[images[own] - self._seen, positions[own]].float().cpu()
        self._seen += len(responses)

    def ranks(self, ranked: Highest) -> tuple[np.ndarray, ...]:
        """Of `top` or `bottom`, (unit, rank): which count, the responses, images and positions.

        It counts if it moves the unit that way from the blank. But where many photographs silence
        a unit, none of them is its lowest.
        """
        sign = 1 if ranked is self.top else -1
        blank = sign * self._blank.gather(0, ranked.positions)
        counts = self._varies & (ranked.values > blank + self._rounding(blank))
        if ranked is self.bottom:
            counts &= ranked.values > ranked.values[-1]
        found = (counts, sign * ranked.values, ranked.images, ranked.positions)
        return tuple(each[:-1].T.numpy() for each in found)

    def _rounding(self, blank: Tensor) -> Tensor:
        """An error can come from a unit's other positions, so it goes by the largest response."""
        largest = torch.maximum(self.top.values[0].abs(), self.bottom.values[0].abs())
        return ROUNDING * torch.maximum(blank.abs(), largest)

    def numbers(self) -> dict[str, np.ndarray]:
        """Each over the units, and for `quantiles` then over those."""
        first, second = (self._sums / (self._seen * len(self._blank))).numpy()
        mean, variance = first + self._origin.cpu().numpy(), (second - first**2).clip(0)
        lowest, highest = -self.bottom.values[0].numpy(), self.top.values[0].numpy()
        is_rate = (lowest >= 0) & self._varies.numpy()
        blanks, sample = self._blank[self._sampled[1]], self._sample
        ordered = np.sort(sample.numpy().T.copy())
        return {
            "mean": mean,
            "deviation": np.sqrt(variance),
            "lowest": lowest,
            "highest": highest,
            "baseline": self._blank.mean(0).numpy(),
            "driven": (sample > blanks + self._rounding(blanks)).float().mean(0).numpy(),
            "sparseness": variance / np.where(is_rate, variance + mean**2, np.nan),
            "dead": ~self._varies.numpy(),
            "quantiles": ordered[:, np.round(np.multiply(QUANTILES, len(sample) - 1)).astype(int)],
        }
