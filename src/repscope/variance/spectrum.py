"""Principal components: how many hold a term's variance, and where they put its levels."""

import numpy as np
from scipy import linalg

HELD = 0.95
COMPONENTS = 3


def _gram(matrix: np.ndarray) -> np.ndarray:
    """The smaller of the two matrices whose eigenvalues are the squared singular values."""
    return matrix @ matrix.T if len(matrix) <= matrix.shape[1] else matrix.T @ matrix


def _normalised(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Float32 on a scale where squares neither overflow nor vanish, and what it was divided by."""
    scale = float(max(matrix.max(), -matrix.min())) or 1.0
    if 1e-6 < scale < 1e6:
        return matrix.astype(np.float32, copy=False), 1.0
    return (matrix / scale).astype(np.float32, copy=False), scale


def _count(gram: np.ndarray, chance: float = 0) -> int:
    """`chance` is the part of the trace that is noise, taken to be even across the components."""
    values = linalg.eigvalsh(gram, driver="ev", check_finite=False)[::-1]
    held = np.cumsum(values - chance / len(values), dtype=np.float64)
    # The allowance keeps 19 of 20 equal components from falling just short by rounding.
    return int(np.argmax(held >= (HELD - 1e-6) * held[-1])) + 1


def narrowed(matrix: np.ndarray) -> np.ndarray:
    """Float64 rows with the same inner products, and few columns if there are few rows."""
    if matrix.shape[1] < 16 * len(matrix):
        return matrix.astype(np.float64)
    blocks = np.array_split(matrix, matrix.size // 2**18 + 1, axis=1)
    gram = sum(wide @ wide.T for wide in (block.astype(np.float64) for block in blocks))
    values, vectors = np.linalg.eigh(gram)
    return vectors * np.sqrt(values.clip(0))


def dimension(matrix: np.ndarray) -> int:
    """The fewest principal components that hold 95% of the variance of centred rows."""
    return _count(_gram(_normalised(matrix)[0]))


def embed(matrix: np.ndarray, noise: float = 0) -> tuple[int, np.ndarray, np.ndarray]:
    """Principal components of centred rows.

    `noise` is the squared length that chance adds to each row. It does not count as dimensions.

    Returns
    -------
    dimension : int
    coordinates : numpy.ndarray
        (rows, 3). Each component's largest coordinate is positive.
    held : numpy.ndarray
        The part of the variance that each of the three holds.
    """
    matrix, scale = _normalised(matrix)
    gram = _gram(matrix)
    found = min(COMPONENTS, len(gram))
    values, vectors = linalg.eigh(gram, subset_by_index=(len(gram) - found, len(gram) - 1))
    values, vectors = values[::-1], vectors[:, ::-1]
    values = np.where(values > 1e-6 * values[0], values, 0)  # the rest is rounding
    if len(gram) == len(matrix):
        scores = vectors * np.sqrt(values)
    else:
        scores = matrix @ vectors * (values > 0)
    scores *= np.sign(scores[np.abs(scores).argmax(axis=0), range(found)])
    coordinates, held = np.zeros((len(matrix), COMPONENTS)), np.zeros(COMPONENTS)
    coordinates[:, :found], held[:found] = scores, values / np.trace(gram)
    return _count(gram, (len(matrix) - 1) * noise / scale**2), coordinates * scale, held
