"""How Numba's kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any], **more: Any) -> Callable[..., Any]:
    """Compile a serial function that frees the GIL. Numba's own threads would fight PyTorch's."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "forceinline": True} | more
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable, so compile in each process.
        return numba.njit(**options)(function)
