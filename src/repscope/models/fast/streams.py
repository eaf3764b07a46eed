"""Independent searches side by side on a CPU, which beats sharing out each of their operations."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

import torch

_stream = threading.local()


def in_streams[Part, Result](
    function: Callable[[Part], Result], parts: Sequence[Part], streams: int
) -> list[Result]:
    """`function` of each part. An error in one, or Ctrl-C, ends the others at `end_if_stopped`."""
    streams, threads, stop = min(streams, len(parts)), torch.get_num_threads(), threading.Event()
    if streams == 1:
        return list(map(function, parts))

    def start() -> None:
        _stream.stop = stop
        torch.get_num_threads()  # a thread's first call would otherwise undo the next line
        torch.set_num_threads(max(threads // streams, 1))

    try:
        with ThreadPoolExecutor(streams, initializer=start) as pool:
            try:
                futures = [pool.submit(function, part) for part in parts]
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()  # raises the cause, and not another stream's cancellation
            finally:
                stop.set()
    finally:
        torch.set_num_threads(threads)
    return [future.result() for future in futures]


def end_if_stopped() -> None:
    if hasattr(_stream, "stop") and _stream.stop.is_set():
        raise CancelledError
