"""Which levels each image has, and the additive model that follows from it."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import linalg, sparse

# Eigenvalues of a matrix of counts below this part of the largest count are rounding.
_RANK_TOLERANCE = 1e-9


def indicator(labels: np.ndarray, size: int) -> sparse.csr_array:
    """The (size, n) matrix that adds up the rows with each label."""
    ones = np.ones(len(labels), np.float32)
    return sparse.csr_array((ones, (labels, np.arange(len(labels)))), shape=(size, len(labels)))


def sum_of_squares(matrix: np.ndarray, axis: int) -> np.ndarray:
    """Squares added along one axis of a matrix, in float64."""
    return np.einsum("ij,ij->j" if axis == 0 else "ij,ij->i", matrix, matrix, dtype=np.float64)


class Layout:
    """The model ``response = mean + one effect for each factor + residual`` on a set of images.

    The `outer` factor is solved for in closed form, so it needs no matrix of its own, and a pass
    that is sorted by it can drop each of its levels once seen. The others are the inner factors.

    Parameters
    ----------
    cells
        (images, factors) level indices.
    shape
        How many levels each factor has. A level may have no image.
    outer
        By default, the factor with the most levels.
    sampled
        Whether the cells are a `balanced_sample` that stands for the whole grid.
    replicates
        If they are a `spread_sample`, each image's replicate.
    """

    def __init__(
        self,
        cells: np.ndarray,
        shape: Sequence[int],
        outer: int | None = None,
        sampled: bool = False,
        replicates: np.ndarray | None = None,
    ) -> None:
        self.replicates = replicates
        self.cells, self.shape, self.sampled = cells, tuple(shape), sampled
        self.images, self.factors = cells.shape
        self.outer = int(np.argmax(shape)) if outer is None else outer
        self.inner = [k for k in range(self.factors) if k != self.outer]
        self.counts = [np.bincount(cells[:, k], minlength=size) for k, size in enumerate(shape)]
        # Tables with a row for each level hold the outer factor first, then the inner ones.
        order = [self.outer, *self.inner]
        ends = np.cumsum([shape[k] for k in order])
        self.rows = {k: slice(end - shape[k], end) for k, end in zip(order, ends, strict=True)}
        self.level_counts = np.concatenate([self.counts[k] for k in order])
        self.indicator = sparse.vstack([indicator(cells[:, k], shape[k]) for k in order], "csr")
        self.first_inner = shape[self.outer]
        self.inner_rows = {
            k: np.arange(shape[k]) + self.rows[k].start - self.first_inner for k in self.inner
        }
        self._groups: dict[tuple[int, ...], np.ndarray] = {}

    @cached_property
    def _together(self) -> sparse.csr_array:
        """How many images have each pair of levels."""
        counts = self.indicator.astype(np.float64)
        return counts @ counts.T

    @cached_property
    def cross(self) -> sparse.csr_array:
        """How many images each outer level has with each inner level."""
        return self._together[: self.first_inner, self.first_inner :]

    @cached_property
    def confounded(self) -> bool:
        """Whether one factor's level says anything about another's, as gaps make it do."""
        if self.sampled:
            return False
        for a, b in combinations(range(self.factors), 2):
            table = self._together[self.rows[a], self.rows[b]].tocoo()
            expected = self.counts[a][table.row] * self.counts[b][table.col]
            if (table.data * self.images != expected).any():
                return True
        return False

    def groups(self, factors: Sequence[int]) -> np.ndarray:
        """Number the combinations of these factors' levels that occur, and label each image."""
        if tuple(factors) not in self._groups:
            labels = np.zeros(self.images, np.int64)
            for k in factors:
                labels = np.unique(labels * self.shape[k] + self.cells[:, k], return_inverse=True)[
                    1
                ]
            self._groups[tuple(factors)] = labels
        return self._groups[tuple(factors)]

    @property
    def filled(self) -> int:
        """How many cells have an image."""
        return int(self.groups(range(self.factors)).max()) + 1

    @cached_property
    def _normal(self) -> np.ndarray:
        """The inner factors' normal equations, once the outer factor is solved for."""
        weights = sparse.diags_array(1 / np.maximum(self.counts[self.outer], 1))
        inner = self._together[self.first_inner :, self.first_inner :]
        return (inner - self.cross.T @ weights @ self.cross).toarray()

    def _whiten(self, normal: np.ndarray, without: int | None = None) -> np.ndarray:
        """W such that |W sums|^2 is the sum of squares that these equations explain."""
        kept = np.ones(len(normal), bool)
        if without is not None:
            kept[self.inner_rows[without]] = False
        values, vectors = np.linalg.eigh(normal[np.ix_(kept, kept)])
        solid = values > _RANK_TOLERANCE * self.level_counts.max()
        whitener = np.zeros((solid.sum(), len(normal)))
        whitener[:, kept] = (vectors[:, solid] / np.sqrt(values[solid])).T
        return whitener

    @cached_property
    def _whitener(self) -> np.ndarray:
        return self._whiten(self._normal)

    @cached_property
    def _whiteners_without(self) -> dict[int, np.ndarray]:
        inner = self._together[self.first_inner :, self.first_inner :].toarray()
        without = {k: self._whiten(self._normal, k) for k in self.inner}
        return without | {self.outer: self._whiten(inner)}

    @property
    def rank(self) -> int:
        """How many free values the model has, the mean among them."""
        return int(np.count_nonzero(self.counts[self.outer])) + len(self._whitener)

    def freedom(self, factor: int) -> int:
        """How many free values a factor adds to the model of all the others."""
        if not self.confounded:
            return int(np.count_nonzero(self.counts[factor])) - 1
        whole = self.rank if factor == self.outer else len(self._whitener)
        return whole - len(self._whiteners_without[factor])

    @property
    def term_freedom(self) -> np.ndarray:
        """That of each factor, of what they share, and of the residual."""
        own = [self.freedom(k) for k in range(self.factors)]
        return np.array([*own, self.rank - 1 - sum(own), self.images - self.rank])

    def split(
        self,
        squares: np.ndarray,
        grand: np.ndarray,
        outer: np.ndarray,
        inner: np.ndarray,
        absorbed: np.ndarray,
    ) -> np.ndarray:
        """Split each feature's sum of squares about its mean.

        Parameters
        ----------
        squares, grand
            (features,) the sum of the squared responses, and of the responses.
        outer
            (features,) each outer level's squared sum over its count, added over the levels.
        inner
            (inner levels, features) the sums.
        absorbed
            What `inner` would be if every image gave its outer level's mean. Read only where
            factors are confounded.

        Returns
        -------
        numpy.ndarray
            (factors + 2, features): each factor's own part, the part that confounded factors
            share, and the residual. They add up to the total.
        """
        centre = grand**2 / self.images
        total = squares - centre
        parts = np.zeros((self.factors + 2, len(total)))
        own = parts[: self.factors]
        own[self.outer] = outer - centre
        if self.confounded:
            # A factor's own part is what the fit loses without it.
            adjusted = inner - absorbed
            gain = sum_of_squares(self._whitener @ adjusted, 0)
            explained = own[self.outer] + gain
            for k in self.inner:
                own[k] = gain - sum_of_squares(self._whiteners_without[k] @ adjusted, 0)
            alone = sum_of_squares(self._whiteners_without[self.outer] @ inner, 0) - centre
            own[self.outer] = explained - alone
            parts[-2] = explained - own.sum(axis=0)
        else:
            squared = inner**2
            for k in self.inner:
                rows = slice(self.inner_rows[k][0], self.inner_rows[k][-1] + 1)
                own[k] = 1 / np.maximum(self.counts[k], 1) @ squared[rows] - centre
        # Mean squares: by chance alone, the means of a few images differ.
        if self.replicates is not None:  # the other factors are spread evenly, and add no chance
            freedom = np.array(self.shape) - 1
            own -= np.outer(freedom, total - own.sum(axis=0)) / (self.images - 1 - freedom.sum())
        elif self.sampled:
            for k in range(self.factors):
                within = max(self.images - 1 - self.freedom(k), 1)
                own[k] = total - (total - own[k]) * (self.images - 1) / within
        parts[-1] = total - parts.sum(axis=0)
        return parts

    def split_sums(self, squares: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """`split`, added over the features, from a table of every level's sum."""
        outer, inner = np.split(sums.astype(np.float64), [self.first_inner])
        means = outer / np.maximum(self.counts[self.outer], 1)[:, None]
        between = (outer * means).sum(axis=0)
        absorbed = self.cross.T @ means if self.confounded else inner
        return self.split(squares, outer.sum(axis=0), between, inner, absorbed).sum(axis=1)

    def fit(self, sums: np.ndarray) -> np.ndarray:
        """Least-squares values for every level, from their sums. An image's add up to its fit."""
        outer, inner = np.split(sums.astype(np.float64), [self.first_inner])
        counts = np.maximum(self.counts[self.outer], 1)[:, None]
        adjusted = inner - self.cross.T @ (outer / counts)
        inner = self._whitener.T @ (self._whitener @ adjusted)
        return np.concatenate([(outer - self.cross @ inner) / counts, inner])

    def residuals(self, matrix: np.ndarray) -> np.ndarray:
        """What the fit leaves of an (images, features) matrix."""
        return self.less(matrix, self.fit(self.indicator @ matrix), self.cells)

    def less(self, matrix: np.ndarray, fit: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The responses to some cells, less their levels' values in a `fit`."""
        left, fit = matrix.copy(), fit.astype(matrix.dtype)
        step = max(2**17 // matrix.shape[1], 1)
        for start in range(0, len(left), step):
            for k, rows in self.rows.items():
                left[start : start + step] -= fit[rows][cells[start : start + step, k]]
        return left

    @cached_property
    def _undetermined(self) -> dict[int, np.ndarray]:
        """For each factor, the patterns over its levels that the mean or other factors can give."""
        values, vectors = np.linalg.eigh(self._normal)
        null = vectors[:, values <= _RANK_TOLERANCE * self.level_counts.max()]
        outer = -(self.cross @ null) / np.maximum(self.counts[self.outer], 1)[:, None]
        patterns = np.concatenate([outer, null])
        bases = {}
        for k, rows in self.rows.items():
            block = np.column_stack([np.ones(self.shape[k]), patterns[rows]])
            bases[k] = linalg.orth(np.sqrt(self.counts[k])[:, None] * block, rcond=1e-7)
        return bases

    def effect(self, factor: int, fit: np.ndarray) -> np.ndarray:
        """The part of a factor's fit that only it can give, each level times sqrt(its count)."""
        weighted = np.sqrt(self.counts[factor])[:, None] * fit[self.rows[factor]]
        basis = self._undetermined[factor]
        return weighted - basis @ (basis.T @ weighted)
