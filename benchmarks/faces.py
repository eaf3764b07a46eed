"""`faces` on one random network, beside float32 features and scikit-learn's LinearSVC.

    python benchmarks/faces.py [--faces DIR] [--model random:deep:1001] [--side 100]

Without a folder, textures stand in for LFW's 7,701 images and 6,000 pairs. Both sides start from
pictures in memory. The baseline is timed on a twentieth of the images and on one fold, and scaled.
Times are this process's CPU seconds, on one thread.
"""

import argparse
import time

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

import repscope as rs
from repscope.analyses.faces import COST, Matching, standardised
from repscope.models.loading.random_networks import LpPool
from repscope.models.strided import Strided
from repscope.presentation.passes import Pass
from repscope.stats.svm import held_out_scores
from repscope.stimuli.pairs import Pairs, read_pairs

IMAGES, PAIRS, FOLDS, PART = 7700, 6000, 10, 20


def textures(side):
    """Two photographs of each person: a texture of their own, under a stronger one."""
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((IMAGES, side, side), np.float32)
    noise += 0.45 * rng.standard_normal((IMAGES // 2, side, side), np.float32).repeat(2, 0)
    grey = (128 + 200 * gaussian_filter(noise, (0, 2, 2))).clip(0, 255).astype(np.uint8)
    fold, same, people = np.arange(PAIRS) * FOLDS // PAIRS, np.arange(PAIRS) % 2 == 0, IMAGES // 20
    first = rng.integers(people, size=PAIRS)
    second = np.where(same, first, (first + rng.integers(1, people, PAIRS)) % people)
    members = 2 * (np.column_stack([first, second]) + people * fold[:, None]) + [0, 1]
    return Pairs(grey, members, same, fold)


def timed(function):
    start = time.process_time()
    return function(), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faces")
    parser.add_argument("--model", default="random:deep:1001")
    parser.add_argument("--side", type=int, default=100)
    given = parser.parse_args()
    size = (given.side, given.side)
    pairs = read_pairs(given.faces).in_grey(size, 1.0) if given.faces else textures(given.side)
    model = rs.load(given.model, input_shape=(1, *size), device="cpu")
    held_out_scores(np.eye(4), np.arange(4) < 2, np.arange(4) % 2, COST)  # compiles the solver
    result, ours = timed(lambda: rs.faces(model, pairs, standardise=True))
    stride = rs.settings(result)["stride"]

    plain = torch.nn.Sequential(
        *(
            torch.nn.LPPool2d(part.order, part.size, part.stride)
            if isinstance(part, LpPool)
            else part
            for part in model.network.module
        )
    )
    some = standardised(torch.from_numpy(pairs.images[::PART, None]).float())
    _, forward = timed(lambda: [plain(x)[..., ::stride, ::stride].clone() for x in some.split(32)])
    task = Matching(model, pairs, standardise=True)
    show = Pass(Strided(model, model.layer(), stride), adjust=standardised)
    responses = task.responses(show).numpy()
    features, pairing = timed(lambda: np.sqrt(abs(np.subtract(*responses[pairs.members.T]))))
    test, count = pairs.fold == 0, features.shape[1]
    machine = make_pipeline(StandardScaler(), LinearSVC(C=COST / count, random_state=0))
    _, fitting = timed(lambda: machine.fit(features[~test], pairs.same[~test]))
    folds = result.sizes["fold"]
    theirs = PART * forward + pairing + folds * fitting

    print(f"{model.name}, {given.side} x {given.side}, {count:,} features, {result.precision}")
    print(f"{'':<22}{'seconds':>9}{'accuracy, fold 1':>18}")
    print(f"{'float32 and LinearSVC':<22}{theirs:>9.1f}"
          f"{machine.score(features[test], pairs.same[test]):>18.4f}"
          f"  (features {PART * forward:.1f} s, read-out {folds * fitting:.1f} s)")  # fmt: skip
    print(f"{'repscope':<22}{ours:>9.1f}{result['fold_accuracy'].data[0]:>18.4f}")
    print(f"{theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        main()
