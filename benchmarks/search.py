"""Time `optimal` over whole layers, beside laminr's `get_mei_dict`.

Both search pixel space at the same energy. laminr gets the network cut at the layer, frozen, with
bounds too wide to clip. It treats units one by one, so it is timed on a few. Responses are compared
on those, in the plain module, and on more with a search of ours that is ten times longer.

    pip install laminr ipython
    python benchmarks/search.py [MODEL:LAYER ...]
"""

import contextlib
import io
import sys
import time

import numpy as np
import timm
import torch
from laminr.utils.mei import get_mei_dict

import repscope as rs
from repscope.analyses.conditions import spaced
from repscope.search.effort import EFFORTS

# The units that laminr and the long search get, and the target.
CASES = {
    "resnet18:layer1": (3, 32, 300),
    "resnet18:layer2": (3, 16, 100),
    "resnet18:layer3": (3, 5, 20),
    "resnet50:layer1": (1, 16, 100),
    "vgg16:features.8": (1, 16, 100),
    "convnext_atto:stages.0": (3, 16, 100),
}


class Reached(Exception):
    pass


class Cut(torch.nn.Module):
    """The central responses of a layer. Nothing after it is run."""

    def __init__(self, name: str, layer: str) -> None:
        super().__init__()
        self.network = timm.create_model(name, pretrained=True).eval().requires_grad_(False)
        self.network.get_submodule(layer).register_forward_hook(self.stop)

    def stop(self, module: torch.nn.Module, inputs: tuple, maps: torch.Tensor) -> None:
        self.centre = maps[:, :, maps.shape[2] // 2, maps.shape[3] // 2]
        raise Reached

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        with contextlib.suppress(Reached):
            self.network(images)
        return self.centre


def with_laminr(cut: Cut, unit: int, energy: float) -> tuple[float, float]:
    """Seconds, and the response."""
    torch.manual_seed(unit)
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        found = get_mei_dict(cut, [3, 224, 224], -1e4, 1e4, [unit], required_img_norm=energy)
    seconds = time.perf_counter() - start
    return seconds, cut(torch.tensor(found[0]["mei"])[None])[0, unit].item()


def row(case: str) -> str:
    name, layer = case.split(":")
    few, more, target = CASES[case]
    model, cut = rs.load(name), Cut(name, layer)
    start = time.perf_counter()
    ours = rs.optimal(model, layer, "all", space="pixel")
    each = (time.perf_counter() - start) / ours.sizes["unit"]

    live = ours.unit.data[ours.status.data == "ok"]
    units = live[spaced(len(live), few)]
    seconds, theirs = np.transpose([with_laminr(cut, int(u), float(ours.energy[0])) for u in units])
    effort = EFFORTS["standard"].longer(10)
    long = rs.optimal(model, layer, live[spaced(len(live), more)], like=ours, effort=effort, seed=1)
    share = ((ours.response - ours.baseline) / (long.response - long.baseline)).median().item()
    return (
        f"| {name} {layer} | {len(ours.unit)} | {seconds.mean():.1f} | {each:.3f} "
        f"| {seconds.mean() / each:.0f}x | {target}x | {np.median(theirs):.1f} "
        f"| {ours.response.sel(unit=units).median():.1f} | {share:.3f} |"
    )


def main() -> None:
    rs.optimal(rs.Model(torch.nn.Conv2d(3, 1, 3), (3, 224, 224)))  # imports are not timed
    print(f"Seconds a unit on {torch.get_num_threads()} threads, and median responses\n")
    print(
        "| layer | units | laminr | repscope | speed-up | target | laminr's response "
        "| ours | ours over a 10x search |\n" + "| --- " * 9 + "|"
    )
    for case in sys.argv[1:] or CASES:
        print(row(case), flush=True)


if __name__ == "__main__":
    main()
