"""Does a network of another family recognise the classes that `visualize` draws?

ViT-Tiny judges ResNet-18's pictures, and ResNet-50 ViT-Tiny's. The classes are drawn at random, and
the target is that 75% come first. The median picture should keep 90% of its gain over the blank
after a shift of four pixels.

horama's `fourier` gets four times our time for each picture, and should do no better. Its defaults
are for a GPU, and would take few steps in that time. So it gets the best of some other settings,
chosen on other classes.

    pip install horama
    python benchmarks/pictures.py [--seed N] [--classes 24] [--sheets FOLDER]
"""

import argparse
import contextlib
import io
import time
from pathlib import Path

import horama
import numpy as np
import timm
import torch
from torch import Tensor
from torchvision.transforms.functional import affine, resize
from torchvision.utils import save_image

import repscope as rs

JUDGES = {"resnet18": "vit_tiny_patch16_224", "vit_tiny_patch16_224": "resnet50"}
TIMES = 4
HORAMA = {"image_size": 256, "box_size": (0.4, 0.7), "crops_per_iteration": 2, "decay_power": 1.5}
REACH = 2.5  # horama's images run from minus this to this


class Classifier:
    """The plain network, for pictures from 0 to 1."""

    def __init__(self, name: str) -> None:
        self.network = timm.create_model(name, pretrained=True).eval().requires_grad_(False)
        config = self.network.pretrained_cfg
        self.mean, self.std = (torch.tensor(config[key])[:, None, None] for key in ("mean", "std"))

    def __call__(self, pictures: Tensor) -> Tensor:
        return self.network((pictures - self.mean) / self.std)

    def recognised(self, pictures: Tensor, classes: list[int]) -> int:
        return int((self(pictures).argmax(1) == torch.tensor(classes)).sum())

    def kept(self, pictures: Tensor, classes: list[int]) -> float:
        """The median share of the gain that a shift keeps."""
        shifted = affine(pictures, 0, [4, 0], 1, [0], fill=self.mean.flatten().tolist())
        blank = self(self.mean.expand(1, *pictures.shape[1:]))
        before, after = ((self(x) - blank)[range(len(x)), classes] for x in (pictures, shifted))
        return float((after / before).median())


def with_horama(network: Classifier, classes: list[int], seconds: float) -> tuple[Tensor, int]:
    """Its pictures, and the steps that fit into so many seconds for each."""

    def draw(unit: int, steps: int) -> Tensor:
        def objective(images: Tensor) -> Tensor:
            return network(images / (2 * REACH) + 0.5)[:, unit].mean()

        torch.manual_seed(unit)
        with contextlib.redirect_stderr(io.StringIO()):
            image, _ = horama.fourier(objective, total_steps=steps, device="cpu", **HORAMA)
        return resize(image.detach() / (2 * REACH) + 0.5, [224, 224])

    draw(0, 3)
    start = time.perf_counter()
    draw(0, 30)
    steps = round(30 * seconds / (time.perf_counter() - start))
    return torch.stack([draw(unit, steps) for unit in classes]), steps


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=2028)
    parser.add_argument("--classes", type=int, default=24)
    parser.add_argument("--sheets", type=Path)
    options = parser.parse_args()
    classes = np.random.default_rng(options.seed).permutation(1000)[: options.classes].tolist()
    rs.visualize(rs.load("resnet18"), "layer2", 0, effort="quick")  # imports are not timed
    print(
        "| model | judge | s a picture | recognised (target 75%) | kept after a shift (target 0.9) "
        "| horama's steps | recognised | kept |\n" + "| --- " * 8 + "|"
    )
    for name, other in JUDGES.items():
        model, own, judge = rs.load(name), Classifier(name), Classifier(other)
        start = time.perf_counter()
        ours = torch.tensor(rs.visualize(model, units=classes).picture.data)
        seconds = (time.perf_counter() - start) / len(classes)
        theirs, steps = with_horama(own, classes, TIMES * seconds)
        first, second = (
            f"{judge.recognised(each, classes)} of {len(classes)} | {own.kept(each, classes):.2f}"
            for each in (ours, theirs)
        )
        print(f"| {name} | {other} | {seconds:.1f} | {first} | {steps} | {second} |", flush=True)
        if options.sheets:
            save_image(torch.cat([ours, theirs]), options.sheets / f"{name}.png")


if __name__ == "__main__":
    main()
