"""A network's hash and signature, by which stored work is known to be that network's."""

import torch
from torch import Tensor

from repscope.models import devices, plain
from repscope.models.fingerprint import captured, fingerprint, signature
from repscope.models.graph.fields import is_noisy
from repscope.models.graph.nodes import ancestors
from repscope.models.graph.trace import DRIFTING
from repscope.models.network import OUTPUT, Tap
from repscope.models.plain import Traced


@devices.measuring()
def repeatable(model: Traced, taps: list[Tap]) -> list[Tap]:
    """Those that a seed would make the same in each pass. A noisy black box has none."""
    ends = {tap for tap in taps if tap[0].partition(".")[0] == OUTPUT} or {taps[-1]}

    def respond(frames: Tensor) -> Tensor:
        found = plain.read(model, model.as_batch(frames), ends)
        return torch.cat([each.flatten() for each in found.values()])

    taps = [] if is_noisy(model, respond) else taps
    return [tap for tap in taps if model.trace.unsteady.get(tap) != DRIFTING]


def network_hash(model: Traced, taps: list[Tap]) -> str:
    """Of the weights, and of the operations that lead to the `repeatable` taps.

    Where the signature is blind to some layers, or the operations are unknown, the code counts too.
    """
    is_known = bool(taps) and not model.network.takes_numpy
    code = "" if is_known and not model.trace.noisy else captured(model.network.function)
    nodes = ancestors(model.trace.taps[tap] for tap in taps) if is_known else []
    return fingerprint(model.network.module, nodes, code)


@devices.measuring()
def network_signature(model: Traced, taps: list[Tap]) -> list[float]:
    """Of the responses to fixed inputs, at those `repeatable` taps that have no noise."""
    steady = {*{model.trace.taps[x]: x for x in taps if x not in model.trace.noisy}.values()}
    probes = model.as_batch(model.mapping.probes(2))
    return signature(plain.read(model, probes, steady).values() if steady else ())["about"]
