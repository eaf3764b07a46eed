"""The paper's tests on the stored results, and its numbers beside ours."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from repscope.analyses.compare import compare
from repscope.analyses.correlate import correlation
from repscope.papers.tsai_cox import published
from repscope.results.catalogue import ANALYSES

FAMILIES = ("shallow", "deep")
PERMUTATIONS = 10**6
# A turned optimum counts as below the selective path if it is by more than this.
MARGIN = 0.005
# The measure of a network that each analysis gives.
GIVES = {
    "faces": ["accuracy"],
    "tuning": ["explanation_power"],
    "population": list(ANALYSES["population"].measures),
}

Units = Mapping[str, Mapping[Any, xr.Dataset]]  # each family's results of `tuning`


class Row(NamedTuple):
    quantity: str
    published: float
    measured: float
    published_sd: float = np.nan
    measured_sd: float = np.nan
    pvalue: float = np.nan


def network_table(results: Iterable[xr.Dataset]) -> pd.DataFrame:
    """Each network's family, its accuracy in percent, and the means of its seven measures."""
    rows: dict[str, dict[str, float]] = defaultdict(dict)
    for result in results:
        for name in GIVES[result.attrs["analysis"]]:
            values = result[name].where(result.get("status", "ok") == "ok").data.ravel()
            rows[result["model"].item()][name] = pd.Series(values).mean()
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
    table = table.reindex(columns=["accuracy", *published.CORRELATIONS])
    return table.assign(accuracy=100 * table["accuracy"], family=table.index.str.split(":").str[1])


def tests(units: Units, networks: pd.DataFrame, seed: int) -> dict[str, xr.Dataset]:
    """Shallow against deep, by unit measures and by accuracy; deep measures against accuracy."""
    options: dict[str, Any] = {"permutations": PERMUTATIONS, "seed": seed}
    shallow, deep = (list(units[family].values()) for family in FAMILIES)
    # The families differ in energy, as their fields do. With no biases, no measure depends on it.
    found = {
        "units": compare(
            shallow, deep, only=list(published.DISTANCES), names=FAMILIES, allow_mismatch=True,
            **options,
        )
    }  # fmt: skip
    scored = networks.dropna(subset="accuracy")
    a, b = (scored[scored["family"] == family] for family in FAMILIES)
    if min(len(a), len(b)) >= 2:
        found["accuracy"] = compare(
            a[["accuracy"]].reset_index(), b[["accuracy"]].reset_index(), names=FAMILIES, **options
        )
    if b["accuracy"].nunique() >= 3:
        found["measures"] = correlation(b.drop(columns="family"), "accuracy", **options)
    return found


def summary(
    units: Units,
    networks: pd.DataFrame,
    tests: Mapping[str, xr.Dataset],
    rotations: list[xr.Dataset],
) -> xr.Dataset:
    """The table of published and measured values, and the numbers behind figures 2 and 4."""
    turned = xr.concat(rotations, "unit").drop_vars("unit").rename(unit="shallow_unit")
    rows = [*_unit_rows(tests["units"], turned)]
    if "accuracy" in tests:
        rows += _accuracy_rows(tests["accuracy"], networks)
    if "measures" in tests:
        rows += _correlation_rows(tests["measures"])
    parts = [
        pd.DataFrame(rows).set_index("quantity").astype(float).to_xarray(),
        networks.rename_axis("network").to_xarray(),
        turned.rename({name: f"turned_{name}" for name in turned}),
    ]
    for family, results in units.items():
        for name in ("invariance_curve", "selectivity_curve", "random_curve"):
            curves = [r[name].where(r["status"] == "ok").data for r in results.values()]
            variable = ((f"{family}_unit", "angle"), np.concatenate(curves))
            angles = next(iter(results.values()))["angle"].data
            parts.append(xr.Dataset({f"{family}_{name}": variable}, {"angle": angles}))
    return xr.merge(parts, compat="override", join="exact")


def _means(test: xr.Dataset, name: str, label: str, scale: float = 1) -> Iterator[Row]:
    for side, family in zip("ab", FAMILIES, strict=True):
        mean, spread = published.MEANS[name][family]
        ours = (scale * float(test[f"{kind}_{side}"].sel(measure=name)) for kind in ("mean", "sd"))
        yield Row(f"{label}, {family}", mean, next(ours), spread, next(ours))


def _rank(values: xr.DataArray, name: str) -> float:
    """1 if that measure's value is the largest in size."""
    return abs(values.to_series()).rank(ascending=False)[name]


def _unit_rows(test: xr.Dataset, turned: xr.Dataset) -> Iterator[Row]:
    for name in published.DISTANCES:
        scale = published.SELECTIVITY_SCALE if name == "selectivity" else 1
        yield from _means(test, name, name if scale == 1 else f"{name} x {scale}", scale)
    for name, distance in published.DISTANCES.items():
        own = test.sel(measure=name)
        yield Row(
            f"Bhattacharyya distance, {name}", distance, own["statistic"].item(),
            pvalue=own["pvalue"].item(),
        )  # fmt: skip
    for name in published.DISTANCES:
        (low, low_sd), (high, high_sd) = (published.MEANS[name][family] for family in FAMILIES)
        theirs = (high - low) / np.sqrt((low_sd**2 + high_sd**2) / 2)
        ours = test["standardised"].sel(measure=name).item()
        yield Row(f"standardised difference, {name}", theirs, ours)
    yield Row("rank of selectivity's distance", 1, _rank(test["statistic"], "selectivity"))
    yield Row("rank of selectivity's difference", 1, _rank(test["standardised"], "selectivity"))
    below = (turned["response"] < turned["path"] - MARGIN).sum().item()
    yield Row("turned optima below the selective path", 0, below)
    yield Row("turned optima tried", np.nan, turned["path"].count().item())


def _accuracy_rows(test: xr.Dataset, networks: pd.DataFrame) -> Iterator[Row]:
    yield from _means(test, "accuracy", "accuracy in %")
    best = networks.loc[networks["family"] == "deep", "accuracy"].max()
    yield Row("accuracy in %, best deep", published.BEST_ACCURACY, best)


def _correlation_rows(test: xr.Dataset) -> Iterator[Row]:
    for name, rho in (published.CORRELATIONS | {"combined": published.COMBINED}).items():
        own = test.sel(measure=name)
        label = f"rho, {name.replace('_', ' ')}"
        yield Row(label, rho, own["rho"].item(), pvalue=own["pvalue"].item())
    combined = test.sel(measure="combined")
    yield Row("rho, combined and cross-validated", np.nan, combined["rho_cv"].item())
    yield Row("rho squared, combined", published.EXPLAINED, combined["rho"].item() ** 2)
    single = test["rho"].drop_sel(measure="combined")
    yield Row("rank of invertibility's rho", 1, _rank(single, "invertibility"))
