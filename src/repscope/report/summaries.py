"""Results in a few numbers."""

import pandas as pd

from repscope.report.style import Results, by_depth
from repscope.results import settings, table
from repscope.results.catalogue import ANALYSES


def layer_means(results: Results) -> pd.DataFrame:
    """For each result, how many items have each status, and the means of those that are ok."""
    rows = []
    for result in by_depth(results):
        items = table(result)
        names = [*ANALYSES[result.attrs["analysis"]].measures] or ["response", "natural_max"]
        names = [name for name in (*names, "mismatch", "diversity", "steadiness") if name in items]
        counts = items["status"].value_counts().to_dict()
        means = items.loc[items["status"] == "ok", names].mean().to_dict()
        goal = settings(result).get("goal", "max")
        layer = result["layer"].item() + ("" if goal == "max" else f", goal {goal}")
        rows.append({"layer": layer, "ok": 0} | counts | means)
    frame = pd.DataFrame(rows)
    counts = [name for name in ("ok", "silent", "unconverged") if name in frame]
    frame[counts] = frame[counts].fillna(0).astype(int)
    return frame[["layer", *counts, *frame.columns.drop(["layer", *counts])]]
