"""The products between a layer's responses to each pair of images."""

from functools import cached_property

import numpy as np
from scipy import linalg, sparse

_BLOCK_VALUES = 2**23
_DOUBLE_PRODUCTS = 2**34  # past this many, they are formed in float32 and added in float64


def exact_or_sketched(exact_size: int, images: int, features: int, reduced: bool = False) -> int:
    """The columns to keep: all up to `exact_size` values, and past it a quarter as many values.

    Responses that are `reduced` to bfloat16 are not exact anyway, and always get that quarter.
    """
    is_exact = images * features <= exact_size and not reduced
    return features if is_exact else max(exact_size // (4 * images), 64)


class Gram:
    """Centred responses. They are `rows` (image, feature) if those are fewer than the images.

    If they are a sketch, `noise` is the variance that it adds to a product of unit vectors.
    """

    def __init__(self, responses: np.ndarray, noise: float = 0) -> None:
        responses, self.noise = responses.reshape(len(responses), -1), noise
        self.images, features = responses.shape
        self.rows = _centred(responses, float) if features < self.images else None
        if self.rows is None:
            kind = float if self.images * responses.size <= _DOUBLE_PRODUCTS else np.float32
            step, self.kernel = max(_BLOCK_VALUES // self.images, 1), np.zeros([self.images] * 2)
            for start in range(0, features, step):
                block = _centred(responses[:, start : start + step], kind)
                self.kernel += block @ block.T

    @cached_property
    def kernel(self) -> np.ndarray:
        """(image, image)."""
        assert self.rows is not None
        return self.rows @ self.rows.T

    @cached_property
    def root(self) -> np.ndarray:
        """Rows with those products, and no more columns than images."""
        if self.rows is not None:
            return self.rows
        factor, order, rank, _ = linalg.lapack.dpstrf(self.kernel, lower=True)
        return np.tril(factor)[np.argsort(order), :rank]

    @property
    def variance(self) -> float:
        """An image's mean squared distance from the centre."""
        squares = np.trace(self.kernel) if self.rows is None else np.vdot(self.rows, self.rows)
        return float(squares) / self.images

    def of_means(self, members: sparse.csr_array) -> Gram:
        """That of the mean response of each group, from the (group, image) indicator."""
        return Gram(members @ self.root / members.sum(axis=1)[:, None], self.noise)


def _centred(responses: np.ndarray, kind: type) -> np.ndarray:
    # From the first image before the mean, so that a constant leaves exactly nothing.
    block = np.subtract(responses, responses[0], dtype=np.result_type(responses, kind))
    block -= block.mean(0)
    return block.astype(kind, copy=False)
