"""What tells one model from another, on any machine.

A fingerprint hashes only what is exact. Responses differ in their last bits between machines, so
they go into a signature, which is compared with a tolerance.
"""

import hashlib
import inspect
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from repscope.models.graph.nodes import Node, leaves

# Whether a pass makes these copies depends on the device, and on its libraries' versions.
_COPIES = ("_to_copy", "_unsafe_view", "clone", "dropout", "type_as")
_DEPTH = 4  # of the containers and functions within a function that are opened
_OF_ANY_MODULE = vars(nn.Module()).keys()
_PERIOD = 4099  # of the directions that responses are projected on
_FAINT = 1e-4  # responses below this may be rounding errors alone


def captured(function: Any) -> str:
    """A hash of a function's code, and of the numbers, text and arrays that it holds or names."""
    digest = hashlib.sha256()
    for part in _contents(function, _DEPTH, is_called=True):
        digest.update(part)
    return digest.hexdigest()


def _contents(value: Any, depth: int, is_called: bool = False) -> Iterator[bytes]:
    """Other objects are opened only if they are called, or a generator's state would count."""
    inner: Iterable[Any] = ()
    if isinstance(value, Tensor) and not nn.parameter.is_lazy(value):
        yield _as_bytes(value)
    elif isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        yield value.tobytes()
    elif isinstance(value, int | float | str):
        yield ascii(value).encode()
    elif isinstance(value, dict | list | tuple):
        inner = value.values() if isinstance(value, dict) else value
    elif isinstance(value, nn.Module):
        yield fingerprint(value).encode()
        for part in value.modules():
            yield _code(type(part).forward)
            own = [x for name, x in vars(part).items() if name not in _OF_ANY_MODULE]
            yield from _contents(own, depth)
    elif isinstance(value, partial):
        yield from _contents(value.func, depth, is_called)
        inner = (*value.args, *value.keywords.values())
    elif inspect.ismethod(value) and is_called:
        inner = (value.__func__, getattr(value.__self__, "__dict__", None))
    elif inspect.isfunction(value):
        yield _code(value)
        named = inspect.getclosurevars(value)
        inner = (value.__defaults__, *named.nonlocals.values(), *named.globals.values())
    elif is_called:
        inner = (type(value).__call__, getattr(value, "__dict__", None))
    for each in inner if depth else ():
        yield from _contents(each, depth - 1)


def _code(function: Any) -> bytes:
    if (code := getattr(function, "__code__", None)) is None:
        return b""
    constants = [x for x in code.co_consts if isinstance(x, int | float | str | tuple)]
    return code.co_code + ascii((constants, code.co_names)).encode()


def _as_bytes(tensor: Tensor) -> Any:
    values = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    return values.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data


def fingerprint(module: nn.Module | None, nodes: Iterable[Node] = (), before: str = "") -> str:
    """A hash of the weights, of a graph's operations and constants, and of what came `before`."""
    digest, nodes = hashlib.sha256(before.encode()), list(nodes)
    tensors = list(module.state_dict(keep_vars=True).values()) if module is not None else []
    for tensor in {id(x): x for x in tensors + [node.value for node in nodes]}.values():
        if isinstance(tensor, Tensor):
            digest.update(_as_bytes(tensor))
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
