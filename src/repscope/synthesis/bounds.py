"""Where a much longer search would put each measure, from what its searches' last runs changed."""

import math
from collections.abc import Mapping

import numpy as np

from repscope.results.catalogue import ANALYSES, ENDS
from repscope.search.ascent import LONGER
from repscope.search.effort import EFFORTS
from repscope.search.problem import LARGE
from repscope.synthesis.base import Batch, Variables


def with_bounds(batch: Batch, measured: Mapping[str, np.ndarray]) -> Variables:
    """Each measure and its bounds, from its values (item, 2) at the searches' two `stages`."""
    variables: Variables = {}
    # Shorter runs leave more to come for what they have changed.
    wider = max(math.sqrt(EFFORTS["standard"].steps / batch.work.settings.effort.steps), 1)
    wider *= LONGER if batch.presentation.space.size > LARGE else 1
    for name, measure in ANALYSES[batch.work.analysis].measures.items():
        values, earlier = measured[name].T
        variables[name] = ((), values.copy())
        for end, times in zip(ENDS, measure.drift, strict=True):
            bound = (
                values + wider * times * np.abs(values - earlier) + np.sign(times) * measure.slack
            )
            variables[f"{name}_{end}"] = ((), bound.clip(*measure.limits))
    return variables
