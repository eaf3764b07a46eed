"""What does each unit look for, as a picture that a person can read?"""

from functools import partial
from typing import Any

import torch
import xarray as xr

from repscope.errors import RepscopeError
from repscope.models.model import Model
from repscope.models.windows import Window
from repscope.presentation.energy import Energy
from repscope.presentation.keywords import with_options
from repscope.presentation.selection import Units
from repscope.presentation.settings import OF_PICTURES
from repscope.presentation.views import RandomViews
from repscope.progress import Progress
from repscope.synthesis.base import Batch, Variables
from repscope.synthesis.chunks import collect
from repscope.synthesis.pictures import PROBES, PictureSearch, steps
from repscope.synthesis.units import UnitResponses, UnitSynthesis


@partial(with_options, names=OF_PICTURES)
def visualize(
    model: Model,
    layer: str | None = None,
    units: Units = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> xr.Dataset:
    """Find, for each unit, a picture that drives it however it is shifted, scaled or tinted.

    Parameters
    ----------
    model, layer, units, progress
        As in `optimal`.

    Returns
    -------
    xarray.Dataset
        Each variable runs over unit.

        - ``picture``: (channel, y, x), from 0 for black to 1 for white. It fills the unit's
          ``window``.
        - ``opacity``: how much each pixel mattered, from 0 to 1. It is the size of the pixel's
          gradient, summed over the search and blurred.
        - ``steadiness``: the share of the gain over the blank that eight new random views keep. It
          can pass 1.
        - ``status``: "silent" if neither the picture nor a photograph drives the unit.
          "unconverged" if only a photograph does.
        - ``response``, ``baseline`` and the natural images, as in ``optimal``.

    Notes
    -----
    A view spans 0.75 to 1.7 times the picture, and is shifted by up to 6% of its side. Its contrast
    and tint vary, and it has noise. A picture that gains under half as much as the best photograph
    is drawn again, in views that move it less.
    """
    return collect(Visualize(model, layer, units=units, **options), progress)


class Visualize(UnitSynthesis):
    analysis, space = "visualize", "natural"

    def _prepare(self) -> list[int]:
        model = self.model
        if not model.gradients:
            raise RepscopeError("visualize needs gradients. For a black box, use optimal.")
        if not model.mapping.takes_pictures:
            raise RepscopeError(
                f"An input of shape {model.input_shape} is not a grey or colour image: use optimal."
            )
        if model.mapping.has_time or model.mapping.fixed_channels:
            raise RepscopeError(
                "visualize draws still pictures that fill every channel: use optimal."
            )
        model.mapping.check_blank()
        return super()._prepare()

    def _default_energy(self) -> Energy:
        """That of the starts. A picture's contrast does not depend on it."""
        black, white = self.model.mapping.displayable
        return Energy(float((white - black).mean()) / 8, "default", 1)

    def evaluations_each(self, window: Window) -> float:
        return steps(self.settings.effort) + PROBES + RandomViews.views

    def _measure(self, batch: Batch) -> Variables:
        search = PictureSearch(batch, units := UnitResponses(self, batch))
        (points, gains), kept = search.find()
        driven = units.exceeds(gains, points)
        units.give_up(~driven & units.exceeds(search.natural_gains, points), "not driven")
        pictures = search.views.pictures(points, batch.targets)
        return units.summary(points, units.baseline + gains) | {
            "picture": (batch.axes, pictures[:, self.model.mapping.shown]),
            "opacity": (batch.axes[1:], search.views.opacity()),
            "steadiness": ((), kept / gains.where(driven, torch.nan)),
        }

    def _result(self, batch: Batch, variables: Variables) -> xr.Dataset:
        return super()._result(batch, variables).drop_vars("energy")
