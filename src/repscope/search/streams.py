"""Independent searches side by side on a CPU, which beats sharing out each of their operations."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from threading import Event
from typing import TypeVar

import torch

Part = TypeVar("Part")
Result = TypeVar("Result")


def in_streams(
    function: Callable[[Part, Event], Result], parts: Sequence[Part], streams: int
) -> list[Result]:
    """`function` of each part. It should return soon once its event is set, as by Ctrl-C."""
    streams, threads, stop = min(streams, len(parts)), torch.get_num_threads(), Event()
    if streams == 1:
        return [function(part, stop) for part in parts]

    def take_a_share() -> None:
        torch.get_num_threads()  # a thread's first call would otherwise undo the next line
        torch.set_num_threads(max(threads // streams, 1))

    try:
        with ThreadPoolExecutor(streams, initializer=take_a_share) as pool:
            try:
                futures = [pool.submit(function, part, stop) for part in parts]
                wait(futures, return_when=FIRST_EXCEPTION)
            finally:
                stop.set()
    finally:
        torch.set_num_threads(threads)
    return [future.result() for future in futures]
