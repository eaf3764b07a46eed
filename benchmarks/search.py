"""Time `optimal` beside laminr's `get_mei_dict`, and beside an expert's own loop.

All search pixel space at one energy, in a frozen network that is cut at the layer. repscope is
timed whole, over many units, at each of a few efforts.

laminr treats units one by one, and never leaves a start that does not fire its unit. So it gets one
or two units that its start fires. It is held against our lowest effort that beats it on each.

The expert's loop (plain.py) is batched, climbs the value before a unit's last ReLU, and runs the
better of Adam and SGD, each at its best of four rates, until its median response equals ours or for
600 steps. Tuning it is free. Its steps are counted with repscope's exact gradients standing in, and
timed in the plain module.

    pip install laminr ipython
    python benchmarks/search.py [MODEL:LAYER ...]
"""

import contextlib
import io
import sys
import time

import numpy as np
import torch
import xarray as xr
from laminr.utils.mei import get_mei_dict
from plain import Cut, seconds_a_step, tuned_responses
from scipy.stats import gmean

import repscope as rs
from repscope.models.evaluator import Evaluator
from repscope.presentation.selection import spaced

# The units that we are timed on, those compared with the loop and with laminr, and laminr's target.
CASES = {
    "resnet18:layer1": (64, 16, 2, 1000),
    "resnet18:layer2": (32, 8, 2, 200),
    "resnet18:layer3": (16, 4, 1, 50),
    "resnet18:layer4": (8, 3, 1, 25),
    "vit_tiny_patch16_224:blocks.5": (8, 3, 1, 25),
    "mobilenetv3_small_100:blocks.4": (16, 6, 1, 25),
    # No number in the search was chosen on these.
    "resnet50:layer2": (16, 4, 0, None),
    "vgg16:features.15": (16, 4, 0, None),
    "convnext_atto:stages.1": (16, 4, 0, None),
}
EFFORTS = {f"{steps} steps": rs.Effort(steps=steps) for steps in (16, 30, 48)}
EFFORTS |= {"quick": "quick", "standard": "standard"}
SHAPE = [3, 224, 224]


def with_laminr(cut: Cut, energy: float, count: int) -> tuple[float, dict[int, float]]:
    """Seconds a unit, and each unit's response."""
    noise = torch.randn(1, *SHAPE, generator=torch.manual_seed(0))
    fired = (cut(noise * energy / noise.norm())[0] > 0).nonzero()[:, 0].tolist()
    start, responses = time.perf_counter(), {}
    for unit in fired[:: max(len(fired) // count, 1)][:count]:
        torch.manual_seed(0)
        with contextlib.redirect_stdout(io.StringIO()):
            found = get_mei_dict(cut, SHAPE, -1e4, 1e4, [unit], required_img_norm=energy)
        responses[unit] = cut(torch.tensor(found[0]["mei"])[None])[0, unit].item()
    return (time.perf_counter() - start) / len(responses), responses


def against_laminr(model: rs.Model, cut: Cut, ours: xr.Dataset, each: dict, case: str) -> str:
    *_, count, target = CASES[case]
    if not count:
        return "| |"
    seconds, theirs = with_laminr(cut, float(ours.energy[0]), count)
    verdict = "not beaten"
    for name, effort in EFFORTS.items():
        own = rs.optimal(model, ours.layer.item(), list(theirs), like=ours, effort=effort).response
        if (own.data >= list(theirs.values())).all():
            verdict = f"{seconds / each[name]:.0f}x at {name}"
            break
    return f"| {verdict} ({target}x) | {np.mean(list(theirs.values())):.0f}, {own.mean():.0f}"


def steps_of_the_loop(model: rs.Model, results: list[xr.Dataset]) -> list[tuple[float, float]]:
    """For each result, the loop's steps to its response, and the share of it that it reaches."""
    ours = results[-1]
    evaluator, units = Evaluator(model, ours.layer.item()), torch.tensor(ours.unit.data)
    window, baseline = evaluator.field(), ours.baseline.data

    def gradient(images):
        images = images.detach().requires_grad_()
        own = evaluator(images, window, drive=True).gather(1, units[:, None])
        return own.detach(), torch.autograd.grad(own.sum(), images)[0]

    def share(responses, result=ours) -> float:
        return np.median((responses[:, 0].numpy() - baseline) / (result.response.data - baseline))

    shape = (len(units), 3, *window.size)
    reached, found = tuned_responses(gradient, shape, float(ours.energy[0]), share), []
    for result in results:
        shares = np.maximum.accumulate([share(responses, result) for responses in reached.values()])
        found.append((np.exp(np.interp(1, shares, np.log(list(reached)))), min(shares[-1], 1)))
    return found


def row(case: str) -> tuple[str, list[float]]:
    (name, layer), (timed, compared, *_) = case.split(":"), CASES[case]
    model, cut, results, each = rs.load(name), Cut(name, layer), {}, {}
    units = spaced(model.layer(layer).shape[0], timed)
    for label, effort in EFFORTS.items():
        start = time.perf_counter()
        results[label] = rs.optimal(model, layer, units, space="pixel", effort=effort)
        each[label] = (time.perf_counter() - start) / len(units)

    named = ["quick", "standard"]
    live = np.array(units)[np.all([results[n].status == "ok" for n in named], 0)]
    live = live[spaced(len(live), compared)]
    loop = steps_of_the_loop(model, [results[n].sel(unit=live) for n in named])
    a_step, cells, ratios = seconds_a_step(cut, torch.tensor(live).repeat(3)[:8]), [], []
    for label, (steps, share) in zip(named, loop, strict=True):
        ratios.append(steps * a_step / each[label])
        fared = f"{steps:.0f} steps" if share == 1 else f"it ends at {share:.2f}"
        cells.append(f"| {each[label]:.3f} | {ratios[-1]:.1f}x ({fared})")
    cells.append(against_laminr(model, cut, results["standard"], each, case))
    return f"| {name} {layer} {' '.join(cells)} |", ratios


def main() -> None:
    # Imports and compiled kernels are not timed.
    rs.optimal(rs.load("resnet18"), "layer1", 0, space="pixel", effort="quick")
    print(
        "| layer | quick: s a unit | times the loop | standard: s a unit | times the loop "
        "| times laminr (target) | its response, ours |\n" + "| --- " * 7 + "|"
    )
    ratios = []
    for case in sys.argv[1:] or CASES:
        line, own = row(case)
        print(line, flush=True)
        ratios.append(own)
    quick, standard = gmean(ratios)
    print(
        f"\nGeometric means over the loop: {quick:.1f}x and {standard:.1f}x (target 10x, 2x each)"
    )


if __name__ == "__main__":
    main()
