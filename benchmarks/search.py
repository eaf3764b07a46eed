"""Time `optimal` beside laminr's `get_mei_dict`, and beside an expert's own loop.

All search pixel space at one energy, in a frozen network that is cut at the layer. repscope is
timed whole, over many units. laminr treats units one by one, so it is timed on one.

The expert's loop (plain.py) is batched, climbs the value before a unit's last ReLU, and runs the
better of Adam and SGD, each at its best of four rates, until its median response equals ours or for
600 steps. Tuning it is free. Its steps are counted with repscope's gradients standing in, and timed
in the plain module.

    pip install laminr ipython
    python benchmarks/search.py [MODEL:LAYER ...]
"""

import contextlib
import io
import sys
import time

import torch
from laminr.utils.mei import get_mei_dict
from plain import Cut, seconds_a_step, steps_to_match
from scipy.stats import gmean

import repscope as rs
from repscope.models.evaluator import Evaluator
from repscope.presentation.selection import spaced
from repscope.search.effort import EFFORTS

# The units that we are timed on, those whose responses are compared, and the target over laminr.
CASES = {
    "resnet18:layer1": (64, 32, 1000),
    "resnet18:layer2": (128, 16, 200),
    "resnet18:layer3": (56, 6, 50),
    "resnet18:layer4": (24, 4, 15),
    "vit_tiny_patch16_224:blocks.5": (16, 4, 15),
    "mobilenetv3_small_100:blocks.4": (48, 8, 15),
}


def with_laminr(cut: Cut, unit: int, energy: float) -> tuple[float, float]:
    """Seconds, and the response."""
    torch.manual_seed(unit)
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        found = get_mei_dict(cut, [3, 224, 224], -1e4, 1e4, [unit], required_img_norm=energy)
    seconds = time.perf_counter() - start
    return seconds, cut(torch.tensor(found[0]["mei"])[None])[0, unit].item()


def with_own_loop(model: rs.Model, cut: Cut, ours) -> tuple[float, str]:
    """Seconds a unit, and how the loop fared."""
    evaluator, units = Evaluator(model, ours.layer.item()), torch.tensor(ours.unit.data)
    window, baseline = evaluator.field(), torch.tensor(ours.baseline.data)

    def gradient(images):
        images = images.detach().requires_grad_()
        own = evaluator(images, window, drive=True).gather(1, units[:, None])
        return own.detach(), torch.autograd.grad(own.sum(), images)[0]

    def share(responses) -> float:
        gains = (responses[:, 0] - baseline) / (torch.tensor(ours.response.data) - baseline)
        return gains.quantile(0.5).item()

    shape = (len(units), 3, *window.size)
    kind, steps, reached = steps_to_match(gradient, shape, float(ours.energy[0]), share)
    short = "" if reached == 1 else f", at {reached:.2f} of our response"
    return steps * seconds_a_step(cut, units.repeat(2)[:8]), f"{kind}, {steps:.0f} steps{short}"


def row(case: str) -> tuple[str, float]:
    name, layer = case.split(":")
    timed, compared, target = CASES[case]
    model, cut = rs.load(name), Cut(name, layer)
    start = time.perf_counter()
    ours = rs.optimal(model, layer, spaced(model.layer(layer).shape[0], timed), space="pixel")
    each = (time.perf_counter() - start) / ours.sizes["unit"]

    live = ours.unit.data[ours.status.data == "ok"]
    ours = ours.sel(unit=live[spaced(len(live), compared)])
    seconds, theirs = with_laminr(cut, int(ours.unit[1]), float(ours.energy[0]))
    own_seconds, own = with_own_loop(model, cut, ours)
    long = rs.optimal(model, layer, ours.unit, like=ours, effort=EFFORTS["standard"].longer(10))
    share = ((ours.response - ours.baseline) / (long.response - long.baseline)).median().item()
    return (
        f"| {name} {layer} | {each:.3f} | {share:.2f} | {seconds / each:.0f}x ({target}x) "
        f"| {theirs:.1f}, {ours.response[1]:.1f} | {own_seconds / each:.1f}x | {own} |"
    ), own_seconds / each


def main() -> None:
    # Imports and compiled kernels are not timed.
    rs.optimal(rs.load("resnet18"), "layer1", 0, space="pixel", effort="quick")
    print(
        "| layer | s a unit | response over a 10x search | times laminr (target) "
        "| laminr's response, ours | times the loop | the loop |\n" + "| --- " * 7 + "|"
    )
    ratios = []
    for case in sys.argv[1:] or CASES:
        line, ratio = row(case)
        print(line, flush=True)
        ratios.append(ratio)
    print(f"\nThe loop's geometric mean: {gmean(ratios):.1f}x (target 10x, and 3x on each)")


if __name__ == "__main__":
    main()
