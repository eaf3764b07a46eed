"""How alike two layers represent the same images. Each measure comes with a 95% interval.

Each is a cosine between sums over images, so one jackknife serves them all.
"""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from scipy import linalg
from scipy.spatial.distance import squareform

from repscope.stats.jackknife import correlation
from repscope.variance.gram import Gram

LEAST_IMAGES = 4
Grams = Sequence[Gram]


def cka(first: Grams, second: Grams) -> np.ndarray:
    """Centred kernel alignment by the unbiased HSIC: (3, first, second)."""
    return _of_pairs(first, second, _u_centred)


def rsa(first: Grams, second: Grams) -> np.ndarray:
    """Spearman's rho between the Euclidean distances."""
    return _of_pairs(first, second, _ranked_distances)


def procrustes(first: Grams, second: Grams) -> np.ndarray:
    """The cosine between the centred responses, once one is turned to fit the other best."""
    found = np.empty((3, len(first), len(second)))
    for (i, a), (j, b) in product(enumerate(first), enumerate(second)):
        if first is second and j < i:
            found[:, i, j] = found[:, j, i]
            continue
        x, y = sorted((a.root, b.root), key=lambda root: -root.shape[1])
        lengths = [np.einsum("ij,ij->i", root, root) for root in (x, y)]
        fits = _fitted_products(x, y) if a is not b and y.size else lengths[1]
        found[:, i, j] = correlation(fits, *lengths)
    return found.clip(0)


def _fitted_products(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row's product with its partner after the best rotation. They add up to |X'Y|_*."""
    cross = x.T @ y
    squares, right = linalg.eigh(cross.T @ cross, driver="evd", check_finite=False)
    real = squares > 1e-14 * squares[-1]
    right = right[:, real] / squares[real] ** 0.25
    return np.einsum("ij,ij->i", x @ (cross @ right), y @ right)


def _of_pairs(first: Grams, second: Grams, matrix: Callable[[Gram], np.ndarray]) -> np.ndarray:
    """The cosines between matrices with a value for each pair of images."""
    columns = list(map(matrix, second))
    own = [np.einsum("ij,ij->i", each, each) for each in columns]
    found = np.empty((3, len(first), len(second)))
    for i, x in enumerate(columns if first is second else map(matrix, first)):
        squares = np.einsum("ij,ij->i", x, x)
        for j, y in enumerate(columns):
            # An image takes its row and its column with it.
            found[:, i, j] = correlation(np.einsum("ij,ij->i", x, y), squares, own[j], weight=2)
    return found


def _u_centred(gram: Gram) -> np.ndarray:
    """The kernel without its diagonal, centred so that products are unbiased (Szekely & Rizzo)."""
    kernel, n = gram.kernel.copy(), gram.images
    np.fill_diagonal(kernel, 0)
    sums = kernel.sum(0) / (n - 2)
    kernel -= sums + (sums - sums.sum() / (n - 1))[:, None]
    np.fill_diagonal(kernel, 0)
    return kernel


def _ranked_distances(gram: Gram) -> np.ndarray:
    lengths = np.diag(gram.kernel)
    squares = squareform(lengths + lengths[:, None] - 2 * gram.kernel, checks=False)
    # Equal distances, as among counts, must not be ranked by their rounding errors.
    order = np.argsort(squares)
    steps = np.diff(squares[order], prepend=-np.inf) > 1e-12 * lengths.max()
    starts, ranks = np.flatnonzero(steps), np.empty(len(squares))
    ties = np.diff(starts, append=len(squares))
    ranks[order] = np.repeat(starts + ties / 2, ties)
    return squareform(ranks - ranks.mean())


MEASURES = {"cka": cka, "rsa": rsa, "procrustes": procrustes}
