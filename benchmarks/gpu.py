"""Time each noun on a GPU beside the processor, and check that the two agree.

The weights are random, with batch norms measured on photographs. Each job runs twice on the GPU:
the second run is timed, and must have the same bits as the first. The difference is the largest
between the two devices' values of one variable, over that variable's largest value.

    python benchmarks/gpu.py [MODEL ...]
"""

import sys
import time

import numpy as np
import torch

import repscope as rs

MODELS = ("resnet50", "vit_small_patch16_224")
QUICK = {"effort": "quick"}


def jobs(model: rs.Model) -> list[tuple]:
    """Each job's description, its call, and the variable that is compared."""
    stages = model.stages()
    early, late = stages[1], stages[-2]
    chairs = rs.stimuli.meshes("chairs", vary=["style", "rotation"], styles=24)
    photo = [chairs.picture(chairs.row(0))]
    return [
        ("optimal, 16 early", lambda: rs.optimal(model, early, range(16), **QUICK), "response"),
        ("optimal, 16 late", lambda: rs.optimal(model, late, range(16), **QUICK), "response"),
        ("tuning, 8 early", lambda: rs.tuning(model, early, range(8), **QUICK), "selectivity"),
        ("population, 4 references", lambda: rs.population(model, early, 4, **QUICK), "invariance"),
        ("diverse, 2 units", lambda: rs.diverse(model, early, range(2), **QUICK), "response"),
        ("visualize, 8 late", lambda: rs.visualize(model, late, range(8)), "steadiness"),
        ("invert, 1 image", lambda: rs.invert(model, early, photo, count=2, **QUICK), "mismatch"),
        ("factors, 864 images", lambda: rs.factors(model, chairs, stages), "share"),
        ("survey, 864 images", lambda: rs.survey(model, stages, chairs), "sparseness"),
        ("decode, 864 images", lambda: rs.decode(model, chairs, stages), "accuracy"),
        ("similarity, 864 images", lambda: rs.similarity(model, images=chairs), "cka"),
    ]  # fmt: skip


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, beside {torch.get_num_threads()} threads\n")
    print("| model | job | processor, s | GPU, s | speed-up | difference | same bits twice |")
    print("| --- " * 7 + "|")
    for name in sys.argv[1:] or MODELS:
        torch.manual_seed(0)
        module, options = rs.load(name, pretrained=False, device="cpu").shuffled().arguments()
        models = [rs.Model(module, **options | {"device": device}) for device in ("cpu", "cuda")]
        for (job, plain, variable), (_, fast, _) in zip(*map(jobs, models), strict=True):
            (first, _), (second, gpu), (expected, cpu) = map(timed, (fast, fast, plain))
            found, wanted = second[variable].values, expected[variable].values
            difference = np.nanmax(np.abs(found - wanted)) / np.nanmax(np.abs(wanted))
            cells = f"{cpu:.1f} | {gpu:.1f} | {cpu / gpu:.1f}x | {difference:.0e}"
            print(f"| {name} | {job} | {cells} | {first.equals(second)} |", flush=True)


if __name__ == "__main__":
    main()
