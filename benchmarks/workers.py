"""A study of many small jobs, on two local workers and on one. Each worker has one thread.

    python benchmarks/workers.py [JOBS]

Each time covers planning, starting the workers, storing every result and stopping the workers.
It needs two idle cores.
"""

import sys
import tempfile
import time

import torch
from torch import nn

import repscope as rs
from repscope.analyses.tuning import Tuning
from repscope.studies.cluster import Cluster
from repscope.studies.folder import Folder
from repscope.studies.jobs import ChunkedJob, run_jobs

JOBS, UNITS = 32, 8


def network(seed: int) -> rs.Model:
    torch.manual_seed(seed)
    layers = (nn.Conv2d(3, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 16, 5), nn.ReLU())
    return rs.Model(nn.Sequential(*layers), (3, 32, 32), mean=0.5, std=0.25, device="cpu")


def seconds(workers: int, count: int) -> float:
    jobs = [
        ChunkedJob(f"{seed}", Tuning, {"model": network(seed), "units": range(UNITS)})
        for seed in range(count)
    ]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        run_jobs(jobs, Folder(folder), Cluster(workers, device="cpu", threads=workers)).check()
        return time.perf_counter() - start


if __name__ == "__main__":
    torch.set_num_threads(1)
    count = int(sys.argv[1]) if sys.argv[1:] else JOBS
    # Two go first, so that they are the ones to pay for anything that is cached.
    two, one = seconds(2, count), seconds(1, count)
    print(f"{count} jobs: {one:.1f} s on one worker, {two:.1f} s on two, {one / two:.2f}x")
