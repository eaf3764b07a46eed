"""A model's responses, as functions on the unit sphere for a search to climb."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from repscope.analyses.searching.apertures import Aperture, Apertures
from repscope.models.evaluator import Evaluator, Score
from repscope.models.inputs import Window
from repscope.search.limits import Held
from repscope.search.masked import MaskedSpace
from repscope.search.problem import EXACT, FINE, ROUGH, Slope
from repscope.search.spaces import PixelSpace
from repscope.search.sphere import Sphere, unit

STANDARD_ERRORS = 4
ROUNDED = 8  # the stimuli on which rounding is measured


@dataclass
class Landscape(ABC):
    """Shows points of a space in a window, and scores the responses for each target.

    With `apertures`, each target has its own place, mask and energy, and `window` and `energy`
    are the first one's. Where `targets` is then left out, the rows are all of them, in order.
    """

    evaluator: Evaluator
    window: Window
    space: PixelSpace
    energy: float
    on_evaluate: Callable[[int], None] = field(default=lambda count: None)
    repeats: int = 1  # evaluations behind each value of a noisy model
    shown: list[Tensor] = field(default_factory=list)  # the targets of each evaluation
    apertures: Apertures | None = None
    in_range: bool = False

    peaks_at_zero: ClassVar[bool] = False

    @cached_property
    def _places(self) -> Apertures:
        model, only = self.evaluator.model, Aperture(self.window, None, self.energy)
        return self.apertures or Apertures([only], [0], model.mapping, model.device)

    @abstractmethod
    def score(self, responses: Tensor, stimuli: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def climbs_drive(self, sign: int) -> bool:
        """Whether to follow the value before the last activation, which is never silent."""

    def waking(self, targets: Tensor, sign: int) -> Score | None:
        """What to climb, with every rectifier open, where silence leaves no gradient."""
        return partial(self.score, targets=targets) if sign > 0 else None

    @property
    def batch_size(self) -> int:
        return self.evaluator.batch_size

    def streams(self, rows: int) -> int:
        return self.evaluator.streams(rows)

    def rounding(self, roughness: Tensor) -> Tensor:
        return torch.zeros_like(roughness)

    def space_of(self, targets: Tensor | None = None) -> PixelSpace:
        """The space, behind each target's mask."""
        places = self._places
        if places.masks is None:
            return self.space
        return MaskedSpace(self.space, places.of(places.masks, targets))

    def stimuli(self, points: Tensor, targets: Tensor | None = None) -> Tensor:
        """What the points (row, ..., size) show, as differences from the blank."""
        energies = self._places.of(self._places.energies, targets)
        return self.space_of(targets).stimuli(_beside(energies, points) * points)

    def inputs(self, points: Tensor, targets: Tensor | None = None) -> Tensor:
        """What the points show, in the model's input values."""
        stimuli, blanks = self.stimuli(points, targets), self._places.blanks
        inputs = (stimuli + _beside(self._places.of(blanks, targets), stimuli)).cpu()
        # Only rounding can have left the range.
        return inputs.clamp(*self._range.cpu()) if self.in_range else inputs

    def nearest(self, stimuli: Tensor, targets: Tensor | None = None) -> Tensor:
        """The points that show these stimuli, as far as the energy and the limits allow."""
        places = self._places
        if places.masks is not None:
            stimuli = stimuli * places.of(places.masks, targets)[:, None]
        points = unit(self.space_of(targets).points(stimuli))
        rows = torch.zeros(len(points), dtype=torch.long) if targets is None else targets
        return self.held(Sphere(), rows).enter(points)

    def held(self, sphere: Sphere, targets: Tensor) -> Sphere:
        places = self._places
        if places.masks is None and not self.in_range:
            return sphere
        blanks, energies = (places.of(v, targets) for v in (places.blanks, places.energies))
        gains = _beside(energies, blanks)
        if places.masks is not None:
            gains = gains * places.of(places.masks, targets)[:, None]
        ends = self._range if self.in_range else (-torch.inf, torch.inf)
        low, high = (torch.where(gains > 0, (end - blanks) / gains, 0).flatten(1) for end in ends)
        return Held(sphere, low.expand(len(targets), -1), high.expand(len(targets), -1))

    @cached_property
    def _range(self) -> Tensor:
        model = self.evaluator.model
        return torch.from_numpy(model.mapping.displayable)[:, :, None, None].to(model.device)

    def responses(self, stimuli: Tensor, targets: Tensor | None = None) -> Tensor:
        """Every unit's exact response, or its mean response if it is noisy."""
        if self.repeats == 1:
            return self._once(stimuli, targets)
        frames, window = self._places.paste(stimuli, targets), self._places.frame
        repeated = (frame.expand(self.repeats, -1, -1, -1) for frame in frames)
        return torch.stack([self.evaluator.responses(r, window).mean(0) for r in repeated])

    def _once(self, stimuli: Tensor, targets: Tensor | None) -> Tensor:
        return self.evaluator.responses(self._places.paste(stimuli, targets), self._places.frame)

    def sample(self, points: Tensor, targets: Tensor) -> Tensor:
        self._count(targets)
        return self._scores(points, targets, self._once)

    def value(self, points: Tensor, targets: Tensor) -> Tensor:
        self._count(targets.repeat(self.repeats))
        return self._scores(points, targets, self.responses)

    def margin(self, points: Tensor, targets: Tensor) -> Tensor | float:
        """A difference between two values near these points that noise does not explain."""
        if self.repeats == 1:
            return 0.0
        samples = self.sample(points.repeat(self.repeats, 1), targets.repeat(self.repeats))
        return STANDARD_ERRORS * samples.view(self.repeats, -1).std(0) * (2 / self.repeats) ** 0.5

    def slope(
        self,
        points: Tensor,
        targets: Tensor,
        sign: int = 1,
        roughness: int = EXACT,
        wake: bool = True,
    ) -> Slope:
        self._count(targets)
        climb = partial(self._gradient, sign=sign, roughness=roughness)
        values, gradient, size = self.evaluator.batching.map(climb, points, targets)
        silent = size == 0
        woken = wake and bool(silent.any()) and self.waking(targets, sign) is not None
        if woken:
            rows = (points[silent], targets[silent])
            gradient[silent] = self.evaluator.batching.map(partial(climb, leaky=True), *rows)[1]
        return Slope(values, gradient, woken)

    def _gradient(
        self, points: Tensor, targets: Tensor, sign: int, roughness: int, leaky: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The values, the way up, and the largest part of the gradient on the pixels."""
        places, to_zero = self._places, sign > 0 and self.peaks_at_zero
        space, energies = self.space_of(targets), places.of(places.energies, targets)
        if roughness == ROUGH and self.evaluator.precisions[FINE:] == ["bfloat16", "int8"]:
            space = space.rounded
        stimuli = places.paste(space.stimuli(energies[:, None] * points), targets)
        score = (leaky and self.waking(targets, sign)) or partial(self.score, targets=targets)
        drive = self.climbs_drive(sign) and not leaky
        values, gradient = self.evaluator.gradient(
            stimuli, places.frame, score, roughness, drive, leaky
        )
        gradient = places.cut(gradient, targets).contiguous().nan_to_num_(0, 0, 0)
        flat = gradient.flatten(1)
        size = torch.maximum(flat.amax(1), -flat.amin(1))
        # Where only the direction counts, a tiny or huge gradient's square must fit a float.
        divisor = -values / self.energy if to_zero else size
        flat *= (1 if leaky else sign) / divisor.clamp_min(1e-20 if to_zero else 1e-37)[:, None]
        return values, space.pull_back(gradient), size

    def lacks_gradient(self, points: Tensor, targets: Tensor) -> Tensor:
        """Where a model that should have a gradient has none, even with its rectifiers open."""
        if not self.evaluator.model.gradients:
            return torch.zeros_like(targets, dtype=torch.bool)
        return ~self.slope(points, targets, 1, ROUGH).gradient.any(1)

    def evaluations(self, targets: Tensor) -> list[int]:
        """How many stimuli have been shown for each target."""
        return torch.cat(self.shown).bincount(minlength=int(targets.max()) + 1)[targets].tolist()

    def _count(self, targets: Tensor) -> None:
        self.shown.append(targets)
        self.on_evaluate(len(targets))

    def _scores(self, points: Tensor, targets: Tensor, show: Callable[..., Tensor]) -> Tensor:
        def scores(points: Tensor, targets: Tensor) -> Tensor:
            stimuli = self.stimuli(points, targets)
            return self.score(show(stimuli, targets), stimuli, targets)

        return self.evaluator.batching.map(scores, points, targets)


class UnitLandscape(Landscape):
    """Each target is a unit, and its value is that unit's response."""

    def score(self, responses: Tensor, stimuli: Tensor, targets: Tensor) -> Tensor:
        return responses.gather(1, targets[:, None])[:, 0]

    def climbs_drive(self, sign: int) -> bool:
        return sign > 0


@dataclass(kw_only=True)
class PopulationLandscape(Landscape):
    """Each target is a reference, and its value is minus the distance from its responses."""

    peaks_at_zero = True
    units: Tensor | slice
    references: Tensor = field(default_factory=Tensor)  # the targets, rising
    goals: Tensor = field(default_factory=Tensor)  # their responses
    scale: float = 1.0  # the distance that counts as 1
    smoothness: float = 0.0
    errors: Tensor = field(default_factory=lambda: torch.zeros(3))  # of each roughness

    def aim(self, references: Tensor, centres: Tensor) -> None:
        """Make the responses to these points the goals of these targets, which must be rising."""
        stimuli = self.stimuli(centres)
        self.references, self.goals = references, self.responses(stimuli)[:, self.units]

    def measure_scale(self, points: Tensor) -> None:
        """Count distances in the median one between these points, and measure their rounding."""
        stimuli = self.stimuli(points)
        self.scale = median_distance(self.responses(stimuli)[:, self.units])
        few = stimuli[:ROUNDED]
        rounded = [self.evaluator.responses(few, self.window, r) for r in (EXACT, FINE, ROUGH)]
        shifts = (torch.stack(rounded) - rounded[0])[..., self.units].norm(dim=2)
        self.errors = shifts.mean(1) / self.scale

    def rounding(self, roughness: Tensor) -> Tensor:
        return self.errors[roughness]

    def score(self, responses: Tensor, stimuli: Tensor, targets: Tensor) -> Tensor:
        goals = self.goals[torch.searchsorted(self.references, targets)]
        distance = torch.linalg.vector_norm(responses[:, self.units] - goals, dim=1) / self.scale
        return -distance - (self.smoothness * _roughness(stimuli) if self.smoothness else 0)

    def climbs_drive(self, sign: int) -> bool:
        # A unit that should fire and does not would otherwise feel no pull towards its goal.
        return sign > 0 and self.evaluator.ends_in_rectifier

    def waking(self, targets: Tensor, sign: int) -> Score | None:
        # Silent units can only move away from their goal by firing.
        return super().waking(targets, sign) or (lambda r, x: r[:, self.units].sum(1))


def median_distance(responses: Tensor) -> float:
    """The median distance between rows, or NaN if all are the same."""
    distances = torch.pdist(responses.cpu())
    # Sparse units give many pairs the same response, and those say nothing of the scale.
    return float(distances[distances != 0].median())


def _beside(values: Tensor, rows: Tensor) -> Tensor:
    """A value for each row, with the axes that let it broadcast against `rows`."""
    return values.view(len(values), *[1] * (rows.ndim - values.ndim), *values.shape[1:])


def _roughness(stimuli: Tensor) -> Tensor:
    """The length of each stimulus's Laplacian, over its own."""
    x = F.pad(stimuli, (1, 1, 1, 1), mode="replicate")
    neighbours = x[..., :-2, 1:-1] + x[..., 2:, 1:-1] + x[..., 1:-1, :-2] + x[..., 1:-1, 2:]
    return (neighbours - 4 * stimuli).flatten(1).norm(dim=1) / stimuli.flatten(1).norm(dim=1)
