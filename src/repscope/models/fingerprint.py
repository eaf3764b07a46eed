"""What tells one model from another, on any machine.

A fingerprint hashes only what is exact. Responses differ in their last bits between machines, so
they go into a signature, which is compared with a tolerance.
"""

import hashlib
import inspect
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from repscope.models.graph.nodes import Node, leaves

# Whether a pass makes these copies depends on the device, and on its libraries' versions.
_COPIES = ("_to_copy", "_unsafe_view", "clone", "dropout", "type_as")
_PERIOD = 4099  # of the directions that responses are projected on
_FAINT = 1e-4  # responses below this may be rounding errors alone


def captured(function: Any) -> str:
    """A hash of a function's code, and of the numbers and arrays that it names."""
    function = function if inspect.isroutine(function) else type(function).__call__
    if (code := getattr(function, "__code__", None)) is None:
        return ""
    constants = [each for each in code.co_consts if not inspect.iscode(each)]
    digest, found = (
        hashlib.sha256(code.co_code + ascii(constants).encode()),
        inspect.getclosurevars(function),
    )
    for value in (*found.nonlocals.values(), *found.globals.values()):
        if isinstance(value, nn.Module):
            digest.update(fingerprint(value).encode())
        elif isinstance(value, Tensor | np.ndarray | float):
            digest.update(torch.as_tensor(value).double().numpy(force=True).tobytes())
    return digest.hexdigest()


def fingerprint(module: nn.Module | None, nodes: Iterable[Node] = (), before: str = "") -> str:
    """A hash of the weights, of a graph's operations and constants, and of what came `before`."""
    digest, nodes = hashlib.sha256(before.encode()), list(nodes)
    tensors = list(module.state_dict(keep_vars=True).values()) if module is not None else []
    for tensor in {id(x): x for x in tensors + [node.value for node in nodes]}.values():
        if isinstance(tensor, Tensor):
            values = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
            digest.update(
                values.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data
            )
    for node in nodes:
        if node.op and node.name not in _COPIES and not getattr(node.op, "is_view", False):
            numbers = [x for x in leaves(node.arguments) if isinstance(x, int | float | str)]
            digest.update(ascii((node.name, numbers)).encode())
    return digest.hexdigest()[:32]


def signature(responses: Iterable[Tensor]) -> dict[str, list[float]]:
    """Three numbers, which move by about the relative change in any one of the tensors."""
    return {"about": sum(map(_signed, responses), np.zeros(3)).round(6).tolist()}


def _signed(responses: Tensor) -> np.ndarray:
    values = responses.cpu().flatten().double().nan_to_num(0, 0, 0)
    size = float(values.norm()) + _FAINT * max(len(values), 1) ** 0.5
    folded = nn.functional.pad(values, (0, -len(values) % _PERIOD)).view(-1, _PERIOD).sum(0)
    return np.array([*_directions() @ folded.numpy() / size, np.log(size)])


@cache
def _directions() -> np.ndarray:
    return np.random.RandomState(0).standard_normal((2, _PERIOD))  # whose draws never change
