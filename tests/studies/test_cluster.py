"""A real scheduler and real worker processes, on loopback."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import dask
import numpy as np
import psutil
import pytest
import torch
import xarray as xr
from distributed import Client, LocalCluster, Security
from PIL import Image
from studies.nets import classifier
from studies.work import Squares, crash, noted, square, wait_for

import repscope as rs
from repscope.studies.cluster import Cluster
from repscope.studies.connection import connected
from repscope.studies.folder import Folder
from repscope.studies.jobs import ChunkedJob, Job, run_jobs

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")
IN_PROCESS = {
    **{"n_workers": 1, "threads_per_worker": 1, "processes": False, "host": "127.0.0.1"},
    **{"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}},
    "silence_logs": 50,
}


@pytest.fixture(scope="module")
def address():
    # The nannies write their workers' thread settings into this process's environment.
    with mock.patch.dict(os.environ), LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False}, silence_logs=50,
    ) as cluster:  # fmt: skip
        yield cluster.scheduler_address


def test_a_worker_killed_midway_loses_only_its_chunk(address, tmp_path):
    log, folder = str(tmp_path / "log"), Folder(tmp_path)
    jobs = [
        ChunkedJob("long", Squares, {"items": range(5), "log": log, "stall": 2}),
        *(Job(f"j{n}", square, {"value": n, "log": f"{log}2"}, 1) for n in (3, -1, 4)),
    ]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_jobs, jobs, folder, Cluster(scheduler=address, slice_seconds=0))
        wait_for(lambda: noted(f"{log}.pid"))
        os.kill(int(noted(f"{log}.pid")[0]), signal.SIGKILL)
        Path(f"{log}.go").touch()
        outcome = running.result()
    assert outcome.failures == {"j-1": "ArithmeticError: -1 is negative"}
    assert folder.read("long").value.values.ravel().tolist() == [0, 1, 4, 9, 16]
    assert noted(log) == list("012234")
    assert (folder.read("j3").square, folder.read("j4").square) == (9, 16)


def test_workers_need_none_of_the_clients_files(address, tmp_path):
    photos, rng = tmp_path / "photos", np.random.default_rng(0)
    photos.mkdir()
    for style, view in np.ndindex(3, 4):
        pixels = rng.integers(0, 256, (16, 16, 3), np.uint8)
        Image.fromarray(pixels).save(photos / f"s{style}-v{view}.png")
    arguments = {"model": classifier(), "design": rs.stimuli.photos(photos, "{style}-{view}")}
    here, client_only = rs.factors(**arguments), str(photos)

    def measure(progress, **given):
        Path(client_only).rename(f"{client_only}-gone")
        return rs.factors(**given)

    run_jobs([Job("f", measure, arguments, 1)], out := Folder(tmp_path), Cluster(scheduler=address))
    assert not photos.exists()
    xr.testing.assert_allclose(out.read("f").share, here.share, atol=1e-6)


def test_profile_gives_the_same_numbers_on_workers(address, tmp_path):
    options = {"layers": ["1"], "unit_count": 2, "effort": "quick", "space": "pixel"}
    (here,) = rs.profile(classifier(), **options)
    (there,) = rs.profile(classifier(), tmp_path, scheduler=address, **options)
    xr.testing.assert_allclose(there.response, here.response, rtol=1e-3)
    assert rs.settings(there) == rs.settings(here)


def test_a_model_that_differs_on_a_worker_is_refused(address, tmp_path):
    client = os.getpid()
    model = rs.Model(lambda x: x.flatten(1) * (1 + (os.getpid() != client)), (1, 2, 2))
    job = Job("a", square, {"value": 1, "log": str(tmp_path / "log"), "model": model}, 1)
    with pytest.raises(rs.RepscopeError, match="responds differently"):
        run_jobs([job], Folder(tmp_path), Cluster(scheduler=address))


def test_local_workers_listen_on_loopback_and_outlive_a_crashing_job(tmp_path):
    log, hosts = str(tmp_path / "log"), set()

    def look(done, total):
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        for process in family:
            try:
                sockets = process.net_connections()
            except psutil.NoSuchProcess:
                continue
            hosts.update(s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN)

    jobs = [Job(f"j{n}", square, {"value": n, "log": log}, 1) for n in range(3)]
    jobs.insert(1, Job("crash", crash, {}, 1))
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}):
        outcome = run_jobs(jobs, Folder(tmp_path), Cluster(workers=1), lambda name: look)
    assert outcome.finished == ["j0", "j1", "j2"]
    assert "killed its worker" in outcome.failures["crash"]
    assert hosts == {"127.0.0.1"}


def test_the_longest_jobs_start_first(tmp_path):
    log, costs = str(tmp_path / "log"), [2, 5, 1, 4, 3]
    jobs = [Job(f"j{n}", square, {"value": n, "log": log}, 1, cost=n) for n in costs]
    run_jobs(jobs, Folder(tmp_path), Cluster(workers=1))
    assert noted(log) == ["5", "4", "3", "2", "1"]


def test_local_workers_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", (threads := []).append)
    monkeypatch.setattr("repscope.studies.cluster.threadpool_limits", threads.append)
    assert [Cluster(3, threads=12).place(n) for n in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert threads == [4] * 6
    assert Cluster(2, device="cpu").place(1) == "cpu"


def test_workers_and_a_scheduler_exclude_each_other():
    with pytest.raises(rs.RepscopeError, match="not both"):
        Cluster(2, "tcp://127.0.0.1:8786")


def test_local_workers_take_no_client_without_their_credentials():
    with connected(1, None, None) as client:
        address = client.scheduler.address
        assert address.startswith("tls://127.0.0.1") and client.submit(abs, -2).result() == 2
        for other, security in ((address, Security.temporary()), ("tcp" + address[3:], None)):
            with pytest.raises(OSError):
                Client(other, security=security, timeout=1, set_as_default=False)


def test_a_scheduler_can_take_tls(tmp_path):
    security, files = Security.temporary(), {}
    for name in ("tls_ca_file", "tls_client_cert", "tls_client_key"):
        (tmp_path / name).write_text(getattr(security, name))
        files[name] = str(tmp_path / name)
    job = Job("a", square, {"value": 3, "log": str(tmp_path / "log")}, 1)
    with LocalCluster(**IN_PROCESS, security=security, protocol="tls") as cluster:
        run_jobs([job], Folder(tmp_path), Cluster(None, cluster.scheduler_address, security=files))
    assert Folder(tmp_path).read("a").square == 9


def test_a_run_whose_workers_are_all_paused_says_so(tmp_path):
    job = Job("a", square, {"value": 3, "log": str(tmp_path / "log")}, 1)
    with LocalCluster(**IN_PROCESS, protocol="tcp", memory_limit="20MB") as cluster:
        wait_for(lambda: cluster.workers[0].status.name == "paused")
        with pytest.raises(rs.RepscopeError, match="--memory-limit 0"):
            run_jobs(
                [job], Folder(tmp_path), Cluster(None, cluster.scheduler_address, patience=0.5)
            )
