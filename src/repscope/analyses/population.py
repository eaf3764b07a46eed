"""What does a layer keep of an image, and what does it throw away?"""

import hashlib
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from repscope.analyses.chunks import Meter, Progress, collect
from repscope.analyses.searching.choosing import Units
from repscope.analyses.searching.conditions import IMAGE, Conditions, Variables
from repscope.analyses.searching.keeping import kept_dimensions
from repscope.analyses.searching.landscapes import PopulationLandscape
from repscope.analyses.searching.options import Options
from repscope.analyses.searching.references import References, load_references
from repscope.errors import RepscopeError
from repscope.measures import populations as measures
from repscope.measures.units import capacity
from repscope.models.devices import measuring
from repscope.models.model import Model
from repscope.search.paths import (
    ANGLES,
    INVARIANT,
    SELECTIVE,
    SET_SIZE,
    Around,
    checked_angles,
)
from repscope.search.sphere import unit
from repscope.search.starts import noise_images

INVERSIONS = 10
SCALE_PATCHES = 100
# Inversions that are this far from their goal, against unrelated images, say nothing of the layer.
UNMATCHED = 0.5
# The patches behind the principal components: many for a field small enough to have them all.
MANY_PATCHES, FEW_PATCHES, SMALL_FIELD = 10_000, 500, 2000


def population(
    model: Model,
    layer: str | None = None,
    references: References = None,
    *,
    units: Units = None,
    angles: Sequence[float] = ANGLES,
    smoothness: float = 0.0,
    keep: str = "all",
    progress: Progress | None = None,
    **conditions: Unpack[Options],
) -> xr.Dataset:
    """Rebuild reference images from a layer's responses, and search the paths that leave them.

    Parameters
    ----------
    references
        A folder, an array of inputs, or how many natural patches to take (16 by default).
    units
        The channels of the population. By default all of them.
    position
        As in `optimal`, or "all" for the whole layer.
    smoothness
        The weight of a penalty on each inversion's Laplacian.
    keep
        The stimuli to return: "all", "paths" (without the two sets), or "optimal" for the
        references and their inversions alone.

    The other parameters are those of `tuning`.

    Returns
    -------
    xarray.Dataset
        `invertibility`, `invariance`, `selectivity`, `capacity`, `invariance_alignment` and
        `selectivity_alignment`, with their stimuli and curves, `mismatch` and `status`.
    """
    shared = Conditions(model, layer, **conditions)
    return collect(Population(shared, references, units, angles, smoothness, keep), progress)


class Population:
    """The population analysis, a few references at a time."""

    analysis, dimension = "population", "reference"

    def __init__(
        self,
        conditions: Conditions,
        references: References = None,
        units: Units = None,
        angles: Sequence[float] = ANGLES,
        smoothness: float = 0.0,
        keep: str = "all",
    ) -> None:
        if not 0 <= smoothness < math.inf:
            raise RepscopeError(f"smoothness must be 0 or more, not {smoothness}.")
        self.conditions, self.smoothness, self.keep = conditions, smoothness, keep
        self.angles = checked_angles(angles)
        self.units = None if units is None else conditions.choose(units)
        field = conditions.evaluator.shared_window(self.units)
        self.aperture = conditions.aperture(field, calibrated=False)
        self.window = self.aperture.window
        self.references, self.names = load_references(references, conditions, self.window)
        self.items = list(range(len(self.references)))
        # More natural patches only add to the list. The user's own must be the same ones.
        own = not isinstance(references, int | None)
        content = self.references.numpy().tobytes() + ascii(self.names).encode()
        self._digest = hashlib.sha256(content).hexdigest() if own else None
        sizes = {"angle": 2 * len(self.angles), "sample": 2 * SET_SIZE}
        size = conditions.size(self.window)
        self._kept = kept_dimensions(keep, sizes, 1 + INVERSIONS, len(self.items), size)

    def record(self) -> dict[str, Any]:
        own = {"references": self._digest, "units": self.units, "smoothness": self.smoothness}
        return self.conditions.record() | own | {"angles": self.angles, "keep": self.keep}

    def chunks(
        self, skip: Collection[int] = (), progress: Progress | None = None
    ) -> Iterator[xr.Dataset]:
        conditions = self.conditions
        todo = [number for number in self.items if number not in skip]
        meter = Meter(progress, len(todo))
        if todo:
            landscape = self._landscape(meter)
            climb, angle, sample = conditions.run_lengths(self.window)
            each = INVERSIONS * climb + len(self.angles) * angle + 2 * SET_SIZE * sample
            for targets in conditions.batches(todo, self.window, stimuli_each=150):
                meter.start(len(targets), each)
                variables = self._measure(landscape, targets)
                yield conditions.result(
                    self, variables, reference=targets.tolist(), angle=self.angles
                )
        meter.start(0, 1)

    @measuring()
    def _landscape(self, meter: Meter) -> PopulationLandscape:
        """Distances in units of the median one between unrelated images of the same energy."""
        conditions, window, device = self.conditions, self.window, self.conditions.model.device
        landscape = conditions.landscape(
            PopulationLandscape, {0: self.aperture}, meter, units=self._columns()
        )
        unrelated = (
            conditions.natural.patches(window, SCALE_PATCHES)
            if conditions.natural
            else noise_images(SCALE_PATCHES, landscape.space.shape, 0)
        )
        landscape.measure_scale(landscape.nearest(unrelated.to(device)))
        if not 0 < landscape.scale < math.inf:
            raise RepscopeError(
                f"Layer {conditions.site.layer.name!r} gives NaN, or the same response to every "
                "natural image, so it has no representation to measure."
            )
        return landscape

    def _columns(self) -> Tensor | slice:
        """Where the chosen channels are in the site's vector."""
        if self.units is None:
            return slice(None)
        site = self.conditions.site
        each = math.prod(site.layer.shape[1:]) if site.position == "all" else 1
        columns = torch.tensor(self.units)[:, None] * each + torch.arange(each)
        return columns.flatten().to(self.conditions.model.device)

    @cached_property
    def _components(self) -> np.ndarray:
        is_small = self.conditions.size(self.window) <= SMALL_FIELD
        count = MANY_PATCHES if is_small else FEW_PATCHES
        patches = self.conditions.natural.patches(self.window, count)
        if self.aperture.mask is not None:
            patches *= self.aperture.mask
        return measures.principal_components(patches.flatten(1).numpy())

    @measuring()
    def _measure(self, landscape: PopulationLandscape, targets: Tensor) -> Variables:
        conditions, numbers = self.conditions, targets.tolist()
        centres = landscape.nearest(self.references[numbers].to(targets.device))
        landscape.aim(targets, centres)

        around = Around(conditions.optimiser(landscape), conditions.draws, centres, targets)
        signs = {"invariant": INVARIANT, "selective": SELECTIVE}
        paths = {kind: around.path(sign, self.angles) for kind, sign in signs.items()}
        sets = {kind: around.solutions(sign) for kind, sign in signs.items()}
        walk = around.random_walk(self.angles).exp().mean(-1)
        fitness = {kind: path.values.exp().cpu().numpy() for kind, path in paths.items()}

        def alignment(kind: str) -> np.ndarray:
            if not conditions.natural:
                return np.full(len(numbers), np.nan)
            both = (landscape.stimuli(points) for points in (sets[kind].points, centres))
            stimuli, references = (x.flatten(-3).cpu().numpy() for x in both)
            return measures.alignment(stimuli, references, self._components)

        variables: Variables = {
            "source": ((), np.array(self.names, object)[numbers]),
            "stimulus": (IMAGE, landscape.inputs(centres)),
            "window": (("edge",), np.tile(self.window, (len(numbers), 1))),
            "energy": ((), np.full(len(numbers), landscape.energy)),
            **self._invert(landscape, centres, targets),
            "invariance": ((), measures.mean_fitness(fitness["invariant"], self.angles)),
            "selectivity": ((), 1 - measures.mean_fitness(fitness["selective"], self.angles)),
            "capacity": ((), capacity(sets["invariant"].points.cpu().numpy())),
            "invariance_alignment": ((), alignment("invariant")),
            "selectivity_alignment": ((), alignment("selective")),
            "invariance_curve": (("angle",), fitness["invariant"]),
            "selectivity_curve": (("angle",), fitness["selective"]),
            "random_curve": (("angle",), walk),
            "evaluations": ((), landscape.evaluations(targets)),
        }
        if self.aperture.mask is not None:
            variables["mask"] = (("y", "x"), self.aperture.mask.expand(len(numbers), -1, -1))
        for axis, name, found in (("angle", "path", paths), ("sample", "set", sets)):
            for kind in signs if axis in self._kept else ():
                variables[f"{kind}_{name}"] = ((axis, *IMAGE), landscape.inputs(found[kind].points))
        return variables

    def _invert(
        self, landscape: PopulationLandscape, centres: Tensor, targets: Tensor
    ) -> Variables:
        """Images that match each reference's responses, found from noise."""
        conditions, runners = self.conditions, targets.repeat_interleave(INVERSIONS)
        noise = conditions.draws.normal("inversion", targets, INVERSIONS, centres.shape[1])
        starts = unit(noise.flatten(0, 1))
        if landscape.lacks_gradient(starts[:INVERSIONS], runners[:INVERSIONS]).all():
            raise conditions.evaluator.no_gradient("it is zero everywhere")
        penalised = replace(landscape, smoothness=self.smoothness)
        ends = conditions.optimiser(penalised).climb(starts, runners)
        mismatch = -landscape.value(ends, runners).view(-1, INVERSIONS).cpu().numpy()
        matched = mismatch.mean(1) <= UNMATCHED

        inversions = landscape.inputs(ends).unflatten(0, (-1, INVERSIONS)).numpy()
        pairs = zip(landscape.inputs(centres).numpy(), inversions, strict=True)
        ssim = np.array([[measures.ssim(one, image) for image in many] for one, many in pairs])
        return {
            "inversion": (("start", *IMAGE), inversions),
            "inversion_ssim": (("start",), ssim),
            "inversion_mismatch": (("start",), mismatch),
            "mismatch": ((), mismatch.mean(1)),
            "status": ((), np.where(matched, "ok", "unconverged").astype(object)),
            "invertibility": ((), np.where(matched, ssim.mean(1), np.nan)),
        }
