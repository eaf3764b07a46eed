"""What forward passes measured, as one table, with each number beside its controls."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from repscope.inference.by_depth import run_of, step_of
from repscope.inference.shares import stimuli_key
from repscope.results.catalogue import ESTIMATES
from repscope.results.tables import tolerance_columns

ENDS = ("", "_low", "_high")
VALUES, OF_TWIN = ["value", "low", "high"], ["twin", "twin_low", "twin_high"]
COLUMNS = [
    *("model", "run", "step", "analysis", "stimuli", "design", "kind", "term", "layer", "depth"),
    *(*VALUES, *OF_TWIN, "pixels", "chance", "residual", "held_out", "twin_of"),
]
NOTABLE = {kind: each.notable for kind, each in ESTIMATES.items()}
OVERLAP = "the factors' overlap"  # the share that no one factor can be given


def estimates(results: Iterable[xr.Dataset]) -> pd.DataFrame:
    """A row for each model, layer and `measure` of survey, decode and factors, in order of depth.

    A measure is a `kind` and a `term`, such as the tolerance of a shift. Rows with the same
    `stimuli` can be compared. `low` and `high` are a 95% interval, and equal for an exact share.
    """
    makers = {"survey": _tolerances, "decode": _scores, "factors": _shares}
    rows = [
        _about(result) | row
        for result in results
        if result.attrs.get("analysis") in makers
        for row in makers[result.attrs["analysis"]](result)
    ]
    numbers = dict.fromkeys(["depth", *VALUES, *OF_TWIN, "pixels", "chance", "residual"], float)
    table = pd.DataFrame(rows, columns=COLUMNS).astype(numbers).dropna(subset="value")
    key = ["analysis", "stimuli", "kind", "term", "layer"]
    table = table.drop_duplicates(["model", *key])
    twins = table.dropna(subset="twin_of").drop_duplicates(["twin_of", *key])
    own = table[table["twin_of"].isna()].set_index(["model", *key])
    twins = twins.set_index(["twin_of", *key])[VALUES].set_axis(OF_TWIN, axis=1)
    own[OF_TWIN] = own[OF_TWIN].fillna(twins.reindex(own.index)) if len(twins) else own[OF_TWIN]
    own = own.drop(columns="twin_of").reset_index()
    own["measure"] = [f"{ESTIMATES[x.kind].label} {x.term}" for x in own.itertuples()]
    return own.sort_values("depth", kind="stable", ignore_index=True)


def beyond_twin(rows: pd.DataFrame) -> pd.Series:
    """Each value less the twin's, or 0 unless their intervals are apart and that is notable."""
    gap = rows["value"] - rows["twin"]
    apart = (rows["low"] > rows["twin_high"]) | (rows["high"] < rows["twin_low"])
    return gap.where(apart & (gap.abs() >= rows["kind"].map(NOTABLE).astype(float)), 0)


def best_of_both(rows: pd.DataFrame) -> pd.DataFrame:
    """For each term that was decoded, the model's best layer beside the twin's own best layer."""
    best = []
    for _, own in rows.groupby(["stimuli", "term"], sort=False):
        row = own.loc[own["value"][::-1].idxmax()].copy()
        if own["twin"].notna().any():
            row[OF_TWIN] = own.loc[own["twin"].idxmax(), OF_TWIN]
        best.append(row)
    # Categories first, as they say most.
    table = pd.DataFrame(best, columns=rows.columns)
    return table.sort_values("kind", key=lambda kind: kind != "accuracy", kind="stable")


def _about(result: xr.Dataset) -> dict[str, Any]:
    return {
        "model": str(result["model"].item()),
        "run": run_of(result),
        "step": step_of(result),
        "analysis": result.attrs["analysis"],
        "stimuli": stimuli_key(result),
        "design": result.attrs["design"],
        "twin_of": result["twin_of"].item() if "twin_of" in result.coords else None,
    }


def _layers(result: xr.Dataset) -> Iterator[tuple[xr.Dataset, dict[str, Any]]]:
    for index in range(result.sizes.get("layer", 1)):
        own = result.isel(layer=index, missing_dims="ignore")
        yield own, {"layer": own["layer"].item(), "depth": float(own["depth"])}


def _tolerances(result: xr.Dataset) -> Iterator[dict[str, Any]]:
    """The median unit's."""
    names = [f"median_tolerance{end}" for end in ENDS]
    for own, place in _layers(result[[*names, "amount"]]) if names[0] in result else ():
        ends = pd.concat([tolerance_columns(own, name) for name in names]).set_axis(VALUES)
        for term, values in ends.to_dict().items():
            yield place | {"kind": "tolerance", "term": term} | values


def _by_term(result: xr.Dataset, columns: dict[str, str]) -> Iterator[dict[str, Any]]:
    """A row for each layer and term, with those of the named variables that the result has."""
    held = {name: column for name, column in columns.items() if name in result}
    table = result[list(held)].reset_coords().reset_coords(drop=True)[[*held, "depth"]]
    yield from table.to_dataframe().reset_index().rename(columns=held).to_dict("records")


def _scores(result: xr.Dataset) -> Iterator[dict[str, Any]]:
    columns = {f"accuracy{end}": x for end, x in zip(ENDS, VALUES, strict=True)}
    columns |= {f"accuracy_shuffled{end}": x for end, x in zip(ENDS, OF_TWIN, strict=True)}
    columns |= {"accuracy_pixels": "pixels", "chance": "chance", "held_out": "held_out"}
    for row in _by_term(result, columns | {"kind": "kind"}):
        yield row | {"kind": "accuracy" if row["kind"] == "category" else "R2"}


def _shares(result: xr.Dataset) -> Iterator[dict[str, Any]]:
    if "chance" not in result and "signal_share" in result:
        signal = result["signal_share"] * result["reliability"]
        result = result.assign(chance=result["share"] - signal)
    for kind in (kind for kind in ("share", "retrieval") if kind in result):
        columns = {f"{kind}{end}": x for end, x in zip(ENDS, VALUES, strict=True)}
        columns |= {f"{kind}_pixels": "pixels", f"{kind}_shuffled": "twin"}
        columns["chance" if kind == "share" else "retrieval_chance"] = "chance"
        rows = list(_by_term(result, columns))
        residuals = {row["layer"]: row["value"] for row in rows if row["term"] == "residual"}
        for row in (row for row in rows if row["term"] != "residual"):
            twin = dict.fromkeys(OF_TWIN, row.get("twin", np.nan))
            ends = {end: np.clip(row.get(end, row["value"]), 0, 1) for end in VALUES}
            term = OVERLAP if row["term"] == "shared" else row["term"]
            about = {"kind": kind, "term": term, "residual": residuals.get(row["layer"])}
            yield row | twin | ends | about
