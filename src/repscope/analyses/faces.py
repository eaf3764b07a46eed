"""How well does a linear read-out of a layer tell whether two photographs show one person?"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import psutil
import torch
import xarray as xr
from torch import Tensor

from repscope.errors import RepscopeError, check_count, unknown
from repscope.models.devices import measuring
from repscope.models.graph.layers import POOLINGS
from repscope.models.model import Model, checked_model
from repscope.models.strided import Strided, feature_count
from repscope.presentation.passes import Pass, sites_of
from repscope.presentation.trials import Trials
from repscope.progress import Progress, counter
from repscope.results import stamp
from repscope.results.catalogue import ANALYSES
from repscope.stats.svm import held_out_scores
from repscope.stimuli.design import Design
from repscope.stimuli.files import AnyPath
from repscope.stimuli.pairs import Pairs, read_pairs

PAIR_FUNCTIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "sqrt": lambda a, b: (a - b).abs_().sqrt_(),
    "absolute": lambda a, b: (a - b).abs_(),
    "squared": lambda a, b: (a - b).square_(),
    "product": lambda a, b: a * b,
}
COST = 0.3
MOST_FEATURES = 2**14
# A faster pass is used if its error is below this share of the variance between images, on average
# over the features. Each counts alike, as the read-out standardises them.
ROUNDING = 2e-3
CHECK_IMAGES = 32


@measuring()
def faces(
    model: Model,
    folder: AnyPath | Pairs,
    layer: str | None = None,
    *,
    pairs: AnyPath | None = None,
    function: str | Iterable[str] = "sqrt",
    crop: float = 1.0,
    standardise: bool = False,
    stride: int | None = None,
    position: str | None = None,
    cost: float = COST,
    float32: bool = False,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Match pairs of faces with a linear SVM on a layer's responses, by LFW's protocol.

    Each fold is tested with a read-out that was standardised and fitted on the other folds alone.

    Parameters
    ----------
    model, layer
        What to read. The layer is the model's output by default.
    folder, pairs
        An LFW folder, and its pairs file if that is not pairs.txt in it or beside it.
    function
        How two responses a and b become a pair's features: "sqrt" (of their distance),
        "absolute", "squared" or "product". Several are joined end to end.
    crop
        The middle share of each image's height and width that is resized to the model's input.
    standardise
        Give each input a mean of 0 and a standard deviation of 1.
    stride
        Read every so many rows and columns of the layer. By default, the least stride that leaves
        at most 16,384 values.
    position
        "cls" or "mean" reads the layer as its class token, or its mean over positions.
    cost
        The SVM's C times the number of features. Higher is a harder margin.
    float32
        Never use faster arithmetic, which is otherwise used if it matches on some images.
    progress
        Called now and then with the images done and the images in all.

    Returns
    -------
    xarray.Dataset
        `accuracy` (a share, from 0 to 1) and its `standard_error` over the folds, `fold_accuracy`,
        and each pair's `score` (positive for a match), `same` and `pair_fold`.
    """
    dataset = folder if isinstance(folder, Pairs) else read_pairs(folder, pairs)
    how = (function, crop, standardise, stride, cost, float32, position)
    return Matching(model, dataset, layer, *how).run(progress)


@dataclass
class Matching:
    """The face task for one layer, checked before any long work. See `faces` for the fields."""

    model: Model
    pairs: Pairs
    layer: str | None = None
    function: str | Iterable[str] = "sqrt"
    crop: float = 1.0
    standardise: bool = False
    stride: int | None = None
    cost: float = COST
    float32: bool = False
    position: str | None = None

    def __post_init__(self) -> None:
        self._layer = layer = checked_model(self.model).layer(self.layer)
        given = [self.function] if isinstance(self.function, str) else self.function
        self._functions = list(dict.fromkeys(given))
        for name in self._functions or [""]:
            if name not in PAIR_FUNCTIONS:
                raise unknown("pair function", name, PAIR_FUNCTIONS)
        if not (isinstance(self.crop, Real) and 0 < self.crop <= 1):
            raise RepscopeError(f"crop must be above 0 and at most 1, not {self.crop!r}.")
        if not (isinstance(self.cost, Real) and 0 < self.cost < math.inf):
            raise RepscopeError(f"cost must be a positive number, not {self.cost!r}.")
        if self.stride is not None:
            check_count("stride", self.stride)
        if self.position not in (None, *POOLINGS):
            raise unknown("position", self.position, POOLINGS)
        if self.position and self.stride is not None:
            raise RepscopeError("A pooled layer has no stride: give position or stride.")
        if self.position:
            layer = sites_of(self.model, layer.name, self.position)[0].as_read
        longest = max(layer.grid, default=1)
        fitting = (s for s in range(1, longest) if feature_count(layer, s) <= MOST_FEATURES)
        self._stride: int = int(self.stride or next(fitting, longest))
        self._count: int = feature_count(layer, self._stride)
        rows = len(self.pairs.images) + len(self._functions) * len(self.pairs.same)
        if (needed := 4 * rows * self._count) > psutil.virtual_memory().total:
            raise RepscopeError(
                f"The features would need {needed / 1e9:.0f} GB of memory: choose a longer stride."
            )

    def record(self) -> dict[str, Any]:
        """The settings that decide the result."""
        return {
            "model": self.model.record(),
            "layer": self._layer.name,
            "faces": self.pairs.digest,
            "function": self._functions,
            "crop": float(self.crop),
            "standardise": bool(self.standardise),
            "stride": self._stride,
            "position": self.position,
            "cost": float(self.cost),
            "float32": bool(self.float32),
            "algorithm": ANALYSES["faces"].algorithm,
        }

    def run(self, progress: Progress | None = None) -> xr.Dataset:
        pairs, count = self.pairs, len(self.pairs.images)
        show = replace(self._fastest(), count=counter(progress, count))
        responses = self.responses(show)
        features = pair_features(responses, pairs.members, self._functions)
        del responses  # the SVM needs the room
        scores = held_out_scores(features.numpy(), pairs.same, pairs.fold, self.cost)
        by_fold = np.bincount(pairs.fold, (scores > 0) == pairs.same) / np.bincount(pairs.fold)
        variables = {
            "accuracy": by_fold.mean(),
            "standard_error": by_fold.std(ddof=1) / math.sqrt(len(by_fold)),
            "features": features.shape[1],
            "fold_accuracy": ("fold", by_fold),
            "score": ("pair", scores.astype(np.float32)),
            "same": ("pair", pairs.same),
            "pair_fold": ("pair", pairs.fold.astype(np.int32) + 1),
        }
        labels = {"model": self.model.name, "layer": self._layer.name, "depth": self._layer.depth}
        result = xr.Dataset(variables, labels | {"fold": np.arange(len(by_fold)) + 1})
        how = {"precision": show.forward.precision, "device": self.model.device.type}
        return stamp(result, "faces", self.record()).assign_attrs(how)

    def responses(self, show: Pass) -> Tensor:
        """(image, feature)."""
        responses = torch.empty(len(self.pairs.images), self._count)
        for first, images, _, (features,) in show(self._crops()):
            responses[first : first + len(images)] = features
        return responses

    def _crops(self) -> Trials:
        draw = partial(self.pairs.picture, size=self.model.mapping.frame[-2:], crop=self.crop)
        files = self.pairs.images if isinstance(self.pairs.images, list) else []
        names = files or range(len(self.pairs.images))
        return Trials.in_order(Design.listed(names, draw, thread_safe=bool(files)))

    def _pass(self, reduced: bool) -> Pass:
        options: dict[str, Any] = {"adjust": standardised} if self.standardise else {}
        if not self.position:
            return Pass(Strided(self.model, self._layer, self._stride, reduced), **options)
        show = Pass.of(self.model, self._layer.name, self.position, **options)
        return replace(show, forward=show.forward.reduced()) if reduced else show

    def _fastest(self) -> Pass:
        """The reduced pass if it is allowed and matches on some of these images, else float32."""
        if (fast := self._pass(reduced=not self.float32)).forward.precision == "float32":
            return fast
        full = self._pass(reduced=False)
        (shares,) = full.rounding(fast, self._crops(), CHECK_IMAGES)
        return fast if shares.nanmean() <= ROUNDING else full


def standardised(inputs: Tensor) -> Tensor:
    """Each input with a mean of 0 and a standard deviation of 1. A flat one becomes all 0."""
    return torch.nn.functional.layer_norm(inputs, inputs.shape[1:], eps=1e-8)


def pair_features(responses: Tensor, members: np.ndarray, functions: list[str]) -> Tensor:
    """(pair, feature), a few pairs at a time so that they stay in the cache."""
    features = torch.empty(len(members), len(functions), responses.shape[1])
    for rows, numbers in zip(features.split(16), torch.as_tensor(members).split(16), strict=True):
        a, b = (responses.index_select(0, side) for side in numbers.T)
        for index, name in enumerate(functions):
            rows[:, index] = PAIR_FUNCTIONS[name](a, b)
    return features.flatten(1)
