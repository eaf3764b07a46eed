"""The real command, stopped by real signals."""

import os
import signal
import subprocess
import sys

import pytest
import xarray as xr
from studies.work import wait_for

import repscope as rs

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")

# A layer's search stalls while a file is there, so that the signal lands in the middle of a run.
NETWORK = """
import os, time
from pathlib import Path
import repscope as rs
from repscope.analyses.tuning import Tuning
from torch import nn

def build():
    if "STALL" in os.environ:
        chunks = Tuning.chunks

        def stalling(self, *arguments):
            if self.evaluator.site.layer.name == "2":
                Path(os.environ["STALL"]).touch()
                time.sleep(120)
            return chunks(self, *arguments)

        Tuning.chunks = stalling
    return rs.Model(nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Conv2d(2, 2, 3)), (1, 7, 7))
"""


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_the_same_command_goes_on(tmp_path, command, stop, status):
    (tmp_path / "net.py").write_text(NETWORK)
    model, out, stall = f"{tmp_path}/net.py:build", tmp_path / "out", tmp_path / "stall"
    arguments = ["tuning", model, "-l", "1", "-l", "2", "--units", "0", "--effort", "quick"]
    arguments += ["-o", str(out)]
    with subprocess.Popen(
        [sys.executable, "-m", "repscope", *arguments],
        env=os.environ | {"STALL": str(stall)},
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts its background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        wait_for(lambda: stall.exists() or run.poll() is not None)
        run.send_signal(stop)
        said = run.communicate()[1]
    assert run.returncode == status
    assert "Traceback" not in said
    assert ("does the rest" in said) == (stop == signal.SIGINT)
    (first,) = out.glob("*.nc")
    written = first.stat().st_mtime_ns

    assert command(*arguments)[0] == 0
    assert first.stat().st_mtime_ns == written
    whole = [rs.tuning(rs.load(model), layer, units=[0], effort="quick") for layer in "12"]
    for file, expected in zip(sorted(out.glob("*.nc")), whole, strict=True):
        xr.testing.assert_allclose(rs.open(file).optimal, expected.optimal, atol=1e-3)
