"""The keyword arguments that every search takes, spelt out for editors and type checkers."""

from typing import TypedDict

import xarray as xr

from repscope.analyses.searching.masks import Mask
from repscope.analyses.searching.natural import Images
from repscope.models.layers import Position
from repscope.search.effort import Effort


class Options(TypedDict, total=False):
    """`optimal` describes them, and `Conditions` holds their defaults."""

    position: Position
    space: str | None
    energy: float | None
    like: xr.Dataset | None
    images: Images
    mask: Mask
    in_range: bool
    effort: str | Effort
    budget: int | None
    seed: int
