"""Where each unit's search starts: its best noise images, and its best natural ones."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models.evaluator import Evaluator
from repscope.models.inputs import Window
from repscope.presentation.calibration import patch_length
from repscope.presentation.landscape import Landscape
from repscope.presentation.noise import noise_images
from repscope.presentation.screening import TOP, Screening
from repscope.presentation.settings import Settings
from repscope.presentation.spaces import make_space
from repscope.search.problem import best, values_of
from repscope.search.rescaling import rescale
from repscope.search.sphere import Sphere, length, unit
from repscope.synthesis.base import Batch


class TopImages(NamedTuple):
    """Each unit's top natural images (unit, rank), cut to its window and less the blank."""

    patterns: Tensor
    responses: Tensor
    sources: np.ndarray


class Starts:
    def __init__(self, evaluator: Evaluator, settings: Settings, screening: Screening) -> None:
        self._evaluator, self._settings, self._screening = evaluator, settings, screening
        self._noise: Callable[[Window, bool], tuple[Tensor, Tensor]] = cache(self._rank_noise)

    def points(
        self, batch: Batch, landscape: Landscape, baseline: Tensor, natural: TopImages | None
    ) -> Tensor:
        """Points (unit, start, size): the best noise images, and last the best natural one."""
        starts = self._from_noise(batch, landscape)
        if natural:
            starts[:, -1] = self._from_natural(batch, landscape, baseline, natural, starts[:, 0])
        return starts

    def top_images(self, batch: Batch, landscape: Landscape) -> TopImages | None:
        """The screening's candidates, ranked by their exact responses. No image comes twice."""
        if not self._settings.images:
            return None
        shown, targets = batch.presentation, batch.targets
        found, names = zip(
            *map(self._screening.candidates, batch.items, shown.windows), strict=True
        )
        patterns = torch.stack(found).to(targets.device)
        columns = shown.space.masked(patterns).unbind(1)
        values = torch.stack(
            [landscape.score(shown.placed(x, targets), targets) for x in columns], 1
        )
        orders = values.nan_to_num(-torch.inf).argsort(descending=True, stable=True).tolist()
        ranks = [_firsts(order, own)[:TOP] for order, own in zip(orders, names, strict=True)]
        top = (targets[:, None], targets.new_tensor(ranks))
        sources = np.take_along_axis(np.array(names, object), np.array(ranks), 1)
        return TopImages(patterns[top], values[top], sources)

    def _from_noise(self, batch: Batch, landscape: Landscape) -> Tensor:
        shown, targets, patterns = batch.presentation, batch.targets, []
        for number, window in zip(batch.items, shown.windows, strict=True):
            screen = self._screening.screen(window)
            images, ranks = self._noise(screen, screen == window)
            patterns.append(window.inside(screen).of(images[ranks[:, number]]))
        points = torch.stack([shown.nearest(each) for each in torch.stack(patterns, 1)], 1)
        starts, worst = points[:, :-1], points[:, -1]
        if (stuck := landscape.lacks_gradient(starts[:, 0], targets)).any():
            values = landscape.value(starts[:, 0], targets)
            require_finite(landscape, values, batch.items, "noise")
            # A unit that noise moves, and that has no gradient, is not merely silent.
            for target in targets[stuck & (values > landscape.value(worst, targets))].tolist():
                raise self._evaluator.no_gradient(f"unit {batch.items[target]}'s is zero")
        return starts

    def _rank_noise(self, screen: Window, is_own: bool) -> tuple[Tensor, Tensor]:
        """Noise images, and for each unit of the layer its best ones and then its worst."""
        evaluator, settings, model = self._evaluator, self._settings, self._evaluator.model
        shape = (model.mapping.frame[0], *screen.size)
        space = make_space(shape, device=model.device, **settings.space)
        # The search's own energy would be too faint in a screen that is larger than the window.
        energy = (
            settings.energy.of(space.size) if is_own else patch_length(evaluator, settings, screen)
        )
        images = noise_images(settings.effort.noise, shape, settings.seed).to(model.device)
        images = space.patterns(energy * unit(space.points(images)))
        responses = evaluator.responses(images, screen, evaluator.precisions[-1])
        ranks = responses.nan_to_num(-torch.inf).argsort(dim=0, descending=True, stable=True)
        return images, torch.cat([ranks[: settings.effort.starts], ranks[-1:]])

    def _from_natural(
        self,
        batch: Batch,
        landscape: Landscape,
        baseline: Tensor,
        natural: TopImages,
        noise: Tensor,
    ) -> Tensor:
        """The top image that drives each unit most at the search's energy, or else its `noise`."""
        targets, points = batch.targets, batch.presentation.points(natural.patterns)
        starts = torch.where(length(points) > 0, unit(points), noise[:, None])
        # The search's long first steps would lose a unit that only photographs are known to fire.
        sparse = (landscape.value(noise, targets) == baseline) & (
            natural.responses[:, 0] > baseline
        )
        if sparse.any() and self._evaluator.model.gradients:
            own = (points[sparse, 0], targets[sparse], baseline[sparse])
            starts[sparse, 0] = rescale(landscape, *own, self._settings.effort.polish_steps)
        allowed = landscape.allowed(Sphere(), targets.repeat_interleave(starts.shape[1]))
        starts = allowed.enter(starts.flatten(0, 1)).view_as(starts)
        return best(starts, values_of(landscape, starts, targets)).points


def require_finite(landscape: Landscape, responses: Tensor, units: list[int], shown: str) -> None:
    """Refuse units whose responses to what was `shown` are NaN or infinite."""
    if len(broken := (~responses.isfinite()).nonzero()):
        raise RepscopeError(
            f"Unit {units[int(broken[0])]} of layer {landscape.evaluator.site.layer.name!r} "
            f"gives NaN or infinity for {shown}. Look for a division by zero in the model."
        )


def _firsts(order: list[int], names: list[str]) -> list[int]:
    """Those of `order` whose name has not come before."""
    firsts: dict[str, int] = {}
    for index in order:
        firsts.setdefault(names[index], index)
    return list(firsts.values())
