"""Where each unit's search starts: its best noise images, and its best natural ones."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from repscope.analyses.searching.apertures import Aperture
from repscope.analyses.searching.conditions import Conditions
from repscope.analyses.searching.landscapes import Landscape
from repscope.analyses.searching.screening import TOP
from repscope.errors import RepscopeError
from repscope.models.inputs import Window
from repscope.search.carrying import carry
from repscope.search.problem import ROUGH, best
from repscope.search.sphere import Sphere, length, unit
from repscope.search.starts import noise_images


class Favourites(NamedTuple):
    """Each unit's top natural images (unit, rank), as its window and mask show them."""

    stimuli: Tensor  # differences from the blank
    inputs: Tensor
    responses: Tensor
    sources: np.ndarray


class Noise(NamedTuple):
    stimuli: Tensor
    ranks: Tensor  # (start, unit)
    varies: Tensor  # (unit)


class Starts:
    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self._noise: Callable[[Window, float], Noise] = cache(self._show_noise)

    def from_noise(
        self, landscape: Landscape, apertures: list[Aperture], targets: Tensor
    ) -> Tensor:
        """The points (unit, start, size) of each unit's best noise images."""
        conditions, stimuli, varies = self._conditions, [], []
        for number, (window, mask, energy) in zip(targets.tolist(), apertures, strict=True):
            screen = conditions.screening.screen(window)
            is_own = screen == window and mask is None
            noise = self._noise(screen, energy if is_own else conditions.natural_energy(screen))
            stimuli.append(window.inside(screen).of(noise.stimuli[noise.ranks[:, number]]))
            # What moved a unit may lie outside its mask.
            varies.append(mask is None and bool(noise.varies[number]))
        starts = torch.stack([landscape.nearest(x, targets) for x in torch.stack(stimuli, 1)], 1)
        stuck = landscape.lacks_gradient(starts[:, 0], targets) & targets.new_tensor(varies).bool()
        if stuck.any():
            require_finite(landscape, landscape.value(starts[:, 0], targets), targets, "noise")
            raise conditions.evaluator.no_gradient(f"unit {int(targets[stuck][0])}'s is zero")
        return starts

    def from_natural(
        self,
        landscape: Landscape,
        natural: Favourites,
        targets: Tensor,
        baseline: Tensor,
        noise: Tensor,
    ) -> Tensor:
        """The favourite that drives each unit most at the search's energy.

        `noise` is each unit's best start from noise.
        """
        points = landscape.space_of(targets).points(natural.stimuli)
        starts = torch.where(length(points) > 0, unit(points), noise[:, None])
        # The search's long first steps would lose a unit that only photographs are known to fire.
        is_sparse = (landscape.value(noise, targets) == baseline) & (
            natural.responses[:, 0] > baseline
        )
        if is_sparse.any() and self._conditions.model.gradients:
            lengths = length(landscape.stimuli(starts[:, 0], targets).flatten(1))
            found = starts[:, 0] * length(natural.stimuli[:, 0].flatten(1)) / lengths
            rows, steps = is_sparse.nonzero()[:, 0], self._conditions.effort.polish_steps
            starts[rows, 0] = carry(landscape, found[rows], targets[rows], baseline[rows], steps)
        runners = targets.repeat_interleave(starts.shape[1])
        held = landscape.held(Sphere(), runners).enter(starts.flatten(0, 1))
        return best(held.view_as(starts), landscape.value(held, runners).view(len(targets), -1))[0]

    def _show_noise(self, screen: Window, energy: float) -> Noise:
        conditions, space = self._conditions, self._conditions.space_in(screen)
        images = noise_images(conditions.effort.noise, space.shape, conditions.seed)
        stimuli = space.stimuli(energy * unit(space.points(images.to(conditions.model.device))))
        ranked = conditions.evaluator.responses(stimuli, screen, ROUGH).nan_to_num(-torch.inf)
        ranks = ranked.argsort(dim=0, descending=True, stable=True)[: conditions.effort.starts]
        return Noise(stimuli, ranks.clone(), ranked.amax(0) > ranked.amin(0))

    def favourites(
        self, landscape: Landscape, apertures: dict[int, Aperture], targets: Tensor
    ) -> Favourites:
        """The screening's candidates, ranked by their exact responses. No image comes twice."""
        screening, blank = self._conditions.screening, self._conditions.model.mapping.blank
        found = [screening.favourites(n, aperture.window) for n, aperture in apertures.items()]
        shown = [
            stimuli if aperture.mask is None else stimuli * aperture.mask
            for (stimuli, _), aperture in zip(found, apertures.values(), strict=True)
        ]
        stimuli, names = torch.stack(shown).to(targets.device), [names for _, names in found]
        columns = stimuli.unbind(1)
        values = torch.stack([landscape.score(landscape.responses(x), x, targets) for x in columns])
        orders = values.T.nan_to_num(-torch.inf).argsort(descending=True, stable=True).tolist()
        ranks = [_firsts(order, own)[:TOP] for order, own in zip(orders, names, strict=True)]
        rows, top = torch.arange(len(targets))[:, None], torch.tensor(ranks)
        blanks = torch.stack([aperture.window.of(blank) for aperture in apertures.values()])
        return Favourites(
            stimuli[rows, top],
            stimuli[rows, top].cpu() + blanks[:, None],
            values.T[rows, top],
            np.take_along_axis(np.array(names, object), top.numpy(), 1),
        )


def require_finite(landscape: Landscape, responses: Tensor, targets: Tensor, shown: str) -> None:
    """Refuse units whose responses to what was `shown` are NaN or infinite."""
    if (broken := ~responses.isfinite()).any():
        raise RepscopeError(
            f"Unit {int(targets[broken][0])} of layer {landscape.evaluator.site.layer.name!r} "
            f"gives NaN or infinity for {shown}. Look for a division by zero in the model."
        )


def _firsts(order: list[int], names: list[str]) -> list[int]:
    """Those of `order` whose name has not come before."""
    firsts: dict[str, int] = {}
    for index in order:
        firsts.setdefault(names[index], index)
    return list(firsts.values())
