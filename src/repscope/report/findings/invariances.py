"""What units are invariant to: how much of their invariant sets each transformation explains."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from repscope.inference.by_depth import Stage, latest, stages_by_model
from repscope.report.findings.words import Finding, listing, percent, place
from repscope.stats.association import mean_and_margin

# A transformation is named only where it surely explains this much more than chance.
NOTABLE = 0.02
MOST_NAMED = 3


def findings(results: Sequence[xr.Dataset]) -> Iterator[Finding]:
    sentences, rows = [], []
    for model, stages in stages_by_model(latest(results), "tuning").items():
        if usable := [stage for stage in stages if len(stage.values("unexplained"))]:
            described = [_stage(stage) for stage in usable]
            rows += [{"model": model} | row for row, _ in described]
            sentences.append(_trend(model, described))
    if sentences:
        lead = "A unit's invariant directions are the changes of its optimum that it minds least."
        text = " ".join([lead, *sentences])
        yield Finding("What units are invariant to", text, pd.DataFrame(rows), is_detail=True)


def _stage(stage: Stage) -> tuple[dict[str, Any], list[str]]:
    """A stage's mean shares, and the transformations that stand out, in words."""
    together = 1 - stage.values("unexplained")
    chance = stage.values("explained_chance").mean()
    explained = stage.result["explained"].sel(unit=together.index)
    each = pd.DataFrame(explained.to_pandas()).dropna(axis=1, how="all")
    estimates = {name: mean_and_margin(each[name].dropna().to_numpy()) for name in each}
    ranked = sorted(estimates.items(), key=lambda item: -item[1][0])
    named = [
        f"{name} {percent(share, margin)}"
        for name, (share, margin) in ranked
        # One unit has no margin, and is described as it is.
        if share - (margin if len(each) > 1 else 0) > chance + NOTABLE
    ]
    share, margin = mean_and_margin(together.to_numpy())
    row = {"layer": stage.layer, "units": len(together), **each.mean()}
    return row | {"together": share, "margin": margin, "chance": chance}, named[:MOST_NAMED]


def _trend(model: str, stages: list[tuple[dict[str, Any], list[str]]]) -> str:
    def total(row: dict[str, Any]) -> str:
        return f"{percent(row['together'], row['margin'])} at {place(row['layer'])}"

    (most, _), (last, _) = max(stages, key=lambda s: s[0]["together"] - s[0]["chance"]), stages[-1]
    text = (
        f"In {model}, the named transformations together explain {total(most)}, against "
        f"{percent(most['chance'])} of random directions"
    )
    text += "." if last is most else f", and {total(last)}."
    if named := [f"at {place(row['layer'])}, {listing(names)}" for row, names in stages if names]:
        # A long list of layers is for the table.
        few = named if len(named) < 4 else [*named[:2], named[-1]]
        text += f" Singly, and overlapping: {'; '.join(few)}."
    else:
        text += f" No single one is shown to explain {NOTABLE:.0%} more than it would by chance."
    if last["together"] + last["margin"] < 0.5:
        text += f" Most of what the units of {place(last['layer'])} tolerate is none of these."
    return text
