"""The space and the energies that the models of a profile share.

One model leads, and has the energies that it would have alone. Every other takes, at each stage,
that of the leader's stage that matches it in relative depth, as it would look on a display. Stored
results hold their energies, so a model added later is measured like those before it.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from repscope.inference.by_depth import Stage, matched
from repscope.inference.comparable import display_scale
from repscope.models.evaluator import Evaluator
from repscope.models.model import Model
from repscope.presentation.energy import Energy
from repscope.results.catalogue import ANALYSES, MEASURED
from repscope.studies.folder import Folder
from repscope.synthesis.base import Synthesis


class Source(NamedTuple):
    """A stage that an energy can be taken from, and the size of its typical window."""

    depth: float
    energy: float
    size: Sequence[int]
    is_default: bool
    scale: float  # the `display_scale` of its model

    def energy_for(self, model: Model) -> float:
        """In that model's input values."""
        return self.energy * (self.scale / display_scale(model.mapping.record()))


def stored_stages(folder: Folder | None) -> list[Stage]:
    """The folder's searches that this version made with an energy that the user did not give."""

    def chosen(found: list[xr.Dataset]) -> list[Stage]:
        return [
            stage
            for stage in (Stage(r) for r in found if r.analysis in MEASURED and not r["layer"].ndim)
            if stage.made["algorithm"] == ANALYSES[stage.analysis].algorithm
            and Energy.stored(stage.made, "default", "shared")
        ]

    return folder.from_numbers(chosen) if folder else []


class Sharing:
    """The stages of one analysis: those that are stored, and those planned since."""

    def __init__(self, stored: Sequence[Stage], planned: Collection[str]) -> None:
        self._sources: dict[str, dict[str, Source]] = defaultdict(dict)
        for stage in stored:
            is_default = bool(Energy.stored(stage.made, "default"))
            scale = display_scale(stage.made["model"])
            source = Source(stage.depth, stage.energy, stage.window, is_default, scale)
            self._sources[stage.model][stage.layer] = source
        # A follower may have been stored first, and must not lead while its leader can come again.
        leaders = [stage.model for stage in stored if Energy.stored(stage.made, "default")]
        leaders += [stage.model for stage in stored if stage.model not in planned]
        self.leader = leaders[0] if leaders else None

    def add(self, work: Synthesis) -> None:
        self.leader = self.leader or work.model.name
        apertures, layer = [work.aperture(item) for item in work.items], work.evaluator.site.layer
        self._sources[work.model.name][layer.name] = Source(
            layer.depth,
            float(np.median([each.energy for each in apertures])),
            np.median([each.window.size for each in apertures], 0).astype(int).tolist(),
            work.settings.energy.origin == "default",
            display_scale(work.model.mapping.record()),
        )

    def source(self, model: Model, layer: str) -> Source | None:
        return self._sources[model.name].get(layer)

    def sources(self, model: Model, layers: Sequence[str]) -> list[Source | None]:
        """For each layer, the stage whose energy it takes. With None, it has its default."""
        leads = self.leader in (None, model.name)
        leading = [] if leads else sorted(self._sources[self.leader or ""].values())
        depths = [model.layer(name).depth for name in layers]
        partners, found = dict(matched(depths, [source.depth for source in leading])), []
        for index, (name, depth) in enumerate(zip(layers, depths, strict=True)):
            if own := self.source(model, name):
                found.append(None if own.is_default else own)
            elif index in partners:
                found.append(leading[partners[index]])
            else:  # a stage that is left over takes the nearest
                found.append(min(leading, key=lambda s: abs(s.depth - depth), default=None))
        return found


def fitting_mask(source: Source, evaluator: Evaluator) -> np.ndarray | None:
    """A mask of the source's size, at the centre of what a population sees, if that is larger.

    A reference fills its window, and in a larger one the same energy would leave it faint.
    """
    frame, site, field = evaluator.model.mapping.frame[1:], evaluator.site, evaluator.field()
    size = (*field.size[:-2], *source.size[-2:])  # a clip keeps its frames
    if not np.greater(field.size, size).any():
        return None
    centre = np.add(field.corner, np.divide(field.size, 2))
    if (
        field.size == frame
        and isinstance(site.position, tuple)
        and len(site.position) == len(frame)
    ):
        # A token sees the whole image, but its own patch most.
        centre = np.add(site.position, 0.5) * frame / site.layer.grid
    sides = np.minimum(size, field.size)
    last = np.add(field.corner, field.size) - sides
    corner = np.clip(np.ceil(centre - sides / 2), field.corner, last).astype(int)
    mask = np.zeros(frame, bool)
    mask[*map(slice, corner, corner + sides)] = True
    return mask
