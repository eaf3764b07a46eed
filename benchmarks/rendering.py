"""Views a second on one core, from the files on disk to anti-aliased uint8 images.

    python benchmarks/rendering.py ModelNet10/chair cars model.glb

Each source is a folder, a mesh or a built-in class. The time is the process's CPU time, and
includes checking, reading and building the meshes, but not compiling the kernels.
"""

import argparse
import time

from repscope.stimuli import meshes

# A new pose is rasterised; a new light or colour is only shaded.
SWEEPS = {"rotation": "0:350:36", "lighting": "-90:90:36", "background": "0:1:36"}


def views_per_second(source: str, factor: str, **options: int) -> float:
    start = time.process_time()
    design = meshes(source, ["style", factor], levels={factor: SWEEPS[factor]}, **options)
    for row in range(len(design)):
        design.row(row)
    return len(design) / (time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sources", nargs="*", default=["chairs", "cars"])
    parser.add_argument("--styles", type=int, default=60, help="the most meshes from a source")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--antialias", type=int, default=2)
    options = vars(parser.parse_args())
    sources = options.pop("sources")

    print("Views a second, {size} x {size}, {antialias} x {antialias} samples\n".format(**options))
    print("| source | meshes | " + " | ".join(f"36 x {factor}" for factor in SWEEPS) + " |")
    print("| --- " * (2 + len(SWEEPS)) + "|")
    for source in sources:
        design = meshes(source, "style", **options)
        design.describe()  # Draws a few views, which compiles the kernels.
        rates = [f"{views_per_second(source, factor, **options):,.0f}" for factor in SWEEPS]
        print(f"| {design.name} | {len(design)} | {' | '.join(rates)} |", flush=True)


if __name__ == "__main__":
    main()
