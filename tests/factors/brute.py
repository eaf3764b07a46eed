"""The decomposition the slow way, in float64, with everything in memory."""

import numpy as np

from repscope.variance.decomposition import Decomposition
from repscope.variance.layout import Layout


def grid(*shape):
    return np.array(list(np.ndindex(*shape)))


def simulate(cells, features, rng, noise=0.5):
    """Responses with an effect of each factor, an interaction of the first two, and noise."""
    shape = cells.max(axis=0) + 1
    values = noise * rng.normal(size=(len(cells), features))
    for k, size in enumerate(shape):
        values += rng.normal(size=(size, features))[cells[:, k]] / (k + 1)
    if len(shape) > 1:
        values += 0.5 * rng.normal(size=(*shape[:2], features))[cells[:, 0], cells[:, 1]]
    return values.astype(np.float32)


def fitted(values, *labels):
    """The least-squares fit of a constant and of one column for each label's every value."""
    columns = [np.ones((len(values), 1))]
    for label in labels:
        label = np.unique(label, axis=0, return_inverse=True)[1].ravel()
        columns.append(np.eye(label.max() + 1)[label])
    design = np.hstack(columns)
    return design @ np.linalg.lstsq(design, values.astype(float), rcond=1e-10)[0]


def left(values, *labels):
    """The share of variance that such a fit leaves."""
    return ((values - fitted(values, *labels)) ** 2).sum() / ((values - fitted(values)) ** 2).sum()


def shares(values, cells):
    """Each factor's own share, the shared part, and the residual."""
    residual = left(values, *cells.T)
    own = [left(values, *np.delete(cells, k, 1).T) - residual for k in range(cells.shape[1])]
    return np.array([*own, 1 - sum(own) - residual, residual])


def dimension(values):
    power = np.linalg.svd(values - values.mean(axis=0), compute_uv=False) ** 2
    return np.searchsorted(np.cumsum(power) / power.sum(), 0.95) + 1


def retrieval(values, cells, identity, factor, held):
    """Top-1 accuracy and its chance level, one trial at a time."""
    hits, chances = [], []
    for query, cell in zip(values.astype(float), cells, strict=True):
        alike = (cells[:, held] == cell[held]).all(axis=1)
        for level in set(cells[alike, factor]) - {cell[factor]}:
            gallery = alike & (cells[:, factor] == level)
            own = cells[gallery, identity] == cell[identity]
            if own.any() and not own.all():
                distances = ((values[gallery] - query) ** 2).sum(axis=1)
                hits.append(own[distances == distances.min()].mean())
                chances.append(own.mean())
    return np.mean(hits), np.mean(chances), len(hits)


def streamed(
    values, cells, batch=7, outer=None, sampled=False, finish=None, replicates=None, **options
):
    """The product's answer."""
    shape = cells.max(axis=0) + 1
    outer = int(np.argmax(shape)) if outer is None else outer
    order = np.argsort(cells[:, outer], kind="stable")
    layout = Layout(
        cells[order], shape, outer, sampled, replicates if replicates is None else replicates[order]
    )
    with Decomposition(layout, values.shape[1], **options) as split:
        for start in range(0, len(cells), batch):
            split.add(values[order[start : start + batch]])
        return split.finish(**(finish or {}))
