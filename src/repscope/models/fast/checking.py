"""A program is used only once it has matched the plain module."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor

from repscope.errors import first_line
from repscope.models.fast.program import Program
from repscope.models.inputs import InputMapping

# Of the probes, in the order tried. Sparse units fire only for strong ones, or of one sign.
GAINS = (1, -8, 8, -64, 64, -512, 512)

log = logging.getLogger(__name__)


class Probed(NamedTuple):
    inputs: Tensor
    results: Sequence[Tensor]


def probed(
    plain: Callable[[Tensor], Sequence[Tensor]], mapping: InputMapping, count: int
) -> Probed | None:
    """Probes for which no plain result is all zeros, which a wrong program could give too."""
    for gain in GAINS:
        inputs = mapping.probes(count, gain)
        results = plain(inputs)
        if all(result.nan_to_num(0, 0, 0).any() for result in results):
            return Probed(inputs, results)
    log.info("No probe drives the layer, so a fast path cannot be checked, and is not used.")
    return None


def verified(build: Callable[[], Program], matches: Callable[[Program], bool]) -> Program | None:
    """A program, if it can be built and matches. Whatever stops that, the module still works."""
    try:
        if matches(program := build()):
            return program
        log.info("A fast path in %s differs from the module, and is not used.", program.precision)
    except Exception as error:
        log.warning("A fast path failed, so a slower one is used (%s).", first_line(error))
        log.debug("Its traceback:", exc_info=True)
    return None
