"""Which measure predicts performance, and which changes with depth?"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from repscope.errors import RepscopeError
from repscope.inference.comparable import bounds_note, mismatch_note
from repscope.inference.measured import Measured, Sources, count, holds_sources, measured
from repscope.inference.performance import DEPTH, layer_means, match
from repscope.results import stamp, table
from repscope.stats import correlation as stats
from repscope.stats.permutation import Draws, PermutationTest, holm, reach

TEST = "permutation test of Spearman's rho"
COMBINED = "combined"

type Performance = str | pd.Series | pd.DataFrame | Mapping[Any, float] | ArrayLike


def correlate(
    measures: Sources,
    performance: Performance,
    *,
    permutations: int = 10**5,
    seed: int = 0,
    only: Sequence[str] | None = None,
    checkpoints: bool = False,
) -> pd.DataFrame:
    """Correlate each measure, and their best linear combination, with performance or depth.

    Parameters
    ----------
    measures
        A table with a row for each network, named by its index or a ``model`` column, and a
        column for each measure. Or results of `tuning` and `population`, whose measures are
        averaged over each layer's units or references.
    performance
        One number for each network, or for each layer where there is one network: a Series, dict
        or one-column table, matched by name; a bare array, matched by order; the name of a column
        of `measures`; or ``"depth"``.
    permutations
        How many to draw. Where there are no more shuffles than this, the test is exact.
    seed
        Fixes the permutations.
    only
        The measures to test and combine. By default, all.
    checkpoints
        The networks are successive checkpoints of one run. They are not exchangeable, so they get
        a rho and no p-value. Those that `profile` stored are known as such.

    Returns
    -------
    pandas.DataFrame
        A row for each measure, and ``combined``. ``rho`` is Spearman's, ``pvalue`` is two-sided
        for a measure and one-sided for the combination, and ``holm`` corrects it for the whole
        table. The combination's ``rho`` is in-sample, and ``rho_cv`` is cross-validated.
        ``attrs["summary"]`` names the test and what was permuted. ``within_bounds`` and
        ``pvalue_as_found`` are as in `compare`.

    See Also
    --------
    correlation : The same as a result, which can be saved and drawn.
    """
    result = correlation(
        measures,
        performance,
        permutations=permutations,
        seed=seed,
        only=only,
        checkpoints=checkpoints,
    )
    frame = table(result).set_index("measure")
    frame.attrs = {name: result.attrs[name] for name in ("test", "permuted", "summary")}
    return frame


def correlation(
    measures: Sources,
    performance: Performance,
    *,
    permutations: int = 10**5,
    seed: int = 0,
    only: Sequence[str] | None = None,
    checkpoints: bool = False,
) -> xr.Dataset:
    """`correlate` as a result, which can be saved and drawn.

    Beside the table's columns it holds the points: each one's mean ``value`` (measure, point) and
    its ``target``. The value of ``combined`` is the fitted target.
    """
    draws = Draws(permutations, seed)
    found = _gather(measures)
    checkpoints = checkpoints or found.repeated_run() is not None
    means = layer_means(found)
    target = match(found, means, performance)
    column = performance if isinstance(performance, str) else None
    names = [name for name in found.choose(only) if name != column]
    if not names or COMBINED in names:
        raise RepscopeError(f"There must be a measure to correlate, and none called {COMBINED!r}.")
    own = (target, None if checkpoints else draws, column == DEPTH)
    points = _Points(found, means, *own)
    outcomes = {name: points.single(name) for name in names}
    usable = [name for name, outcome in outcomes.items() if not outcome.problem]
    if not usable:
        raise RepscopeError(f"{names[0]} cannot be correlated: {outcomes[names[0]].problem}.")
    outcomes[COMBINED] = points.combined(usable)

    as_found, (near, within) = [o.test.pvalue for o in outcomes.values()], found.closest(usable)
    if not near.values.equals(found.values):
        outcomes |= _Points(near, layer_means(near), *own).at_least(outcomes, usable, within)
    tests = [outcome.test for outcome in outcomes.values()]
    frame = pd.DataFrame(map(asdict, tests)).rename(columns={"statistic": "rho"})
    # The combination of one measure is that measure, and no second test to correct for.
    family = tests if len(usable) > 1 else tests[:-1]
    frame.insert(2, "holm", holm(frame["pvalue"]) if family is tests else frame["pvalue"])
    frame.insert(3, "rho_cv", [outcome.rho_cv for outcome in outcomes.values()])
    frame.insert(4, "n", [int(outcome.values.notna().sum()) for outcome in outcomes.values()])
    frame = frame.assign(within_bounds=[n in within for n in outcomes], pvalue_as_found=as_found)

    test, permuted = TEST, points.permuted()
    method = [
        f"Test: {test}, two-sided; one-sided for the combination, which is refitted each time.",
        f"Permuted: {permuted}. {'' if checkpoints else reach(family)}",
    ]
    if checkpoints:
        test, permuted = "none", "nothing"
        method = ["No test: successive checkpoints are not exchangeable."]
    summary = [
        f"{_subject(found, means)}, against {target.name}.",
        *method,
        *(f"Not tested: {name}, because {o.problem}." for name, o in outcomes.items() if o.problem),
        *([f"Left out, having no {target.name}: {target.isna().sum()}."] if target.hasnans else []),
        *bounds_note(within),
        *mismatch_note(found.labels),
    ]
    values = [outcome.values.reindex(means.index) for outcome in outcomes.values()]
    result = xr.Dataset(
        {name: ("measure", column.to_numpy()) for name, column in frame.items()}
        | {
            "value": (("measure", "point"), np.array(values)),
            "target": ("point", target.to_numpy()),
        },
        coords={
            "measure": np.array(list(outcomes), dtype=object),
            "point_network": ("point", means.index.get_level_values("network").to_numpy(object)),
            "point_layer": ("point", means.index.get_level_values("layer").to_numpy(object)),
        },
        attrs={"test": test, "permuted": permuted, "summary": "\n".join(summary)},
    )
    made = {
        "against": target.name,
        "permutations": permutations,
        "seed": seed,
        "checkpoints": checkpoints,
        "measures": names,
        "sources": found.record(),
        "target": [None if np.isnan(value) else value for value in target],
    }
    return stamp(result, "correlate", made)


def _gather(measures: Any) -> Measured:
    if isinstance(measures, pd.Series):
        measures = measures.to_frame(measures.name or "measure")
    if not holds_sources(measures):
        raise RepscopeError("The measures must be a DataFrame, a result or a list of results.")
    if isinstance(measures, pd.DataFrame):
        named = {*measures.columns, *measures.index.names} & {"model", "layer"}
        measures = measures if named else measures.assign(model=list(measures.index))
    return measured(measures)


def _subject(found: Measured, means: pd.DataFrame) -> str:
    networks = means.index.get_level_values("network").nunique()
    layers = count(len(means), "layer")
    if len(found.labels) == len(means):
        return count(networks, "network") if networks == len(means) else layers
    return f"Means of {found.census()}" + (f", at {layers}" if networks < len(means) else "")


class _Outcome(NamedTuple):
    values: pd.Series
    test: PermutationTest = PermutationTest()
    rho_cv: float = np.nan
    problem: str = ""


class _Points:
    """Layers' mean measures against a target, and the null that suits them."""

    def __init__(
        self,
        found: Measured,
        means: pd.DataFrame,
        target: pd.Series,
        draws: Draws | None,
        depth: bool,
    ) -> None:
        self.found, self.means, self.target, self.draws = found, means, target, draws
        networks = means.index.get_level_values("network").nunique()
        self.point = "network" if networks == len(means) else "layer"
        self.within = 1 < networks < len(means)
        self.dealt = depth and networks == 1 and len(found.labels) > len(means)

    def permuted(self) -> str:
        if self.dealt:
            kinds = "s and ".join(dict.fromkeys(self.found.kinds.values()))
            return f"{kinds}s, among the layers"
        among = "each network's layers" if self.within else f"the {self.point}s"
        return f"{self.target.name}, among {among}"

    def single(self, name: str) -> _Outcome:
        means, target, strata = self._complete([name])
        values = means[name]
        if problem := self._too_few(target, strata, measures=1):
            return _Outcome(values, problem=problem)
        if not _varies(values.to_numpy(), strata):
            return _Outcome(values, problem="it is constant")
        return _Outcome(
            values, self._test(means, target, strata, values.to_numpy(), combined=False)
        )

    def combined(self, names: list[str]) -> _Outcome:
        means, target, strata = self._complete(names)
        if problem := self._too_few(target, strata, len(names)):
            return _Outcome(pd.Series(np.nan, means.index), problem=problem)
        fitted = stats.combination(means.to_numpy().T, target, strata)
        return _Outcome(
            pd.Series(fitted, means.index),
            self._test(means, target, strata, fitted, combined=True),
            stats.cross_validated(means.to_numpy().T, target, strata),
        )

    def at_least(
        self, found: Mapping[str, _Outcome], names: list[str], flat: list[str]
    ) -> dict[str, _Outcome]:
        """Those outcomes, with no p-value below that of these points. The `flat` measures' is 1."""
        varying = [name for name in names if name not in flat]
        own = {name: self.single(name).test.pvalue for name in varying}
        own |= {COMBINED: self.combined(varying).test.pvalue} if varying else {}
        raised = {
            n: np.maximum(o.test.pvalue, np.nan_to_num(own.get(n, 1), nan=1))
            for n, o in found.items()
        }
        return {n: o._replace(test=replace(o.test, pvalue=raised[n])) for n, o in found.items()}

    def _complete(self, names: list[str]) -> tuple[pd.DataFrame, np.ndarray, stats.Strata]:
        """The points that have these measures and a target, and each network's rows among them."""
        means = layer_means(self.found.complete(names)) if self.dealt else self.means[names]
        means = means[self.target.notna()].dropna()
        strata = (
            list(means.groupby("network").indices.values())
            if self.within
            else [np.arange(len(means))]
        )
        return means, self.target[means.index].to_numpy(), strata

    def _too_few(self, target: np.ndarray, strata: stats.Strata, measures: int) -> str:
        # A fit with as many parameters as points is perfect for any target.
        if len(target) <= (parameters := measures + max(len(strata), 1)):
            return (
                f"{count(measures, 'measure')} would need at least {parameters + 1} "
                f"{self.point}s, not {len(target)}"
            )
        return "" if _varies(target, strata) else f"{self.target.name} is constant"

    def _test(
        self,
        means: pd.DataFrame,
        target: np.ndarray,
        strata: stats.Strata,
        predictor: np.ndarray,
        combined: bool,
    ) -> PermutationTest:
        if self.draws is None:
            return PermutationTest(float(stats.spearman(predictor, target, strata)))
        if self.dealt:
            return stats.deal_test(self._items(means), target, self.draws, combined=combined)
        measures = means.to_numpy().T if combined else predictor
        return stats.shuffle_test(measures, target, strata, self.draws)

    def _items(self, means: pd.DataFrame) -> list[list[np.ndarray]]:
        """For each kind of item, the (measure, item) values behind each of these means."""
        tables = []
        for kind in dict.fromkeys(self.found.kinds[name] for name in means):
            values = self.found.values[[name for name in means if self.found.kinds[name] == kind]]
            layers = values.dropna().groupby(self.found.labels["layer"])
            tables.append([layers.get_group(layer).to_numpy().T for _, layer in means.index])
        return tables


def _varies(values: np.ndarray, strata: stats.Strata) -> bool:
    return any(np.ptp(values[rows]) > 0 for rows in strata)
