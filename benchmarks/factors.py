"""Time `factors` beside forward hooks with NumPy, and beside the bare fast forward pass.

All three see the same views of the built-in chairs, drawn beforehand, and read the model's stages.
`factors` is timed whole: its precision check, shares, dimensions, embeddings and intervals. The
hooks compute only the shares. They and the bare pass have steady rates, so they see fewer images.

    python benchmarks/factors.py
    python benchmarks/factors.py --short     # 396 images of ResNet-50, on one thread
    python benchmarks/factors.py --memory    # 1,000 styles x 36 views on ResNet-50: ten minutes
"""

import argparse
import resource
import statistics
import sys
import time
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
# The styles that `factors` sees, 40 to 60 seconds of them on two cores, and that the hooks see.
CASES = {
    "resnet18": (240, 6),
    "resnet50": (75, 2),
    "vgg16": (42, 2),
    "vit_tiny_patch16_224": (140, 6),
}
BARE_SECONDS = 3
HAS_BFLOAT16 = gains_from_bfloat16(torch.device("cpu"))


def timed(run: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    returned = run(*arguments)
    return time.perf_counter() - start, returned


def stored(images: np.ndarray) -> rs.Design:
    levels = {"style": range(len(images)), "rotation": range(VIEWS)}
    return rs.Design(levels, lambda style, rotation: images[style, rotation], thread_safe=True)


def with_hooks(module: torch.nn.Module, model: rs.Model, images: np.ndarray) -> np.ndarray:
    """Shares as a careful user would stream them: a style a batch, into float64 sums."""
    layers, captured = model.stages(), {}
    hooks = [
        module.get_submodule(name).register_forward_hook(
            lambda _, __, output, name=name: captured.update({name: output.flatten(1).numpy()})
        )
        for name in layers
    ]
    squares, styles, views = (dict.fromkeys(layers, 0.0) for _ in range(3))
    for batch in images:
        with torch.no_grad():
            module(model.inputs_from(batch).contiguous())
        for name in layers:
            responses = captured[name].astype(np.float64)
            squares[name] += np.vdot(responses, responses)
            styles[name] += np.square(responses.sum(axis=0)).sum() / VIEWS
            views[name] += responses
    for hook in hooks:
        hook.remove()
    shares = []
    for name in layers:
        centre = np.square(views[name].sum(axis=0)).sum() / (len(images) * VIEWS)
        between = np.array([styles[name], np.vdot(views[name], views[name]) / len(images)])
        shares.append((between - centre) / (squares[name] - centre))
    return np.array(shares)


def bare_rate(forward: Forward, inputs: torch.Tensor) -> float:
    forward(inputs)
    start, images = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < BARE_SECONDS:
        forward(inputs)
        images += len(inputs)
    return images / seconds


def speed(counts: dict[str, tuple[int, int]]) -> None:
    chairs = rs.stimuli.meshes("chairs", styles=max(styles for styles, _ in counts.values()))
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
    for name, (styles, few) in counts.items():
        model, module = rs.load(name), timm.create_model(name, pretrained=True).eval()
        layers = model.stages()
        seconds, expected = timed(with_hooks, module, model, images[:few])
        hooks = few * VIEWS / seconds
        exact = rs.factors(model, stored(images[:few]), layers, precision="float32")
        error = np.abs(exact.share.values[:, :2] - expected).max()
        job = partial(rs.factors, model, stored(images[:styles]), layers)
        seconds, result = timed(job)
        forward = Forward(model, [*map(model.layer, layers)])
        forward = forward if result.precision == "float32" else forward.reduced()
        inputs = model.inputs_from(images.reshape(-1, *images.shape[2:])[: forward.batch_size])
        ours, bare = styles * VIEWS / seconds, bare_rate(forward, inputs)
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
        speed({"resnet50": (11, 3)})
    else:
        part = arguments.part * (1 if HAS_BFLOAT16 else 0.5)  # float32 runs half as fast
        cases = {name: CASES[name] for name in arguments.model or CASES}
        speed({name: (max(round(part * n), 2), few) for name, (n, few) in cases.items()})


if __name__ == "__main__":
    main()
