"""How models differ, in the units and populations that were searched."""

from collections.abc import Iterator

import pandas as pd

from repscope.inference.contrasts import ALL_STAGES, is_powerless
from repscope.inference.measured import count
from repscope.report.findings.words import (
    Finding,
    capital,
    label,
    listing,
    p,
    place,
    plus_minus,
)
from repscope.results.catalogue import MEASURED


def findings(tests: pd.DataFrame, is_alone: bool) -> Iterator[Finding]:
    """Details, unless one is established, or `is_alone` says that nothing else compares them."""
    for (a, b), table in tests.groupby(["a", "b"], sort=False):
        text, topic = _searched(str(a), str(b), table, len(tests)), f"{b} against {a}"
        is_detail = not (is_alone or any(table["significant"]))
        topic = topic if is_alone else f"Searches, {topic}"
        yield Finding(topic, text, table.drop(columns=["a", "b"]), is_detail)


def untestable(tests: pd.DataFrame) -> Iterator[str]:
    """A sentence, if no difference between the models' searches could have passed its test."""
    if len(tests) and is_powerless(tests, len(tests)):
        yield f"Too few {_items(tests)} were searched for any difference between models to show."


def _items(tests: pd.DataFrame) -> str:
    return listing(f"{MEASURED[analysis].item}s" for analysis in tests["analysis"].unique())


def _searched(a: str, b: str, table: pd.DataFrame, family: int) -> str:
    sentences, within, undecided, powerless = [], [], [], []
    for (analysis, measure), rows in table.groupby(["analysis", "measure"], sort=False):
        name = label(str(analysis), str(measure))
        if rows["significant"].any():
            sentences.append(_difference(name, a, b, rows))
        elif is_powerless(rows, family):
            powerless.append((name, rows))
        elif rows["within_bounds"].all():
            within.append(name)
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
        items = _items(rows)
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
