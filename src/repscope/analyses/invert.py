"""Which images does a layer take for this one?"""

from numbers import Integral
from typing import Any

import torch
import xarray as xr

from repscope.errors import RepscopeError
from repscope.models.model import Model
from repscope.presentation.energy import Energy
from repscope.presentation.fixed_energy import FixedEnergy
from repscope.presentation.keywords import with_options
from repscope.presentation.references import References
from repscope.presentation.selection import Units
from repscope.progress import Progress
from repscope.search.repulsion import diversity, push_apart
from repscope.synthesis.base import Batch, Variables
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
    **options
        Those of every search, such as `energy`, `mask` and `effort`: see `Settings`.

    Returns
    -------
    xarray.Dataset
        Each `stimulus` and its `inversion` (reference, sample, channel, y, x), with
        `inversion_mismatch` and `inversion_ssim`; and `mismatch`, `diversity` and `status`.
    """
    return collect(Invert(model, layer, images, count, units, smoothness, **options), progress)


class Invert(PopulationSynthesis):
    analysis, stimuli_each = "invert", 50

    def __init__(
        self,
        model: Model,
        layer: str | None = None,
        references: References = PATCHES,
        count: int = COUNT,
        units: Units = None,
        smoothness: float = 0.0,
        **options: Any,
    ) -> None:
        if not isinstance(count, Integral) or count < 1:
            raise RepscopeError(f"count must be a whole number, 1 or more, not {count!r}.")
        self.count: int = int(count)
        options["position"] = options.get("position") or "all"
        super().__init__(model, layer, references, units, smoothness, **options)

    def _default_energy(self) -> Energy:
        """Each reference's own."""
        plain = self.aperture(0)._replace(energy=1.0)
        shown = FixedEnergy([plain], self.settings.space, self.model.mapping)
        lengths = [float(f"{shown.points(one[None]).norm():.6g}") for one in self.references]
        each = {f"reference {item}": length for item, length in enumerate(lengths)}
        return Energy(float(torch.tensor(lengths).median()), "default", each=each)

    def _own_settings(self) -> dict[str, Any]:
        return super()._own_settings() | {"references": self._digest, "count": self.count}

    def _stimuli(self) -> dict[str, int]:
        return {"": 1 + self.count}

    def _runs(self) -> tuple[float, int, int]:
        return self.count * (2 if self.count > 1 else 1), 0, 0

    def _measure(self, batch: Batch) -> Variables:
        references, targets = ReferenceResponses(self, batch), batch.targets
        noise = batch.noise.normal("inversion", targets, self.count, references.centres.shape[1])
        if self.count == 1:
            return references.variables(references.inversions(noise), "sample")
        # Starts that sum to zero are as far apart as any, in all that the layer ignores.
        points = references.inversions(noise - noise.mean(1, keepdim=True))
        points = push_apart(batch.optimiser, references.smoothed, points, targets)
        return references.variables(points, "sample") | {"diversity": ((), diversity(points))}
