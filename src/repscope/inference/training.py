"""Each measure of a run's checkpoints, as one table. Checkpoints are not exchangeable: no tests."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
import xarray as xr

from repscope.inference.by_depth import run_of, stages_by_model, step_of
from repscope.inference.estimates import estimates
from repscope.results.catalogue import MEASURED

COLUMNS = ["run", "step", "analysis", "measure", "layer", "depth", "value", "low", "high"]


def over_training(results: Iterable[xr.Dataset]) -> pd.DataFrame:
    """A row for each checkpoint, layer and measure: its `value`, and a 95% interval."""
    listed = [result for result in results if step_of(result) is not None]
    passes = estimates(listed)
    for _, own in passes.groupby("analysis"):
        if own["stimuli"].nunique() > 1:
            numbers = (own.groupby("stimuli", sort=False).ngroup() + 1).astype(str)
            passes.loc[own.index, "measure"] += " (set " + numbers + ", " + own["design"] + ")"
    rows = [*passes.to_dict("records"), *_searches(listed)]
    table = pd.DataFrame(rows, columns=[*COLUMNS, "kind", "term"]).dropna(subset="value")
    return table.sort_values("step", kind="stable", ignore_index=True)


def _checkpoint(result: xr.Dataset) -> dict[str, Any]:
    return {"run": run_of(result), "step": step_of(result), "analysis": result.attrs["analysis"]}


def _searches(results: list[xr.Dataset]) -> Iterator[dict[str, Any]]:
    for analysis in MEASURED:
        stages = [stage for trend in stages_by_model(results, analysis).values() for stage in trend]
        for measure in MEASURED[analysis].measures:
            for stage in stages:
                place = {"measure": measure, "layer": stage.layer, "depth": stage.depth}
                ends = dict(zip(("value", "low", "high"), stage.mean(measure), strict=True))
                yield _checkpoint(stage.result) | place | ends
