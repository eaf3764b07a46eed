"""Lining up networks, or layers, with their performance or depth."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from repscope.errors import RepscopeError, unknown
from repscope.inference.measured import Measured, count, floats

DEPTH = "depth"


def layer_means(found: Measured) -> pd.DataFrame:
    """Each measure's mean for each (network, layer), in the order given."""

    # Means of equal numbers can differ in their last digit, and must still tie.
    return _by_layer(found.values, found).mean().map(lambda mean: float(f"{mean:.14g}"))


def _by_layer(values: pd.DataFrame | pd.Series, found: Measured) -> Any:
    return values.groupby([found.labels["network"], found.labels["layer"]], sort=False)


def match(found: Measured, means: pd.DataFrame, performance: Any) -> pd.Series:
    """The number for each row of `means`, in a Series named after what it is."""
    column = performance if isinstance(performance, str) else None
    if column == DEPTH and DEPTH not in means:
        return _depths(found)
    networks, layers = (means.index.get_level_values(level) for level in ("network", "layer"))
    if column != DEPTH and 1 < networks.nunique() < len(means):
        raise RepscopeError(
            f"There are several layers of {networks[networks.duplicated()][0]}: against "
            "performance, give one layer of each network, or the layers of one network."
        )
    if column is not None:
        if column not in means:
            raise unknown("column", column, dict.fromkeys([DEPTH, *means]))
        return means[column]
    kind, names = ("network", networks) if networks.is_unique else ("layer", layers)
    return _numbers(performance, names, kind).set_axis(means.index)


def _depths(found: Measured) -> pd.Series:
    depths = _by_layer(found.labels[DEPTH], found).first()
    if depths.hasnans:
        layer = " ".join(depths.index[depths.isna()][0]).strip()
        raise RepscopeError(f"The depth of {layer} is not known: give its table a depth column.")
    return depths


def _numbers(performance: Any, names: pd.Index, kind: str) -> pd.Series:
    if isinstance(performance, pd.DataFrame):
        performance = _only_column(performance, "model" if kind == "network" else "layer")
    elif isinstance(performance, Mapping):
        performance = pd.Series(performance)
    elif hasattr(performance, "to_series"):  # a DataArray has names too
        performance = performance.to_series()
    values = floats(performance, "The performance")
    if not isinstance(performance, pd.Series):
        if len(values) != len(names):
            raise RepscopeError(
                f"The performance has {count(len(values), 'value')} for {count(len(names), kind)}."
            )
        return pd.Series(values, name="performance")
    known = performance.index.map(str)
    if known.has_duplicates:
        raise RepscopeError(f"The performance of {known[known.duplicated()][0]!r} is given twice.")
    if len(missing := names.difference(known, sort=False)):
        raise unknown(f"performance for the {kind}", missing[0], known)
    title = performance.name if isinstance(performance.name, str) else "performance"
    return pd.Series(values, known, name=title)[names]


def _only_column(table: pd.DataFrame, key: str) -> pd.Series:
    numbers = (table.set_index(key) if key in table else table).select_dtypes("number")
    if numbers.shape[1] != 1:
        raise RepscopeError(
            f"The table of performance must have one column of numbers, not {numbers.shape[1]}."
        )
    return numbers.iloc[:, 0]
