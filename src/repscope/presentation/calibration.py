"""Default energies: that of natural patches, or the highest at which optima can be displayed."""

import math
from itertools import groupby

import numpy as np
import torch

from repscope.errors import RepscopeError
from repscope.models.evaluator import Evaluator
from repscope.models.windows import Window
from repscope.presentation.energy import Energy
from repscope.presentation.fixed_energy import Aperture, FixedEnergy
from repscope.presentation.landscape import Landscape
from repscope.presentation.objectives import Response
from repscope.presentation.selection import spaced
from repscope.presentation.settings import Settings
from repscope.presentation.spaces import space_of
from repscope.search.ascent import Ascent
from repscope.search.effort import Effort
from repscope.search.problem import SeededNoise, Task
from repscope.search.sphere import Sphere, unit

PATCHES = 1000
UNITS, STEPS, DISPLAYABLE = 6, 21, 0.999


def unit_energy(evaluator: Evaluator, settings: Settings) -> Energy:
    """The default for a layer's units, whichever are measured and whatever the seed and effort.

    At the length of natural patches, optima in the natural space could not be displayed.
    """
    fields = list(_typical_fields(evaluator).values())
    window = fields[len(fields) // 2]
    values = evaluator.model.mapping.values_in(window)
    if settings.space["name"] == "natural" and evaluator.model.gradients and settings.images:
        return Energy(_displayable(evaluator, settings) * math.sqrt(values), "default", values)
    return Energy(patch_length(evaluator, settings, window), "default", values)


def patch_length(evaluator: Evaluator, settings: Settings, window: Window) -> float:
    """The mean length of natural patches, or without any the square root of their size."""
    mapping, device = evaluator.model.mapping, evaluator.model.device
    if not settings.images:
        return math.sqrt(mapping.values_in(window))
    space = space_of(mapping, window, settings.space, device)
    lengths = settings.images.map(lambda x: space.points(x.to(device)).norm(dim=1), window, PATCHES)
    if not lengths.any():
        raise RepscopeError("The images are all blank, so they cannot set the energy.")
    # Rounded, so that it does not depend on the device or the number of threads.
    return float(f"{lengths.mean():.4g}")


def _typical_fields(evaluator: Evaluator) -> dict[int, Window]:
    """The fields of some fixed units, from the smallest."""
    fields = {n: evaluator.field(n) for n in spaced(evaluator.site.layer.shape[0], UNITS)}
    return dict(sorted(fields.items(), key=lambda pair: (pair[1].area, pair[1].size)))


def _displayable(evaluator: Evaluator, settings: Settings) -> float:
    """The energy per value at which a typical optimum just fits the display, from short searches.

    A read-out takes that of the layer under it, as its own units may all be silent on noise.
    """
    model, layer = evaluator.model, evaluator.site.layer
    while layer.source:
        layer = layer.source
    if layer is not evaluator.site.layer:
        evaluator = Evaluator(model, layer.name, evaluator.site.position)
    fields, ascent = _typical_fields(evaluator), Ascent(Effort(steps=STEPS))
    black, white = model.mapping.limits
    # Half the range each way, if the blank sits at an edge of it.
    least = (white - black) / 4
    contrast, points = float(least[model.mapping.shown].mean()) / 2, {}
    groups = groupby(fields, lambda number: (fields[number].size, evaluator.branch(number)))
    batches = [tuple(group) for _, group in groups]
    own = {units: evaluator.focused(torch.tensor(units, device=model.device)) for units in batches}
    for _ in range(3):
        reaches = []
        for units in batches:
            values = model.mapping.values_in(fields[units[0]])
            each = [Aperture(fields[n], None, contrast * math.sqrt(values)) for n in units]
            presentation = FixedEnergy(each, settings.space, model.mapping, model.device)
            targets = presentation.targets
            landscape = Landscape(presentation, own[units], Response(targets.new_tensor(units)))
            if units not in points:
                points[units] = unit(
                    SeededNoise(0, units).normal("calibration", targets, presentation.space.size)
                )
            starts = points[units][:, None]
            points[units] = ascent.climb(landscape, Sphere(), starts, targets, Task.OPTIMUM).points
            stimuli, blanks = presentation.stimuli(points[units]).cpu(), presentation.blanks.cpu()
            below, above = (blanks - black).maximum(least), (white - blanks).maximum(least)
            reach = (
                torch.maximum(stimuli / above, -stimuli / below)[:, model.mapping.shown]
                .flatten(1)
                .numpy()
            )
            reaches += np.quantile(reach, DISPLAYABLE, axis=1).tolist()
        contrast /= float(np.median(reaches))
    return float(f"{contrast:.2g}")
