"""Tsai and Cox's measures of a unit. Leading axes are kept."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import fft

PATCHES, NEAREST = 10_000, 0.01
# Unit vectors that differ by less than about the root of this do not add a dimension to a span.
DISTINCT = 1e-3


def invariance(curves: np.ndarray, angles: Sequence[float]) -> np.ndarray:
    """The signed area between acos(response) and the angle, as a share of the most there is."""
    # Trapezoids from an angle of 0, where the gap is 0.
    gap = np.insert(np.asarray(angles) - np.arccos(np.clip(curves, -1, 1)), 0, 0, axis=-1)
    return np.trapezoid(gap, [0, *angles]) / (math.pi**2 / 8)


def selectivity(curves: np.ndarray, angles: Sequence[float]) -> np.ndarray:
    """The same area, on the other side of the cosine."""
    return -invariance(curves, angles)


def complexity(stimuli: np.ndarray, sides: int = 2) -> np.ndarray:
    """The L1 norm of the Fourier amplitudes of (..., channel, and so many `sides`), at most 1."""
    spectra = fft.fftn(stimuli, axes=range(-sides, 0), norm="ortho")
    amplitudes = np.abs(spectra).reshape(*stimuli.shape[: -sides - 1], -1)
    return amplitudes.mean(-1) / np.sqrt(np.square(amplitudes).mean(-1))


def capacity(points: np.ndarray) -> np.ndarray:
    """The nuclear norm of unit vectors (..., sample, size), over their number."""
    # From the Gram matrix, which is far smaller. Its roots need double precision.
    gram = np.stack(
        [(rows := p.astype(float)) @ rows.T for p in points.reshape(-1, *points.shape[-2:])]
    )
    return np.sqrt(np.linalg.eigvalsh(gram).clip(0)).mean(-1).reshape(points.shape[:-2])


def explanation_power(cosines: np.ndarray) -> np.ndarray:
    """The mean of the highest 1% of cosines (..., patch) with natural patches."""
    nearest = math.ceil(NEAREST * cosines.shape[-1])
    return np.partition(cosines, -nearest)[..., -nearest:].clip(0).mean(-1)


def explained(gram: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    """The mean share of some unit directions that lies in the span of other unit vectors.

    `gram` (..., k, k) holds those vectors' products with each other, and `cosines`
    (..., k, direction) their products with the directions.
    """
    variances, axes = np.linalg.eigh(gram.astype(float))
    inside = np.square(axes.mT @ cosines).mean(-1) / variances.clip(DISTINCT)
    return (inside * (variances > DISTINCT)).sum(-1).clip(0, 1)


def rank(gram: np.ndarray) -> np.ndarray:
    """The dimensions of that span."""
    return (np.linalg.eigvalsh(gram.astype(float)) > DISTINCT).sum(-1)
