"""Jobs on Dask: local processes, or the workers of a scheduler."""

import hashlib
import importlib.util
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
import xarray as xr
from threadpoolctl import threadpool_limits

from repscope.errors import RepscopeError
from repscope.studies.connection import connected, wait_for_one
from repscope.studies.folder import SAVING_SHARE
from repscope.studies.jobs import ChunkedJob, Executor, Job, Pending, ThisProcess, parts_of
from repscope.studies.packing import pack, unpack
from repscope.synthesis.chunks import join

# Smaller arguments travel with each task, and larger ones once.
_SHARED_BYTES = 2**12
# How many of those a worker keeps unpacked.
_KEPT = 4
_AT_A_SCHEDULER = 8  # jobs that it is taken to run at once
_FATAL = "This job killed its worker every time, perhaps for lack of memory."

_opened: dict[str, Any] = {}
# A model's hooks and PyTorch's settings belong to the process, so it runs one job at a time.
_turn = threading.Lock()


def executor(
    workers: int | None, scheduler: str | None, device: str | None = None, security: Any = None
) -> Executor:
    """This process, unless `workers` or `scheduler` is given."""
    if security is not None and scheduler is None:
        raise RepscopeError("Credentials for TLS go with a scheduler.")
    if workers is None and scheduler is None:
        return ThisProcess()
    return Cluster(workers, scheduler, device, security=security)


@dataclass(frozen=True)
class Cluster:
    """Runs jobs on Dask. A job whose worker dies goes to another.

    Parameters
    ----------
    workers
        How many local processes to start. They divide the threads, and take the GPUs in turn.
    scheduler
        The address of a running scheduler. Its workers need repscope, but not this disk.
    device
        Where workers put the models. By default each one's best.
    threads
        How many the local workers have in all. By default as many as this process.
    slice_seconds
        A worker hands back what it has of a chunked job this often, so that a kill loses little.
        With 0, after every chunk.
    security
        For a scheduler that takes TLS: a `distributed.Security`, or a dict of its arguments. By
        default that of Dask's configuration. Local workers get temporary credentials.
    patience
        The seconds for which no worker may be able to work, before the run says why.
    """

    workers: int | None = None
    scheduler: str | None = None
    device: str | None = None
    threads: int = field(default_factory=torch.get_num_threads)
    slice_seconds: float = 60.0
    security: Any = field(default=None, repr=False)
    patience: float = 30.0
    _client: Callable[[], Any] | None = field(default=None, repr=False)  # while it is held

    def __post_init__(self) -> None:
        if (self.workers is None) == (self.scheduler is None):
            raise RepscopeError("Give a number of local workers or a scheduler, and not both.")
        if self.workers is not None and self.workers < 1:
            raise RepscopeError(f"workers must be at least 1, not {self.workers}.")
        if not all(map(importlib.util.find_spec, ("distributed", "cryptography"))):
            raise RepscopeError(
                "Workers need Dask and cryptography: install repscope's cluster extra."
            )

    @property
    def side_by_side(self) -> int:
        return self.workers or _AT_A_SCHEDULER

    @contextmanager
    def held(self) -> Iterator[Cluster]:
        """It connects when the first job comes."""
        with ExitStack() as stack:
            connection = connected(self.workers, self.scheduler, self.security)
            client = self._client or cache(lambda: stack.enter_context(connection))
            yield replace(self, _client=client)

    def run(self, pending: Sequence[Pending]) -> Iterator[tuple[Pending, Exception | None]]:
        from distributed import KilledWorker, as_completed

        with self.held() as held:
            assert held._client
            client = held._client()
            sent = _Arguments(client, with_files=self.scheduler is not None)
            owners: dict[Any, Pending] = {}
            running = as_completed(loop=client.loop)

            def submit(todo: Pending, saving_seconds: float = 0) -> None:
                packed = {name: sent.add(value) for name, value in todo.job.arguments.items()}
                bare = replace(todo.job, arguments={})
                # Each slice rewrites the job's file, so slices lengthen as it grows.
                seconds = self.slice_seconds and max(
                    self.slice_seconds, saving_seconds / SAVING_SHARE
                )
                where = replace(self, slice_seconds=seconds, security=None, _client=None)
                future = client.submit(
                    _work, where, bare, packed, todo.stored, pure=False, priority=todo.job.cost
                )
                owners[future] = todo
                running.add(future)

            # Workers finish together if they take the longest first. An idle one takes whatever
            # comes, and the priority orders only those that wait.
            for todo in sorted(pending, key=lambda todo: -todo.job.cost):
                try:
                    submit(todo)
                except Exception as error:
                    yield todo, error
            # Dask blames a worker's death on all the jobs it held. Alone, only the cause fails.
            suspects: list[Any] = []
            retried: set[Pending] = set()
            while suspects or not running.is_empty():
                if running.is_empty():
                    suspects[-1].retry()
                    running.add(suspects.pop())
                wait_for_one(client, running.has_ready, self.patience)
                future = next(running)
                todo = owners[future]
                try:
                    parts, start = future.result(), time.monotonic()
                    if len(parts) > 1:  # so that the file is written once
                        parts = [join(parts, todo.dimension, todo.items)]
                    todo.store(iter(parts))
                    future.release()  # or a worker's death would compute it again
                    if left := len(set(todo.items) - todo.stored):
                        if todo.progress:
                            todo.progress(len(todo.items) - left, len(todo.items))
                        submit(todo, time.monotonic() - start)
                    else:
                        yield todo, None
                except Exception as error:
                    if not isinstance(error, KilledWorker):
                        yield todo, error
                    elif todo in retried:
                        yield todo, RepscopeError(_FATAL)
                    else:
                        retried.add(todo)
                        suspects.append(future)
                        continue
                del owners[future]

    def place(self, worker: Any) -> str | None:
        """Give a local worker its share of the threads, and return its device."""
        if self.workers is None:
            return self.device
        torch.set_num_threads(share := max(self.threads // self.workers, 1))
        threadpool_limits(share)
        if self.device in (None, "cuda") and (gpus := torch.cuda.device_count()) > 1:
            return f"cuda:{int(worker) % gpus}"
        return self.device


class _Arguments:
    """Packs each argument once, and leaves the large ones with the scheduler."""

    def __init__(self, client: Any, with_files: bool) -> None:
        self._client, self._with_files = client, with_files
        self._sent: dict[int, tuple[Any, ...]] = {}
        self._shared: dict[str, Any] = {}

    def add(self, value: Any) -> tuple[Any, ...]:
        """The two parts that `pack` makes, each as its hash and its bytes or their future."""
        if id(value) not in self._sent:
            self._sent[id(value)] = tuple(map(self._share, pack(value, self._with_files)))
        return self._sent[id(value)]

    def _share(self, data: bytes) -> tuple[str, Any]:
        key = hashlib.sha256(data).hexdigest()[:32]
        if len(data) >= _SHARED_BYTES and key not in self._shared:
            # Before any job, or a long one would wait for its arguments while short ones ran.
            self._shared[key] = self._client.submit(
                bytes, data, key=f"argument-{key}", priority=math.inf
            )
        return key, self._shared.get(key, data)


def _work(
    cluster: Cluster, job: Job | ChunkedJob, packed: dict[str, Any], stored: set[Any]
) -> list[xr.Dataset]:
    """On a worker: a job's result, or as many of its chunks as one slice of time gives."""
    from distributed import get_worker

    worker = get_worker()
    with _turn:
        device, arguments = cluster.place(worker.name), {}
        for name, ((value_key, value), (files_key, files)) in packed.items():
            key = f"{value_key} {files_key} {device}"
            folder = Path(worker.local_directory, files_key)
            cached = _opened.pop(key, None)
            arguments[name] = unpack(value, files, folder, device) if cached is None else cached
            if len(value) + len(files) >= _SHARED_BYTES:
                _opened[key] = arguments[name]
        for key in list(_opened)[:-_KEPT]:
            del _opened[key]
        parts, deadline = [], time.monotonic() + cluster.slice_seconds
        try:
            for part in parts_of(replace(job, arguments=arguments), stored):
                parts.append(part)
                if time.monotonic() >= deadline:
                    break
        except Exception:
            # Finished chunks go back first. The next slice meets the error again.
            if not parts:
                raise
        return parts
