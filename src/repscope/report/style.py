"""The look that all figures share. Matplotlib is slow to import, so it waits for a figure."""

from collections.abc import Callable, Iterable
from functools import wraps
from itertools import cycle
from typing import TYPE_CHECKING, Any

import xarray as xr

from repscope.errors import RepscopeError
from repscope.inference.by_depth import TWIN
from repscope.results.tables import layers_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
MARKERS = "osD^vP<X>"
AS_TWIN: dict[str, Any] = {"ls": "--", "mfc": "white"}
INVARIANT, SELECTIVE, CONTROL = COLOURS[1], COLOURS[0], "#777777"
# From Paul Tol's muted palette, to stand apart from the paths. The markers tell them apart too.
TRANSFORMATION_STYLES = {
    "shift": ("#117733", "^"),
    "rotation": ("#AA4499", "D"),
    "scale": ("#44AA99", "v"),
    "mirror": ("#332288", "X"),
    "phase": ("#999933", "P"),
    "hue": ("#882255", "<"),
    "contrast": ("#56B4E9", ">"),
}
STYLE = {
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    # A layer's or a file's name is text, even with dollar signs in it.
    "text.parse_math": False,
}

Results = xr.Dataset | Iterable[xr.Dataset]


def new_figure(width: float, height: float) -> Figure:
    """A figure of that size in inches, which pyplot does not know or keep."""
    from repscope.report.notebook import Plot

    return Plot(figsize=(width, height), layout="constrained")


def styled[**P, R](draw: Callable[P, R]) -> Callable[P, R]:
    """Draw in this style, and leave the user's Matplotlib settings alone."""

    @wraps(draw)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        import matplotlib as mpl

        with mpl.rc_context(STYLE):  # type: ignore[arg-type]
            return draw(*args, **kwargs)

    return wrapper


def looks_of(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each line, so that neither has to be told apart alone.

    A twin has those of its model, and is dashed.
    """
    owners = {name: name.removesuffix(TWIN) for name in names}
    styles = zip(dict.fromkeys(owners.values()), cycle(COLOURS[:-1]), cycle(MARKERS))  # no yellow
    own = {name: {"color": colour, "marker": marker} for name, colour, marker in styles}
    return {name: own[x] | (AS_TWIN if x != name else {}) for name, x in owners.items()}


def by_depth(results: Results, *variables: str) -> list[xr.Dataset]:
    """One or several results that hold `variables`, in order of model and depth."""
    listed = [results] if isinstance(results, xr.Dataset) else list(results)
    if not listed:
        raise RepscopeError("There are no results to draw.")
    for name in variables:
        if any(name not in result for result in listed):
            raise RepscopeError(f"This figure needs a result that holds {name}.")
    return sorted((part for result in listed for part in layers_of(result)), key=place_in_order)


def place_in_order(result: xr.Dataset) -> tuple[str, float, float]:
    """One layer's place among results: by model, then a checkpoint's step, then depth."""
    model, step = str(result["model"].item()), result["step"].item() if "step" in result else 0
    return model.removesuffix(f" step {step}"), step, float(result["depth"])


def by_model(results: Results) -> dict[str, list[xr.Dataset]]:
    """Each model's layers, in order."""
    models: dict[str, list[xr.Dataset]] = {}
    for result in by_depth(results):
        models.setdefault(result["model"].item(), []).append(result)
    return models
