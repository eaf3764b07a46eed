"""What the hardware offers: the device, its precisions and its batch size."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from repscope.errors import RepscopeError, first_line
from repscope.process import REUSED_BYTES

# On a CPU, batches past this lose more to cache misses than they gain.
CPU_BATCH_BYTES = 48e6
# The limits on oneDNN's instructions that rule each out. PyTorch still reports the processor's own.
_WITHOUT_VNNI = ("SSE41", "AVX", "AVX2", "AVX512_CORE")
_WITHOUT_BFLOAT16 = (*_WITHOUT_VNNI, "AVX2_VNNI", "AVX2_VNNI_2", "AVX512_CORE_VNNI")
_DRAWING = threading.RLock()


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
    is_offered = torch.cpu._is_avx512_bf16_supported()
    return device.type == "cpu" and is_offered and _instruction_limit() not in _WITHOUT_BFLOAT16


def gains_from_bytes(device: torch.device) -> bool:
    """Whether the processor sums products of bytes in one instruction, without saturating."""
    offered = torch.cpu.get_capabilities()
    is_offered = bool(offered.get("avx512_vnni") or offered.get("avx_vnni"))
    return device.type == "cpu" and is_offered and _instruction_limit() not in _WITHOUT_VNNI


def _instruction_limit() -> str:
    return os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()


def batch_size(
    device: torch.device, bytes_each: float, packed_bytes: float = 0, largest: float = 0
) -> int:
    """How many inputs to run at once, when each keeps `bytes_each`, and `largest` in one tensor."""
    if device.type == "cpu":
        # Each pass, forward or back, repacks the weights, which a batch must be large to hide.
        budget = max(CPU_BATCH_BYTES, 2 * packed_bytes)
        budget = min(budget, 0.99 * REUSED_BYTES * bytes_each / max(largest, 1))
    elif device.type == "cuda":
        budget = torch.cuda.mem_get_info(device)[0] / 4
    else:
        budget = 1e9
    return int(min(max(budget / max(bytes_each, 1), 2), 4096))


def room(device: torch.device) -> int:
    """The bytes that a search may fill with the stimuli that it has found."""
    return torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else 1 << 30


class _Settings:
    """Our settings of the process, from the first thread that enters to the last that leaves."""

    def __init__(self) -> None:
        self._lock, self._inside, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._set()
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()

    def _set(self) -> None:
        backends: Any = torch.backends
        cudnn, onednn = backends.cudnn, backends.mkldnn
        kernels = (
            cudnn.conv,
            cudnn.rnn,
            backends.cuda.matmul,
            onednn.conv,
            onednn.rnn,
            onednn.matmul,
        )
        wanted: list[tuple[Any, str, Any]] = [(x, "fp32_precision", "ieee") for x in kernels]
        for owner, name, value in (
            *wanted,
            (cudnn, "benchmark", False),
            (cudnn, "deterministic", True),
        ):
            self._undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        self._undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)


_SETTINGS = _Settings()


@contextmanager
def true_float32() -> Iterator[None]:
    """Undo the caller's default type, autocast, rounded products and choice of cuDNN's kernels."""
    with _SETTINGS, torch._C._DisableAutocast():
        yield


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """The global generators of PyTorch and NumPy start from a seed, and are put back after."""
    others, state = [] if device.type == "cpu" else [device], np.random.get_state()  # noqa: NPY002
    with _DRAWING, torch.random.fork_rng(others, device_type=device.type if others else "cuda"):
        torch.default_generator.manual_seed(seed)
        for other in others:
            module = torch.get_device_module(other)
            module.set_rng_state(torch.Generator(other).manual_seed(seed).get_state(), other)
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            np.random.set_state(state)  # noqa: NPY002


@contextmanager
def measuring() -> Iterator[None]:
    """Our own modes. A tensor made in the caller's inference mode could not be differentiated."""
    with torch.inference_mode(False), torch.no_grad(), true_float32():
        yield
