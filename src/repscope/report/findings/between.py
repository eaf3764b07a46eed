"""How models differ in what forward passes show, and which of their layers are alike."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import pandas as pd
import xarray as xr

from repscope.inference.by_depth import matched
from repscope.inference.contrasts import model_pairs
from repscope.inference.estimates import NOTABLE, best_of_both
from repscope.inference.shares import difference_of, judged
from repscope.report.findings.words import Finding, change, listing, place, score
from repscope.results import settings

MOST_NAMED = 2
UNMATCHED = 2 / 3  # of the highest CKA
SCORES = ("accuracy", "R2", "retrieval")


def differences(table: pd.DataFrame) -> Iterator[Finding]:
    """From a table of `estimates`. Pairs that clearly differ come first."""
    models = dict(iter(table.groupby("model")))
    pairs = model_pairs(list(map(str, models)))
    tested = [(a, b, judged(list(_rows(models[a], models[b])))) for a, b in pairs]
    tested = [(a, b, tests) for a, b, tests in tested if len(tests)]
    for a, b, tests in sorted(tested, key=lambda each: not each[2]["established"].any()):
        text = " ".join(filter(None, (_decoding(a, b, tests), _largest(a, b, tests))))
        yield Finding(f"{b} against {a}", text, tests.drop(columns=["kind", "term", "least"]))


def _rows(a: pd.DataFrame, b: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Each model's best layer for a score, and matched layers for all else."""

    def by_measure(rows: pd.DataFrame) -> dict[Any, pd.DataFrame]:
        is_score = rows["kind"].isin(SCORES)
        best = [best_of_both(own) for _, own in rows[is_score].groupby("analysis")]
        return dict(
            iter(pd.concat([*best, rows[~is_score]]).groupby(["stimuli", "measure"], sort=False))
        )

    first, second = by_measure(a), by_measure(b)
    for key in (key for key in first if key in second):
        for i, j in matched(first[key]["depth"].tolist(), second[key]["depth"].tolist()):
            x, y = first[key].iloc[i], second[key].iloc[j]
            names = dict(x[["measure", "kind", "term"]]) | {
                "layer_a": x["layer"],
                "layer_b": y["layer"],
            }
            yield names | difference_of(x, y) | {"least": NOTABLE[x["kind"]]}


def _values(row: Any) -> str:
    return f"{score(row, row.value_b)} against {score(row, row.value_a)}"


def _decoding(a: str, b: str, tests: pd.DataFrame) -> str:
    for row in tests[tests["kind"].isin(("accuracy", "R2"))].head(1).itertuples():
        way = "better" if row.difference > 0 else "worse"  # type: ignore[operator]
        verb = f"is read {way}" if row.established else "is not shown to be read better or worse"
        return f"At their best layers, {row.term} {verb} from {b} than from {a} ({_values(row)})."
    return ""


def _largest(a: str, b: str, tests: pd.DataFrame) -> str:
    others = tests[~tests["kind"].isin(("accuracy", "R2"))]
    # A share says nothing of how good a layer is, so it speaks only where nothing else can.
    if (tests["kind"] != "share").any():
        others = others[others["kind"] != "share"]
    # An early difference may be gone by the end, so the last layers speak if they can.
    last = others.drop_duplicates("measure", keep="last")
    # The first layers speak last: one may be linear, and unlike all that follow it.
    choices = (last, others[others.duplicated("measure")], others)
    passed = next((x for x in choices if x["established"].any()), last).query("established")
    passed = passed.sort_values("difference", key=abs, ascending=False)
    parts = []
    for row in passed.drop_duplicates("measure").head(MOST_NAMED).itertuples():
        name = f"tolerance of {change(row.term)}" if row.kind == "tolerance" else row.measure
        places = " against ".join(dict.fromkeys(map(place, (row.layer_b, row.layer_a))))
        way = "higher" if row.difference > 0 else "lower"  # type: ignore[operator]
        parts.append(f"a {way} {name} ({_values(row)}, at {places})")
    if parts:
        end = place(last["layer_b"].iloc[-1])
        where = "" if last["established"].any() else f", though not clearly at {end}"
        return f"Beside {a}, {b} has {listing(parts)}{where}."
    kinds = " or ".join(others["kind"].unique())
    return f"No {kinds} clearly sets {b} apart from {a}." if kinds else ""


def similarities(results: Sequence[xr.Dataset]) -> Iterator[Finding]:
    compared = [r for r in results if r.attrs.get("analysis") == "similarity" and "cka" in r]
    twins = {
        (r["model_a"].item(), r["twin_of"].item()): r for r in compared if "twin_of" in r.coords
    }
    for result in (r for r in compared if "twin_of" not in r.coords):
        a, b = result["model_a"].item(), result["model_b"].item()
        table = pd.DataFrame({"cka": result["cka"].to_series()}).dropna()
        if settings(result)["a"] == settings(result)["b"] or table.empty:
            yield from _largest_step(a, table["cka"])
            continue
        if (a, b) in twins:
            table["twin"] = twins[a, b]["cka"].to_series()
        a, b = (f"the first {a}", f"the second {b}") if a == b else (a, b)
        control = f" with the shuffled twin of {b}" * ("twin" in table)

        def said(layers: Any, table: pd.DataFrame = table) -> str:
            row = table.loc[layers]
            return f"{row['cka']:z.2f}" + (f", against {row['twin']:z.2f}" if "twin" in row else "")

        most, last = table["cka"].idxmax(), table.index[-1]
        text = (
            f"The most alike are {place(most[0])} of {a} and {place(most[1])} of {b}: "  # type: ignore[index]
            f"their CKA is {said(most)}{control}."
        )
        text += f" Between their last layers it is {said(last)}." * (last != most)
        text += _unmatched(table["cka"], (a, b))
        yield Finding(f"Layers of {a} and {b}", text, table.reset_index())


def _unmatched(cka: pd.Series, models: tuple[str, str]) -> str:
    """The layer with the poorest partner in the other model, if that is far below the best pair."""
    partners = pd.concat([cka.groupby(level=side).max() for side in (0, 1)], keys=(0, 1))
    if partners.min() > UNMATCHED * cka.max():
        return ""
    side, layer = partners.index[partners.argmin()]
    return (
        f" Nothing in {models[1 - side]} is much like {place(layer)} of {models[side]}: at best "
        f"{partners.min():z.2f}."
    )


def _largest_step(model: str, cka: pd.Series) -> Iterator[Finding]:
    steps = cka[cka.index.isin(list(pairwise(cka.index.unique(0))))]
    if len(steps):
        before, after = map(place, steps.index[steps.argmin()])
        text = (
            f"The responses change most from {before} to {after}, whose CKA is {steps.min():z.2f}."
        )
        yield Finding(f"Layers of {model}", text, steps.reset_index())
