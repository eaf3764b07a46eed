"""What the searches around reference images share: distances between responses, and inversions."""

import hashlib
import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.measures.populations import ssim
from repscope.models import devices
from repscope.presentation.calibration import patch_length
from repscope.presentation.energy import Energy
from repscope.presentation.fixed_energy import Aperture, aperture
from repscope.presentation.natural import UNRELATED
from repscope.presentation.objectives import Distance, median_distance
from repscope.presentation.references import References, load_references
from repscope.search.found import Climbed
from repscope.search.problem import Task, values_of
from repscope.search.sphere import Sphere, unit
from repscope.synthesis.base import Batch, Synthesis, Variables, statuses, stopped

# Inversions that are this far from their goal, against unrelated images, say nothing of the layer.
UNMATCHED = 0.5


class PopulationSynthesis(Synthesis):
    references: References
    smoothness: Any = 0.0

    def _prepare(self) -> list[int]:
        if not (isinstance(self.smoothness, Real) and 0 <= float(self.smoothness) < math.inf):
            raise RepscopeError(f"smoothness must be 0 or more, not {self.smoothness!r}.")
        self._scales: dict[float, float] = {}
        self.channels = None if self.units is None else self.screening.choose(self.units)
        self._columns = self.evaluator.site.columns(self.channels)
        self._field = self.evaluator.shared_field(self.channels)
        self.window = self.aperture(0).window
        mapping = self.model.mapping
        self.patterns, self.names = load_references(
            self.references, mapping, self.settings, self.window
        )
        content = self.patterns.numpy().tobytes() + ascii(self.names).encode()
        self.digest = hashlib.sha256(content).hexdigest()
        return list(range(len(self.patterns)))

    def _default_energy(self) -> Energy:
        length = patch_length(self.evaluator, self.settings, self.window)
        return Energy(length, "default", self.model.mapping.values_in(self.window))

    def aperture(self, item: int) -> Aperture:
        return aperture(self.evaluator, self.settings, self._field, f"reference {item}")

    def record(self) -> dict[str, Any]:
        # More natural patches only add to the list. The user's own must be the same ones.
        digest = None if isinstance(self.references, int) else self.digest
        own = {"references": digest, "units": self.channels, "smoothness": self.smoothness}
        given = {"own_images": True} if self.settings.images.are_given else {}  # for `evaluate`
        return super().record() | own | given

    @devices.measuring()
    def is_dead(self) -> bool:
        """Whether the layer gives one response to all natural images. Two nearly always tell."""
        batch = Batch(self, {0: self.aperture(0)})
        responses = (self._unrelated(batch, 0, count) for count in (2, UNRELATED))
        return not any((each != each[0]).any() for each in responses)

    def distance(self, batch: Batch, centres: Tensor) -> Distance:
        """From the responses to these points, in units of that between unrelated images."""
        energies = batch.presentation.energies
        for target, energy in enumerate(energies):
            if energy not in self._scales:
                self._scales[energy] = self._measure_scale(batch, target)
        scales = centres.new_tensor([self._scales[energy] for energy in energies])
        goals = self._responses(batch, batch.presentation.stimuli(centres))
        return Distance(self._columns, goals, scales)

    def _measure_scale(self, batch: Batch, target: int) -> float:
        """The median distance between the responses to natural patches at a target's energy."""
        responses = self._unrelated(batch, target, UNRELATED)
        if not 0 < (scale := median_distance(responses)) < math.inf:
            raise RepscopeError(
                f"Layer {self.evaluator.site.layer.name!r} gives NaN, or the same response to "
                "every natural image, so it has no representation to measure."
            )
        return scale

    def _unrelated(self, batch: Batch, target: int, count: int) -> Tensor:
        """The responses to natural patches, as a target would show them."""
        patches = self.settings.images.unrelated(self.window, count)
        return self._responses(batch, batch.presentation.as_shown(patches, target))

    def _responses(self, batch: Batch, stimuli: Tensor) -> Tensor:
        responses = self.evaluator.responses(stimuli, self.window, repeats=batch.repeats)
        return responses[:, self._columns]


class ReferenceResponses:
    """A batch of references: their `centres`, and the `landscape` of distances from those."""

    def __init__(self, work: PopulationSynthesis, batch: Batch) -> None:
        self._work, self._batch = work, batch
        self.centres = batch.presentation.nearest(work.patterns[batch.items])
        distance = work.distance(batch, self.centres)
        self.landscape = batch.landscape(work.evaluator, distance)
        smoothed = replace(distance, smoothness=work.smoothness)
        self.smoothed = replace(self.landscape, objective=smoothed)

    def inversions(self, noise: Tensor, task: Task) -> Climbed:
        """Points that match each reference's responses, from noise (reference, sample, size)."""
        count = noise.shape[1]
        starts, runners = unit(noise.flatten(0, 1)), self._batch.targets.repeat_interleave(count)
        if self.landscape.lacks_gradient(starts[:count], runners[:count]).all():
            raise self._work.evaluator.no_gradient("it is zero everywhere")
        own = (starts[:, None], runners, task)
        climbed = self._batch.optimiser.climb(self.smoothed, Sphere(), *own)
        return climbed.apply(lambda each: each.unflatten(0, (-1, count)))

    def likeness(self, points: Tensor) -> np.ndarray:
        """The SSIM of points (reference, sample, size) with their references."""
        shown = self._batch.presentation
        channels, axis = self._work.model.mapping.shown, -len(self._batch.axes)
        both = (
            shown.inputs(x).numpy().take(sorted(channels), axis) for x in (self.centres, points)
        )
        pairs = zip(*both, strict=True)
        return np.array([[ssim(one, image) for image in many] for one, many in pairs])

    def variables(self, climbed: Climbed, dimension: str) -> Variables:
        """Those that describe the references, and their inversions along this dimension."""
        shown, items, points = self._batch.presentation, self._batch.items, climbed.points
        mismatch = -values_of(self.landscape, points, shown.targets)
        return {
            "source": ((), np.array(self._work.names, object)[items]),
            "stimulus": (self._batch.axes, shown.inputs(self.centres)),
            "inversion": ((dimension, *self._batch.axes), shown.inputs(points)),
            "inversion_ssim": ((dimension,), self.likeness(points)),
            "inversion_stopped": ((dimension,), stopped(climbed)),
            "inversion_mismatch": ((dimension,), mismatch),
            "mismatch": ((), mismatch.mean(1)),
            "status": ((), statuses(mismatch.mean(1) <= UNMATCHED, "unconverged")),
        }
