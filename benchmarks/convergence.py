"""How far each of ResNet-18's mean measures moves when the search is ten times longer.

The target is 0.03 at standard effort.

    python benchmarks/convergence.py [LAYER:UNITS ...]
"""

import sys

import repscope as rs
from repscope.presentation.selection import spaced
from repscope.results.catalogue import ANALYSES
from repscope.search.effort import EFFORTS


def main() -> None:
    model, names = rs.load("resnet18"), list(ANALYSES["tuning"].measures)
    print(f"| layer | units | {' | '.join(names)} |\n" + "| --- " * (2 + len(names)) + "|")
    for case in sys.argv[1:] or ("act1:32", "layer1:16"):
        layer, count = case.split(":")
        units = spaced(model.layer(layer).shape[0], int(count))
        standard, long = (
            rs.tuning(model, layer, units, effort=effort, keep="optimal")[names].mean()
            for effort in (EFFORTS["standard"], EFFORTS["standard"].longer(10))
        )
        cells = (f"{standard[name]:.3f} ({long[name] - standard[name]:+.3f})" for name in names)
        print(f"| {layer} | {count} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
