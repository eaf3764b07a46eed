"""Run the benchmarks one after another, and print their tables. All of them take several hours.

    pip install laminr ipython plenoptic horama torch-cka
    python benchmarks/run.py [NAME ...] [--float32] [--v4 FOLDER]

Each script's first lines give its method and its own options. Leave the machine idle.
"""

import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path

import torch

# A name starts with its script's, and has that script's arguments.
BENCHMARKS = {
    "whole_profile": [],
    "checkpoints": [],
    "search": [],
    "optima": [],
    "convergence": [],
    "pictures": [],
    "inversion": [],
    "responses": [],
    "responses-memory": ["memory"],
    "factors": [],
    "factors-short": ["--short"],
    "factors-memory": ["--memory"],
    "sampling": [],
    "nouns": [],
    "rendering": [],
    "black_box": [],
    "permutations": [],
    "paper_search": [],
    "faces": [],
    "workers": [],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME", choices=[*BENCHMARKS, "v4"])
    parser.add_argument("--float32", action="store_true", help="as without bfloat16 and VNNI")
    parser.add_argument("--v4", type=Path, help="Cowley et al.'s session 190923: see v4.py")
    given, arguments = parser.parse_args(), dict(BENCHMARKS)
    if given.v4:
        arguments |= {"optima": ["--v4", given.v4 / "models"], "v4": [given.v4]}
    elif "v4" in given.names:
        parser.error("v4 needs --v4 FOLDER")
    if given.float32:
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    processor = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    print(f"{processor}, {os.cpu_count()} cores, PyTorch {torch.__version__}")
    failed = []
    for name in given.names or arguments:
        print(f"\n## {name}\n", flush=True)
        script = Path(__file__).with_name(f"{name.partition('-')[0]}.py")
        if subprocess.run([sys.executable, script, *arguments[name]]).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
