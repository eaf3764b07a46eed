"""The peak memory of a profile of fifty checkpoints, beside that of one. The target is about equal.

Each checkpoint is a random network of 19 MB, which is surveyed on 1,000 photographs and searched.
Without a FOLDER, those are crops of the bundled ones.

    python benchmarks/checkpoints.py [FOLDER] [--count 50]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from responses import crops, write_jpegs
from torch import nn

OPTIONS = "--input-shape 3,32,32 --mean 0.5 --std 0.25 --parts survey,tuning --unit-count 1"


def build() -> nn.Module:
    maps = (nn.Conv2d(3, 8, 5, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU())
    return nn.Sequential(*maps, nn.Flatten(), nn.Linear(576, 8000), nn.ReLU(), nn.Linear(8000, 10))


def peak_gigabytes(count: int, images: Path | str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        (run := Path(scratch, "run")).mkdir()
        for step in range(count):
            torch.manual_seed(step)
            torch.save(build().state_dict(), run / f"step{step}.pt")
        command = [sys.executable, "-m", "repscope", "profile", f"{__file__}:build"]
        command += ["--checkpoints", run, "--images", images, "-o", Path(scratch, "out")]
        with subprocess.Popen([*command, *OPTIONS.split()], stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--count", type=int, default=50)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as own:
        folder = given.folder or write_jpegs(crops(), own)
        for count in (1, given.count):
            peak = peak_gigabytes(count, folder)
            print(f"Checkpoints: {count}. Peak: {peak:.2f} GB.", flush=True)


if __name__ == "__main__":
    main()
