"""Tsai and Cox's measures of a population. Capacity is the same as for a unit."""

import math
from collections.abc import Sequence

import numpy as np
from skimage.metrics import structural_similarity

SSIM_WINDOW, SSIM_SIGMA = 11, 1.5


def ssim(reference: np.ndarray, image: np.ndarray) -> float:
    """Structural similarity of two (..., y, x) images or clips, over the reference's range."""
    sides = [side for side in reference.shape[-2:] if side > 1]
    window = (min([SSIM_WINDOW, *sides]) - 1) // 2 * 2 + 1
    if not sides or window < 3 or not np.ptp(reference):
        return math.nan
    # SSIM is for values from 0 up. On signed ones, a negative would score as a perfect copy.
    pair = ((x - reference.min()).reshape(-1, *sides).astype(float) for x in (reference, image))
    return structural_similarity(
        *pair,
        win_size=window,
        data_range=float(np.ptp(reference)),
        channel_axis=0,
        gaussian_weights=True,
        sigma=SSIM_SIGMA * window / SSIM_WINDOW,
        use_sample_covariance=False,
    )


def mean_fitness(curves: np.ndarray, angles: Sequence[float]) -> np.ndarray:
    """The mean of each curve over angle, from a fitness of 1 at the reference."""
    return np.trapezoid(np.insert(curves, 0, 1, axis=-1), [0, *angles]) / angles[-1]


def principal_components(patches: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span the variation of (patch, value). Overwrites `patches`."""
    patches -= patches.mean(0)
    # Whichever of the two Gram matrices is smaller.
    is_wide = patches.shape[1] > len(patches)
    gram = patches @ patches.T if is_wide else patches.T @ patches
    variances, vectors = np.linalg.eigh(gram.astype(float))
    real = variances > 1e-7 * variances[-1]
    if not is_wide:
        return vectors.T[real].astype(np.float32)
    return (vectors[:, real] / np.sqrt(variances[real])).T.astype(np.float32) @ patches


def spread(stimuli: np.ndarray, components: np.ndarray) -> np.ndarray:
    """|Vx|_1 / (|x| sqrt(N)) for (..., value): low where a few components make up a stimulus."""
    count, size = components.shape
    weights = (stimuli / np.linalg.norm(stimuli, axis=-1, keepdims=True)) @ components.T
    # What lies outside the components' span counts as spread evenly over the missing ones.
    outside = np.sqrt(np.clip(1 - np.square(weights).sum(-1), 0, None))
    total = np.abs(weights).sum(-1) + math.sqrt(2 * (size - count) / math.pi) * outside
    return total / math.sqrt(size)


def alignment(stimuli: np.ndarray, references: np.ndarray, components: np.ndarray) -> np.ndarray:
    """How much more spread (reference, sample, value) are than their references."""
    return spread(stimuli, components).mean(-1) - spread(references, components)
