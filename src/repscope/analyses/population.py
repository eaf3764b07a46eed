"""What does a layer keep of an image, and what does it throw away?"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from torch import Tensor

from repscope.measures import populations as measures
from repscope.measures.units import capacity
from repscope.models.model import Model
from repscope.presentation.keywords import with_options
from repscope.presentation.references import References
from repscope.presentation.selection import Units
from repscope.progress import Progress
from repscope.search.paths import ANGLES, INVARIANT, SELECTIVE, SET_SIZE, Around, checked_angles
from repscope.search.problem import Task
from repscope.synthesis.base import Batch, Variables, Workload
from repscope.synthesis.bounds import with_bounds
from repscope.synthesis.chunks import collect
from repscope.synthesis.populations import PopulationSynthesis, ReferenceResponses

REFERENCES, INVERSIONS = 16, 10
# The patches behind the principal components: many for a field small enough to have them all.
MANY_PATCHES, FEW_PATCHES, SMALL_FIELD = 10_000, 500, 2000


@with_options
def population(
    model: Model,
    layer: str | None = None,
    references: References = None,
    *,
    units: Units = None,
    angles: Sequence[float] = ANGLES,
    smoothness: float = 0.0,
    progress: Progress | None = None,
    **options: Any,
) -> xr.Dataset:
    """Rebuild reference images from a layer's responses, and search the paths that leave them.

    Parameters
    ----------
    model, layer, angles, progress
        As in `tuning`.
    references
        A folder, an array of inputs, or how many natural patches to take (16 by default).
    units
        The channels of the population. By default all of them.
    smoothness
        The weight of a penalty on each inversion's Laplacian.

    Returns
    -------
    xarray.Dataset
        Each variable runs over reference.

        - ``invertibility``, ``invariance``, ``selectivity``, ``capacity``,
          ``invariance_alignment``, ``selectivity_alignment``: the measures, with bounds as in
          ``tuning``.
        - ``stimulus``, ``source``: the reference, scaled to the energy, and its file.
        - ``inversion``, ``inversion_ssim``, ``inversion_mismatch``: by start, each image rebuilt
          from noise, its likeness to the reference, and its distance from the goal.
        - ``mismatch``, ``status``: their mean distance. Above 0.5, the reference is "unconverged".
        - The paths, curves and ``invariant_set`` of ``tuning``, in fitness, and a
          ``selective_set``.

    Notes
    -----
    SSIM has a Gaussian window of 11 pixels, shrunk for a smaller field. The principal components
    come from 10,000 patches, or from 500 for a field of over 2,000 values.
    """
    own = {"references": references, "units": units, "angles": angles, "smoothness": smoothness}
    return collect(Population(model, layer, **own, **options), progress)


class Population(PopulationSynthesis):
    analysis, recorded, stimuli_each = "population", ("angles",), 250
    angles: Sequence[float] = ANGLES

    def _prepare(self) -> list[int]:
        self.angles = checked_angles(self.angles)
        self.references = REFERENCES if self.references is None else self.references
        return super()._prepare()

    def _coordinates(self, items: list[int]) -> dict[str, Any]:
        return {"angle": self.angles}

    def _workload(self) -> Workload:
        return Workload(INVERSIONS, len(self.angles), 2 * SET_SIZE, 1 + INVERSIONS)

    def _measure(self, batch: Batch) -> Variables:
        references, angles = ReferenceResponses(self, batch), self.angles
        centres, targets = references.centres, batch.targets
        noise = batch.noise.normal("inversion", targets, INVERSIONS, centres.shape[1])
        inversions = references.inversions(noise, Task.INVERSION)
        variables = references.variables(inversions, "start")
        around = Around(batch.optimiser, references.landscape, batch.noise, centres, targets)
        signs = {"invariant": INVARIANT, "selective": SELECTIVE}
        paths = {kind: around.path(sign, angles) for kind, sign in signs.items()}
        sets = {kind: around.solutions(sign) for kind, sign in signs.items()}
        high, low = (path.stages.values.exp().cpu().numpy() for path in paths.values())
        alike, unlike = (each.stages.points for each in sets.values())
        likeness = [
            references.likeness(each).mean(1) for each in inversions.stages.points.unbind(1)
        ]
        measured = {
            "invertibility": np.where(variables["status"][1] == "ok", likeness, np.nan).T,
            "invariance": measures.mean_fitness(high, angles),
            "selectivity": 1 - measures.mean_fitness(low, angles),
            "capacity": capacity(alike.cpu().numpy()),
            "invariance_alignment": self._alignment(batch, centres, alike),
            "selectivity_alignment": self._alignment(batch, centres, unlike),
        }
        variables |= with_bounds(batch, measured) | {
            "invariance_curve": (("angle",), paths["invariant"].values.exp()),
            "selectivity_curve": (("angle",), paths["selective"].values.exp()),
            "random_curve": (("angle",), around.random_walk(angles).exp().mean(-1)),
        }
        for kind in signs:
            variables |= batch.stimuli(f"{kind}_path", "angle", paths[kind])
            variables |= batch.stimuli(f"{kind}_set", "sample", sets[kind])
        return variables

    def _alignment(self, batch: Batch, centres: Tensor, points: Tensor) -> np.ndarray:
        if not self.settings.images:
            return np.full(points.shape[:2], np.nan)
        both = (batch.presentation.stimuli(each) for each in (points, centres[:, None]))
        stimuli, references = (each.flatten(-len(batch.axes)).cpu().numpy() for each in both)
        return measures.alignment(stimuli, references, self._components)

    @cached_property
    def _components(self) -> np.ndarray:
        """The principal components of natural patches, as the references are shown."""
        space = Batch(self, {0: self.aperture(0)}).presentation.space
        count = MANY_PATCHES if space.size <= SMALL_FIELD else FEW_PATCHES
        patches = self.settings.images.map(space.masked, self.window, count)
        return measures.principal_components(patches.flatten(1).numpy())
