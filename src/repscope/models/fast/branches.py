"""Separate networks whose outputs are joined, such as one for each recorded neuron."""

from itertools import accumulate, pairwise, starmap

from repscope.models.graph.layers import Site
from repscope.models.graph.regions import cone, is_pointwise


def branches(site: Site) -> list[range]:
    """The units of each, if none needs even half of the operations. Otherwise nothing."""
    layer, node = site.layer, site.layer.node
    while is_pointwise(node) and len(varying := [x for x in node.sources if x.varies]) == 1:
        node = varying[0]
    if not layer.is_flat or node.name not in ("cat", "stack") or node.shape != layer.node.shape:
        return []
    if (axis := node.argument("dim") % len(node.shape)) not in layer.axes[1:2]:
        return []
    sizes = (source.shape[axis] if node.name == "cat" else 1 for source in node.sources)
    parts = list(starmap(range, pairwise(accumulate(sizes, initial=0))))
    whole = len(cone({layer.node: site.region()}))
    is_apart = all(2 * len(cone({layer.node: site.region(part)})) <= whole + 2 for part in parts)
    return parts if is_apart else []
