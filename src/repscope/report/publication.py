"""The figures that the page shows in its own way, for saving as files."""

from collections.abc import Iterator

import xarray as xr
from matplotlib.figure import Figure

from repscope.report import factors, galleries, plots, populations, portrait, thumbnails, units

Named = Iterator[tuple[Figure, str]]


def of_layer(result: xr.Dataset) -> Named:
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


def of_scenes(result: xr.Dataset) -> Named:
    """The embedding of each factor."""
    names = factors.factor_names(result)
    title = f"{result['model'].item()} on {result.attrs['design']}: {', '.join(names)}"
    for name in names:
        yield thumbnails.embeddings(result, name), f"Embedding of {name} in {title}"


def across_layers(tunings: list[xr.Dataset], references: list[xr.Dataset]) -> Named:
    """The figures that put layers side by side. `references` still have their inversions."""
    if tunings:
        yield plots.depth(tunings), "Unit measures across depth"
        yield plots.curves(tunings), "Unit response against angle"
    if references:
        yield populations.inversions(references), "Inversions across depth"
        yield plots.depth(references), "Population measures across depth"
        yield plots.curves(references), "Population fitness against angle"
