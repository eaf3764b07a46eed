"""Do two layers, models or groups of models differ?"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from repscope.errors import RepscopeError
from repscope.inference.comparable import bounds_note, check_comparable, same_networks
from repscope.inference.measured import (
    Measured,
    Sources,
    count,
    floats,
    holds_sources,
    measured,
)
from repscope.results import stamp
from repscope.stats.bounds import Outcome, bounded_test
from repscope.stats.permutation import Draws, holm, reach
from repscope.stats.two_sample import Sample

TEST = "permutation test of the Bhattacharyya distance"


def compare(
    a: ArrayLike | Sources,
    b: ArrayLike | Sources,
    *,
    groups: tuple[ArrayLike, ArrayLike] | None = None,
    paired: bool = False,
    permutations: int = 10**6,
    seed: int = 0,
    only: Sequence[str] | None = None,
    names: tuple[str, str] | None = None,
    allow_mismatch: bool = False,
) -> xr.Dataset:
    """Test whether two sets of values, or every measure of two sets of results, differ.

    The statistic is the Bhattacharyya distance between Gaussian fits, which grows with a
    difference in mean or in spread. Where a side holds several networks, whole networks are
    permuted, because the units of one network are not independent.

    Parameters
    ----------
    a, b
        Two 1-D arrays. Or, on each side, a result of `tuning` or `population`, a table, a list of
        these or a concatenation, with one layer of each network. NaN values are left out.
    groups
        For each side, the network of each value. Results know their networks; for them, one
        label for each model renames it. Labels are local to their side unless `paired`.
    paired
        Swap the sides within each network, matched by name. With one network a side, swap within
        each unit or reference, or within each position of two arrays.
    permutations
        How many to draw. Where there are no more than this, all are tried and the test is exact.
    seed
        Fixes the permutations.
    only
        The measures to test. By default, all that both sides have.
    names
        What to call the sides in the summary and in figures.
    allow_mismatch
        Compare results that differ in space, angles or energy. Without it, only two layers of the
        same networks may differ, and only in energy.

    Returns
    -------
    xarray.Dataset
        Scalars for arrays, and otherwise over measure. ``attrs["summary"]`` names the test and what
        was permuted.

        - ``statistic``, ``pvalue``, ``holm``: the distance, its p-value, and that corrected for all
          the measures.
        - ``smallest_pvalue``, ``permutations``, ``exact``: the least p that the test could reach,
          the arrangements tried, and whether those were all.
        - ``difference``, ``difference_low``, ``difference_high``: the mean of b minus that of a,
          with an uncorrected 95% interval from a jackknife over whatever is permuted.
        - ``standardised``: Cohen's d.
        - ``within_bounds``, ``pvalue_as_found``: whether the bounds of the searches overlap, which
          makes the p-value 1, and the p-value that ignores them.
        - ``mean_a``, ``sd_a``, ``n_a``, ``missing_a``, and the same for b. ``value`` has the values
          themselves.

    Notes
    -----
    Each variance is floored at a millionth of that of both sides together. For a constant side the
    floor sets the distance, so quote ``standardised``. The p-value stays valid. One network against
    several has no interval.

    A table is checked for its energy alone, and a concatenation keeps only its first part's
    settings. A list of results is checked in full.

    Examples
    --------
    >>> float(compare([1, 2, 3, 4], [11, 12, 13, 14]).pvalue) == 2 / 70
    True
    """
    draws = Draws(permutations, seed)
    arrays = not holds_sources(a)
    if holds_sources(b) == arrays:
        raise RepscopeError("Compare two arrays or two sets of results, not one of each.")
    if groups is not None and (not isinstance(groups, tuple | list) or len(groups) != 2):
        raise RepscopeError("groups must be a pair: the networks of a, and the networks of b.")
    sides = [
        (_from_array if arrays else _from_results)(data, labels, side)
        for side, data, labels in zip("ab", (a, b), groups or (None, None), strict=True)
    ]
    names = names or _names(sides)
    nested = groups is not None or any(side.labels["network"].nunique() > 1 for side in sides)
    if paired and arrays and not nested and len(sides[0].values) != len(sides[1].values):
        raise RepscopeError(
            f"Paired arrays must be equally long, but a has {count(len(sides[0].values), 'value')} "
            f"and b has {len(sides[1].values):,}."
        )
    notes = check_comparable(sides[0].labels, sides[1].labels, allow_mismatch)
    measures = _shared_measures(sides[0], sides[1], only=only)

    tests, rows, failures = [], {}, {}
    for name in measures:
        samples = _samples(sides, name, nested, paired)
        outcome = Outcome()
        if problem := _too_few(samples):
            failures[name] = problem
        else:
            room = np.array([side.room(name).mean() for side in sides])
            outcome = bounded_test(*samples, room, draws, paired=paired)
        tests.append(outcome.test)
        facts = outcome._asdict()
        rows[name] = asdict(facts.pop("test")) | asdict(facts.pop("difference")) | facts
        rows[name] |= _describe(sides, name, samples)
    if len(failures) == len(measures):
        raise RepscopeError(f"There is too little to compare: {failures[measures[0]]}.")
    table = pd.DataFrame.from_dict(rows, orient="index")
    table.insert(2, "holm", holm(table["pvalue"]))

    permuted = _permuted({sides[0].kinds[name] for name in measures}, nested, paired)
    summary = [
        *(
            f"{letter}: {side.census()}."
            if name == letter
            else f"{letter}: {name}, {side.census()}."
            for letter, name, side in zip("ab", names, sides, strict=True)
        ),
        f"Test: {TEST}. Differences are b minus a.",
        f"Permuted: {permuted}. {reach(tests)}",
        *(f"Not tested: {name}, because {problem}." for name, problem in failures.items()),
        *bounds_note(table.index[table["within_bounds"]].tolist()),
        *notes,
        *_caveats(sides, nested, paired),
    ]
    made = {
        "names": names,
        "paired": paired,
        "permutations": permutations,
        "seed": seed,
        "allow_mismatch": allow_mismatch,
        "measures": measures,
        "sources": [side.record() for side in sides],
    }
    result = _dataset(table, sides).assign_attrs(
        test=TEST, permuted=permuted, summary="\n".join(summary)
    )
    return stamp(result.isel(measure=0) if arrays else result, "compare", made)


def _from_array(data: Any, networks: Any, side: str) -> Measured:
    table = pd.DataFrame({"value": floats(data, side)})
    if networks is not None:
        table["model"] = _labels(networks, len(table), side, "value")
    if table.empty:
        raise RepscopeError(f"There is too little to compare: {side} is empty.")
    found = measured(table)
    return replace(found, labels=found.labels.assign(kind="value"), kinds={"value": "value"})


def _from_results(data: Any, networks: Any, side: str) -> Measured:
    found = measured(data)
    for (network, _), layers in found.labels.groupby(["network", "kind"])["layer"]:
        if layers.nunique() > 1:
            raise RepscopeError(
                f"Side {side} holds several layers of {network} ({', '.join(layers.unique())}): "
                "choose one (--layer)."
            )
    if networks is None:
        if (run := found.repeated_run()) is not None:
            raise RepscopeError(
                f"Side {side} holds several checkpoints of {run}, which are not independent "
                "networks: choose one (--model)."
            )
        return found
    codes, models = pd.factorize(found.labels["network"])
    renamed = _labels(networks, len(models), side, "model")[codes]
    return replace(found, labels=found.labels.assign(network=renamed))


def _labels(networks: ArrayLike, wanted: int, side: str, item: str) -> np.ndarray:
    labels = np.asarray(networks)
    if labels.shape != (wanted,) or pd.isna(labels).any():
        raise RepscopeError(
            f"groups must name a network for each of the {count(wanted, item)} of {side}, "
            f"but it has {count(int(pd.notna(labels).sum()), 'label')}."
        )
    return labels.astype(str)


def _shared_measures(a: Measured, b: Measured, *, only: Sequence[str] | None) -> list[str]:
    measures = b.choose(a.choose(only)) if only else [name for name in a.kinds if name in b.kinds]
    if not measures:
        raise RepscopeError("The two sides have no measure in common.")
    for name in measures:
        if {a.kinds[name], b.kinds[name]} == {"unit", "reference"}:
            raise RepscopeError(
                f"This would compare {a.kinds[name]}s with {b.kinds[name]}s: give results of the "
                "same analysis on both sides."
            )
    return measures


def _samples(
    sides: Sequence[Measured], measure: str, nested: bool, paired: bool
) -> tuple[Sample, Sample]:
    """A measure's usable values on each side, in the blocks that a permutation moves."""
    a, b = (
        side.values[measure].set_axis(side.labels["network" if nested else "item"])[
            side.rows(measure).to_numpy()
        ]
        for side in sides
    )
    if paired:
        if len(alone := a.index.symmetric_difference(b.index)):
            block = "network" if nested else sides[0].kinds[measure]
            raise RepscopeError(
                f"A paired test needs the same {block}s on both sides, but only one has "
                f"{block} {alone[0]}."
            )
        whole = a.dropna().index.intersection(b.dropna().index)
        a, b = a[a.index.isin(whole)], b[b.index.isin(whole)]
    first, second = (
        Sample(side.to_numpy(), pd.factorize(side.index, sort=True)[0])
        for side in (a.dropna(), b.dropna())
    )
    return first, second


def _too_few(samples: Sequence[Sample]) -> str | None:
    for side, sample in zip("ab", samples, strict=True):
        if len(sample.values) < 2:
            return f"{side} has {count(len(sample.values), 'usable value')}, and a spread needs 2"
    if not any(sample.blocks.any() for sample in samples):
        return "permuting whole networks needs more than one on a side"
    return None


def _describe(sides: Sequence[Measured], measure: str, samples: Sequence[Sample]) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for name, side, sample in zip("ab", sides, samples, strict=True):
        values = pd.Series(sample.values)
        facts |= {
            f"mean_{name}": values.mean(),
            f"sd_{name}": values.std(),
            f"n_{name}": len(values),
            f"missing_{name}": int(side.rows(measure).sum()) - len(values),
        }
    return facts


def _dataset(table: pd.DataFrame, sides: Sequence[Measured]) -> xr.Dataset:
    """The table, with the values behind it for figures."""
    values = pd.concat([side.values[table.index] for side in sides])
    networks = pd.concat([side.labels["network"] for side in sides])
    result = xr.Dataset(
        {name: ("measure", column.to_numpy()) for name, column in table.items()},
        coords={
            "measure": table.index.to_numpy(object),
            "side": ("sample", np.repeat(["a", "b"], [len(side.labels) for side in sides])),
            "network": ("sample", networks.to_numpy(object)),
        },
    )
    return result.assign(value=(("measure", "sample"), values.to_numpy().T))


def _names(sides: Sequence[Measured]) -> tuple[str, str]:
    def name(side: Measured) -> str:
        networks, layers = (side.labels[label].unique() for label in ("network", "layer"))
        model = networks[0] if len(networks) == 1 else count(len(networks), "network")
        return f"{model} {layers[0] if len(layers) == 1 else ''}".strip()

    a, b = map(name, sides)
    return (a, b) if a and b and a != b else ("a", "b")


def _permuted(kinds: set[str], nested: bool, paired: bool) -> str:
    if paired:
        return f"the sides, within each {'network' if nested else ' or '.join(sorted(kinds))}"
    return "whole networks" if nested else f"single {'s or '.join(sorted(kinds))}s"


def _caveats(sides: Sequence[Measured], nested: bool, paired: bool) -> list[str]:
    if any(side.labels["space"].isna().any() for side in sides):
        return []  # the labels of arrays and tables say nothing of weights
    same = same_networks(*(side.labels for side in sides))
    if same and nested and not paired:
        return ["Both sides hold the same networks, so a paired test would have more power."]
    if not same and not nested:
        return ["This says something of these two sets of weights, not of how they were trained."]
    return []
