"""From the options that a user gave to the settings of a search."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from repscope import results
from repscope.errors import RepscopeError, check_count, unknown
from repscope.models.evaluator import Evaluator
from repscope.models.model import Model
from repscope.presentation.energy import UNRESOLVED, Energy
from repscope.presentation.masks import Masks
from repscope.presentation.natural import NaturalImages
from repscope.presentation.settings import OPTIONS, Settings
from repscope.presentation.spaces import SPACES
from repscope.search.effort import effort_of

LEAST_BUDGET = 500
# The dimensions whose stimuli each choice keeps.
KEEP = {
    "all": ("rank", "angle", "sample"),
    "paths": ("rank", "angle"),
    "only-paths": ("angle",),
    "optimal": (),
}


def resolve(
    evaluator: Evaluator, options: Mapping[str, Any], earlier: Mapping[str, Any] | None = None
) -> Settings:
    """Check the options, and fill in the defaults. That of the energy is the analysis's to find.

    But a search that continues one with the `earlier` record keeps its default energy, as another
    machine could calibrate another.
    """
    given: dict[str, Any] = {name: option.default for name, option in OPTIONS.items()} | dict(
        options
    )
    model, layer, like = evaluator.model, evaluator.site.layer, given.pop("like")
    _check(given, model)
    space, energy = SPACES[given["space"] or default_space(model)], given["energy"]
    if like is not None:
        if given["space"] is not None or energy is not None:
            raise RepscopeError("like= sets the space and the energy: leave those two out.")
        energy, space = Energy.like(like, layer.name), results.settings(like)["space"]
    elif energy is None:
        energy = Energy.stored(earlier or {}, "default") or UNRESOLVED
    elif not isinstance(energy, Energy):
        energy = Energy(float(energy))
    given |= {
        "position": evaluator.site.position,
        "space": space,
        "energy": energy,
        "images": NaturalImages(model.mapping, given["images"], model.preprocess),
        "mask": None if given["mask"] is None else Masks(given["mask"], layer, model.mapping),
        "in_range": bool(given["in_range"]),
        "effort": effort_of(given["effort"]),
        "seed": int(given["seed"]),
    }
    return Settings(**given)


def default_space(model: Model) -> str:
    is_normalised = model.mapping.mean is not None and model.mapping.takes_pictures
    return "natural" if is_normalised and model.gradients else "pixel"


def _check(given: Mapping[str, Any], model: Model) -> None:
    seed, energy, budget = given["seed"], given["energy"], given["budget"]
    check_count("seed", seed, 0)
    is_number = isinstance(energy, Real) and 0 < float(energy) < math.inf
    if not (is_number or isinstance(energy, Energy | None)):
        raise RepscopeError(f"energy must be a positive number, not {energy!r}.")
    if given["space"] not in (None, *SPACES):
        raise unknown("space", given["space"], SPACES)
    if given["keep"] not in list(KEEP):
        raise unknown("choice of keep", given["keep"], KEEP)
    if budget is not None and model.gradients:
        raise RepscopeError("budget is for a model with gradients=False: set effort instead.")
    if budget is not None and not (isinstance(budget, Integral) and int(budget) >= LEAST_BUDGET):
        raise RepscopeError(f"budget must be {LEAST_BUDGET} evaluations or more, not {budget}.")
    if given["in_range"] and model.mapping.mean is None and model.mapping.value_range is None:
        raise RepscopeError("in_range needs a model with a value_range, or a mean and std.")
    if given["in_range"]:
        model.mapping.check_blank()
