"""Linear support vector machines for all the folds of a cross-validation at once."""

from functools import partial

import numpy as np

from repscope.errors import RepscopeError
from repscope.jit import kernel

# A fit ends when no training row's margin is further than this from its optimality condition.
TOLERANCE = 1e-3
MAX_PASSES = 20_000
# A feature that varies by less than this share of its mean is constant but for rounding.
CONSTANT = 1e-5


def held_out_scores(
    features: np.ndarray, labels: np.ndarray, folds: np.ndarray, cost: float
) -> np.ndarray:
    """Each row's score from the machine that was fitted without that row's fold.

    A machine minimises |w|^2 / 2 + C sum(max(1 - y w.z, 0)^2), where z is a row standardised by
    the training folds, with one more feature of constant value sqrt(d), and C = cost / d for d
    features. That is scikit-learn's `LinearSVC(C=cost / d, intercept_scaling=sqrt(d))`.

    The method is coordinate descent on the dual (Hsieh et al. 2008). Fetching a row is what takes
    the time, so the machines share that and nothing else: none starts from another's solution.
    """
    fold = np.unique(folds, return_inverse=True)[1]
    features = np.ascontiguousarray(features, np.float32)
    (rows, size), signs = features.shape, np.where(labels, 1.0, -1.0)
    means, gains = _standardisers(features, fold)
    weights, intercepts = np.zeros_like(means), np.zeros(len(means))
    duals, scores = np.zeros((rows, len(means))), np.zeros(rows)
    moving, rng = np.arange(len(means)), np.random.default_rng(0)
    for _ in range(MAX_PASSES):
        worst = _one_pass(
            features, signs, fold, rng.permutation(rows), moving, means, gains, size / (2 * cost),
            weights, intercepts, duals,
        )  # fmt: skip
        moving = moving[worst[moving] > TOLERANCE]
        if not len(moving):
            break
    else:
        raise RepscopeError("The read-out did not converge: lower its cost.")
    for machine, raw in enumerate(weights * gains):
        tested = features[fold == machine]
        tested -= means[machine]
        scores[fold == machine] = tested @ raw + intercepts[machine]
    return scores


def _standardisers(features: np.ndarray, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each fold, the other folds' mean and one over their standard deviation."""
    sizes = np.bincount(fold)
    own, within = np.zeros((2, len(sizes), features.shape[1]))
    for number in range(len(sizes)):
        part = features[fold == number]
        own[number] = part.mean(0, dtype=float)
        part -= own[number].astype(np.float32)
        within[number] = np.einsum("ij,ij->j", part, part)
    others = 1 - np.eye(len(sizes))
    counts = others * sizes
    total = counts.sum(1, keepdims=True)
    means = counts @ own / total
    between = np.array([n @ (own - mean) ** 2 for n, mean in zip(counts, means, strict=True)])
    spreads = np.sqrt((others @ within + between) / total)
    gains = np.divide(1, spreads, np.zeros_like(spreads), where=spreads > CONSTANT * abs(means))
    return means.astype(np.float32), gains.astype(np.float32)


@partial(kernel, fastmath=True)  # sums may be reordered, and so vectorised
def _one_pass(
    features: np.ndarray,
    signs: np.ndarray,
    fold: np.ndarray,
    order: np.ndarray,
    machines: np.ndarray,
    means: np.ndarray,
    gains: np.ndarray,
    softness: float,
    weights: np.ndarray,
    intercepts: np.ndarray,
    duals: np.ndarray,
) -> np.ndarray:
    """Update each training row's dual variable in turn. Returns each machine's steepest slope."""
    size = features.shape[1]
    z, worst = np.empty(size, np.float32), np.zeros(len(weights))
    for row in order:
        x = features[row]
        for machine in machines:
            if fold[row] == machine:
                continue
            mean, gain, w = means[machine], gains[machine], weights[machine]
            score, square = np.float32(0), np.float32(0)
            for j in range(size):
                value = (x[j] - mean[j]) * gain[j]
                z[j] = value
                score += value * w[j]
                square += value * value
            dual = duals[row, machine]
            slope = signs[row] * (score + intercepts[machine]) - 1 + softness * dual
            if dual == 0 and slope >= 0:
                continue
            worst[machine] = max(worst[machine], abs(slope))
            change = max(-slope / (square + size + softness), -dual)
            duals[row, machine] += change
            step = np.float32(change * signs[row])
            intercepts[machine] += step * size
            for j in range(size):
                w[j] += step * z[j]
    return worst
