"""Ridge regression, tested on each fold with a penalty that was chosen without it."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import blas, lapack

from repscope.variance.gram import Gram

PENALTIES = 10.0 ** np.arange(-3, 4)  # times an image's mean squared distance from the centre
FOLDS = 5


def folds_of(groups: np.ndarray, strata: np.ndarray, seed: int, most: int = FOLDS) -> np.ndarray:
    """Each row's fold. A group stays whole, and those of each stratum are dealt out evenly."""
    _, firsts, members = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort([np.random.default_rng(seed).random(len(firsts)), strata[firsts]])
    return np.argsort(order)[members] % most


def held_out(
    gram: Gram,
    targets: Sequence[np.ndarray],
    folds: np.ndarray,
    spare: np.ndarray,
    classes: np.ndarray,
) -> list[np.ndarray]:
    """Predictions of each of some (row, column) targets, by a fit without the row's fold.

    Each target and fold gets the penalty with the least squared error when the other folds are
    left out in turn. Where there is only one other, it is split by the `spare` folds. Each of
    the rows' `classes` counts equally, in every fit and in that error.
    """
    joined, ends = np.hstack(targets), np.cumsum([each.shape[1] for each in targets])
    parts = [slice(end - each.shape[1], end) for end, each in zip(ends, targets, strict=True)]
    penalties = PENALTIES * (gram.variance or 1)
    errors: dict[bytes, np.ndarray] = {}  # leaving out two folds serves to validate both

    def validated(train: np.ndarray) -> np.ndarray:
        """Squared errors (penalty, target, row), on the rows that were left out."""
        if (key := train.tobytes()) not in errors:
            fit = _Fit(gram, joined, train, classes)
            errors[key] = np.zeros((len(penalties), len(parts), len(train)))
            for own, penalty in zip(errors[key], penalties, strict=True):
                squares = (fit.predicted(penalty) - joined[~train]) ** 2
                own[:, ~train] = [squares[:, part].sum(1) for part in parts]
        return errors[key]

    predictions, inner = np.empty(joined.shape), folds if folds.max() > 1 else spare
    for fold in np.unique(folds):
        train, error = folds != fold, np.zeros((len(penalties), len(parts)))
        weights = _balancing(classes[train])
        for other in np.unique(inner[train]):
            if (rest := train & (inner != other)).any():
                error += (validated(rest)[:, :, train] * weights)[:, :, ~rest[train]].sum(2)
        fit, chosen = _Fit(gram, joined, train, classes), penalties[error.argmin(0)]
        fitted = {penalty: fit.predicted(penalty) for penalty in set(chosen)}
        for part, penalty in zip(parts, chosen, strict=True):
            predictions[~train, part] = fitted[penalty][:, part]
    return [predictions[:, part] for part in parts]


def _balancing(classes: np.ndarray) -> np.ndarray:
    """The rows' weights, whose mean is 1."""
    shares = 1 / np.bincount(classes)[classes]
    return shares / shares.mean()


class _Fit:
    """The normal equations of some rows, with an intercept: over features, or else over rows.

    Every product is SciPy's. NumPy has threads of its own, and the two slow each other fourfold.
    """

    def __init__(
        self, gram: Gram, targets: np.ndarray, train: np.ndarray, classes: np.ndarray
    ) -> None:
        weights = _balancing(classes[train])
        shares, roots = weights / len(weights), np.sqrt(weights)[:, None]
        self._mean = np.einsum("r,rc", shares, targets[train])
        self._known = roots * (targets[train] - self._mean)
        if gram.rows is not None and gram.rows.shape[1] < train.sum():
            x, self._new = gram.rows[train], gram.rows[~train]
            self._new -= (centre := np.einsum("r,rc", shares, x))
            x -= centre
            x *= roots
            self._normal = blas.dsyrk(1, x.T, lower=True)
            self._known = blas.dgemm(1, x.T, self._known)
        else:
            normal, self._new = (gram.kernel[np.ix_(rows, train)] for rows in (train, ~train))
            centre = np.einsum("r,rc", shares, normal)
            for products in (normal, self._new):
                products -= centre
                products -= np.einsum("rc,c", products, shares)[:, None]
                products *= roots.T
            normal *= roots
            self._normal = normal.T  # the same, in the order that LAPACK reads

    def predicted(self, penalty: float) -> np.ndarray:
        """For the other rows."""
        normal = self._normal.copy("F")
        normal[np.diag_indices_from(normal)] += penalty
        _, weights, failed = lapack.dposv(normal, self._known, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("The products of the responses are not positive definite.")
        return blas.dgemm(1, self._new.T, weights, trans_a=True) + self._mean
