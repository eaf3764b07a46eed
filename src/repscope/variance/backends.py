"""Where the sums are kept while responses stream past: in main memory, or on the model's device."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from repscope.variance import kernels

Array = Any  # NumPy's for `Host`, and a tensor for `Device`


class Host:
    """NumPy arrays and compiled loops, on as many threads as the network had."""

    waiting_values = 0
    """How many values of a sketch may wait here before they are written to its file."""

    def take(self, responses: Tensor) -> Array:
        """A network's (images, features) responses as a batch."""
        responses = responses.cpu()
        reduced = responses.dtype == torch.bfloat16
        return (responses.view(torch.uint16) if reduced else responses.float()).numpy()

    def put(self, array: np.ndarray) -> Array:
        return array

    def get(self, array: Array) -> np.ndarray:
        return array

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return np.zeros(shape, dtype)

    def first(self, batch: Array) -> Array:
        """A copy of the first response."""
        return kernels.as_float(batch[0]).copy()

    def accumulate(self, batch: Array, *arrays: Array) -> None:
        """See `kernels.accumulate`."""
        in_parts(kernels.accumulate, batch, *arrays)

    def fold(self, batch: Array, *arrays: Array) -> None:
        """See `kernels.fold`."""
        in_parts(kernels.fold, batch, *arrays)


def in_parts(kernel: Callable[..., None], batch: np.ndarray, *arrays: np.ndarray) -> None:
    """Run a kernel, whose last arguments are its part and their number, on PyTorch's threads."""
    # Between the network's batches, not beside them: its threads all wait for one that is held up.
    parts = min(torch.get_num_threads(), batch.size // 2**20 + 1)
    batch = np.ascontiguousarray(batch)
    with ThreadPoolExecutor(parts) as pool:
        others = [pool.submit(kernel, batch, *arrays, part, parts) for part in range(1, parts)]
        kernel(batch, *arrays, 0, parts)
    for other in others:
        other.result()


HOST = Host()


class Device(Host):
    """Tensors, and the same two loops as PyTorch calls. Only `get` waits for the device."""

    waiting_values = 2**24

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def take(self, responses: Tensor) -> Tensor:
        return responses

    def put(self, array: np.ndarray) -> Tensor:
        return sent(torch.from_numpy(array), self.device)

    def get(self, array: Tensor) -> np.ndarray:
        return array.cpu().numpy()

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Tensor:
        return torch.zeros(shape, dtype=getattr(torch, np.dtype(dtype).name), device=self.device)

    def first(self, batch: Tensor) -> Tensor:
        return batch[0].to(torch.float32, copy=True)

    def accumulate(self, batch: Tensor, *arrays: Array) -> None:
        origin, levels, closes, cross, running, inner, absorbed, means = arrays
        last = closes > 0
        # Each image's outer level, counted from the one that the last batch left open.
        runs, counts = self.put(last.cumsum() - last), self.put(closes[last, None])
        levels, cross = self.put(levels), self.put(cross)
        for at in _blocks(batch.shape[1], len(batch)):
            squares, level, grand, outer = running[:, at]
            values = batch[:, at].to(inner.dtype) - origin[at]
            squares += values.square().sum(0)
            for rows in levels.T:
                inner[:, at].index_add_(0, rows, values)
            sums = values.new_zeros(len(means) + 1, len(level)).index_add_(0, runs, values).double()
            sums[0] += level
            level[:], closed = sums[-1], sums[:-1]
            means[:, at] = mean = closed / counts
            outer += (closed * mean).sum(0)
            grand += closed.sum(0)
            if len(absorbed):
                absorbed[:, at] += cross.T @ mean

    def fold(self, batch: Tensor, *arrays: Tensor) -> None:
        origin, signs, out = arrays
        width = out.shape[1]
        for at in _blocks(*batch.shape):
            values = (batch[at] - origin) * signs
            padded = torch.nn.functional.pad(values, (0, -batch.shape[1] % width))
            out[at] += padded.unflatten(1, (-1, width)).sum(1)


def backend(device: torch.device, needed: int = 0) -> Host:
    """The GPU, if sums of that many bytes leave the network room. Apple's has no float64."""
    stays = device.type == "cuda" and needed < torch.cuda.mem_get_info(device)[0] / 3
    return Device(device) if stays else HOST


def _blocks(length: int, across: int) -> list[slice]:
    """Parts of one axis of a batch, whose copies take little of the device's memory."""
    step = max(2**25 // across, 1)
    return [slice(start, start + step) for start in range(0, length, step)]


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """A tensor on its way to a device. From pinned memory, nothing waits for it to arrive."""
    pinned = device.type == "cuda"
    return (tensor.pin_memory() if pinned else tensor).to(device, non_blocking=pinned)
