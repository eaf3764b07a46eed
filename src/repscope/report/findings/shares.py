"""How each factor's share of the variance changes with depth."""

from collections.abc import Iterator, Sequence

import pandas as pd
import xarray as xr

from repscope.inference.by_depth import latest
from repscope.inference.shares import (
    by_stimuli,
    factor_names,
    judged,
    share_difference,
    shares,
)
from repscope.report.findings.words import Finding, listing, percent, place
from repscope.results import settings

# A turn that is this small beside a share's whole range is not worth the words.
SLIGHT = 0.2


def findings(results: Sequence[xr.Dataset]) -> Iterator[Finding]:
    for group in by_stimuli(latest(results)):
        for result in group:
            model = result["model"].item()
            topic = f"Scene factors in {model}"
            if result["share"].isnull().all():
                yield Finding(topic, f"No layer measured varies with {result.attrs['design']}.")
                continue
            table = _changes(result)
            text = " ".join([_last_layer(result), *_trends(result, table), _stimuli(result)])
            yield Finding(topic, text, table if len(table) else None)
            if "retrieval" in result and result["retrieval"].notnull().any():
                yield Finding(f"Retrieval in {model}", _retrieval(result))


def share(row: pd.Series) -> str:
    """A row of `shares`, in words."""
    return percent(row["share"], row["high"] - row["share"])


def _last_layer(result: xr.Dataset) -> str:
    last = {name: shares(result, name).iloc[-1] for name in factor_names(result)}
    ranked = sorted(last, key=lambda name: -last[name]["share"])
    parts = [f"{name} {'takes ' * (name == ranked[0])}{share(last[name])}" for name in ranked]
    parts[0] += " of the variance"
    residual = shares(result, "residual").iloc[-1]
    return (
        f"At {place(residual.name)}, {listing(parts)}. No single factor explains the "
        f"{percent(1 - sum(row['share'] for row in last.values()))} that is left."
    )


def _changes(result: xr.Dataset) -> pd.DataFrame:
    """Every layer against the first and the last: all that a trend can be described by."""
    rows: list[dict[str, object]] = []
    for factor in factor_names(result):
        trend = shares(result, factor)
        last = len(trend) - 1
        pairs = [*((0, j) for j in range(1, last + 1)), *((i, last) for i in range(1, last))]
        rows += [
            {"factor": factor, "layer_a": trend.index[i], "layer_b": trend.index[j]}
            | share_difference(trend.iloc[i], trend.iloc[j])
            for i, j in pairs
        ]
    return judged(rows)


def _trends(result: xr.Dataset, table: pd.DataFrame) -> list[str]:
    if table.empty:
        return []
    sentences, steady = [], []
    for factor, rows in table.groupby("factor", sort=False):
        trend = shares(result, str(factor))
        at = {layer: f"{share(row)} at {place(layer)}" for layer, row in trend.iterrows()}
        first, last = trend.index[0], trend.index[-1]
        changes = rows.set_index(["layer_a", "layer_b"])
        change = changes["difference"] * changes["established"]
        # A turn is a layer that lies above both ends, or below both.
        turns = {
            layer: min(abs(change[first, layer]), abs(change[layer, last]))
            for layer in trend.index[1:-1]
            if change[first, layer] * change[layer, last] < 0
        }
        if max(turns.values(), default=0) > SLIGHT * (trend["share"].max() - trend["share"].min()):
            turn = max(turns, key=turns.__getitem__)
            there, back = ("rises", "falls") if change[first, turn] > 0 else ("falls", "rises")
            path = f"{there} from {at[first]} to {at[turn]}, then {back} to {at[last]}"
        elif change[first, last]:
            path = (
                f"{'rises' if change[first, last] > 0 else 'falls'} from {at[first]} to {at[last]}"
            )
            # Pooling a map into an output often does more than all the layers before.
            before = trend.index[-2]
            late = change[before, last] / change[first, last]
            if before != first and late > 2 / 3:
                path += f", mostly after {place(before)} ({percent(trend['share'][before])})"
        else:
            steady.append(str(factor))
            continue
        sentences.append(f"The share of {factor} {path}.")
    if steady:
        sentences.append(
            f"For {listing(steady)}, no change of a point or more from {place(first)} to "
            f"{place(last)} is established."
        )
    return sentences


def _retrieval(result: xr.Dataset) -> str:
    found = {name: shares(result, name, "retrieval") for name in factor_names(result)}
    last = {name: trend.iloc[-1] for name, trend in found.items() if len(trend)}
    ranked = sorted(last, key=lambda name: last[name]["share"])
    layer, parts = last[ranked[0]].name, [f"{share(last[name])} for {name}" for name in ranked]
    parts[0] = f"{share(last[ranked[0]])} of the time when {ranked[0]} alone changes"
    chance = float(result["retrieval_chance"].sel(layer=layer, term=ranked[0]))
    return (
        f"At {place(layer)}, the nearest image has the same {settings(result)['identity']} "
        f"{listing(parts)}. Chance is {percent(chance)}. A factor can have a large share and "
        "harm nothing, if it moves all of them alike."
    )


def _stimuli(result: xr.Dataset) -> str:
    images, design = result.attrs["images"], result.attrs["design"]
    if "share_low" in result:
        return f"These are estimates from {images:,} images of {design}, for these levels only."
    return f"These shares are exact for these {images:,} images of {design}, and for no others."
