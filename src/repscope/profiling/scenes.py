"""The scenes of a profile: one set to split the variance over, and a harder one to decode."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from repscope.stimuli.design import Design
from repscope.stimuli.files import AnyPath
from repscope.stimuli.levels import from_columns
from repscope.stimuli.mesh_designs import MIXED, meshes

# A layer sees a large move or turn as another image, which no factor explains. These are small
# enough that the factors explain most of the variance. All combinations are shown.
LEVELS = {
    "rotation": [20, 32, 44],
    "foreground": ["#802020", "#203880"],
    "background": ["#f4e0c0", "#c8e8d0", "#d0d8f8"],
}
# Each image to decode has its own level of all of these, so that only learning finds the category.
HARD = {
    "rotation": np.arange(0, 360, 30).tolist(),
    "scale": [0.6, 0.7, 0.85, 1.0],
    "position": [(x, y) for x in (-0.1, -0.05, 0.0, 0.05, 0.1) for y in (-0.1, 0.0, 0.1)],
    "lighting": [-60, 0, 60],
    "foreground": ["#802020", "#805010", "#206030", "#106070", "#203880", "#602070", "#404040"],
    "background": ["#f8d0d0", "#f4e0c0", "#c8e8d0", "#c0e8f0", "#d0d8f8", "#e8d0f0", "#ffffff"],
}
VIEWS = 6  # of each mesh, if there are enough of them


def scenes(source: AnyPath | None, styles: int, levels: Mapping[str, Any], **how: Any) -> Design:
    """Meshes, by default of five built-in categories, in a few poses and colours."""
    return meshes(source or MIXED, levels=LEVELS | dict(levels), styles=styles, **how)


def hard_scenes(source: AnyPath | None, count: int, **how: Any) -> Design:
    """Meshes in random poses, places and colours. Their folders are their categories."""
    grid = meshes(source or MIXED, levels=HARD, styles=count // VIEWS, **how)
    rng = np.random.default_rng(0)
    cells = np.column_stack([rng.permutation(np.arange(count) % size) for size in grid.shape])
    cells = cells[grid.drawing_order(cells)]
    levels = {
        n: [grid.factors[n][i] for i in own] for n, own in zip(grid.names, cells.T, strict=True)
    }
    styles = levels.get("style", [""] * count)
    columns = {
        "category": [style.rpartition("/")[0].partition("/")[0] for style in styles],
        "style": styles,
        "rotation": levels["rotation"],
        "scale": levels["scale"],
        "position": [across for across, _ in levels["position"]],
    }
    factors, indices = from_columns({n: own for n, own in columns.items() if len(set(own)) > 1})
    about: dict[str, Any] = {"name": grid.name, "settings": grid.settings, "files": grid.files}
    return Design.observed(factors, indices, partial(_draw, grid, cells), thread_safe=True, **about)


def _draw(grid: Design, cells: np.ndarray, row: int) -> np.ndarray:
    return grid.image(cells[row])


def samples_of(design: Design, views: int) -> int | None:
    """How many of a design's images to show, or None for all: they are few, or not a grid."""
    if not design.is_grid or design.size <= views:
        return None
    # A sample must repeat every level.
    least = max(3 * max(design.shape), sum(design.shape))
    return max(views, least) if least < design.size else None
