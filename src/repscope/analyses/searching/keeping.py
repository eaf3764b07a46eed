"""Which stimuli a result keeps, and whether they fit in memory."""

from collections.abc import Mapping

import psutil

from repscope.errors import RepscopeError, unknown

# The dimensions whose stimuli each choice keeps.
KEEP = {"all": ("rank", "angle", "sample"), "paths": ("rank", "angle"), "optimal": ()}


def kept_dimensions(
    keep: str, counts: Mapping[str, int], always: int, items: int, size: int
) -> tuple[str, ...]:
    """The dimensions to keep, given an item's stimuli along each and the values in one.

    A result that could not be held at the end is refused at the start.
    """
    if keep not in KEEP:
        raise unknown("choice of keep", keep, KEEP)
    if size < 2:
        raise RepscopeError("This field holds a single value, so no path can leave a stimulus.")
    stimuli = items * (always + sum(counts.get(dimension, 0) for dimension in KEEP[keep]))
    # Four bytes a value, and joining the chunks holds each one twice.
    needed, memory = 2 * 4 * stimuli * size, psutil.virtual_memory().total
    if needed > memory:
        raise RepscopeError(
            f"The stimuli would need {needed / 1e9:.0f} GB of memory, and this machine has "
            f'{memory / 1e9:.0f}. Keep fewer (keep="paths" or "optimal"), or measure fewer at once.'
        )
    return KEEP[keep]
