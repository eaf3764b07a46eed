"""Where a much longer search would put each measure, from what its searches' last runs changed."""

from collections.abc import Callable

import numpy as np

from repscope.results.catalogue import ANALYSES, ENDS
from repscope.search.found import Climbed, Found
from repscope.synthesis.base import Variables

LEAST = 0.002  # each way: what a search that has stopped gaining may still lack

Reading = Callable[[Climbed], Found]


def with_bounds(analysis: str, measured: Callable[[Reading], dict[str, np.ndarray]]) -> Variables:
    """Each measure and its bounds. `measured` takes every search as the `Reading` gives it."""
    ends, earlier = measured(lambda each: each.found), measured(lambda each: each.earlier)
    variables: Variables = {}
    for name, measure in ANALYSES[analysis].measures.items():
        variables[name], change = ((), ends[name]), np.abs(ends[name] - earlier[name])
        for end, times in zip(ENDS, measure.drift, strict=True):
            bound = ends[name] + times * change + np.copysign(LEAST, times)
            variables[f"{name}_{end}"] = ((), bound.clip(*measure.limits))
    return variables
