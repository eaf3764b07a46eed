"""How a run's measures change over its checkpoints."""

from collections.abc import Iterator, Sequence
from typing import TypeGuard

import pandas as pd
import xarray as xr

from repscope.inference.estimates import NOTABLE
from repscope.inference.training import COLUMNS, over_training
from repscope.report.findings.words import Finding, change, interval, label, place, score

# The words follow the first of these that was measured, and the tolerance that changed most.
LEADING = ("accuracy", "R2", "retrieval", "share")


def findings(results: Sequence[xr.Dataset]) -> Iterator[Finding]:
    """Checkpoints depend on each other, so their course is described, and not tested."""
    for run, table in over_training(results).groupby("run"):
        steps = table["step"].unique()
        lines = [own for _, own in table.groupby(["measure", "analysis", "layer"], sort=False)]
        if not (lines := [line for line in lines if len(line) > 1]):
            continue
        lead = _leading(lines)
        text = f"From step {steps[0]:,.12g} to step {steps[-1]:,.12g}, {_course(lead, steps)}."
        tolerances = [x for x in lines if x is not lead and x["kind"].iloc[0] == "tolerance"]
        if _is_clear(most := max(tolerances, key=_change, default=None)):
            text += f" Meanwhile {_course(most, steps)}."
        yield Finding(f"Training of {run}", text, table[COLUMNS].drop(columns="run"))


def _leading(lines: list[pd.DataFrame]) -> pd.DataFrame:
    """A score at the layer where it ends highest, or else what changes most in the last layer."""
    kinds = {line["kind"].iloc[0] for line in lines}
    kind = next((kind for kind in LEADING if kind in kinds), None)
    own = [line for line in lines if kind in (None, line["kind"].iloc[0])]
    if kind in ("accuracy", "R2"):
        own = [line for line in own if line["measure"].iloc[0] == own[0]["measure"].iloc[0]]
        return max(reversed(own), key=lambda line: line["value"].iloc[-1])
    return max(own, key=lambda line: (line["depth"].iloc[0], _change(line)))


def _change(line: pd.DataFrame) -> float:
    """How far apart the intervals of its ends are."""
    first, last = line.iloc[0], line.iloc[-1]
    return max(last["low"] - first["high"], first["low"] - last["high"], 0)


def _is_clear(line: pd.DataFrame | None) -> TypeGuard[pd.DataFrame]:
    if line is None or not _change(line) > 0:
        return False
    return abs(line["value"].iloc[-1] - line["value"].iloc[0]) >= NOTABLE.get(
        line["kind"].iloc[0], 0
    )


def _course(line: pd.DataFrame, steps: Sequence[float]) -> str:
    first, last = line.iloc[0], line.iloc[-1]

    def value(row: pd.Series, usual: float | None = None) -> str:
        text = score(row) if row["kind"] in NOTABLE else interval(*row[["value", "low", "high"]])
        return text + ("" if row["step"] == usual else f" at step {row['step']:,.12g}")

    name = label(first["analysis"], first["measure"])
    name = f"tolerance of {change(first['term'])}" if first["kind"] == "tolerance" else name
    text = f"{name} at {place(first['layer'])} goes from {value(first, steps[0])} to "
    text += value(last, steps[-1])
    # An excursion counts if its interval clears those of both ends, by a point or more.
    ends = line.iloc[[0, -1]]
    beyond = pd.concat([line["low"] - ends["high"].max(), ends["low"].min() - line["high"]], axis=1)
    if (reach := beyond.fillna(0).max(axis=1)).max() >= 0.01:
        return f"{text}, by way of {value(line.loc[reach.idxmax()])}"
    if not _is_clear(line):
        return f"{text}, which is no clear change"
    done = (line["value"] - first["value"]) / (last["value"] - first["value"])
    half, most = (line["step"][done >= share].iloc[0] for share in (0.5, 0.9))
    if len(line) == 2:
        return text
    if half == last["step"]:
        return f"{text}: over half of that comes after step {line['step'].iloc[-2]:,.12g}"
    if most in (half, last["step"]):
        share = "nine tenths" if half == most else "half"
        return f"{text}: {share} of that has come by step {half:,.12g}"
    return (
        f"{text}: half of that has come by step {half:,.12g}, and nine tenths by step {most:,.12g}"
    )
