"""Where in the input each position of a layer lies."""

import math
from typing import NamedTuple

import numpy as np

from repscope.models.graph.layers import Layer
from repscope.models.graph.nodes import Node, ancestors
from repscope.models.graph.regions import slides, slides_over_maps


class Lattice(NamedTuple):
    """Position (row, column) is centred on the pixel `first + stride * (row, column)`."""

    grid: tuple[int, ...]
    first: np.ndarray
    stride: np.ndarray

    @property
    def centres(self) -> np.ndarray:
        """(position, axis), row by row."""
        return self.first + self.stride * np.indices(self.grid).reshape(len(self.grid), -1).T


def lattice(layer: Layer, size: tuple[int, ...]) -> Lattice | None:
    """For an input of that height and width. None unless the layer has rows and columns."""
    if len(layer.grid) != 2 or len(size) != 2:
        return None
    known: dict[Node, _Chain] = {}
    for node in (node for node in ancestors([layer.node]) if node.varies):
        # The largest source, as another may be one gain for a whole channel. Then the main branch.
        sources = [source for source in node.sources if source in known]
        main = max(sources, key=lambda x: (math.prod(x.shape), known[x].reach), default=None)
        if node.op is None:
            known[node] = _Chain(size, np.zeros(2), np.ones(2), 0)
        elif main and not slides_over_maps(node):
            known[node] = known[main]  # tokens too lie where their convolution put them
        elif main and main.shape[2:] == known[main].extent:
            known[node] = known[main].then(node)
    if (chain := known.get(layer.node)) and chain.extent == layer.grid:
        first, stride = chain.first, chain.stride
    else:  # something else changed its size, so take the positions to be spread evenly
        ratio = np.divide(size, layer.grid)
        stride = np.where(ratio < 1, ratio, np.floor(ratio))
        first = (np.subtract(size, 1) - stride * np.subtract(layer.grid, 1)) / 2
    return Lattice(layer.grid, first, stride)


class _Chain(NamedTuple):
    """The sliding windows from the input to some tensor, taken together."""

    extent: tuple[int, ...]
    first: np.ndarray
    stride: np.ndarray
    reach: float

    def then(self, node: Node) -> _Chain:
        window, step, padding = np.array(slides(node)).T
        first = self.first + self.stride * ((window - 1) / 2 - padding)
        reach = self.reach + float(self.stride @ (window - 1))
        return _Chain(node.shape[2:], first, self.stride * step, reach)
