"""The figures that the page shows in its own way, for saving as files."""

from collections.abc import Iterator

import xarray as xr
from matplotlib.figure import Figure

from repscope.report import (
    factors,
    galleries,
    plots,
    populations,
    portrait,
    survey,
    thumbnails,
    units,
)
from repscope.report.style import by_depth

Named = Iterator[tuple[Figure, str]]


def of_result(result: xr.Dataset) -> Named:
    analysis, model = result.attrs["analysis"], result.coords.get("model")
    if analysis in ("tuning", "optimal", "population"):
        for part in by_depth(result):
            yield from _of_layer(part)
    elif analysis == "visualize":
        for part in by_depth(result):
            name = f"{part['model'].item()}, {part['layer'].item()}"
            yield galleries.unit_pictures(part), f"Pictures of {name}"
    elif analysis == "survey" and model is not None and result.sizes["picture"]:
        for part in survey.layers(result):
            yield survey.top_patches(part), f"Top patches of {model.item()} {part['layer'].item()}"
    elif analysis == "factors":
        yield from _of_scenes(result)


def _of_layer(result: xr.Dataset) -> Named:
    """The figures of one layer's stimuli."""
    name, analysis = f"{result['model'].item()} {result['layer'].item()}", result.attrs["analysis"]
    if analysis == "population":
        if "invariant_set" in result:
            yield populations.directions(result), f"Directions of {name}"
        return
    yield galleries.gallery(result), f"Optimal stimuli of {name}, {analysis}"
    if analysis == "tuning" and (result["status"] == "ok").any():
        yield portrait.portraits(result), f"Units of {name}"
        if "invariant_path" in result:
            yield units.paths(result), f"Paths of {name}"
        if "invariant_set" in result:
            yield units.subspace(result), f"Invariance subspace of {name}"


def _of_scenes(result: xr.Dataset) -> Named:
    """The embedding of each factor."""
    names = factors.factor_names(result)
    title = f"{result['model'].item()} on {result.attrs['design']}: {', '.join(names)}"
    for name in names:
        yield thumbnails.embeddings(result, name), f"Embedding of {name} in {title}"


def across_layers(results: list[xr.Dataset]) -> Named:
    """The figures that put layers side by side. Populations still have their inversions."""
    if results[0].attrs["analysis"] == "tuning":
        yield plots.depth(results), "Unit measures across depth"
        yield plots.curves(results), "Unit response against angle"
    else:
        yield populations.inversions(results), "Inversions across depth"
        yield plots.depth(results), "Population measures across depth"
        yield plots.curves(results), "Population fitness against angle"
