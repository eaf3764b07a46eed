"""Time `repscope profile resnet18`, and give its mean measures. The target is ten minutes.

python benchmarks/whole_profile.py [FOLDER]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import repscope as rs


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        start = time.perf_counter()
        command = [sys.executable, "-m", "repscope", "profile", "resnet18", "-o", folder]
        subprocess.run(command, check=True, capture_output=True)
        seconds, size = time.perf_counter() - start, (folder / "report.html").stat().st_size
        print(f"{seconds:.0f} s, and a report of {size / 1e6:.1f} MB (target 20 MB)\n")
        print("| part | layer | evaluations each | invariance | selectivity | capacity |")
        print("| --- " * 6 + "|")
        for part in ("tuning", "population"):
            for result in map(rs.open, sorted(folder.glob(f"{part}-*.nc"))):
                means = (result[name].mean() for name in ("invariance", "selectivity", "capacity"))
                print(
                    f"| {part} | {result.layer.item()} | {result.evaluations.mean():.0f} |",
                    *(f"{mean:.3f} |" for mean in means),
                )


if __name__ == "__main__":
    main()
