"""Settings of a whole process. Only the command and its workers make them, never the library."""

import atexit
import ctypes
import gc
import os
import platform
import sys

YOUNG_OBJECTS = 100_000  # made between two collections
REUSED_BYTES = 32 << 20  # glibc takes any larger block from the system anew, which is slow


def spare_the_collector() -> None:
    """Or it spends a second on PyTorch's objects while they are imported, and another at exit."""
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(_leave_objects)  # before any library's, so that it runs last


def _leave_objects() -> None:
    gc.freeze()
    # Triton would list those that are left as leaks.
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def keep_freed_memory() -> None:
    """Stop glibc returning each step's memory to the system, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, REUSED_BYTES)
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
