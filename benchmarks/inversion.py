"""Invert ResNet-18's whole layer2, beside 1,000 steps of plenoptic's `Metamer`.

Both rebuild the same photographs from noise, and are judged by the plain module's mean squared
error. plenoptic gets the network cut at the layer and frozen. Ours is timed for the shortest run,
of those tried, that reaches plenoptic's error, as a whole call of `invert`.

    pip install plenoptic
    python benchmarks/inversion.py
"""

import contextlib
import io
import time
import warnings

import plenoptic
import timm
import torch
from skimage import data
from torchvision.transforms import Normalize

import repscope as rs
from repscope.measures.populations import ssim

STARTS = 4
STEPS = (30, 45, 60, 90, 120, 180, 300)


def main() -> None:
    warnings.simplefilter("ignore")
    model, whole = rs.load("resnet18"), timm.create_model("resnet18", pretrained=True)
    normalise = Normalize(model.mapping.mean, model.mapping.std)
    layers = (whole.conv1, whole.bn1, whole.act1, whole.maxpool, whole.layer1, whole.layer2)
    cut = torch.nn.Sequential(normalise, *layers).eval().requires_grad_(False)
    mean, std = (torch.tensor(v)[:, None, None] for v in (model.mapping.mean, model.mapping.std))

    print(f"One inversion on {torch.get_num_threads()} threads. The target is 10x.\n")
    print(
        "| photograph | method | steps | seconds | error | SSIM | speed-up |\n" + "| --- " * 7 + "|"
    )
    for name in ("chelsea", "coffee"):
        inputs = model.inputs_from(getattr(data, name)()[None])
        image = (inputs * std + mean).clamp(0, 1)

        def judged(images: torch.Tensor, image: torch.Tensor = image) -> tuple[float, float]:
            similarity = [ssim(image[0].numpy(), one.numpy()) for one in images]
            return (cut(images) - cut(image)).square().mean().item(), sum(similarity) / len(images)

        torch.manual_seed(0)
        start = time.perf_counter()
        metamer = plenoptic.Metamer(image, cut)
        with contextlib.redirect_stderr(io.StringIO()):
            metamer.synthesize(1000, stop_criterion=0)
        theirs = time.perf_counter() - start
        goal, similarity = judged(metamer.metamer.detach())
        print(f"| {name} | plenoptic | 1000 | {theirs:.1f} | {goal:.5f} | {similarity:.2f} | |")

        for steps in STEPS:
            start = time.perf_counter()
            effort = rs.Effort(tolerance=0, steps=steps)
            found = rs.invert(
                model, "layer2", inputs.repeat(STARTS, 1, 1, 1), count=1, effort=effort
            )
            seconds = (time.perf_counter() - start) / STARTS
            error, similarity = judged(torch.tensor(found.inversion.data[:, 0]) * std + mean)
            if error <= goal:
                break
        speed = f"{theirs / seconds:.0f}x" if error <= goal else "not reached"
        print(
            f"| {name} | repscope | {steps} | {seconds:.2f} | {error:.5f} | {similarity:.2f} "
            f"| {speed} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
