"""Limits, damaged files, and a pass that is interrupted."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from factors import toys
from PIL import Image

import repscope as rs
from repscope.studies import unfinished
from repscope.studies.analysis_jobs import run_factors
from repscope.studies.folder import Folder

PAST_THE_LIMITS = """
import resource
import psutil
import repscope as rs

model, factors = rs.Model(lambda x: x.mean((2, 3)), (3, 2, 2)), rs.factors
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**27,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(psutil.Process().cpu_times()[:2])) + 5,) * 2)
for levels, samples in [([11] + [10] * 6, None), ([99] * 30, None), ([9], 10**11), ([10**12], 9)]:
    try:
        design = rs.Design({str(k): range(n) for k, n in enumerate(levels)}, print)
        factors(model, design, samples=samples)
    except rs.RepscopeError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on memory.")
def test_a_job_past_the_limits_is_refused_in_little_memory_and_time():
    run = subprocess.run([sys.executable, "-c", PAST_THE_LIMITS], capture_output=True, text=True)
    lines = run.stdout.splitlines()
    assert len(lines) == 4, run.stderr
    assert all("limit of 10,000,000" in line and "samples=" in line for line in lines[:3])
    assert "limit of 1,000,000 levels" in lines[3]


def test_a_damaged_file_is_named_before_any_image_is_shown(tmp_path):
    model, shown = toys.network()[1], []
    for name in "abc":
        Image.fromarray(np.uint8(255 * toys.draw(ord(name), 0))).save(tmp_path / f"{name}.png")
    (tmp_path / "b.png").write_bytes((tmp_path / "b.png").read_bytes()[:100])
    missing = rs.Design(toys.design().factors, toys.draw, files=[tmp_path / "gone" / "b.png"])
    for job in (
        lambda: rs.stimuli.variations(tmp_path),
        lambda: rs.neighbors(model, toys.design(), tmp_path, progress=lambda *n: shown.append(n)),
        lambda: rs.factors(model, missing, progress=lambda *n: shown.append(n)),
    ):
        with pytest.raises(rs.RepscopeError, match=r"b\.png"):
            job()
    assert not shown


@pytest.mark.parametrize("design", [toys.design(), toys.observed()], ids=["grid", "observed"])
def test_an_interrupted_pass_goes_on_where_it_stopped(design, tmp_path, monkeypatch):
    monkeypatch.setattr(unfinished, "PAUSE", 0)
    monkeypatch.setattr(unfinished, "next_turn", lambda start: start)
    monkeypatch.setattr("repscope.models.devices.batch_size", lambda *_: 7)
    model = toys.network()[1]

    def run(stop=None, **options):
        counts = []

        def progress(done, total):
            counts.append(done)
            if done == stop:
                raise KeyboardInterrupt

        layers = ["0", "2"]
        found = run_factors(Folder(tmp_path), model, design, layers, progress, **options)
        return counts[0], found

    with pytest.raises(KeyboardInterrupt):
        run(14, identity="style", normalize=True)
    with pytest.raises(KeyboardInterrupt):
        run(7, identity="style")  # other settings start from nothing
    with pytest.raises(KeyboardInterrupt):
        run(35, identity="style")
    (file,) = tmp_path.glob("*.unfinished")
    whole = file.read_bytes()
    file.write_bytes(whole[:900])
    with pytest.raises(rs.RepscopeError, match="delete it"):
        run(identity="style")
    file.write_bytes(whole)
    first, result = run(identity="style")
    assert first == 42
    xr.testing.assert_identical(result, rs.factors(model, design, ["0", "2"], identity="style"))
    assert not file.exists()
