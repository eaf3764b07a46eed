"""A network's graph, and what passes on a few probes show of each of its layers."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from repscope.models.graph.nodes import Node, PerInput, leaves, map_leaves
from repscope.models.graph.recorder import Recorder, recording
from repscope.models.graph.rewriting import restate
from repscope.models.network import OUTPUT, Network, Tap

# Sizes that differ between two passes are the batch's. A batch of 1 takes special paths.
BATCHES = (2, 3)
STEPS = ("argmax", "ceil", "floor", "ge", "gt", "heaviside", "le", "lt", "round", "sign", "trunc")
DRAWS = ("bernoulli", "multinomial", "poisson")
MIXED = "it depends on the rest of its batch, as a batch norm without stored statistics does"
DRIFTING = (
    "it keeps a state from one pass to the next, or draws noise from a generator of its own. Reset "
    "the state at the start of each pass, or for noise pass gradients=False"
)


@dataclass
class Trace:
    """The graph of a forward pass, and the node that each layer returned."""

    input: Node
    nodes: list[Node]
    taps: dict[Tap, Node]
    batch_axes: dict[Tap, int]  # only for taps that have one entry for each input
    unsteady: dict[Tap, str]  # why the same inputs gave other responses, which no mean would cure
    faithful: bool  # whether replaying the graph can stand for the module
    noisy: frozenset[Tap] = frozenset()  # those that draw from the global random generators

    @property
    def activation_bytes(self) -> list[float]:
        """The size of each float32 result, for one input."""
        count = self.input.shape[0]
        return [4 * math.prod(node.shape) / count for node in self.nodes if node.varies]


def agree(fast: Tensor, plain: Tensor, tolerance: float) -> bool:
    """Whether two results match, wherever the plain one is finite."""
    if fast.shape != plain.shape:
        return False
    error = torch.where(plain.isfinite(), fast.float() - plain, 0)
    return bool(error.norm() <= tolerance * plain.nan_to_num(0, 0, 0).norm())


def differ(a: Tensor, b: Tensor) -> bool:
    """Whether any value differs by more than its own rounding, whatever its offset."""
    if a.shape != b.shape or not a.numel():
        return a.shape != b.shape
    a, b = (each.float().nan_to_num(0, 0, 0) for each in (a, b))
    return not a.equal(b) and bool(
        ((a - b).abs() > 5e-7 * a.abs() + 1e-5 * a.std(correction=0)).any()
    )


def trace(network: Network, probes: Tensor, frames: int, is_seeded: bool) -> Trace:
    """Record the network on the first of some `probes`, which are clips of so many `frames`.

    If it `is_seeded`, each pass draws the same random numbers.
    """
    size, record = network.batch_size, partial(Recorder, network, 0 if is_seeded else None)
    batches = (
        [probes[start:][:size] for start in (0, int(size > 1))]
        if size
        else [probes[:n] for n in BATCHES]
    )
    first, second = map(record, batches)
    if frames > 1 and (folded := _folded_frames(first, second, frames, size)):
        network.unfolded = folded
        first, second = map(record, batches)
    batch_axes, mixed = _fixed_axes(first, second, size) if size else _free_axes(first, second)
    batch_axes = {tap: axis for tap, axis in batch_axes.items() if tap not in first.after_selection}
    noisy, drifting = _irregular(network, first, batches[0]) if is_seeded else (set(), set())
    unsteady = dict.fromkeys(mixed - noisy, MIXED) | dict.fromkeys(drifting, DRIFTING)
    faithful = not size and first.faithful and _free_the_batch(first.nodes, second.nodes)
    # Around a step, a detached value lends it a slope. Elsewhere it only hides one.
    network.keeps_detached = not any(node.varies and node.name in STEPS for node in first.nodes)
    restate(first.nodes, network.keeps_detached)
    return Trace(
        first.input, first.nodes, first.taps, batch_axes, unsteady, faithful, frozenset(noisy)
    )


def _free_axes(first: Recorder, second: Recorder) -> tuple[dict[Tap, int], set[Tap]]:
    """The batch's axis of each tap, and the taps whose responses depend on the rest of it."""
    axes = {}
    for tap in first.taps.keys() & second.taps.keys():
        sizes = list(zip(first.taps[tap].shape, second.taps[tap].shape, strict=False))
        if [(a, b) for a, b in sizes if a != b] == [BATCHES]:
            axes[tap] = sizes.index(BATCHES)
    same = {tap: second.returned[tap].narrow(axes[tap], 0, BATCHES[0]) for tap in axes}
    return axes, {tap for tap in axes if not agree(same[tap], first.returned[tap], 1e-3)}


def _fixed_axes(first: Recorder, second: Recorder, size: int) -> tuple[dict[Tap, int], set[Tap]]:
    """With one batch size, the batch's axis is the one along which results follow their inputs."""
    shift, kept = int(size > 1), max(size - 1, 1)
    batch_axes, mixed = {}, set()
    for tap in first.taps.keys() & second.taps.keys():
        ours, theirs = first.returned[tap], second.returned[tap]
        axes = [axis for axis, length in enumerate(ours.shape) if length == size]
        is_output = tap[0].partition(".")[0] == OUTPUT
        if axes and ours.shape == theirs.shape and (first.taps[tap].varies or is_output):
            follows = [
                axis
                for axis in axes
                if agree(theirs.narrow(axis, 0, kept), ours.narrow(axis, shift, kept), 1e-3)
            ]
            batch_axes[tap] = (follows or axes)[0]
            mixed |= set() if follows else {tap}
    return batch_axes, mixed


def _folded_frames(
    first: Recorder, second: Recorder, frames: int, size: int | None
) -> dict[Tap, tuple[int, int]]:
    """The taps of a network that takes each frame as an image, and how to part their first axis."""
    counts = (size * frames,) * 2 if size else tuple(n * frames for n in BATCHES)
    pairs = ((tap, a, second.returned.get(tap, a)) for tap, a in first.returned.items())
    folded = {tap: (a, b) for tap, a, b in pairs if a.shape[:1] + b.shape[:1] == counts}
    if not folded:
        return {}
    # Clip by clip, a batch's first clips give the same first rows in both passes.
    a, b = next(iter(folded.values()))
    by_clip = agree(b[:-frames], a[frames:] if size else a, 1e-3) or size == 1
    return dict.fromkeys(folded, (-1, frames) if by_clip else (frames, -1))


def _irregular(network: Network, first: Recorder, batch: Tensor) -> tuple[set[Tap], set[Tap]]:
    """The taps that change with the seed alone, and those that change even with the same seed."""

    def changed(seed: int) -> set[Tap]:
        again: dict[Tap, Tensor] = {}
        with recording(network, seed):
            network.run(batch, again.__setitem__)
        return {tap for tap in again if differ(again[tap], first.returned.get(tap, again[tap]))}

    # A sparse unit's spikes need not differ in two passes.
    drawn: set[Node] = set()
    for node in first.nodes:
        if node.name in DRAWS or not drawn.isdisjoint(node.sources):
            drawn.add(node)
    varied = changed(1)
    drifting = changed(0) if varied else set()
    return (
        varied | {tap for tap, node in first.taps.items() if node in drawn}
    ) - drifting, drifting


def _free_the_batch(nodes: list[Node], others: list[Node]) -> bool:
    """Mark the arguments that follow the batch size. False if the passes differ otherwise."""

    def layout(graph: list[Node]) -> list[Any]:
        return [(node.op, len(leaves(node.arguments))) for node in graph]

    if layout(nodes) != layout(others):
        return False
    for node, other in zip(nodes, others, strict=True):
        freed = []
        for ours, theirs in zip(leaves(node.arguments), leaves(other.arguments), strict=True):
            if isinstance(ours, Node) and ours.value is not None and ours.shape != theirs.shape:
                return False
            if isinstance(ours, Node) or ours == theirs:
                freed.append(ours)
            elif isinstance(ours, int) and ours * BATCHES[1] == theirs * BATCHES[0]:
                freed.append(PerInput(ours // BATCHES[0]))
            else:
                return False
        node.arguments = map_leaves(lambda _, freed=freed: freed.pop(0), node.arguments)  # type: ignore[misc]
    return True
