"""A new model's first forward passes: does it run, and at which batch size?"""

import math
import re
from contextlib import nullcontext, suppress
from functools import partial

from torch import Tensor

from repscope.errors import RepscopeError, first_line
from repscope.models.devices import seeded
from repscope.models.graph.recorder import SELECTIONS
from repscope.models.graph.trace import BATCHES, Trace, trace
from repscope.models.inputs import InputMapping
from repscope.models.network import OUTPUT, Network, Tap

# Past this many input values, a wrong guess would cost more than the message that asks for it.
LARGEST_GUESS = 5_000_000


def first_pass(
    network: Network, mapping: InputMapping, name: str, size: int | None, is_seeded: bool
) -> Trace:
    """Record the forward pass. If it takes only one batch size, the network is left set to that."""
    network.layout, at = mapping.unframed, partial(_at, network, mapping, name, is_seeded)
    if size is not None and not (isinstance(size, int) and size > 0):
        raise RepscopeError(f"batch_size must be a whole number above 0, not {size!r}.")
    try:
        return at(size)
    except Exception as error:
        for guess in [] if size else _likely_sizes(error, mapping.shape):
            with suppress(Exception):
                found = at(guess)
                if guess == 1 or (OUTPUT, 1) not in found.unsteady:
                    return found
        if isinstance(error, RepscopeError):
            raise
        raise RepscopeError(
            f"{name} failed on a batch of inputs of shape {mapping.shape} "
            f"({first_line(error)}). Check input_shape. If it takes only one batch size, pass "
            "batch_size. For a NumPy function, pass gradients=False."
        ) from error


def _at(
    network: Network, mapping: InputMapping, name: str, is_seeded: bool, size: int | None
) -> Trace:
    network.batch_size, network.unfolded = size, {}
    probes = mapping.probes((size or min(BATCHES)) + 1).to(network.device)
    outputs: dict[Tap, Tensor] = {}
    # This pass also fills any cache that the trace should not see.
    with seeded(0, network.device) if is_seeded else nullcontext():
        network.run(probes[:-1], outputs.__setitem__, paths=())
    traced = trace(network, probes, mapping.frame[1] if mapping.has_time else 1, is_seeded)
    # A model that returns only labels, or a list of detections, still has layers.
    is_detector = any(node.name in SELECTIONS for node in traced.nodes)
    if not any(tap in traced.batch_axes for tap in (not is_detector and outputs) or traced.taps):
        raise RepscopeError(
            f"{name} must return floating-point responses with a row for each input."
        )
    return traced


def _likely_sizes(error: Exception, input_shape: tuple[int, ...]) -> list[int]:
    """Batch sizes to try after `error`: the first that it mentions, and the small ones."""
    last_line = str(error).strip().rpartition("\n")[2]
    mentioned = [int(n) for n in re.findall(r"(?<![\w.])\d+", last_line)[:3]]
    affordable = [n for n in mentioned if 0 < n * math.prod(input_shape) <= LARGEST_GUESS]
    return list(dict.fromkeys([*affordable, 1, 2, 3]))
