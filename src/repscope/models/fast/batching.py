"""Batches that shrink until they fit the device's memory."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from repscope.errors import RepscopeError, first_line

_NO_MEMORY = r"OutOfMemory|out of memory|ALLOC_FAILED|Invalid buffer size"


@dataclass
class Batching:
    size: int

    def map[Result](self, function: Callable[..., Result], *tensors: Tensor) -> Result:
        """`function` of the tensors' rows, a batch at a time, with its tensors joined."""
        results: list[Result] = []
        done, count = 0, len(tensors[0])
        while done < count or not results:
            parts = [tensor[done : done + self.size] for tensor in tensors]
            try:
                results.append(function(*parts))
            except RuntimeError as error:
                # MPS, cuBLAS and cuDNN raise no error of a kind of its own.
                if not re.search(_NO_MEMORY, f"{type(error).__name__} {error}"):
                    raise
                if len(parts[0]) <= 1:
                    raise RepscopeError(
                        f"Even one input does not fit the device's memory ({first_line(error)}). "
                        'Free some of it, or use device="cpu".'
                    ) from error
                self.size = len(parts[0]) // 2
            else:
                done += len(parts[0])
        return results[0] if len(results) == 1 else tree_map(lambda *r: torch.cat(r), *results)
