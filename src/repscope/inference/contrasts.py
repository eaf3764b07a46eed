"""The tests of a profile: does a measure change with depth, and do two models differ in it?

Each takes the stages' means as close together as the bounds of their searches allow.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from repscope.inference.by_depth import Stage, latest, matched, stages_by_model
from repscope.inference.comparable import alike_areas
from repscope.results.catalogue import MEASURED
from repscope.stats.association import association_test
from repscope.stats.bounds import closest
from repscope.stats.permutation import STAR_LEVELS, Draws, PermutationTest, holm
from repscope.stats.two_sample import Sample, mean_difference

TESTED = {name: analysis.tested for name, analysis in MEASURED.items()}
DRAWS = Draws(19_999)
# Linear units differ by 0.0001, in the rounding of their searches, and a test would find that.
NEGLIGIBLE = 0.005
# With more models than this, each is compared with the first alone.
MOST_PAIRED = 4
ALL_STAGES = "all stages"

_OUTCOME = (
    *("statistic", "difference", "difference_low", "difference_high"),
    *("pvalue", "holm", "smallest_pvalue", "permuted", "within_bounds", "significant"),
)


def depth_tests(results: Iterable[xr.Dataset]) -> pd.DataFrame:
    """For each model and measure: the trend, the last stage against the first, and a turn.

    The ``trend`` is the rank correlation of single units or references with depth. A ``turn`` is a
    stage between that lies above both ends, or below both. A linear stage has its values by
    construction, and is left out.
    """
    listed, rows = latest(results), []
    for analysis, measures in TESTED.items():
        for model, stages in stages_by_model(listed, analysis).items():
            if len({stage.conditions for stage in stages}) > 1:
                continue
            for measure in measures:
                names = {"analysis": analysis, "model": model, "measure": measure}
                rows += [names | row for row in _across_depth(stages, measure)]
    return _table(rows, ("analysis", "model", "measure", "test", "layer"))


def _across_depth(stages: Sequence[Stage], measure: str) -> Iterator[dict[str, Any]]:
    stages = [stage for stage in stages if len(stage.values(measure)) and not stage.is_linear]
    if len(stages) < 2:
        return
    paired = _share_references(stages)
    ends = _difference(stages[0], stages[-1], measure, paired)
    yield {"test": "last against first", "layer": stages[-1].layer} | ends
    if len(stages) < 3:
        return
    values, within = _closest(stages, measure)
    pooled, means = pd.concat(values), np.array([stage.values(measure).mean() for stage in stages])
    depths = pd.Series(np.repeat([stage.depth for stage in stages], list(map(len, values))))
    trend = association_test(pooled.rank(), depths.rank(), DRAWS, pooled.index if paired else None)
    extent = {"extent": np.ptp([part.mean() for part in values]), "within_bounds": within}
    yield (
        {"test": "trend", "layer": ALL_STAGES}
        | asdict(trend)
        | extent
        | {"permuted": ends["permuted"]}
    )

    # A turn must differ from both ends, and it was picked from all the stages between.
    beyond = np.maximum(means - means[[0, -1]].max(), means[[0, -1]].min() - means)
    turn, between = 1 + int(beyond[1:-1].argmax()), len(stages) - 2
    sides = [_difference(stages[end], stages[turn], measure, paired) for end in (0, -1)]
    row = min(sides, key=lambda side: side["extent"])
    for name in ("pvalue", "smallest_pvalue"):
        row[name] = min(between * max(side[name] for side in sides), 1.0)
    if beyond[turn] <= 0:
        row["pvalue"] = 1.0
    yield {"test": "turn", "layer": stages[turn].layer} | row


def model_tests(results: Iterable[xr.Dataset]) -> pd.DataFrame:
    """For each pair of models and each measure: every matched stage, and all of them together."""
    listed, rows = latest(results), []
    for analysis, measures in TESTED.items():
        found = stages_by_model(listed, analysis)
        for a, b in model_pairs(list(found)):
            pairs = matched_stages(found[a], found[b])
            # A linear stage has its values by construction, and would differ from any other.
            pairs = [(x, y) for x, y in pairs if not (x.is_linear or y.is_linear)] or pairs
            for measure in measures:
                names = {"analysis": analysis, "a": a, "b": b, "measure": measure}
                rows += [names | row for row in _across_models(pairs, measure)]
    labels = ("analysis", "a", "b", "measure", "layer_a", "layer_b", "depth", "mean_a", "mean_b")
    return _table(rows, (*labels, "n_a", "n_b"))


def is_powerless(tests: pd.DataFrame, family: int) -> bool:
    """Whether none of these could have passed, among a family of so many."""
    return tests["smallest_pvalue"].min() * family >= STAR_LEVELS[0]


def model_pairs(names: Sequence[str]) -> list[tuple[str, str]]:
    pairs = list(combinations(names, 2))
    return pairs if len(names) <= MOST_PAIRED else pairs[: len(names) - 1]


def matched_stages(a: Sequence[Stage], b: Sequence[Stage]) -> list[tuple[Stage, Stage]]:
    """Pair two models' stages by relative depth, among those measured under equal conditions."""
    allowed = np.array([[x.is_like(y) for y in b] for x in a])
    return [(a[i], b[j]) for i, j in matched([s.depth for s in a], [s.depth for s in b], allowed)]


def alike_windows(a: Stage, b: Stage) -> bool:
    return alike_areas(math.prod(a.window), math.prod(b.window))


def _across_models(pairs: Sequence[tuple[Stage, Stage]], measure: str) -> Iterator[dict[str, Any]]:
    tested, near = [], []
    for a, b in pairs:
        first, second = a.values(measure), b.values(measure)
        # A reference fills its window, and complexity is relative to the window's spectrum.
        needs_window = a.item == "reference" or measure == "complexity"
        if first.empty or second.empty or (needs_window and not alike_windows(a, b)):
            continue
        tested.append((first, second))
        near.append(_closest([a, b], measure))
        place = {"layer_a": a.layer, "layer_b": b.layer, "depth": (a.depth + b.depth) / 2}
        yield place | _difference(a, b, measure, _share_references([a, b]))
    # A reference comes back at every stage, so only units give independent stages.
    if len(tested) > 1 and pairs[0][0].item == "unit":
        sides = [side for both, _ in near for side in both]
        numbers = np.repeat(range(len(sides)), list(map(len, sides)))
        test = association_test(pd.concat(sides), numbers % 2, DRAWS, numbers // 2)
        # The weights that the test gives the stages, which are equal if the counts are.
        weights = [1 / (1 / len(first) + 1 / len(second)) for first, second in tested]
        means = np.average([[side.mean() for side in both] for both in tested], 0, weights)
        yield asdict(test) | {
            "layer_a": ALL_STAGES,
            "layer_b": ALL_STAGES,
            "mean_a": means[0],
            "mean_b": means[1],
            "n_a": sum(map(len, sides[::2])),
            "n_b": sum(map(len, sides[1::2])),
            "difference": means[1] - means[0],
            "extent": abs(np.average([y.mean() - x.mean() for (x, y), _ in near], 0, weights)),
            "within_bounds": all(within for _, within in near),
            "permuted": "units, within each stage",
        }


def _share_references(stages: Sequence[Stage]) -> bool:
    return stages[0].references is not None and len({s.references for s in stages}) == 1


def _closest(stages: Sequence[Stage], measure: str) -> tuple[list[pd.Series], bool]:
    """Their values, with the means as close as the bounds allow, and whether those then meet."""
    values, ends = [s.values(measure) for s in stages], [s.bounds(measure) for s in stages]
    shifts, meet = closest([part.mean() for part in values], *np.transpose(ends))
    return [part + shift for part, shift in zip(values, shifts, strict=True)], meet


def _difference(first: Stage, second: Stage, measure: str, paired: bool) -> dict[str, Any]:
    """The mean of the second minus that of the first, with its interval and test."""
    (x, y), within = _closest([first, second], measure)
    paired = paired and x.index.isin(y.index).any()
    if paired:
        x, y = x.align(y, join="inner")
    both, sides = pd.concat([x, y]), np.repeat([0, 1], [len(x), len(y)])
    test = association_test(both, sides, DRAWS, both.index if paired else None)
    a, b = first.values(measure)[x.index], second.values(measure)[y.index]
    samples = (Sample(side.to_numpy(), np.arange(len(side))) for side in (a, b))
    difference = mean_difference(*samples, paired=paired)
    return (asdict(replace(test, statistic=difference.difference)) | asdict(difference)) | {
        "mean_a": a.mean(),
        "mean_b": b.mean(),
        "n_a": len(a),
        "n_b": len(b),
        "extent": abs(y.mean() - x.mean()),
        "within_bounds": within,
        "permuted": "within each reference" if paired else f"single {a.index.name}s",
    }


def _table(rows: list[dict[str, Any]], labels: Sequence[str]) -> pd.DataFrame:
    """The tests with Holm's correction over all of them."""
    columns = dict.fromkeys([*labels, *asdict(PermutationTest()), *_OUTCOME, "extent"])
    table = pd.DataFrame(rows, columns=list(columns))
    table["pvalue"] = table["pvalue"].mask(table["within_bounds"].astype(bool), 1.0)
    table["holm"] = holm(table["pvalue"])
    table["significant"] = (table["holm"] < STAR_LEVELS[0]) & (table["extent"] >= NEGLIGIBLE)
    return table[[*labels, *_OUTCOME]]
