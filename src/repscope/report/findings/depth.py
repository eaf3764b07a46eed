"""How each measure of units and populations changes with depth."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from repscope.inference.by_depth import Stage, latest, stages_by_model
from repscope.inference.contrasts import NEGLIGIBLE, TESTED, depth_tests, is_powerless
from repscope.inference.measured import count
from repscope.models import twin_names
from repscope.report.findings.words import Finding, capital, interval, label, listing, p, place
from repscope.results.catalogue import MEASURED

_NO_CONTROL = " No twin was searched, and the architecture alone can do this."


def findings(results: Sequence[xr.Dataset]) -> Iterator[Finding]:
    """The first that is established stands for all, and the others are details."""
    listed = latest(results)
    searched = {analysis: stages_by_model(listed, analysis) for analysis in TESTED}
    found = list(_each_measure(searched, depth_tests(results)))
    is_sure = [each.table is not None and any(each.table["significant"]) for each in found]
    main = is_sure.index(True) if any(is_sure) else 0
    has_twin = any(twin_names.split(x)[1] is not None for own in searched.values() for x in own)
    for index, each in enumerate(found):
        text = each.text + _NO_CONTROL * (index == main and is_sure[index] and not has_twin)
        yield replace(each, text=text, is_detail=index != main)


def _each_measure(
    searched: dict[str, dict[str, list[Stage]]], tests: pd.DataFrame
) -> Iterator[Finding]:
    for analysis, found in searched.items():
        for measure in TESTED[analysis]:
            table = tests[(tests["analysis"] == analysis) & (tests["measure"] == measure)]
            name, sentences = label(analysis, measure), []
            for model, stages in found.items():
                usable = [stage for stage in stages if len(stage.values(measure))]
                linear = [place(stage.layer) for stage in usable if stage.is_linear]
                if others := [stage for stage in usable if not stage.is_linear]:
                    own = table[table["model"] == model].set_index("test")
                    aside = (
                        f"apart from {listing(linear)}, whose units are linear, " if linear else ""
                    )
                    trend = _trend(others, measure, own, len(tests))
                    sentences.append(f"In {model}, {aside}{name} {trend}")
                elif linear:
                    sentences.append(f"In {model}, the units of {listing(linear)} are linear.")
            if sentences:
                shown = table.drop(columns=["analysis", "measure"]) if len(table) else None
                meaning = MEASURED[analysis].measures[measure].meaning
                yield Finding(
                    capital(name),
                    " ".join([f"This is {meaning[0].lower()}{meaning[1:]}", *sentences]),
                    shown,
                )


def _trend(stages: Sequence[Stage], measure: str, tests: pd.DataFrame, family: int) -> str:
    """The rest of a sentence whose subject is the measure."""
    means = np.array([stage.values(measure).mean() for stage in stages])
    at = [f"{interval(*stage.mean(measure))} at {place(stage.layer)}" for stage in stages]
    if len(stages) == 1:
        return f"is {at[0]} ({count(len(stages[0].values(measure)), stages[0].item)})."
    at = [
        text + f" (one {stage.item})" * (len(stage.values(measure)) == 1)
        for text, stage in zip(at, stages, strict=True)
    ]
    if tests.empty:
        return f"is {at[0]} and {at[-1]}. Their searches differ in settings, so this is not tested."
    passed = tests[tests["significant"]]
    if "turn" in passed.index:
        turn = passed.loc["turn"]
        index = [stage.layer for stage in stages].index(turn["layer"])
        there, back = ("rises", "falls") if turn["difference"] > 0 else ("falls", "rises")
        return (
            f"{there} from {at[0]} to {at[index]}, then {back} to {at[-1]} ({p(turn['holm'])})."
            + _doubt(stages, measure, -turn["difference"])
        )
    change = means[-1] - means[0]
    if "trend" in passed.index and passed.loc["trend", "statistic"] * change > 0:
        verb, steps = "rises" if change > 0 else "falls", np.diff(means) * np.sign(change)
        text = f"{verb} with depth, from {at[0]} to {at[-1]} ({p(passed.loc['trend', 'holm'])})."
        if steps.min() < -max(0.1 * np.ptp(means), NEGLIGIBLE):
            dip = int(steps.argmin())
            text += f" The means do not do so at every stage: {at[dip]}, then {at[dip + 1]}."
        elif steps[0] > 0.75 * abs(change):
            text += f" Most of that comes at once: it is {at[1]}."
        return text + _doubt(stages, measure, change)
    if "last against first" in passed.index:
        ends = passed.loc["last against first"]
        way = "higher" if ends["difference"] > 0 else "lower"
        text = f"is {at[-1]}, {way} than {at[0]} ({p(ends['holm'])})."
        return text + _doubt(stages, measure, ends["difference"])
    span = " to ".join(at[index] for index in (means.argmin(), means.argmax()))
    if np.ptp(means) < NEGLIGIBLE:
        return f"is {at[0]}, and no other stage's mean is {NEGLIGIBLE} away."
    if "trend" in passed.index:
        return f"differs among the stages, from {span} ({p(passed.loc['trend', 'holm'])})."
    if is_powerless(tests, family):
        return (
            f"ranges from {span}, but there are too few {stages[0].item}s for any change to show."
        )
    if tests["within_bounds"].all():
        return f"ranges from {span}, but a longer search could undo that: the bounds overlap."
    return (
        f"ranges from {span}, but no change with depth is established ({p(tests['holm'].min())})."
    )


def _doubt(stages: Sequence[Stage], measure: str, change: float) -> str:
    """Say so where invertibility falls along with the inversions' match."""
    if measure == "invertibility" and change < 0:
        first, last = (stages[end].values("mismatch").mean() for end in (0, -1))
        if last > max(first, 0.1):
            return (
                f" Some of the fall may be the search's: inversions of {place(stages[-1].layer)} "
                f"miss their goal by {last:.0%} of the distance between unrelated images."
            )
    return ""
