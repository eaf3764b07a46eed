"""How the variance over scenes is shared among their factors, and what retrieval survives."""

from collections.abc import Iterator

import pandas as pd

from repscope.inference.estimates import NOTABLE, OVERLAP
from repscope.report.findings.learned import each_model
from repscope.report.findings.words import Finding, listing, percent, place

MOST_NAMED = 4


def findings(table: pd.DataFrame) -> Iterator[Finding]:
    """From a table of `estimates`."""
    sets = table[table["analysis"] == "factors"].groupby("stimuli", sort=False)
    for _, rows in sets:
        which = f" of {rows['design'].iloc[0]}" if len(sets) > 1 else ""
        yield from each_model(f"Scene factors{which}", rows, rows["kind"] == "share", _shares)
        yield from each_model(f"Retrieval{which}", rows, rows["kind"] == "retrieval", _retrieval)


def _at(rows: pd.DataFrame, end: int) -> pd.DataFrame:
    """Those of the first or the last layer, from the highest."""
    own = rows[rows["layer"] == rows["layer"].iloc[end]]
    return own.sort_values("value", ascending=False, kind="stable")


def _shares(model: str, rows: pd.DataFrame) -> list[str]:
    rows = rows[rows["kind"] == "share"]
    rows = rows[(rows["term"] != OVERLAP) | (rows["value"] >= NOTABLE["share"])]
    first, last = _at(rows, 0).iloc[0], _at(rows, -1).head(MOST_NAMED)
    about = "about " * bool((rows["low"] < rows["high"]).any())
    parts = [f"{x.term} {percent(x.value)}" for x in last.itertuples()]
    top = last.iloc[0]
    parts[0] = f"{top['term']} takes {about}{percent(top['value'])} of the variance"
    text = f"At {place(top['layer'])} of {model}, {listing(parts)}"
    if last["twin"].notna().all():
        text += f", against {listing(map(percent, last['twin']))} in its shuffled twin"
    if top["chance"] >= NOTABLE["share"]:
        text += f". Noise alone would give {top['term']} {percent(top['chance'])}"
    explained = (1 - rows.groupby("layer", sort=False)["residual"].first()).clip(0, 1)
    if len(explained) == 1:
        return [f"{text}."]
    opening = f"At {place(first['layer'])}, {first['term']} takes {percent(first['value'])}"
    if rows["term"].nunique() == 1 or explained.isna().any():
        return [f"{text}.", f"{opening}."]
    least, most = percent(explained.min()), percent(explained.max())
    span = f"from {least} at {place(explained.idxmin())} to {most} at {place(explained.idxmax())}"
    span = f"{most} at every layer" if least == most else span
    return [f"{text}.", f"{opening}, and the named factors explain {span}."]


def _retrieval(model: str, rows: pd.DataFrame) -> list[str]:
    last = _at(rows[rows["kind"] == "retrieval"], -1)[::-1]
    worst = last.iloc[0]
    controls = {"in its shuffled twin": "twin", "for the pixels": "pixels", "by chance": "chance"}
    known = [f"{percent(worst[x])} {text}" for text, x in controls.items() if pd.notna(worst[x])]
    others = [f"{percent(x.value)} for {x.term}" for x in last.iloc[1:MOST_NAMED].itertuples()]
    return [
        f"At {place(worst['layer'])} of {model}, the nearest image has the right identity "
        f"{percent(worst['value'])} of the time when {worst['term']} alone changes, against "
        f"{listing(known)}.",
        *([f"It is {listing(others)}."] if others else []),
    ]
