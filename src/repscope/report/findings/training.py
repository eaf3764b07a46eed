"""How a run's measures change over its checkpoints."""

from collections.abc import Iterator, Sequence

import pandas as pd
import xarray as xr

from repscope.inference.training import over_training
from repscope.report.findings.words import Finding, label, percent, place, plus_minus
from repscope.results.catalogue import ANALYSES


def findings(results: Sequence[xr.Dataset]) -> Iterator[Finding]:
    for run, table in over_training(results).groupby("run"):
        steps = table["step"].unique()
        if len(steps) < 2:
            continue
        # The words follow each measure's deepest layer. The table and the figure have them all.
        deepest = table.groupby(["analysis", "measure"])["depth"].transform("max") == table["depth"]
        by_layer: dict[str, list[str]] = {}
        for key, line in table[deepest].groupby(["layer", "analysis", "measure"], sort=False):
            layer, analysis, measure = map(str, key)
            if len(line) > 1 and (analysis == "factors" or measure in ANALYSES[analysis].headline):
                by_layer.setdefault(layer, []).append(_trend(line, steps[0], steps[-1]))
        sentences = [
            f"From step {steps[0]:,} to step {steps[-1]:,}, over {len(steps)} checkpoints.",
            *(f"At {place(layer)}: {'; '.join(parts)}." for layer, parts in by_layer.items()),
            "Checkpoints depend on each other, so these trends are described and not tested. "
            "The findings below are of the last one.",
        ]
        yield Finding(f"Training of {run}", " ".join(sentences), table.drop(columns="run"))


def _trend(line: pd.DataFrame, start: float, end: float) -> str:
    first, last = line.iloc[0], line.iloc[-1]

    def value(row: pd.Series, usual: float | None = None) -> str:
        write = percent if row["analysis"] == "factors" else plus_minus
        when = "" if row["step"] == usual else f" at step {row['step']:,}"
        return write(row["value"], row["high"] - row["value"]) + when

    text = f"{label(first['analysis'], first['measure'])} goes from {value(first, start)} to "
    text += value(last, end)
    # An excursion counts if its interval clears those of both ends, by a point or more.
    ends = line.iloc[[0, -1]]
    beyond = pd.concat([line["low"] - ends["high"].max(), ends["low"].min() - line["high"]], axis=1)
    if (reach := beyond.fillna(0).max(axis=1)).max() >= 0.01:
        text += f", by way of {value(line.loc[reach.idxmax()])}"
    return text
