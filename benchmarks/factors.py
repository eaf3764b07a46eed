"""Time `factors` beside forward hooks with NumPy, and beside the bare fast forward pass.

All three see the same views of the built-in chairs, drawn beforehand, and read the model's stages.
`factors` is timed whole: its precision check, shares, dimensions, embeddings and intervals. The
hooks compute only the shares. They and the bare pass run between its batches, so that all three
meet the same load on the machine.

    python benchmarks/factors.py
    python benchmarks/factors.py --short     # 396 images of ResNet-50, on one thread
    python benchmarks/factors.py --memory    # 1,000 styles x 36 views on ResNet-50: ten minutes
"""

import argparse
import itertools
import resource
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import timm
import torch

import repscope as rs
from repscope.models.devices import gains_from_bfloat16
from repscope.models.forward import Forward

VIEWS = 36
# The styles that `factors` sees: 40 to 60 seconds of them on two cores.
CASES = {"resnet18": 240, "resnet50": 75, "vgg16": 42, "vit_tiny_patch16_224": 140}
RIVAL_SHARE = 0.4  # the time that each rival gets, over that of the job
HAS_BFLOAT16 = gains_from_bfloat16(torch.device("cpu"))


def timed(run: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    returned = run(*arguments)
    return time.perf_counter() - start, returned


def stored(images: np.ndarray) -> rs.Design:
    levels = {"style": range(len(images)), "rotation": range(VIEWS)}
    return rs.Design(levels, lambda style, rotation: images[style, rotation], thread_safe=True)


def side_by_side(job: Callable[..., Any], *rivals: Callable[[], int]) -> tuple[list[float], Any]:
    """The images a second of a job and of each rival, which returns how many it has shown."""
    seconds, images = np.zeros(1 + len(rivals)), np.zeros(1 + len(rivals))

    def progress(done: int, total: int) -> None:
        images[0], own = done, time.perf_counter() - start - seconds.sum()
        for k, rival in enumerate(rivals, 1):
            if seconds[k] <= RIVAL_SHARE * own:
                taken, shown = timed(rival)
                seconds[k], images[k] = seconds[k] + taken, images[k] + shown

    for rival in rivals:
        rival()
    start = time.perf_counter()
    whole, result = timed(partial(job, progress=progress))
    seconds[0] = whole - seconds.sum()
    return list(images / seconds), result


def bare_pass(model: rs.Model, images: np.ndarray) -> Callable[[], int]:
    """The fastest forward pass to the model's stages, on one batch that is ready."""
    forward = Forward(model, [*map(model.layer, model.stages())]).reduced()
    inputs = model.inputs_from(images[: forward.batch_size])
    return lambda: len(forward(inputs)[0])


class Hooks:
    """Shares as a careful user would stream them: a style a batch, into float64 sums."""

    def __init__(self, name: str, model: rs.Model, images: np.ndarray) -> None:
        self.module, self.model = timm.create_model(name, pretrained=True).eval(), model
        self.batches, self.seen, self.captured = itertools.cycle(images), 0, {}
        self.squares, self.styles, self.views = (defaultdict(float) for _ in range(3))
        for layer in model.stages():
            self.module.get_submodule(layer).register_forward_hook(
                lambda _, __, output, layer=layer: self.captured.update({layer: output})
            )

    @torch.no_grad()
    def add_style(self) -> int:
        self.module(self.model.inputs_from(next(self.batches)).contiguous())
        for layer, output in self.captured.items():
            responses = output.flatten(1).numpy().astype(np.float64)
            self.squares[layer] += np.vdot(responses, responses)
            self.styles[layer] += np.square(responses.sum(axis=0)).sum() / VIEWS
            self.views[layer] += responses
        self.seen += 1
        return VIEWS

    def shares(self, layer: str) -> np.ndarray:
        views = self.views[layer]
        centre = np.square(views.sum(axis=0)).sum() / (self.seen * VIEWS)
        between = np.array([self.styles[layer], np.vdot(views, views) / self.seen])
        return (between - centre) / (self.squares[layer] - centre)


def speed(counts: dict[str, int]) -> None:
    chairs = rs.stimuli.meshes("chairs", styles=max(counts.values()))
    images = np.empty((len(chairs), *chairs.row(0).shape), np.uint8)
    for row in range(len(chairs)):
        images[row] = chairs.row(row)
    images = images.reshape(-1, VIEWS, *images.shape[1:])
    print(f"Images a second on {torch.get_num_threads()} threads\n")
    print(
        "| model | images | precision | hooks | bare pass | factors | times the hooks | "
        "of the bare pass (target 85%) | float32 error |\n" + "| --- " * 9 + "|"
    )
    gains = []
    for name, styles in counts.items():
        model = rs.load(name)
        layers, peer = model.stages(), Hooks(name, model, images)
        exact = rs.factors(model, stored(images[:2]), layers, precision="float32")
        for _ in range(2):
            peer.add_style()
        error = np.abs(exact.share.values[:, :2] - list(map(peer.shares, layers))).max()
        job = partial(rs.factors, model, stored(images[:styles]), layers)
        bare_batch = bare_pass(model, np.concatenate(images[:4]))
        (ours, hooks, bare), result = side_by_side(job, peer.add_style, bare_batch)
        gains.append(ours / hooks)
        print(
            f"| {name} | {styles * VIEWS:,} | {result.precision} | {hooks:.3g} | {bare:.3g} | "
            f"{ours:.3g} | {ours / hooks:.1f} | {ours / bare:.0%} | {error:.0e} |",
            flush=True,
        )
    target = 3 if HAS_BFLOAT16 else 2
    print(f"\nGeometric mean: {statistics.geometric_mean(gains):.1f}x the hooks (target {target}x)")


def memory(styles: int) -> None:
    model, design = rs.load("resnet50"), rs.stimuli.meshes("chairs", styles=styles)
    seconds, result = timed(rs.factors, model, design, model.stages())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    print("| model | styles x views | precision | images a second | peak memory | target |")
    print("| --- " * 6 + "|")
    print(
        f"| resnet50 | {styles:,} x {VIEWS} | {result.precision} | {len(design) / seconds:.0f} | "
        f"{peak / 1e9:.2f} GB | under 4 GB |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", action="append", choices=CASES, help="time only this model")
    parser.add_argument("--short", action="store_true", help="run the short job instead")
    parser.add_argument("--part", type=float, default=1, help="show this part of the styles")
    parser.add_argument("--memory", action="store_true", help="run the memory case instead")
    parser.add_argument("--styles", type=int, default=1000, help="styles in the memory case")
    arguments = parser.parse_args()
    if arguments.memory:
        memory(arguments.styles)
    elif arguments.short:
        torch.set_num_threads(1)
        speed({"resnet50": 11})
    else:
        part = arguments.part * (1 if HAS_BFLOAT16 else 0.5)  # float32 runs half as fast
        speed({name: max(round(part * CASES[name]), 2) for name in arguments.model or CASES})


if __name__ == "__main__":
    main()
