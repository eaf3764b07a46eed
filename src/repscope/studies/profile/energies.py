"""The space and the energies that the models of a profile share.

One model leads, and has the energies that it would have alone. Every other takes, at each stage,
that of the leader's stage that matches it in relative depth. The folder keeps them, so they are
calibrated once, and a model added later is measured like those before it.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from repscope import results
from repscope.analyses.inference.courses import matched
from repscope.analyses.searching.conditions import Conditions
from repscope.errors import RepscopeError, first_line
from repscope.models.inputs import Window
from repscope.studies.folder import Folder, result_name

FILE = "energies.json"


class Calibrated(Conditions):
    """Conditions that are told their own default energy, for windows of so many values."""

    def __init__(self, *arguments: Any, known: tuple[int, float], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._known = known

    def energy(self, window: Window, calibrated: bool = True) -> float:
        values, energy = self._known
        return energy if self.size(window) == values else super().energy(window, calibrated)


@dataclass(frozen=True)
class Energy:
    """One stage's energy, and the height and width of the window that it was set for.

    `basis` is what it was calibrated on, or None if it is another model's.
    """

    analysis: str
    model: str
    layer: str
    depth: float
    space: str
    energy: float
    window: list[int]
    basis: list[Any] | None

    @property
    def name(self) -> str:
        return result_name(self.analysis, self.model, self.layer)


class Energies:
    """Those of a folder's stored models, and those assigned since."""

    def __init__(self, folder: Folder | None, replaced: Collection[str]) -> None:
        self._file = None if folder is None else folder.path / FILE
        self._rows: list[Energy] = []
        if self._file is not None and self._file.exists():
            try:
                rows = [Energy(**row) for row in json.loads(self._file.read_text("utf-8"))]
            except (ValueError, TypeError) as error:
                raise RepscopeError(
                    f"{self._file} is damaged ({first_line(error)}). Delete it, and name the "
                    "folder's models again in their first order."
                ) from error
            rows = [row for row in rows if row.name not in replaced]
            stored = {row.model for row in rows if self._file.with_name(f"{row.name}.nc").exists()}
            self._rows = [row for row in rows if row.model in stored]

    def space(self, models: Collection[str]) -> str | None:
        """The space that these models were searched in, or else the one that they should share."""
        own = [row for row in self._rows if row.model in models]
        return next((row.space for row in own + self._rows), None)

    def arguments(self, analysis: str, stages: Mapping[Conditions, Window]) -> list[dict[str, Any]]:
        """For each stage of one model, and its window, what to tell its `Conditions`."""
        model, space = next((c.model.name, c.space["name"]) for c in stages)
        kin = [row for row in self._rows if (row.analysis, row.space) == (analysis, space)]
        leaders = [row for row in kin if row.model == kin[0].model != model]
        own = {row.layer: row for row in kin if row.model == model}
        depths = [conditions.site.layer.depth for conditions in stages]
        partners = dict(matched(depths, [row.depth for row in leaders]))
        told = []
        for index, (conditions, window) in enumerate(stages.items()):
            layer = conditions.site.layer
            if (row := own.get(layer.name)) is None and leaders:
                # A stage that is left over has no partner of its own, and takes the nearest.
                nearest = int(np.abs([r.depth - layer.depth for r in leaders]).argmin())
                partner = leaders[partners.get(index, nearest)]
                row = replace(partner, model=model, layer=layer.name, depth=layer.depth, basis=None)
            elif row is None:
                energy = conditions.energy(window, calibrated=analysis == "tuning")
                place = (analysis, model, layer.name, layer.depth)
                row = Energy(*place, space, energy, list(window[2:]), _basis(conditions))
            if layer.name not in own:
                self._rows.append(row)
            told.append(_told(row, conditions, window))
        return told

    def save(self) -> None:
        if self._file is not None and self._rows:
            with results.atomic(self._file) as draft:
                draft.write_text(json.dumps(list(map(asdict, self._rows)), indent=1), "utf-8")


def _basis(conditions: Conditions) -> list[Any]:
    return [conditions.model.fingerprint, conditions.natural.record, str(conditions.site.position)]


def _told(row: Energy, conditions: Conditions, window: Window) -> dict[str, Any]:
    if row.basis == _basis(conditions) and row.window == list(window[2:]):
        # Recorded as the default that it is, so that `tuning` can add units to the result.
        return {"known": (conditions.size(window), row.energy)}
    if row.analysis == "population" and np.greater(window[2:], row.window).any():
        # A reference fills its window, and in a larger one the same energy would leave it faint.
        return {"energy": row.energy, "mask": _central(conditions, window, row.window)}
    return {"energy": row.energy}


def _central(conditions: Conditions, field: Window, size: list[int]) -> np.ndarray:
    """A mask of that size, or as much as fits, at the centre of what a population sees."""
    frame, site = conditions.model.mapping.frame[1:], conditions.site
    centre = np.add(field[:2], np.divide(field[2:], 2))
    if field[2:] == frame and isinstance(site.position, tuple) and len(site.position) == 2:
        # A token sees the whole image, but its own patch most.
        centre = np.add(site.position, 0.5) * frame / site.layer.grid
    sides = np.minimum(size, field[2:])
    corner = np.clip(np.ceil(centre - sides / 2), field[:2], np.add(field[:2], field[2:]) - sides)
    mask = np.zeros(frame, bool)
    (top, left), (height, width) = corner.astype(int), sides
    mask[top : top + height, left : left + width] = True
    return mask
