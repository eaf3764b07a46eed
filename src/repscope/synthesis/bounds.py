"""Where a much longer search would put each measure, from what its searches' last runs changed."""

from collections.abc import Mapping

import numpy as np

from repscope.results.catalogue import ANALYSES, ENDS
from repscope.synthesis.base import Variables

LEAST = 0.002  # each way: what a search that has stopped gaining may still lack


def with_bounds(analysis: str, measured: Mapping[str, np.ndarray]) -> Variables:
    """Each measure and its bounds, from its values (item, 2) at the searches' two `stages`."""
    variables: Variables = {}
    for name, measure in ANALYSES[analysis].measures.items():
        values, earlier = measured[name].T
        variables[name] = ((), values.copy())
        for end, times in zip(ENDS, measure.drift, strict=True):
            bound = values + times * np.abs(values - earlier) + np.copysign(LEAST, times)
            variables[f"{name}_{end}"] = ((), bound.clip(*measure.limits))
    return variables
