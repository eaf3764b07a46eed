"""Whether results were measured under the same conditions. Every measure depends on them."""

import pandas as pd

from repscope.errors import RepscopeError

ENERGY_TOLERANCE = 1e-3  # relative: an energy copied from a printed table is still the same
ALIKE = 2.0  # windows are, up to this ratio of their areas


def same_networks(a: pd.DataFrame, b: pd.DataFrame) -> bool:
    """Whether two sets of `Measured.labels` are of the same networks: by weights, or by name."""
    known = a["fingerprint"].notna().all() and b["fingerprint"].notna().all()
    identity = "fingerprint" if known else "network"
    return set(a[identity]) == set(b[identity])


def mismatch(labels: pd.DataFrame, *, energy: bool = True) -> str | None:
    """Say how `Measured.labels` differ in space, angles or energy, if they do."""
    for _, same_kind in labels.groupby("kind"):
        by_layer = same_kind.groupby(["network", "layer"], sort=False)
        for name, found in by_layer[["space", "angles"]].first().items():
            if len(distinct := found.dropna().drop_duplicates()) > 1:
                return _contrast(str(name), distinct)
        # The median, as a unit at the image's edge may have a smaller window and less energy.
        energies = by_layer["energy"].median()
        if energy and energies.max() > energies.min() * (1 + ENERGY_TOLERANCE):
            extremes = energies[[energies.idxmin(), energies.idxmax()]]
            return _contrast("energy", extremes.map("{:.4g}".format))
    return None


def _contrast(name: str, found: pd.Series) -> str:
    first, second = (f"{value} for {' '.join(key)}" for key, value in found.iloc[:2].items())
    return f"{name} ({first}; {second})"


def check_comparable(a: pd.DataFrame, b: pd.DataFrame, allow_mismatch: bool) -> list[str]:
    """Refuse two sides that differ in more than the energy of the same networks' layers.

    Returns what a summary must say of any difference that was let through.
    """
    # The sides may share a model's name and layer, and must stay apart to be checked.
    both = pd.concat([a.assign(layer=a["layer"] + " in a"), b.assign(layer=b["layer"] + " in b")])
    across_depth = same_networks(a, b) and set(a["layer"]) != set(b["layer"])
    problem = mismatch(a) or mismatch(b) or mismatch(both, energy=not across_depth)
    if problem and not allow_mismatch:
        raise RepscopeError(
            f"These results differ in {problem}, on which the measures depend: measure one like "
            "the other (like=, --like), or allow it (allow_mismatch=True, --allow-mismatch)."
        )
    smallest, largest = both["window"].min(), both["window"].max()
    if same_networks(a, b) or not largest > ALIKE * smallest:
        return mismatch_note(both)
    return [
        *mismatch_note(both),
        f"The windows hold {smallest:,.0f} to {largest:,.0f} pixels, so one energy is not one "
        "contrast.",
    ]


def mismatch_note(labels: pd.DataFrame) -> list[str]:
    """A line for a summary, if the conditions or the searches' effort differ."""
    efforts = labels.groupby("kind")["effort"].nunique().max()
    problem = " and in ".join(filter(None, [mismatch(labels), "effort" if efforts > 1 else ""]))
    return (
        [f"The results differ in {problem}, which may itself move the measures."] if problem else []
    )
