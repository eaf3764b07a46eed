"""Any mix of results, sorted into each model's stages, in order of depth."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment

from repscope.inference.comparable import conditions, display_scale, same_energy
from repscope.inference.measured import STEP
from repscope.results import settings
from repscope.results.catalogue import ENDS, MEASURED
from repscope.results.identity import model_key
from repscope.results.tables import layers_of
from repscope.stats.association import mean_and_margin

LINEAR = 0.03  # of the response
TWIN = " twin"  # ends the name of a profile's control


@dataclass(frozen=True, eq=False)
class Stage:
    """A result of `tuning` or `population` for one layer of one model."""

    result: xr.Dataset

    @cached_property
    def made(self) -> dict[str, Any]:
        return settings(self.result)

    @property
    def analysis(self) -> str:
        return self.result.attrs["analysis"]

    @property
    def item(self) -> str:
        return MEASURED[self.analysis].item

    @property
    def model(self) -> str:
        return str(self.result["model"].item())

    @property
    def layer(self) -> str:
        return str(self.result["layer"].item())

    @property
    def depth(self) -> float:
        return float(self.result["depth"])

    @cached_property
    def energy(self) -> float:
        # The median, as a unit at the image's edge may have a smaller window and less energy.
        return float(self.result["energy"].median())

    @cached_property
    def shown_energy(self) -> float:
        """The same on a display, where 1 is from black to white."""
        return self.energy * display_scale(self.made["model"])

    def is_like(self, other: Stage) -> bool:
        """Whether the two were measured alike enough for a test."""
        energies = ((self.energy, other.energy), (self.shown_energy, other.shown_energy))
        return self.conditions == other.conditions and any(same_energy(*both) for both in energies)

    def joined(self, other: Stage) -> Stage:
        """With any further units of the same layer, if they were measured alike."""
        same_place = all(self.made.get(x) == other.made.get(x) for x in ("position", "mask"))
        if not (self.item == "unit" and same_place and self.is_like(other)):
            return self
        parts = [stage.result.drop_dims("x", errors="ignore") for stage in (self, other)]
        both = xr.concat(parts, "unit", "minimal", "minimal", "override", join="outer")
        return Stage(both.drop_duplicates("unit"))

    @cached_property
    def is_linear(self) -> bool:
        """Whether its units' best and worst paths are one curve, as a single filter's are."""
        if "invariance_curve" not in self.result or self.item != "unit":
            return False
        gaps = self.result["invariance_curve"] - self.result["selectivity_curve"]
        return bool(np.isfinite(gaps).any() and gaps.mean() < LINEAR)

    @cached_property
    def window(self) -> tuple[int, int]:
        """The height and width of a typical stimulus."""
        height, width = np.median(self.result["window"].to_numpy()[:, -2:], axis=0)
        return int(height), int(width)

    @cached_property
    def conditions(self) -> tuple[str, ...]:
        """All that two stages must share for a test, besides any energy."""
        return tuple(conditions(self.made).values())

    @property
    def references(self) -> tuple[Any, ...] | None:
        """What identifies the reference images. Units have none."""
        if "source" not in self.result:
            return None
        drawn = (self.made.get(name) for name in ("images", "seed", "references"))
        return (*drawn, *self.result["source"].to_numpy().tolist())

    def values(self, measure: str) -> pd.Series:
        """A measure of each unit or reference that has a trustworthy one."""
        item, variables = self.item, self.result.variables
        if measure not in variables:
            return pd.Series(dtype=float)
        values = variables[measure].to_numpy().astype(float)
        kept = (variables["status"].to_numpy() == "ok") & ~np.isnan(values)
        return pd.Series(values[kept], self.result.indexes[item][kept])

    def mean(self, measure: str) -> tuple[float, float, float]:
        """That of those values, and the ends of its 95% interval within the measure's range."""
        mean, margin = mean_and_margin(self.values(measure).to_numpy())
        least, most = MEASURED[self.analysis].explained[measure].limits
        low, high = np.clip([mean - margin, mean + margin], min(least, mean), max(most, mean))
        return mean, low, high

    def bounds(self, measure: str) -> tuple[float, ...]:
        """Those of its mean, which is its own where the result has none."""
        ends, mean = (self.values(f"{measure}_{end}") for end in ENDS), self.values(measure).mean()
        return tuple(end.mean() if len(end) else mean for end in ends)


def step_of(result: xr.Dataset) -> float | None:
    """A checkpoint's step, or None for any other model."""
    return result["step"].item() if {"step", "model"} <= result.coords.keys() else None


def run_of(result: xr.Dataset) -> str:
    """The training run that a checkpoint belongs to. Any other model is a run of its own."""
    name = str(result["model"].item())
    return name if step_of(result) is None else name.rpartition(STEP)[0] or name


_OF_ONE_MODEL = (*MEASURED, "factors", "survey", "decode")


def latest(results: Iterable[xr.Dataset]) -> list[xr.Dataset]:
    """The results of models, where a run of checkpoints counts as its last one."""
    return without_earlier(_told_apart([result for result in results if "model" in result.coords]))


def without_earlier(results: Collection[xr.Dataset]) -> list[xr.Dataset]:
    """The same results, less those of any checkpoint before the last of its run."""
    last: dict[tuple[str, str], float] = {}
    for result in results:
        if (step := step_of(result)) is not None:
            key = (result.attrs["analysis"], run_of(result))
            last[key] = max(step, last.get(key, -math.inf))
    return [
        r
        for r in results
        if step_of(r) is None or step_of(r) == last[r.attrs["analysis"], run_of(r)]
    ]


def _told_apart(results: list[xr.Dataset]) -> list[xr.Dataset]:
    """Models that share a name, as modules of one class do, get their weights' hash after it."""
    namesakes: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for index, result in enumerate(results):
        if result.attrs.get("analysis") in _OF_ONE_MODEL and not result["model"].ndim:
            model = settings(result).get("model")
            # A read-out changes the hash of what is still the same network.
            if model and not model.get("readouts"):
                key = (result.attrs["analysis"], str(result["model"].item()))
                namesakes[key][index] = model_key(model)
    named = list(results)
    for (_, name), hashes in namesakes.items():
        for index, digest in hashes.items() if len(set(hashes.values())) > 1 else ():
            named[index] = results[index].assign_coords(model=f"{name} {digest[:8]}")
    return named


def stages_by_model(results: Iterable[xr.Dataset], analysis: str) -> dict[str, list[Stage]]:
    """Each model's stages of one analysis, in order of depth."""
    found: dict[str, dict[str, Stage]] = defaultdict(dict)
    for result in results:
        if result.attrs.get("analysis") == analysis:
            for stage in map(Stage, layers_of(result)):
                own = found[stage.model]
                own[stage.layer] = own[stage.layer].joined(stage) if stage.layer in own else stage
    return {name: sorted(found[name].values(), key=lambda s: s.depth) for name in sorted(found)}


def matched(
    a: Sequence[float], b: Sequence[float], allowed: np.ndarray | None = None
) -> list[tuple[int, int]]:
    """Pair two lists of relative depths, one to one and in order, as closely as can be.

    Examples
    --------
    >>> matched([0.1, 0.5, 0.9], [0.2, 1.0])
    [(0, 0), (2, 1)]
    """
    distances = np.subtract.outer(a, b) ** 2
    possible = np.ones(distances.shape, bool) if allowed is None else allowed
    # Depths lie in 0 to 1, so one forbidden pair costs more than all the others.
    rows, columns = linear_sum_assignment(np.where(possible, distances, len(a) + len(b)))
    return [(int(i), int(j)) for i, j in zip(rows, columns, strict=True) if possible[i, j]]
