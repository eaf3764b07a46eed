"""Time `factors` beside forward hooks with NumPy, and beside the bare fast forward pass.

All three see the same views of the built-in chairs, drawn beforehand, and read the model's stages.
`factors` is timed whole: its precision check, shares, dimensions, embeddings and intervals. The
hooks compute only the shares. They and the bare pass have steady rates, so they see fewer images.

    python benchmarks/factors.py
    python benchmarks/factors.py --memory    # 1,000 styles x 36 views on ResNet-50: ten minutes
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import timm
import torch

import repscope as rs
from repscope.models.forward import Forward

VIEWS = 36
# The styles that `factors` and the hooks see, and the target.
CASES = {
    "resnet50": (60, 4, "3x the hooks (2x without bfloat16)"),
    "vit_tiny_patch16_224": (120, 8, "85% of the bare pass"),
    "resnet18": (60, 8, ""),
}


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


def bare_rate(model: rs.Model, images: np.ndarray, precision: str) -> float:
    forward = Forward(model, model.stages(), reduced=precision != "float32")
    inputs = model.inputs_from(np.concatenate(images[:4])[: forward.batch_size])
    forward(inputs)
    repeats = 300 // len(inputs)
    return repeats * len(inputs) / timed(lambda: all(map(forward, [inputs] * repeats)))[0]


def speed(names: list[str]) -> None:
    chairs = rs.stimuli.meshes("chairs", styles=max(CASES[name][0] for name in names))
    images = np.stack([chairs.row(row) for row in range(len(chairs))])
    images = images.reshape(-1, VIEWS, *images.shape[1:])
    print(f"Images a second on {torch.get_num_threads()} threads\n")
    print(
        "| model | images | precision | hooks | bare pass | factors | times the hooks | "
        "of the bare pass | float32 error | target |\n" + "| --- " * 10 + "|"
    )
    for name in names:
        styles, few, target = CASES[name]
        model, module = rs.load(name), timm.create_model(name, pretrained=True).eval()
        seconds, expected = timed(with_hooks, module, model, images[:few])
        hooks = few * VIEWS / seconds
        exact = rs.factors(model, stored(images[:few]), model.stages(), precision="float32")
        error = np.abs(exact.share.values[:, :2] - expected).max()
        seconds, result = timed(rs.factors, model, stored(images[:styles]), model.stages())
        ours, bare = styles * VIEWS / seconds, bare_rate(model, images, result.precision)
        print(
            f"| {name} | {styles * VIEWS:,} | {result.precision} | {hooks:.0f} | {bare:.0f} | "
            f"{ours:.0f} | {ours / hooks:.1f} | {ours / bare:.0%} | {error:.0e} | {target} |",
            flush=True,
        )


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
    parser.add_argument("--memory", action="store_true", help="run the memory case instead")
    parser.add_argument("--styles", type=int, default=1000, help="styles in the memory case")
    arguments = parser.parse_args()
    if arguments.memory:
        memory(arguments.styles)
    else:
        speed(arguments.model or list(CASES))


if __name__ == "__main__":
    main()
