"""Run the benchmarks one after another, and print their tables. All of them take about three hours.

    pip install laminr ipython plenoptic horama torch-cka
    python benchmarks/run.py [NAME ...]

Each script's first lines give its method and its own options. Leave the machine idle.
"""

import os
import platform
import subprocess
import sys
from pathlib import Path

import torch

BENCHMARKS = {
    "whole_profile": [],
    "search": [],
    "optima": [],
    "convergence": [],
    "pictures": [],
    "nouns": [],
    "factors": [],
    "factors-float32": ["--float32"],
    "responses": [],
    "responses-float32": ["--float32"],
    "responses-memory": ["memory"],
    "sampling": [],
    "rendering": [],
    "inversion": [],
    "black_box": [],
    "permutations": [],
    "paper_search": [],
    "faces": [],
    "workers": [],
}


def main() -> None:
    names = sys.argv[1:] or list(BENCHMARKS)
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"There is no benchmark {min(unknown)}: choose from {', '.join(BENCHMARKS)}.")
    processor = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    print(f"{processor}, {os.cpu_count()} cores, PyTorch {torch.__version__}")
    failed = []
    for name in names:
        print(f"\n## {name}\n", flush=True)
        script = Path(__file__).with_name(f"{name.partition('-')[0]}.py")
        if subprocess.run([sys.executable, script, *BENCHMARKS[name]]).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
