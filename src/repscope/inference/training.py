"""Each measure of a run's checkpoints, as one table. Checkpoints are not exchangeable: no tests."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

import pandas as pd
import xarray as xr

from repscope.inference.by_depth import run_of, stages_by_model, step_of
from repscope.inference.shares import by_stimuli, factor_names, shares
from repscope.results.catalogue import MEASURED
from repscope.stats.association import mean_and_margin

COLUMNS = ("run", "step", "analysis", "measure", "layer", "depth", "value", "low", "high")
_OF_FACTORS = {"share": "share of", "retrieval": "retrieval across"}


def over_training(results: Iterable[xr.Dataset]) -> pd.DataFrame:
    """A row for each checkpoint, layer and measure: its `value`, and a 95% interval."""
    listed = [result for result in results if step_of(result) is not None]
    rows = [*_scenes(listed), *_searches(listed)]
    table = pd.DataFrame(rows, columns=list(COLUMNS)).dropna(subset="value")
    return table.sort_values("step", kind="stable", ignore_index=True)


def _checkpoint(result: xr.Dataset) -> dict[str, Any]:
    return {"run": run_of(result), "step": step_of(result), "analysis": result.attrs["analysis"]}


def _searches(results: list[xr.Dataset]) -> Iterator[dict[str, Any]]:
    for analysis in MEASURED:
        stages = [stage for trend in stages_by_model(results, analysis).values() for stage in trend]
        for measure in MEASURED[analysis].measures:
            for stage in stages:
                value, margin = mean_and_margin(stage.values(measure).to_numpy())
                place = {"measure": measure, "layer": stage.layer, "depth": stage.depth}
                ends = {"value": value, "low": value - margin, "high": value + margin}
                yield _checkpoint(stage.result) | place | ends


def _scenes(results: list[xr.Dataset]) -> Iterator[dict[str, Any]]:
    groups = by_stimuli(results)
    for number, group in enumerate(groups, 1):
        which = f" (set {number}, {group[0].attrs['design']})" if len(groups) > 1 else ""
        for (variable, name), result in product(_OF_FACTORS.items(), group):
            for factor in factor_names(result) if variable in result else ():
                trend = shares(result, factor, variable).rename(columns={"share": "value"})
                names = _checkpoint(result) | {"measure": f"{name} {factor}{which}"}
                yield from (names | row for row in trend.reset_index().to_dict("records"))
