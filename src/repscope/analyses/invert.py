"""Which images does a layer take for this one?"""

from typing import Any

import torch
import xarray as xr

from repscope.errors import RepscopeError, check_count
from repscope.models.model import Model
from repscope.presentation.energy import Energy
from repscope.presentation.fixed_energy import FixedEnergy
from repscope.presentation.keywords import with_options
from repscope.presentation.references import References
from repscope.presentation.selection import Units
from repscope.progress import Progress
from repscope.search.problem import Task
from repscope.search.repulsion import diversity, push_apart
from repscope.synthesis.base import Batch, Variables, Workload
from repscope.synthesis.chunks import collect
from repscope.synthesis.populations import PopulationSynthesis, ReferenceResponses

PATCHES, COUNT = 4, 4


@with_options
def invert(
    model: Model,
    layer: str | None = None,
    images: References = PATCHES,
    *,
    count: int = COUNT,
    units: Units = None,
    smoothness: float = 0.0,
    progress: Progress | None = None,
    **options: Any,
) -> xr.Dataset:
    """Find images that give a layer the same responses as each of yours, as unlike as can be.

    The whole layer is matched, unless you give a `position`. Each image keeps its own contrast,
    unless you give an `energy`.

    Parameters
    ----------
    model, layer, units, smoothness, progress
        As in `population`.
    images
        A folder, a file, an array of inputs, or how many natural patches to take.
    count
        How many inversions to find of each.

    Returns
    -------
    xarray.Dataset
        Each `stimulus` and its `inversion` (reference, sample, channel, y, x), with
        `inversion_mismatch` and `inversion_ssim`; and `mismatch`, `diversity` and `status`.
    """
    own = {"references": images, "count": count, "units": units, "smoothness": smoothness}
    return collect(Invert(model, layer, **own, **options), progress)


class Invert(PopulationSynthesis):
    analysis, recorded, stimuli_each, position = "invert", ("count",), 50, "all"
    count = COUNT

    def _prepare(self) -> list[int]:
        check_count("count", self.count)
        return super()._prepare()

    def _default_energy(self) -> Energy:
        """Each reference's own."""
        plain = self.aperture(0)._replace(energy=1.0)
        shown = FixedEnergy([plain], self.settings.space, self.model.mapping)
        lengths = [float(f"{shown.points(one[None]).norm():.6g}") for one in self.patterns]
        if not all(lengths):
            name = self.names[lengths.index(0)]
            raise RepscopeError(f"Image {name} is blank wherever the mask is open.")
        each = {f"reference {item}": length for item, length in enumerate(lengths)}
        return Energy(float(torch.tensor(lengths).median()), "default", each=each)

    def record(self) -> dict[str, Any]:
        return super().record() | {"references": self.digest}  # as the energies are theirs

    def _workload(self) -> Workload:
        return Workload(self.count * min(self.count, 2), stimuli=1 + self.count)

    def _measure(self, batch: Batch) -> Variables:
        references, targets = ReferenceResponses(self, batch), batch.targets
        noise = batch.noise.normal("inversion", targets, self.count, references.centres.shape[1])
        if self.count == 1:
            return references.variables(references.inversions(noise, Task.OPTIMUM), "sample")
        # Starts that sum to zero are as far apart as any, in all that the layer ignores.
        starts = noise - noise.mean(1, keepdim=True)
        if self.model.gradients:
            starts = push_apart(batch.optimiser, references.smoothed, starts, targets)
        climbed = references.inversions(starts, Task.OPTIMUM)
        apart: Variables = {"diversity": ((), diversity(climbed.points))}
        return references.variables(climbed, "sample") | apart
