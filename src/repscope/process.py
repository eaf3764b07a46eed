"""Settings of a whole process. Only the command and its workers make them, never the library."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """Stop glibc returning each step's memory to the system, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
