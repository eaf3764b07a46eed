"""Where each unit's search starts: its best noise images, and its best natural ones."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from repscope.presentation.landscape import Landscape
from repscope.presentation.screening import TOP
from repscope.search.found import best
from repscope.search.problem import values_of
from repscope.search.rescaling import rescale
from repscope.search.sphere import Sphere, length, unit
from repscope.synthesis.base import Batch


class TopImages(NamedTuple):
    """Each unit's top natural images (unit, rank), cut to its window and less the blank."""

    patterns: Tensor
    responses: Tensor
    sources: np.ndarray


def top_images(batch: Batch, landscape: Landscape) -> TopImages:
    """The screening's candidates, ranked by their exact responses. No image comes twice."""
    shown, targets, screening = batch.presentation, batch.targets, batch.work.screening
    found, names = zip(*map(screening.candidates, batch.items, shown.windows), strict=True)
    patterns = torch.stack(found).to(targets.device)
    frames = (shown.placed(each, targets) for each in shown.space.masked(patterns).unbind(1))
    values = torch.stack([landscape.score(each, targets) for each in frames], 1)
    orders = values.nan_to_num(-torch.inf).argsort(descending=True, stable=True).tolist()
    ranks = [_firsts(order, own)[:TOP] for order, own in zip(orders, names, strict=True)]
    top = (targets[:, None], targets.new_tensor(ranks))
    sources = np.take_along_axis(np.array(names, object), np.array(ranks), 1)
    return TopImages(patterns[top], values[top], sources)


def from_noise(batch: Batch) -> tuple[Tensor, Tensor]:
    """The points (unit, start, size) of each unit's best noise images, and that of its worst."""
    shown, work = batch.presentation, batch.work
    noise = partial(work.screening.noise, energy=work.settings.energy)
    patterns = list(map(noise, batch.items, shown.windows))
    points = torch.stack([shown.nearest(each) for each in torch.stack(patterns, 1)], 1)
    return points[:, :-1], points[:, -1]


def from_natural(
    batch: Batch, landscape: Landscape, baseline: Tensor, natural: TopImages, noise: Tensor
) -> Tensor:
    """The top image that drives each unit most at the search's energy, or else its `noise`."""
    targets, points = batch.targets, batch.presentation.points(natural.patterns)
    starts = torch.where(length(points) > 0, unit(points), noise[:, None])
    # A unit that only a photograph is known to fire can fall silent at the search's energy.
    sparse = (landscape.value(noise, targets) == baseline) & (natural.responses[:, 0] > baseline)
    if sparse.any():
        sparse &= landscape.value(starts[:, 0], targets) == baseline
    if sparse.any() and batch.work.model.gradients:
        own = (points[sparse, 0], targets[sparse], baseline[sparse])
        starts[sparse, 0] = rescale(landscape, *own)
    allowed = landscape.allowed(Sphere(), targets.repeat_interleave(starts.shape[1]))
    starts = allowed.enter(starts.flatten(0, 1)).view_as(starts)
    return best(starts, values_of(landscape, starts, targets)).points


def _firsts(order: list[int], names: list[str]) -> list[int]:
    """Those of `order` whose name has not come before."""
    firsts: dict[str, int] = {}
    for index in order:
        firsts.setdefault(names[index], index)
    return list(firsts.values())
