"""Noise and natural images, shown once to a whole layer to find what each unit prefers."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from repscope.errors import RepscopeError
from repscope.models.evaluator import Evaluator
from repscope.models.forward import Forward
from repscope.models.graph.lattice import lattice
from repscope.models.windows import Window
from repscope.presentation.calibration import patch_length
from repscope.presentation.energy import Energy
from repscope.presentation.highest import Highest
from repscope.presentation.selection import MostActive, Units, choose_units
from repscope.presentation.settings import Settings
from repscope.presentation.spaces import noise_images, space_of
from repscope.search.sphere import unit

TOP = 4  # the natural images kept for each unit


class Screening:
    """What a layer makes of them. No unit's part depends on which are measured."""

    def __init__(self, evaluator: Evaluator, settings: Settings) -> None:
        natural, patches = settings.images, settings.effort.patches
        self._evaluator, self._natural, self._settings = evaluator, natural, settings
        self._best_noise: Callable[..., tuple[Tensor, Tensor]] = cache(self._rank_noise)
        self._mapping, self._site = evaluator.model.mapping, evaluator.site
        # Images that cannot be shown whole each give at least one patch.
        self._patches = patches if natural.whole_names else max(patches, len(natural.names))
        self._best_patches: Callable[[Window], Tensor] = cache(self._rank_patches)
        is_map = len(self._site.layer.grid) == 2 and len(self._mapping.frame) == 3
        self._moves = is_map and not (isinstance(self._site.position, str) or self._site.averages)
        self._lattice = lattice(self._site.layer, self._mapping.frame[1:])
        self._own = 0  # the site's, among the positions read
        if self._moves:
            self._own = int(np.dot(self._site.position, (self._site.layer.grid[1], 1)))

    def _screen(self, window: Window) -> Window:
        """A window around a unit's own, that it shares with the rest of the layer."""
        shared = (
            self._mapping.window if self._site.layer.has_own_fields else self._evaluator.field()
        )
        return shared if self._natural.covers(shared) else window

    def noise(self, number: int, window: Window, energy: Energy) -> Tensor:
        """A unit's best noise images in its window, and then its worst."""
        screen = self._screen(window)
        # In a larger screen, the search's own energy would be too faint.
        own = energy.of(self._mapping.values_in(window)) if screen == window else None
        images, ranks = self._best_noise(screen, own)
        return window.inside(screen).of(images[ranks[:, number]])

    def candidates(self, number: int, window: Window) -> tuple[Tensor, list[str]]:
        """A unit's likeliest natural stimuli in its window, less the blank, and their images."""
        screen, natural = self._screen(window), self._natural
        chosen = self._best_patches(screen)[:, number].numpy()
        stimuli = [window.inside(screen).of(natural.patches(screen, chosen))]
        names = [natural.names[image] for image in natural.sources(screen, chosen)]
        if natural.whole_names:
            best = self._best_images[0]
            found = (part[:, number].tolist() for part in (best.images, best.positions))
            for image, position in zip(*found, strict=True):
                stimuli.append(self._centred(natural.whole(image), position, window)[None])
                names.append(natural.whole_names[image])
        return torch.cat(stimuli), names

    def choose(self, units: Units) -> list[int]:
        """The numbers of the chosen units."""
        if not isinstance(units, MostActive):
            return choose_units(units, self._site.layer)
        if not self._natural.whole_names:
            raise RepscopeError(
                "Choosing the most active units needs your images: a folder, or whole inputs."
            )
        # At the site alone: a transformer has features that fire in every image, but in a corner.
        blank = self._responses(self._mapping.blank[None])[0, self._own]
        gains = (self._best_images[1] - blank).nan_to_num(-torch.inf)
        return gains.argsort(descending=True, stable=True)[: units.count].tolist()

    def _rank_noise(self, screen: Window, energy: float | None) -> tuple[Tensor, Tensor]:
        evaluator, settings, device = self._evaluator, self._settings, self._evaluator.model.device
        space = space_of(self._mapping, screen, settings.space, device)
        images = noise_images(settings.effort.noise, space.shape, settings.seed).to(device)
        energy = energy or patch_length(evaluator, settings, screen)
        images[:, list(self._mapping.fixed_channels)] = 0
        images = space.patterns(energy * unit(space.points(images)))
        responses = evaluator.responses(images, screen, evaluator.precisions[-1])
        ranks = responses.nan_to_num(-torch.inf).argsort(dim=0, descending=True, stable=True)
        return images, torch.cat([ranks[: settings.effort.starts], ranks[-1:]])

    def _rank_patches(self, screen: Window) -> Tensor:
        """The numbers (rank, unit) of each unit's best patches, no two from one image."""
        fastest = self._evaluator.precisions[-1]
        show = partial(self._evaluator.responses, window=screen, precision=fastest)
        responses = self._natural.map(show, screen, self._patches).nan_to_num_(-3e38)
        images = torch.from_numpy(self._natural.sources(screen, self._patches))
        ranks = []
        for _ in range(min(TOP, len(images.unique()))):
            ranks.append(responses.argmax(0))
            responses.masked_fill_(images[:, None] == images[ranks[-1]], -torch.inf)
        return torch.stack(ranks)

    @cached_property
    def _best_images(self) -> tuple[Highest, Tensor]:
        """One pass over all the user's images, as a sparse unit may fire at one place in one.

        It also gives each unit's mean at the site.
        """
        units, count = self._site.layer.shape[0], len(self._natural.whole_names)
        best, total = Highest(units, min(TOP, count)), torch.zeros(units, dtype=torch.float64)
        for batch in self._whole_batches():
            responses = self._responses(batch).nan_to_num(-3e38)
            best.add(*responses.max(1))
            total += responses[:, self._own].double().sum(0)
        return best, total / count

    def _whole_batches(self) -> Iterator[Tensor]:
        size = (self._forward if self._moves else self._evaluator).batch_size
        for numbers in torch.arange(len(self._natural.whole_names)).split(size):
            yield torch.stack([self._natural.whole(number) for number in numbers.tolist()])

    @cached_property
    def _forward(self) -> Forward:
        return Forward(self._evaluator.model, [self._site.layer])

    def _responses(self, inputs: Tensor) -> Tensor:
        """Responses (input, position, unit): everywhere, if an image can be moved to the site."""
        layer = self._site.layer
        if self._moves:
            return layer.by_position(self._forward(inputs)[0]).float().cpu()
        window = self._screen(self._mapping.window)
        stimuli = window.of(inputs - self._mapping.blank)
        return self._evaluator.responses(stimuli, window).cpu()[:, None]

    def _centred(self, image: Tensor, position: int, window: Window) -> Tensor:
        """The window's part of an image that has been moved so that `position` is at the site."""
        stimulus = image - self._mapping.blank
        if self._moves and (places := self._lattice):
            steps = np.subtract(divmod(position, places.grid[1]), self._site.position)
            down, right = (steps * places.stride).round().astype(int).tolist()
            stimulus = F.pad(stimulus, (-right, right, -down, down))
        return window.of(stimulus)
