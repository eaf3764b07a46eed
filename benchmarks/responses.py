"""Time `survey`, `activations`, `similarity` and `decode`, each as one whole call.

The images are 1,000 crops of the bundled photographs, as JPEG files or in memory.

- `survey` and `activations` are held against the bare fast forward pass on one ready batch, run
  between their own. A survey's changed copies count as images.
- `similarity` compares two models' stages by CKA, beside one epoch of torch-cka in batches of 64.
  That sees only pairs of images within a batch, and gives no interval. Its error is against the
  textbook formula in float64, on 64 images.
- `decode` reads three factors from responses that are ready, beside scikit-learn's ridge with the
  same folds and penalties: `GridSearchCV`, which is the same method, and `RidgeCV`, which chooses
  its penalty more cheaply by leaving out single images.
- `memory` gives the peak of a new process, for 1,000 and for 100,000 small images.

    pip install torch-cka
    python benchmarks/responses.py [rates] [similarity] [decode] [memory]
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from factors import bare_pass, side_by_side, timed
from PIL import Image
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, PredefinedSplit

import repscope as rs
from repscope.process import keep_freed_memory
from repscope.stats.ridge import PENALTIES
from repscope.stimuli.patches import photographs

IMAGES = 1000
MODELS = ("resnet18", "resnet50", "vit_tiny_patch16_224")


def crops(count: int = IMAGES, side: int = 224) -> np.ndarray:
    design = photographs(None, (224, 224)).crops((side, side), count)
    return np.array([design.row(row) for row in range(count)])


def write_jpegs(pictures: np.ndarray, folder: str) -> str:
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(Path(folder, f"{number:04}.jpg"), quality=90)
    return folder


def rates() -> None:
    print(
        "| model | precision | bare pass, images a second | `survey` (target 85%) "
        "| `activations` from memory (85%) | from JPEG files |\n" + "| --- " * 6 + "|"
    )
    pictures = crops()
    with tempfile.TemporaryDirectory() as folder:
        write_jpegs(pictures, folder)
        for name in MODELS:
            model, options = rs.load(name), {"precision": "auto", "preprocess": False}
            layers, bare = model.stages(), bare_pass(model, pictures)
            jobs = [partial(rs.survey, model, layers, folder)] + [
                partial(rs.activations, model, images, layers, position="mean")
                for images in (pictures, folder)
            ]
            runs = [side_by_side(partial(job, **options), bare) for job in jobs]
            (_, rate), result = runs[0]
            shares = " | ".join(f"{ours / theirs:.0%}" for (ours, theirs), _ in runs)
            print(f"| {name} | {result.precision} | {rate:.0f} | {shares} |", flush=True)


def textbook_cka(x: torch.Tensor, y: torch.Tensor) -> float:
    def hsic(a, b):
        n, across = len(a), 2 * a.sum(0) @ b.sum(0)
        return (a * b).sum() + a.sum() * b.sum() / ((n - 1) * (n - 2)) - across / (n - 2)

    a, b = ((z @ z.T).fill_diagonal_(0) for z in (x.flatten(1).double(), y.flatten(1).double()))
    return float(hsic(a, b) / (hsic(a, a) * hsic(b, b)).sqrt())


def similarity() -> None:
    from torch_cka import CKA

    print(
        "| models | precision | torch-cka, s | CKA, s | times as fast (target 4) "
        "| all three measures, s | error in float32: ours, its |\n" + "| --- " * 7 + "|"
    )
    pictures = crops()
    for names in (MODELS[:2], MODELS[::2]):
        a, b = map(rs.load, names)
        inputs = a.inputs_from(pictures)  # the same for both, as the peer needs
        modules = [timm.create_model(name, pretrained=True) for name in names]
        peer = CKA(*modules, *names, a.stages(), b.stages())

        def theirs(count: int, peer=peer, inputs=inputs) -> None:
            loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs[:count]), 64)
            with torch.no_grad():
                peer.compare(loader, loader)

        # Its rate is steady, so it sees a part.
        slow = timed(theirs, 256)[0] * IMAGES / 256
        ours = partial(rs.similarity, a, b, images=inputs, precision="auto")
        (seconds, result), whole = timed(partial(ours, measures="cka")), timed(ours)[0]
        theirs(64)
        x, y = (each.responses(inputs[:64], each.stages()).values() for each in (a, b))
        exact = np.array([[textbook_cka(one, other) for other in y] for one in x])
        found = rs.similarity(a, b, images=inputs[:64]).cka.data, peer.hsic_matrix.numpy()
        errors = ", ".join(f"{np.abs(each - exact).max():.0e}" for each in found)
        print(
            f"| {' and '.join(names)} | {result.precision} | {slow:.0f} | {seconds:.1f} "
            f"| {slow / seconds:.1f} | {whole:.1f} | {errors} |",
            flush=True,
        )


def with_sklearn(x: np.ndarray, y: np.ndarray, folds: np.ndarray, nested: bool) -> None:
    """One of the five folds."""
    penalties, train = PENALTIES * x.var(0).sum(), folds != 0
    split, score = PredefinedSplit(folds[train]), "neg_mean_squared_error"
    searched = GridSearchCV(Ridge(), {"alpha": penalties}, cv=split, scoring=score)
    (searched if nested else RidgeCV(penalties)).fit(x[train], y[train]).predict(x[~train])


def decode() -> None:
    print(
        "| responses | `decode`, s | times `GridSearchCV` (target 20) | times `RidgeCV` |\n"
        + "| --- " * 4
        + "|"
    )
    levels = {"rotation": "0:324:10", "scale": "0.7:1.1:5"}
    design = rs.stimuli.meshes("chairs", ["style", *levels], levels=levels, styles=20)
    model, cells = rs.load("resnet18"), design.cells()
    turn = np.radians(36 * cells[:, 1])
    targets = [np.eye(20)[cells[:, 0]], np.c_[np.sin(turn), np.cos(turn)], cells[:, 2:] / 10]
    for layer, position in (("layer4", "mean"), ("layer4", None), ("layer2", None)):
        responses = rs.activations(model, design, layer, position=position, precision="auto")
        x = responses.data.reshape(len(design), -1)
        seconds, result = timed(rs.decode, responses.copy())
        ratios = [
            5
            * sum(
                timed(with_sklearn, x, *own, nested)[0]
                for own in zip(targets, result.fold.data, strict=True)
            )
            / seconds
            for nested in (True, False)
        ]
        print(
            f"| {len(x):,} x {x.shape[1]:,} | {seconds:.2f} | {ratios[0]:.0f} | {ratios[1]:.1f} |",
            flush=True,
        )


def peak_of(noun: str, count: int) -> float:
    """Gigabytes."""
    warnings.simplefilter("ignore")
    pictures, model = crops(1000, 64), rs.load("resnet18", input_shape=(3, 64, 64))
    levels = {"style": range(1000), "gain": np.linspace(0.5, 1, count // 1000)}
    design = rs.Design(levels, lambda style, gain: pictures[style] * (gain / 255))
    layers = ["layer2", "layer4"]
    if noun == "activations":
        rs.activations(model, design, "layer4", precision="auto")
    elif noun == "decode":
        labels = np.arange(count)[:, None] % 10
        classes = rs.Design.observed({"class": range(10)}, labels, design.row)
        rs.decode(model, classes, layers)
    else:
        getattr(rs, noun)(model, images=design, layers=layers)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6
    )


def memory() -> None:
    print("| | 1,000 images, GB | 100,000 |\n" + "| --- " * 3 + "|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for noun in ("activations", "survey", "similarity", "decode"):
            peaks = (pool.apply(peak_of, (noun, count)) for count in (1000, 100_000))
            print(f"| `{noun}` | {' | '.join(f'{peak:.2f}' for peak in peaks)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["rates", "similarity", "decode"])
    options = parser.parse_args()
    keep_freed_memory()  # for the peers and the bare pass too
    rs.decode(
        rs.Model(torch.nn.Conv2d(3, 2, 1), (3, 8, 8)), rs.stimuli.squares(2, size=8)
    )  # imports
    for part in options.parts:
        globals()[part]()
        print()


if __name__ == "__main__":
    main()
