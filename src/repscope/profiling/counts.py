"""How much a profile measures. The counts follow the model's cost, and never the machine."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from repscope.models.evaluator import Evaluator
from repscope.models.model import Model
from repscope.search.effort import EFFORTS, Effort, effort_of
from repscope.search.problem import LARGE


class Counts(NamedTuple):
    crops: int  # of the bundled photographs, for the survey
    photographs: int  # of the user's, for the survey
    changed: int  # of those, which are shown again with each change
    styles: int  # meshes in the scenes
    scenes: int  # images of a larger design
    decoded: int  # images
    units: int  # the most at a stage
    references: int
    passes: Mapping[str, int]  # the forward passes that a part's searches may cost
    megabytes: int  # of the units' paths


COUNTS = {
    "quick": Counts(128, 500, 24, 10, 600, 240, 4, 2, {"visualize": 960, "tuning": 1320}, 25),
    "standard": Counts(256, 1000, 32, 15, 2400, 360, 8, 4, {"visualize": 2080, "tuning": 2860}, 50),
    "thorough": Counts(
        1024, 5000, 96, 40, 9600, 1500, 16, 12, {"visualize": 120_000, "tuning": 165_000}, 2000
    ),
}
# In multiplications. A cheaper model gets more passes than the counts say, and a dearer one fewer.
LEAST_PASS, MOST_PASS = 8e8, 2e9
FOR_A_VALUE = 1000  # of a stimulus: the search's own arithmetic takes as long as so many
FOR_A_BYTE = 65  # of a model's activations, where its operations cannot be counted
_EVALUATIONS = {
    "visualize": (12, 0.67),
    "invert": (70, 0.5),
    "tuning": (250, 6),
    "population": (250, 6),
}


def counts_of(effort: str | Effort) -> Counts:
    """An effort set by hand takes those of the named one that is nearest in length."""
    length = effort_of(effort).steps
    return COUNTS[min(COUNTS, key=lambda name: abs(math.log(EFFORTS[name].steps / length)))]


def evaluations(part: str, effort: Effort, values: int, restarts: float) -> float:
    """About how many one item takes, with so many values in a stimulus. A small one takes more."""
    fixed, for_a_step = _EVALUATIONS[part]
    times = 1.4 if values <= LARGE and part != "visualize" else 1
    return (fixed + for_a_step * effort.steps) * times * (1 + restarts * (part == "tuning"))


def restarts(evaluator: Evaluator) -> float:
    """Deep in a network with no kinks, the paths often beat the optimum, and start again."""
    return evaluator.site.layer.depth * evaluator.is_smooth


def arithmetic(part: str) -> int:
    """A step's own, against that of a path. A picture's also draws a random view."""
    return 4 if part == "visualize" else 1


class Costs:
    """What a search takes at each layer, in forward passes of the whole model."""

    def __init__(self, model: Model, layers: list[str]) -> None:
        self._forward, self._restarts, self.values = {}, {}, {}
        for layer in layers:
            evaluator = Evaluator(model, layer)
            guess = FOR_A_BYTE * sum(model.trace.activation_bytes) * model.layer(layer).depth
            self._forward[layer] = evaluator.multiplications or guess
            self._restarts[layer] = restarts(evaluator)
            self.values[layer] = model.mapping.values_in(evaluator.field())
        self._whole = float(np.clip(max(self._forward.values()), LEAST_PASS, MOST_PASS))

    def of_a_unit(self, part: str, effort: Effort, layer: str) -> float:
        values = self.values[layer]
        step = 2 * self._forward[layer] + FOR_A_VALUE * arithmetic(part) * values
        return evaluations(part, effort, values, self._restarts[layer]) * step / self._whole


def affordable(costs: Mapping[str, float], budget: float, most: int) -> dict[str, int]:
    """How many items of each cost fit, if each kind gets about the same. At least one does.

    Examples
    --------
    >>> affordable({"early": 1, "middle": 10, "late": 40}, budget=100, most=8)
    {'early': 8, 'middle': 5, 'late': 1}
    """
    counts, left = dict.fromkeys(costs, 1), budget - sum(costs.values())
    while growing := [name for name in costs if counts[name] < most and costs[name] <= left]:
        name = min(growing, key=lambda name: (counts[name] + 1) * costs[name])
        counts[name], left = counts[name] + 1, left - costs[name]
    return counts
