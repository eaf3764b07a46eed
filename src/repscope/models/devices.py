"""What the hardware offers: the device, its precisions and its batch size."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from repscope.errors import RepscopeError, first_line

# On a CPU, batches past this lose more to cache misses than they gain.
CPU_BATCH_BYTES = 48e6


def choose(name: str | torch.device | None) -> torch.device:
    """The named device, or the best one present."""
    if name is None:
        best = torch.accelerator.current_accelerator(check_available=True)
        return best or torch.device("cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise RepscopeError(f"Device {name!r} cannot be used ({first_line(error)}).") from error


def gains_from_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def gains_from_bytes(device: torch.device) -> bool:
    """Whether the processor sums products of bytes in one instruction, without saturating."""
    offered = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(offered.get("avx512_vnni") or offered.get("avx_vnni"))


def batch_size(device: torch.device, bytes_each: float, packed_bytes: float = 0) -> int:
    """How many inputs to run at once, when each keeps `bytes_each` of activations."""
    if device.type == "cpu":
        # Each pass, forward or back, repacks the weights, which a batch must be large to hide.
        budget = max(CPU_BATCH_BYTES, 2 * packed_bytes)
    elif device.type == "cuda":
        budget = torch.cuda.mem_get_info(device)[0] / 4
    else:
        budget = 1e9
    return int(min(max(budget / max(bytes_each, 1), 2), 4096))


def room(device: torch.device) -> int:
    """The bytes that a search may fill with the stimuli that it has found."""
    return torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else 1 << 30


@contextmanager
def true_float32() -> Iterator[None]:
    """Turn off what silently rounds float32: the caller's autocast, and CUDA's TF32."""
    kernels = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)  # type: ignore[attr-defined]
    before = [kernel.fp32_precision for kernel in kernels]
    for kernel in kernels:
        kernel.fp32_precision = "ieee"
    try:
        with torch._C._DisableAutocast():
            yield
    finally:
        for kernel, precision in zip(kernels, before, strict=True):
            kernel.fp32_precision = precision


@contextmanager
def measuring() -> Iterator[None]:
    """Our own modes. A tensor made in the caller's inference mode could not be differentiated."""
    with torch.inference_mode(False), torch.no_grad(), true_float32():
        yield
