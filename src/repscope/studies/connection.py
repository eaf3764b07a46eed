"""A client of Dask: of local workers that only this run can use, or of a scheduler."""

import logging
import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from repscope.errors import RepscopeError, first_line

_WORKER_START = """
import signal
from repscope.process import keep_freed_memory, spare_the_collector
# A terminal interrupts the workers too, but it is for the client to stop them.
signal.signal(signal.SIGINT, signal.SIG_IGN)
spare_the_collector()
keep_freed_memory()
"""
_CONFIG: dict[str, Any] = {
    # Scattered data would die with its worker, so even large models go through the scheduler.
    "distributed.admin.large-graph-warning-threshold": "1 PB",
    # Dask's default gives each worker one thread, and makes it map fresh pages for every batch.
    "distributed.nanny.pre-spawn-environ": {},
    # These feed the dashboard, and interrupt a running job a hundred times a second.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    # Its web pages ask for no credentials.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@contextmanager
def connected(workers: int | None, scheduler: str | None, security: Any) -> Iterator[Any]:
    import dask
    from distributed import Client, LocalCluster, Security

    with dask.config.set(_CONFIG), ExitStack() as stack:
        address = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=0,
                host="127.0.0.1",
                # Or anyone who is logged in to this machine could run code as this user.
                security=True,
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
                preload=[_WORKER_START],
            )
        )
        if isinstance(security, dict):
            security = Security(require_encryption=True, **security)
        try:
            client = stack.enter_context(Client(address, set_as_default=False, security=security))
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise RepscopeError(
                f"No Dask scheduler answers at {address} ({first_line(error)}). For TLS, the "
                "address starts with tls://, and needs --tls-ca-file, --tls-cert and --tls-key."
            ) from error
        yield client


def wait_for_one(client: Any, is_ready: Callable[[], bool], patience: float) -> None:
    """Until a job is ready. If no worker can work for so many seconds, say why."""
    last_working = last_look = time.monotonic()
    while not is_ready():
        time.sleep(0.02)
        if time.monotonic() - last_look < patience / 10:
            continue
        last_look = time.monotonic()
        workers = list(client.scheduler_info(n_workers=-1)["workers"].values())
        if any(map(_can_work, workers)):
            last_working = time.monotonic()
        elif time.monotonic() - last_working > patience:
            if workers:
                limit = min(worker["memory_limit"] for worker in workers)
                raise RepscopeError(
                    f"Dask has paused every worker, as its memory is near its limit of "
                    f"{limit / 1e9:.2g} GB. Start the workers with --memory-limit 0, or a higher "
                    "one. The same command then goes on."
                )
            warnings.warn("The scheduler has no workers. The run waits for some.", stacklevel=2)
            last_working = math.inf


def _can_work(worker: dict[str, Any]) -> bool:
    return worker["status"] != "paused" or bool(worker["metrics"]["task_counts"].get("executing"))
