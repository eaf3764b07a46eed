"""One layer's variance, split among factors as its responses stream past."""

import math
from dataclasses import dataclass
from typing import IO, Self

import numpy as np

from repscope.variance import interactions, intervals, spectrum
from repscope.variance.backends import HOST, Array, Host
from repscope.variance.layout import Layout, sum_of_squares
from repscope.variance.sketch import Projection, Sketch, columns
from repscope.variance.sums import LevelSums, shares_of

EXACT_SIZE = 2**25
"""Dimensions and embeddings are exact while rows times features is at most this."""

# A smaller share is rounding, and has no directions.
_NEGLIGIBLE = 1e-10


@dataclass
class Terms:
    """What a `Decomposition` found.

    Arrays over terms hold the factors in order, then what confounded factors share, then the
    residual. A method is ``exact``, ``sketch``, ``subsample`` or ``sample``.
    """

    variance: float
    share: np.ndarray
    channel_share: np.ndarray  # (channels, terms)
    dimension: np.ndarray
    total_dimension: float
    embedding: np.ndarray  # (levels, 3), the first factor's levels first
    component_share: np.ndarray  # (factors, 3)
    factor_method: str  # of the factors' dimensions and embeddings
    image_method: str  # of the residual's and the total dimension
    total_effect: np.ndarray
    repeats: float  # the share that lies among the images of one cell
    interaction: np.ndarray | None  # (pairs,), in the order of itertools.combinations
    interaction_method: str  # of the last three
    # Half-widths of 95% intervals: of the shares over samples and over levels, of total effects.
    sample_margin: np.ndarray | None = None
    level_margin: np.ndarray | None = None
    effect_margin: np.ndarray | None = None


class Decomposition:
    """Takes responses a batch at a time, in memory that does not grow with their number.

    The shares come from exact sums. All else comes from two matrices, the levels' means and the
    responses, which are whole up to `exact_size` values and sketches past it.

    Parameters
    ----------
    layout
        The images in the order they will come, sorted by the outer factor.
    features, channels
        How many values a response has. Feature j belongs to channel j mod `channels`.
    reduced, on
        Whether the responses will be bfloat16, and where the sums are kept.

    Examples
    --------
    >>> layout = Layout(np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), (2, 2))
    >>> with Decomposition(layout, features=1) as split:
    ...     split.add(np.array([[0.0], [1.0], [3.0], [4.0]]))
    ...     split.finish().share
    array([0.9, 0.1, 0. , 0. ])
    """

    def __init__(
        self,
        layout: Layout,
        features: int,
        channels: int = 1,
        exact_size: int = EXACT_SIZE,
        seed: int = 0,
        reduced: bool = False,
        on: Host = HOST,
    ) -> None:
        self.layout, self.channels, self.seed = layout, channels, seed
        self._on, self._sums = on, LevelSums(layout, features, reduced, on)
        levels = len(layout.level_counts)
        self._means = Sketch(features, columns(exact_size, features, levels), seed, on)
        width = columns(exact_size, features, layout.images)
        self._counted = _rows_to_count(layout.images, features, width, exact_size, seed)
        # With two factors and no repeats, the residual is all their interaction. Then only the
        # images that are counted need every column, and the others just what intervals take.
        self._undivided = layout.factors <= 2 and layout.filled == layout.images
        self._few: Sketch | None = None
        if self._counted is not None and self._undivided and not layout.sampled:
            self._few = Sketch(
                features, width if self._means.exact else self._means.width, seed, on
            )
            width = min(width, intervals.WIDTH)
        self._responses = Sketch(features, width, seed, on)
        self._sketches = [self._responses, self._means, *([self._few] if self._few else [])]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for sketch in self._sketches:
            sketch.close()

    def add(self, batch: Array) -> None:
        """Add the next (images, features) responses, as `Host.take` gives them."""
        first = self._sums.seen
        means = self._sums.add(batch)
        self._responses.add(batch, self._sums.origin)
        self._means.add(means)
        if self._few and self._counted is not None:
            rows = self._counted[slice(*self._counted.searchsorted([first, self._sums.seen]))]
            self._few.add(batch[self._on.put(rows - first)], self._sums.origin)

    def save(self, file: IO[bytes]) -> None:
        """Write what has been added, for `load`."""
        self._sums.save(file)
        for sketch in self._sketches:
            sketch.save(file)

    def load(self, file: IO[bytes]) -> None:
        self._sums.load(file)
        for sketch in self._sketches:
            sketch.load(file)

    def finish(
        self, pairwise: bool = False, resample: int | None = None, least: np.ndarray | float = 0
    ) -> Terms:
        """Work out the result. Call it once, as it frees the sums.

        Parameters
        ----------
        pairwise
            Whether to split the residual into the interactions of pairs of factors.
        resample
            The factor whose levels are a sample from some population, for `level_margin`.
        least
            For each channel, the variance that it must exceed to have shares of its own.
        """
        layout, responses = self.layout, self._responses.mapped()
        parts = self._sums.split(self.channels)
        share = shares_of(parts.sum(axis=1), self._sums.rounding(1).item())
        channel_share = self._sums.channel_shares(parts, least)
        total = np.nan if np.isnan(share).any() else parts.sum()
        means = self._level_means()
        fit = layout.fit(self._level_sums(spectrum.narrowed(means)))
        chance, sample_margin, level_margin = self._margins(responses, resample)
        if chance is not None:
            # The sums could only assume how much chance there is. The replicates measure it.
            assumed = share[-1] * (np.array(layout.shape) - 1) / (layout.images - 1)
            share[:-2] += assumed - chance
            share[-1] -= (assumed - chance).sum()

        residuals = layout.residuals(responses)
        centred, unexplained = self._to_count(responses, residuals, means)
        # With one image for each level of one factor, that factor is the whole.
        is_whole = layout.factors == 1 and layout.filled == layout.images
        total_dimension = spectrum.dimension(centred) if total > 0 and not is_whole else 0
        # The residual's share in a sample is an estimate, which cannot say that there is none.
        left = sum_of_squares(residuals, 1).sum() if layout.sampled else share[-1] * total
        noise = left / (layout.images - layout.rank) if layout.sampled else 0
        noises = np.full(layout.factors, float(noise))
        if chance is not None:
            noises = np.fmin(noises, chance * total / np.maximum(np.array(layout.shape) - 1, 1))
        dimension, embedding, component_share = self._components(fit, total, noises)
        if sample_margin is not None and layout.factors > 1:
            # An effect that the sample cannot tell from none has only the directions of chance.
            dimension[:-2][share[:-2] < sample_margin[:-2]] = np.nan
        involving, between = np.zeros(layout.factors), 1.0
        interaction = np.zeros(math.comb(layout.factors, 2))
        if left > _NEGLIGIBLE * total:
            dimension[-1] = spectrum.dimension(unexplained)
            involving = interactions.involving(layout, residuals)
            between = interactions.between_cells(layout, residuals)
            if pairwise:
                interaction = interactions.pairwise(layout, residuals)

        factor_method = "sample" if layout.sampled else "exact" if self._means.exact else "sketch"
        divided_by = "exact" if self._responses.exact or self._undivided else "sketch"
        image_method = "exact" if self._responses.exact else "sketch"
        image_method = "subsample" if layout.sampled or self._counted is not None else image_method
        return Terms(
            variance=parts.sum() / (layout.images - layout.sampled),
            share=share,
            channel_share=channel_share,
            dimension=dimension,
            total_dimension=dimension[0] if is_whole else total_dimension,
            embedding=embedding,
            component_share=component_share,
            factor_method=factor_method,
            image_method=factor_method if is_whole else image_method,
            total_effect=share[:-2] + share[-1] * involving,
            repeats=share[-1] * (1 - between),
            interaction=share[-1] * interaction if pairwise else None,
            interaction_method="sample" if layout.sampled else divided_by,
            sample_margin=sample_margin,
            level_margin=level_margin,
        )

    def _level_means(self) -> np.ndarray:
        """A row for each level that has an image. The sums are freed."""
        counts = self.layout.level_counts
        for sums, count in zip(self._sums.inner, counts[self.layout.first_inner :], strict=True):
            if count:
                self._means.add(self._on.put((sums[None] / int(count)).astype(np.float32)))
        del self._sums
        return self._means.mapped()

    def _level_sums(self, means: np.ndarray) -> np.ndarray:
        counts = self.layout.level_counts
        table = np.zeros((len(counts), means.shape[1]))
        table[counts > 0] = means
        return table * counts[:, None]

    def _to_count(
        self, responses: np.ndarray, residuals: np.ndarray, means: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The images whose dimensions are counted: less the mean, and less the fit."""
        layout, rows = self.layout, slice(None) if self._counted is None else self._counted
        if self._few is None:
            mean = responses.mean(axis=0, dtype=np.float64)
            return responses[rows] - mean.astype(np.float32), residuals[rows]
        few = self._few.mapped()
        sums = self._level_sums(Projection(means.shape[1], few.shape[1], self.seed)(means))
        mean = sums[: layout.first_inner].sum(axis=0) / layout.images
        return few - mean.astype(np.float32), layout.less(few, layout.fit(sums), layout.cells[rows])

    def _margins(
        self, responses: np.ndarray, resample: int | None
    ) -> tuple[np.ndarray | None, np.ndarray | None, np.ndarray | None]:
        """Where they apply: the factors' shares by chance, and margins over samples and levels."""
        layout, chance, over_samples, over_levels = self.layout, None, None, None
        if layout.sampled or resample is not None:
            responses = Projection(responses.shape[1], intervals.WIDTH, self.seed + 1)(responses)
        if layout.replicates is not None:
            chance, over_samples = intervals.over_replicates(layout, responses)
        elif layout.sampled:
            over_samples = intervals.over_samples(layout, responses)
        if resample is not None:
            over_levels = intervals.over_levels(layout, responses, resample, self.seed)
        return chance, over_samples, over_levels

    def _components(
        self, fit: np.ndarray, total: float, noises: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each term's dimension, and the factors' embeddings with their components' shares."""
        layout = self.layout
        dimension = np.zeros(layout.factors + 2)
        dimension[-2] = np.nan  # what factors share belongs to no one set of directions
        embeddings, held = [], np.zeros((layout.factors, spectrum.COMPONENTS))
        for k, count in enumerate(layout.counts):
            effect = layout.effect(k, fit)
            coordinates = np.zeros((len(count), spectrum.COMPONENTS))
            if np.vdot(effect, effect) > _NEGLIGIBLE * total:
                dimension[k], coordinates, held[k] = spectrum.embed(effect, noises[k])
            embeddings.append(coordinates / np.sqrt(np.where(count, count, np.nan))[:, None])
        return dimension, np.concatenate(embeddings), held


def _rows_to_count(
    images: int, features: int, width: int, size: int, seed: int
) -> np.ndarray | None:
    """The images whose dimension is counted, if not all: eigenvalues cost their number cubed."""
    limit = max(math.isqrt(size // 32), images // 8)
    if width == features or min(images, width) <= limit:
        return None
    return np.sort(np.random.default_rng(seed).choice(images, limit, replace=False))
