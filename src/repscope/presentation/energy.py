"""The energy of a search's stimuli."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import xarray as xr

from repscope.errors import RepscopeError


@dataclass(frozen=True)
class Energy:
    """The `length` of every stimulus, but for two exceptions.

    With `values`, it is that of a stimulus with so many values, and others have the same contrast.
    An item in `each`, such as "unit 3", has its own.
    """

    length: float
    origin: Literal["given", "default", "shared"] = "given"  # shared among a profile's models
    values: int | None = None
    each: Mapping[str, float] = field(default_factory=dict)

    def of(self, values: int, item: str = "") -> float:
        """The energy of an item whose stimuli may differ from the blank in so many values."""
        return self.each.get(item, self.length * math.sqrt(values / (self.values or values)))

    def record(self) -> dict[str, Any]:
        rule = {"origin": self.origin, "values": self.values, "each": self.each}
        return {"energy": self.length, "energy_rule": rule}

    @classmethod
    def stored(cls, record: Mapping[str, Any], *origins: str) -> Energy | None:
        """The energy in a result's settings, if it has one of these origins."""
        rule = record.get("energy_rule", {})
        return cls(record["energy"], **rule) if rule.get("origin") in origins else None

    @classmethod
    def like(cls, result: xr.Dataset, layer: str) -> Energy:
        """The energies that a result's stimuli had, which no window or mask then changes."""
        if not isinstance(result, xr.Dataset) or "energy" not in result:
            raise RepscopeError("like= takes the result of a search, such as tuning.")
        length, energies = float(result["energy"].median()), result["energy"]
        if energies.min() == energies.max():
            return cls(length)
        if energies.ndim > 1:
            raise RepscopeError(
                "like= has several layers or models, with other energies: pick one."
            )
        (item,), each = energies.dims, energies.to_series().dropna()
        # A unit's number means nothing in another layer.
        is_same = item != "unit" or result["layer"].item() == layer
        return cls(length, each={f"{item} {n}": e for n, e in each.items()} if is_same else {})


UNRESOLVED = Energy(math.nan)  # a default that is still to be worked out
