"""What a result stores about its model, by which stored work is known to be that model's."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from repscope.models import devices, plain, shuffling
from repscope.models.fingerprint import captured, fingerprint, signature
from repscope.models.graph.fields import is_noisy
from repscope.models.graph.nodes import ancestors
from repscope.models.graph.trace import DRIFTING
from repscope.models.network import OUTPUT, Tap

if TYPE_CHECKING:
    from repscope.models.model import Model


@devices.measuring()
def repeatable(model: Model, taps: list[Tap]) -> list[Tap]:
    """Those that are the same in each pass, or would be with the same seed."""
    ends = {tap for tap in taps if tap[0].partition(".")[0] == OUTPUT} or {taps[-1]}

    def respond(frames: Tensor) -> Tensor:
        found = plain.read(model, model.as_batch(frames), ends)
        return torch.cat([each.flatten() for each in found.values()])

    taps = [] if is_noisy(model, respond) else taps
    return [tap for tap in taps if model.trace.unsteady.get(tap) != DRIFTING]


def network_hash(model: Model, taps: list[Tap]) -> str:
    """Of the weights, and of the operations that lead to the `repeatable` taps or else the code."""
    code = captured(model.network.function) if model.network.takes_numpy or not taps else ""
    nodes = [] if code else ancestors(model.trace.taps[tap] for tap in taps)
    return fingerprint(model.network.module, nodes, code)


@devices.measuring()
def network_signature(model: Model, taps: list[Tap]) -> list[float]:
    """Of the responses to fixed inputs, at those `repeatable` taps that have no noise."""
    steady = {*{model.trace.taps[x]: x for x in taps if x not in model.trace.noisy}.values()}
    probes = model.as_batch(model.mapping.probes(2))
    return signature(plain.read(model, probes, steady).values() if steady else ())["about"]


def record(model: Model) -> dict[str, Any]:
    module, options = model.network.module, model.arguments()[1]
    sides = {
        name: value.tolist() if hasattr(value, "tolist") else repr(value)
        for name, value in model.network.inputs.items()
    }
    names = {"name": model.name, "fingerprint": model.fingerprint, "signature": model.signature}
    found = names | model.mapping.record() | {"inputs": sides, "gradients": model.gradients}
    axes = {name: int(axis) for name, axis in options["channel_axes"].items()}
    # The fingerprint misses these two. As None, their absence also counts against reuse.
    unhashed = {"unit_ids": options["unit_ids"] or None, "channel_axes": axes or None}
    repeats = {"repeats": model.repeats if model.trace.noisy else None}
    rare = {
        "switched_off": shuffling.switched_off(module) if module is not None else 0,
        "readouts": {name: source for name, (source, _) in options["readouts"].items()},
    }
    return found | unhashed | repeats | {name: value for name, value in rare.items() if value}
