"""How models differ, in their units, their populations and their shares of scene factors."""

from collections.abc import Iterator, Sequence

import pandas as pd
import xarray as xr

from repscope.inference.by_depth import latest, matched
from repscope.inference.contrasts import ALL_STAGES, model_pairs, model_tests
from repscope.inference.measured import count
from repscope.inference.shares import (
    by_stimuli,
    factor_names,
    judged,
    share_difference,
    shares,
)
from repscope.report.findings.words import (
    Finding,
    capital,
    label,
    listing,
    p,
    percent,
    place,
    plus_minus,
)
from repscope.results.catalogue import MEASURED
from repscope.stats.permutation import STAR_LEVELS


def findings(results: Sequence[xr.Dataset]) -> Iterator[Finding]:
    tests = model_tests(results)
    for (a, b), table in tests.groupby(["a", "b"], sort=False):
        text = _searched(str(a), str(b), table, len(tests))
        yield Finding(f"{b} against {a}", text, table.drop(columns=["a", "b"]))
    for group in by_stimuli(latest(results)):
        yield from _scenes({str(result["model"].item()): result for result in group})


def _searched(a: str, b: str, table: pd.DataFrame, family: int) -> str:
    sentences, within, undecided, powerless = [], [], [], []
    for (analysis, measure), rows in table.groupby(["analysis", "measure"], sort=False):
        name = label(str(analysis), str(measure))
        if rows["significant"].any():
            sentences.append(_difference(name, a, b, rows))
        elif rows["within_bounds"].all():
            within.append(name)
        elif rows["smallest_pvalue"].min() * family >= STAR_LEVELS[0]:
            powerless.append((name, rows))
        else:
            undecided.append(name)
    if within:
        sentences.append(f"Any difference in {listing(within)} is within the bounds of the search.")
    if undecided:
        names = listing(undecided)
        sentences.append(
            f"No difference is established in {names}, which does not make them equal."
        )
    if powerless:
        rows = pd.concat([rows for _, rows in powerless])
        items = listing(f"{MEASURED[analysis].item}s" for analysis in rows["analysis"].unique())
        sentences.append(
            f"There are too few {items} to test {listing(name for name, _ in powerless)}: the "
            f"smallest possible p is {rows['smallest_pvalue'].min():.2g}, before correction."
        )
    sentences.append("This speaks of these two sets of weights, not of how they were built.")
    return " ".join(sentences)


def _difference(name: str, a: str, b: str, rows: pd.DataFrame) -> str:
    stages = rows[rows["layer_a"] != ALL_STAGES]
    passed = stages[stages["significant"]]
    if passed.empty:
        whole = rows[rows["significant"]].iloc[0]
        return (
            f"{capital(name)} is {'higher' if whole['difference'] > 0 else 'lower'} in {b} than "
            f"in {a} over the {len(stages)} matched stages together ({whole['mean_b']:z.2f} "
            f"against {whole['mean_a']:z.2f}, {p(whole['holm'])}), though at no single one is that "
            "established."
        )
    sentences: list[str] = []
    for higher, side in passed.groupby(passed["difference"] > 0):
        most = side.loc[side["difference"].abs().idxmax()]
        gap = plus_minus(abs(most["difference"]), most["difference_high"] - most["difference"])
        way = f"is {'higher' if higher else 'lower'} in {b}"
        opening = f"It {way}" if sentences else f"{capital(name)} {way} than in {a}"
        sentences.append(
            f"{opening} at {len(side)} of {count(len(stages), 'matched stage')}, "
            f"{'most ' if len(side) > 1 else ''}at {_places(most)}: by {gap} "
            f"({most['mean_b']:z.2f} against {most['mean_a']:z.2f}, {p(most['holm'])})."
        )
    return " ".join(sentences)


def _places(row: pd.Series) -> str:
    """A pair of matched layers."""
    return " against ".join(dict.fromkeys(map(place, row[["layer_b", "layer_a"]])))


def _scenes(results: dict[str, xr.Dataset]) -> Iterator[Finding]:
    rows: list[dict[str, object]] = []
    for a, b in model_pairs(list(results)):
        for factor in factor_names(results[a]):
            first, second = shares(results[a], factor), shares(results[b], factor)
            for i, j in matched(first["depth"].tolist(), second["depth"].tolist()):
                names = {"a": a, "b": b, "factor": factor}
                layers = {"layer_a": first.index[i], "layer_b": second.index[j]}
                rows.append(names | layers | share_difference(first.iloc[i], second.iloc[j]))
    if not rows:
        return
    for (a, b), table in judged(rows).groupby(["a", "b"], sort=False):  # type: ignore[assignment]
        last = table.groupby("factor", sort=False).tail(1)
        passed = last[last["established"]].sort_values("difference", key=abs, ascending=False)
        text = f"In the last matched layers ({_places(last.iloc[0])}), "
        if len(passed):
            parts = (
                f"{'more' if row.difference > 0 else 'less'} to {row.factor} "
                f"({percent(row.share_b)} against {percent(row.share_a)})"
                for row in passed.itertuples()
            )
            text += f"the variance of {b} owes {listing(parts)} than that of {a}."
        else:
            text += f"no share is shown to differ between {b} and {a} by a point or more."
        earlier = table[table["established"]].drop(last.index, errors="ignore")
        if len(earlier):
            most = earlier.loc[earlier["difference"].abs().idxmax()]
            text += (
                f" Before that, they differ most in {most['factor']}: {percent(most['share_b'])} "
                f"against {percent(most['share_a'])}, at {_places(most)}."
            )
        if table["pvalue"].notna().any() and table["established"].any():
            text += " Each of these passes a corrected test for the sampling of the images."
        topic = f"Scene factors, {b} against {a}"
        yield Finding(topic, text, table.drop(columns=["a", "b"]))
