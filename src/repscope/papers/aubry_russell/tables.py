"""The measured shares, and the published ones."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from repscope import results
from repscope.papers.aubry_russell.experiments import PARTS

# Percent of the variance in CaffeNet's pool5, fc6 and fc7, by part and category.
PUBLISHED = {
    ("rectangles", ""): {
        "position": (49.8, 45.1, 33.9),
        "aspect": (9.5, 22.3, 37.0),
        "residual": (40.8, 32.6, 29.1),
    },
    ("squares", ""): {
        "foreground": (20.4, 18.7, 19.2),
        "background": (44.8, 42.6, 39.9),
        "residual": (34.8, 38.7, 40.8),
    },
    ("rotation", "car"): {
        "rotation": (36.0, 27.2, 26.8),
        "style": (19.7, 29.2, 32.3),
        "residual": (44.3, 43.6, 40.9),
    },
    ("eth80", ""): {
        "rotation": (35.4, 30.2, 29.5),
        "style": (21.6, 27.7, 30.5),
        "residual": (43.0, 42.0, 40.0),
    },
}
LAYERS = ("pool5", "fc6", "fc7")
_LABELS = ["model", "part", "category", "stimuli", "hash", "layer", "role", "term"]
_NUMBERS = ["depth", "share", "low", "high", "sampling_error", "dimension", "levels"]


def measured(stored: Iterable[xr.Dataset]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each layer and term of the study's results, in percent, and each result's size."""
    rows, sizes = [], []
    for result in stored:
        job = results.settings(result)["job"]
        design = job["design"]
        levels = {name: len(labels) for name, labels in design["factors"].items()}
        labels = {"model": job["model"]["name"], "part": job["part"], "stimuli": design["name"]}
        grid = " x ".join(f"{count} {name}" for name, count in levels.items())
        shown = result.attrs.get("images") or result.attrs["views"]
        sizes.append(labels | {"grid": grid, "cells": design["images"], "shown": int(shown)})
        if result.attrs["analysis"] != "factors":
            continue
        table = results.table(result).assign(
            **labels, category=job["category"], hash=design["hash"]
        )
        roles = {layer: role for role, layer in job["roles"].items()}
        table["role"] = [roles.get(layer, "") for layer in table["layer"]]
        table["levels"] = table["term"].map(levels)
        table["term"] = table["term"].replace({"view": "rotation"})  # the poster's word
        # Uncertainty comes from the sampled cells, or else from the choice of styles.
        interval = "share" if "share_low" in table else "style"
        for end in ("low", "high"):
            table[end] = 100 * table.get(f"{interval}_{end}", np.nan)
        # An interval is cut at 0 and at 100, so its longer side is the true margin.
        table["share"] *= 100
        margin = np.maximum(table["high"] - table["share"], table["share"] - table["low"])
        table["sampling_error"] = margin / 1.96 if interval == "share" else 0.0
        rows.append(table[_LABELS + _NUMBERS])
    shares = pd.concat(rows) if rows else pd.DataFrame(columns=_LABELS + _NUMBERS)
    return _ordered(shares, "category", "depth"), _ordered(pd.DataFrame(sizes), "stimuli")


def _ordered(table: pd.DataFrame, *then: str) -> pd.DataFrame:
    ranked = table.assign(rank=table["part"].map(PARTS.index))
    return ranked.sort_values(["model", "rank", *then], ignore_index=True).drop(columns="rank")


def select(shares: pd.DataFrame, part: str, category: str = "") -> pd.DataFrame:
    """The rows of one part: for one category, or for all that it has."""
    rows = shares[shares["part"] == part]
    return rows[rows["category"] == category] if category else rows


def against_published(shares: pd.DataFrame) -> pd.DataFrame:
    """Every published share beside each model's. One that was not measured is NaN."""
    lines = []
    for model in shares["model"].unique():
        for (part, category), terms in PUBLISHED.items():
            own = select(shares[shares["model"] == model], part, category)
            for index, role in enumerate(LAYERS):
                for term, values in terms.items():
                    rows = own[(own["role"] == role) & (own["term"] == term)]
                    # ETH-80 is a mean over categories, and their intervals are not the mean's.
                    ends = rows[["low", "high"]].iloc[: int(len(rows) == 1)].mean()
                    share = rows["share"].mean(skipna=False)
                    lines.append(
                        (
                            *(model, f"{category}s" if category else part, role, term),
                            *(values[index], share, *ends, share - values[index]),
                        )
                    )
    labels = ["model", "experiment", "layer", "term"]
    numbers = ["published", "measured", "low", "high", "difference"]
    return pd.DataFrame(lines, columns=labels + numbers).astype(dict.fromkeys(numbers, float))
