"""Time `repscope profile MODEL` in units of T, the time of 1,000 plain float32 forward passes.

The targets are a first report by 3 T and the end by 15 T, a stated time within a third of the true
one, a folder under 100 MB and a page under 20.

    python benchmarks/whole_profile.py [MODEL ...] [--keep FOLDER]
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import timm
import torch

MODELS = ("resnet18", "vit_tiny_patch16_224")
SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600}


@torch.no_grad()
def thousand_passes(name: str) -> float:
    """At the fastest of three batch sizes."""
    module, times = timm.create_model(name).eval(), []
    for size in (4, 16, 32):
        module(inputs := torch.randn(size, 3, 224, 224))
        start = time.perf_counter()
        for _ in range(64 // size):
            module(inputs)
        times.append((time.perf_counter() - start) * 1000 / 64)
    return min(times)


def measure(name: str, folder: Path) -> None:
    unit, start, marks = thousand_passes(name), time.perf_counter(), {}
    command = [sys.executable, "-m", "repscope", "profile", name, "-o", folder]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as run:
        for line in run.stderr:
            marks.setdefault(line.split(" ")[0], (time.perf_counter() - start, line))
    assert run.returncode == 0, marks
    end, (said_at, said) = time.perf_counter() - start, marks["The"]
    amount, word = re.search(r"about ([\d.]+) (\w+)", said).groups()
    size = sum(file.stat().st_size for file in folder.iterdir())
    print(
        f"| {name} | {unit:.0f} s | {marks['Report'][0] / unit:.1f} T | {end / unit:.1f} T "
        f"| {float(amount) * SECONDS[word]:.0f} s, {end - said_at:.0f} s | {size / 1e6:.0f} MB "
        f"| {(folder / 'report.html').stat().st_size / 1e6:.0f} MB |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    print("| model | T | first report | end | searches: stated, true | folder | page |")
    print("| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.models:
            measure(name, Path(given.keep or scratch, name))


if __name__ == "__main__":
    main()
