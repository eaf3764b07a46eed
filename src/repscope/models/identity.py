"""A model's hash, signature and record, by which stored work is known to be that model's."""

from typing import Any

import torch
from torch import Tensor

from repscope.models import devices, plain, shuffling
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


def record(model: Traced, hashes: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Those hashes, and what else matters of the `options` that would make the model again."""
    module = model.network.module
    sides = {
        name: value.tolist() if hasattr(value, "tolist") else repr(value)
        for name, value in model.network.inputs.items()
    }
    found = {"name": options["name"], **hashes, **model.mapping.record()}
    found |= {"inputs": sides, "gradients": model.gradients}
    axes = {name: int(axis) for name, axis in options["channel_axes"].items()}
    # The fingerprint misses these. As None, their absence also counts against reuse.
    found |= {"unit_ids": options["unit_ids"] or None, "channel_axes": axes or None}
    found["repeats"] = model.repeats if model.trace.noisy else None
    rare = {
        "switched_off": shuffling.switched_off(module) if module is not None else 0,
        "readouts": {name: source for name, (source, _) in options["readouts"].items()},
    }
    return found | {name: value for name, value in rare.items() if value}
