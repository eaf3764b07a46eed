"""A hash that tells one model from another."""

import hashlib
import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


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
            digest.update(fingerprint(value, []).encode())
        elif isinstance(value, Tensor | np.ndarray | float):
            digest.update(torch.as_tensor(value).double().numpy(force=True).tobytes())
    return digest.hexdigest()


def fingerprint(module: nn.Module | None, outputs: Iterable[Tensor], before: str = "") -> str:
    """A hash of the weights, of the responses to fixed inputs, and of what came `before`."""
    digest = hashlib.sha256(before.encode())
    for tensor in module.state_dict().values() if module is not None else ():
        if isinstance(tensor, Tensor):
            values = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
            digest.update(values.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    for output in outputs:
        responses = output.cpu().double().flatten().nan_to_num(0, 0, 0)
        # Sums of like sign, rounded well above float32's error: threads change the last bits.
        weights = torch.linspace(0, 1, len(responses), dtype=torch.float64)
        sums = (responses.abs().sum(), responses.relu() @ weights, responses**2 @ weights**2)
        digest.update(" ".join(f"{float(total):.3e}" for total in sums).encode())
    return digest.hexdigest()[:32]
