"""Every noun gives the processor's numbers on a pretend device, and on a GPU if there is one."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from devices import jobs

import repscope as rs
from repscope.models.fast.batching import Batching
from repscope.presentation import passes
from repscope.studies.packing import pack, unpack

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module", params=["pretend", pytest.param("cuda", marks=NO_GPU)])
def found(request):
    ran = subprocess.run([sys.executable, jobs.__file__, request.param], capture_output=True)
    assert ran.stdout, ran.stderr.decode()
    return json.loads(ran.stdout)


@pytest.mark.parametrize("name", jobs.JOBS)
def test_a_device_gives_the_processors_numbers(found, name):
    assert isinstance(found[name], list), found[name]
    np.testing.assert_allclose(found[name], jobs.run(name, "cpu"), rtol=0.02, atol=0.005)


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory (MPS all")]
)
def test_a_batch_shrinks_until_it_fits(error):
    def double(rows):
        if len(rows) > 3:
            raise error
        return 2 * rows

    assert Batching(16).map(double, torch.arange(10)).tolist() == list(range(0, 20, 2))
    with pytest.raises(RuntimeError, match="size"):
        Batching(16).map(lambda rows: rows + torch.ones(3), torch.arange(10))


def test_batches_that_are_drawn_ahead_stay_within_their_memory(monkeypatch):
    drawn, leads, picture = [], [], np.zeros((12, 12, 3), np.uint8)
    design = rs.Design({"n": range(200)}, lambda n: drawn.append(n) or picture, thread_safe=True)
    monkeypatch.setattr(passes, "WAITING_BYTES", 40 * 4 * picture.size)
    rs.activations(
        jobs.network("cpu"), design, progress=lambda done, _: leads.append(len({*drawn}) - done)
    )
    assert len(leads) > 5 and max(leads) <= 40


def test_a_local_worker_keeps_to_a_device_that_was_named(tmp_path):
    there = unpack(*pack(jobs.network("cpu"), with_files=False), tmp_path, "cuda:7")
    assert there.device.type == "cpu"
