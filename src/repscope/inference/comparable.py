"""Whether results were measured under the same conditions. Every measure depends on them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from repscope.errors import RepscopeError
from repscope.presentation.settings import OPTIONS

# What a difference in each setting means to `compare`. A summary tests nothing across either kind.
CONDITIONS = {name: option.comparison for name, option in OPTIONS.items() if option.comparison}
CONDITIONS |= {"algorithm": "refuse", "angles": "refuse", "smoothness": "note"}


def conditions(settings: Mapping[str, Any]) -> dict[str, str]:
    """A result's conditions but its energy, as text. One that it lacks is off."""

    def text(value: Any) -> str:
        if isinstance(value, dict | list):
            return " ".join(map(text, value.values() if isinstance(value, dict) else value))
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    return {name: text(settings.get(name) or "off") for name in CONDITIONS}


def same_energy(a: float, b: float) -> bool:
    """One that was copied from a printed table is still the same."""
    return math.isclose(a, b, rel_tol=1e-3)


def display_scale(model: Mapping[str, Any]) -> float:
    """From a model's record, the part of black to white that one input value spans."""
    if model.get("std") is not None:
        return float(np.mean(model["std"]))
    return 1 / float(np.mean(np.ptp(np.reshape(model.get("value_range") or (0, 1), (-1, 2)), 1)))


def alike_areas(a: float, b: float) -> bool:
    """Whether one energy gives two windows much the same contrast."""
    return not max(a / b, b / a) > 2


def same_networks(a: pd.DataFrame, b: pd.DataFrame) -> bool:
    """Whether two sets of `Measured.labels` are of the same networks: by weights, or by name."""
    known = a["fingerprint"].notna().all() and b["fingerprint"].notna().all()
    identity = "fingerprint" if known else "network"
    return set(a[identity]) == set(b[identity])


def differences(labels: pd.DataFrame, kind: str, *, energy: bool = False) -> dict[str, str]:
    """The conditions of one kind in which `Measured.labels` differ, each with two examples."""
    found = {}
    for _, same_items in labels.groupby("kind"):
        by_layer = same_items.groupby(["network", "layer"], sort=False)
        for name in (name for name in CONDITIONS if CONDITIONS[name] == kind):
            if len(distinct := by_layer[name].first().dropna().drop_duplicates()) > 1:
                found[name] = distinct
        # The median, as a unit at the image's edge may have a smaller window and less energy.
        energies = by_layer["energy"].median().dropna().sort_values()
        shown = energies * by_layer["display_scale"].first().reindex(energies.index)
        # Models that take other input values are alike at one energy, or at one on the display.
        is_same = (same_energy(x.min(skipna=False), x.max()) for x in (energies, shown))
        if energy and len(energies) and not any(is_same):
            found["energy"] = energies.iloc[[0, -1]].map("{:.4g}".format)
    return {
        name: "; ".join(f"{value} for {' '.join(key)}" for key, value in values.iloc[:2].items())
        for name, values in found.items()
    }


def check_comparable(a: pd.DataFrame, b: pd.DataFrame, allow_mismatch: bool) -> list[str]:
    """Refuse two sides that differ in more than the energy of the same networks' layers.

    Returns what a summary must say of any difference that was let through.
    """
    # The sides may share a model's name and layer, and must stay apart to be checked.
    both = pd.concat([a.assign(layer=a["layer"] + " in a"), b.assign(layer=b["layer"] + " in b")])
    across_depth = same_networks(a, b) and set(a["layer"]) != set(b["layer"])
    checks = () if allow_mismatch else ((a, True), (b, True), (both, not across_depth))
    for labels, energy in checks:
        for name, examples in differences(labels, "refuse", energy=energy).items():
            remedy = {
                "algorithm": "measure both with one version of repscope",
                **dict.fromkeys(("space", "energy"), "measure one like the other (like=, --like)"),
            }.get(name, "measure both alike")
            raise RepscopeError(
                f"These results differ in {name} ({examples}), on which the measures depend: "
                f"{remedy}, or allow it (allow_mismatch=True, --allow-mismatch)."
            )
    smallest, largest = both["window"].min(), both["window"].max()
    if same_networks(a, b) or alike_areas(smallest, largest):
        return mismatch_note(both)
    return [
        *mismatch_note(both),
        f"The windows hold {smallest:,.0f} to {largest:,.0f} pixels, so one energy is not one "
        "contrast.",
    ]


def mismatch_note(labels: pd.DataFrame) -> list[str]:
    """A line for a summary, if any condition differs."""
    named = [f"{name} ({e})" for name, e in differences(labels, "refuse", energy=True).items()]
    listed = " and in ".join([*named, *differences(labels, "note")])
    return (
        [f"The results differ in {listed}, which may itself move the measures."] if listed else []
    )


def bounds_note(names: list[str]) -> list[str]:
    """A line for a summary, if a longer search could undo what was found in some measures."""
    line = f"Within the bounds of the search, so not established: {', '.join(names)}."
    return [line] if names else []
