"""The shares in several results of `factors`, and which differences between them are real."""

import json
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr, ndtri

from repscope.results import settings
from repscope.stats.permutation import STAR_LEVELS, holm

NOT_FACTORS = ("shared", "residual")
_SHOWING = (
    *("samples", "normalize", "preprocess", "identity", "position"),
    *("hold_out", "kinds", "algorithm"),
)


def stimuli_key(result: xr.Dataset) -> str:
    """What was shown, and how it was read. Numbers can be compared where this is the same."""
    made = settings(result)
    design = made.get("design") or made.get("recording") or {}
    showing = [design.get("hash") or design, *(made.get(name) or None for name in _SHOWING)]
    return json.dumps(showing, sort_keys=True)


def by_stimuli(results: Iterable[xr.Dataset]) -> list[list[xr.Dataset]]:
    """Results of `factors`, one a model, grouped where their shares can be compared.

    The largest group comes first.
    """
    groups: dict[str, dict[str, list[xr.Dataset]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        if result.attrs.get("analysis") == "factors":
            groups[stimuli_key(result)][str(result["model"].item())].append(result)
    joined = ([_joined(group[model]) for model in sorted(group)] for group in groups.values())
    return sorted(joined, key=len, reverse=True)


def _joined(results: list[xr.Dataset]) -> xr.Dataset:
    """The terms of all the layers that one model's results hold, in order of depth."""
    parts = [result.drop_dims(set(result.dims) - {"layer", "term"}) for result in results]
    whole = xr.concat(parts, "layer", "minimal", "minimal", "override", join="exact")
    return whole.drop_duplicates("layer").sortby("depth")


def factor_names(result: xr.Dataset) -> list[str]:
    return [term for term in result["term"].to_numpy().tolist() if term not in NOT_FACTORS]


def shares(result: xr.Dataset, term: str, variable: str = "share") -> pd.DataFrame:
    """A term's `share` in each layer that varies, with `depth`, and `low` and `high` if sampled.

    The shares of all of a design's images are exact, and their intervals have no width. The
    `variable` "retrieval" gives that instead, in the same columns.
    """
    own = result.sel(term=term)
    columns = {"depth": own["depth"], "share": own[variable]}
    columns |= {end: own.get(f"{variable}_{end}", own[variable]) for end in ("low", "high")}
    frame = pd.DataFrame({name: column.to_numpy() for name, column in columns.items()})
    return frame.set_axis(pd.Index(result["layer"].to_numpy(), name="layer")).dropna(subset="share")


def difference_of(a: pd.Series, b: pd.Series) -> dict[str, float]:
    """Two values with their `low` and `high`, and b minus a with its interval and p-value.

    Both come from the same images, so their errors are related. Adding the margins is safe
    however they are.
    """
    margin = sum(max(row["high"] - row["value"], row["value"] - row["low"]) for row in (a, b))
    difference = b["value"] - a["value"]
    return {
        "value_a": a["value"],
        "value_b": b["value"],
        "difference": difference,
        "margin": margin,
        "pvalue": 2 * ndtr(-abs(difference) * ndtri(0.975) / margin) if margin else np.nan,
    }


def judged(rows: list[dict[str, object]]) -> pd.DataFrame:
    """A table of those, each with the `least` difference that counts, and Holm's correction.

    An exact one needs no test.
    """
    table = pd.DataFrame(rows)
    if rows:
        table["holm"] = holm(table["pvalue"])
        is_sure = (table["margin"] == 0) | (table["holm"] < STAR_LEVELS[0])
        table["established"] = is_sure & (table["difference"].abs() >= table["least"])
    return table
