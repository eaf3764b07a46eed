"""How alike two layers represent the same images. Each measure comes with a 95% interval.

Each is a cosine between sums over images, so one jackknife serves them all. It leaves out whole
`groups` of images, where those are given.
"""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from scipy.spatial.distance import squareform

from repscope.stats.jackknife import cosines, interval
from repscope.variance.gram import Gram

LEAST_IMAGES = 4
Grams = Sequence[Gram]
Groups = np.ndarray | None
Form = tuple[np.ndarray, np.ndarray]  # a value for each pair of images, and each row's squares


def cka(first: Grams, second: Grams, groups: Groups = None) -> np.ndarray:
    """Centred kernel alignment by the unbiased HSIC: (3, first, second)."""
    return _of_pairs(first, second, groups, _u_centred)


def rsa(first: Grams, second: Grams, groups: Groups = None) -> np.ndarray:
    """Spearman's rho between the Euclidean distances."""
    return _of_pairs(first, second, groups, _ranked_distances)


def procrustes(first: Grams, second: Grams, groups: Groups = None) -> np.ndarray:
    """The cosine between the centred responses, once one is turned to fit the other best."""
    found = np.empty((3, len(first), len(second)))
    for (i, a), (j, b) in product(enumerate(first), enumerate(second)):
        if first is second and j < i:
            found[:, i, j] = found[:, j, i]
            continue
        x, y = sorted((a.root, b.root), key=lambda root: -root.shape[1])
        lengths = [_row_products(root, root) for root in (x, y)]
        fits = _fitted_products(x, y) if a is not b and y.size else lengths[1]
        rows = np.stack([fits, *lengths])
        found[:, i, j] = _cosine(rows, rows, groups)
    return found.clip(0)


def _fitted_products(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row's product with its partner after the best rotation. They add up to |X'Y|_*."""
    cross = x.T @ y
    squares, right = np.linalg.eigh(cross.T @ cross)
    real = squares > 1e-14 * squares[-1]
    right = right[:, real] / squares[real] ** 0.25
    return _row_products(x @ (cross @ right), y @ right)


def _of_pairs(
    first: Grams, second: Grams, groups: Groups, form: Callable[[Gram], Form]
) -> np.ndarray:
    """The cosines between matrices with a value for each pair of images."""
    columns, found = list(map(form, second)), np.empty((3, len(first), len(second)))
    together = None if groups is None else np.nonzero(groups[:, None] == groups)
    for i, (x, xx) in enumerate(columns if first is second else map(form, first)):
        for j, (y, yy) in enumerate(columns):
            rows = np.stack([xx if x is y else _row_products(x, y), xx, yy])
            taken = 2 * rows  # An image takes its row and its column with it.
            if together:  # A pair within a group is in both, and must count once.
                a, b = x[together], y[together]
                taken -= [np.bincount(together[0], each) for each in (a * b, a * a, b * b)]
            found[:, i, j] = _cosine(rows, taken, groups)
    return found


def _cosine(rows: np.ndarray, taken: np.ndarray, groups: Groups) -> np.ndarray:
    """With its ends, from the sums xy, xx and yy by image, and what each image takes from them."""
    parts = taken if groups is None else np.stack([np.bincount(groups, each) for each in taken])
    return interval(*cosines(rows.sum(1), parts))


def _row_products(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", x, y)


def _u_centred(gram: Gram) -> Form:
    """The kernel without its diagonal, centred so that products are unbiased (Szekely & Rizzo)."""
    kernel, n, lengths = gram.kernel.copy(), gram.images, np.diag(gram.kernel)
    np.fill_diagonal(kernel, 0)
    sums = kernel.sum(0) / (n - 2)
    kernel -= sums + (sums - sums.sum() / (n - 1))[:, None]
    np.fill_diagonal(kernel, 0)
    # A sketch's errors cancel in the product with another, but add up in its own squares.
    errors = gram.noise * lengths * (lengths.sum() - lengths) * (n - 3) / (n - 1)
    return kernel, _row_products(kernel, kernel) - errors


def _ranked_distances(gram: Gram) -> Form:
    lengths = np.diag(gram.kernel)
    squares = squareform(lengths + lengths[:, None] - 2 * gram.kernel, checks=False)
    # Equal distances, as among counts, must not be ranked by their rounding errors.
    order = np.argsort(squares)
    steps = np.diff(squares[order], prepend=-np.inf) > 1e-12 * lengths.max()
    starts, ranks = np.flatnonzero(steps), np.empty(len(squares))
    ties = np.diff(starts, append=len(squares))
    ranks[order] = np.repeat(starts + ties / 2, ties)
    matrix = squareform(ranks - ranks.mean())
    return matrix, _row_products(matrix, matrix)


MEASURES = {"cka": cka, "rsa": rsa, "procrustes": procrustes}
