"""Whether two records are of the same work, or of the same model."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

# Between machines, a signature's numbers differ by far less than this.
TOLERANCE = 2e-3


def same(stored: Any, wanted: Any) -> bool:
    """Equal, but for rounding in any signature."""
    if not (isinstance(stored, dict) and isinstance(wanted, dict)):
        return stored == wanted
    if stored.keys() == wanted.keys() == {"about"}:
        a, b = stored["about"], wanted["about"]
        return len(a) == len(b) and np.allclose(a, b, rtol=0, atol=TOLERANCE)
    return stored.keys() == wanted.keys() and all(same(stored[k], wanted[k]) for k in stored)


def differing(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """The names of the `wanted` settings that were not those `stored`."""
    names = []
    for name, value in wanted.items():
        theirs = stored.get(name)
        nested = isinstance(value, dict) and isinstance(theirs, dict)
        if nested and name == "model":
            names += [f"the model's {inner}" for inner in differing(stored[name], value)]
        elif nested and name == "job":
            # An argument that is now left to its default is a difference too.
            names += differing(stored[name], dict.fromkeys(stored[name]) | value)
        elif not same(theirs, value):
            names.append("responses" if name == "signature" else name.removesuffix("_rule"))
    return list(dict.fromkeys(names))


def model_key(record: Mapping[str, Any]) -> str:
    """Text that tells models apart. A black box's weights may show only in its responses."""
    if record.get("gradients", True) or "signature" not in record:
        return record["fingerprint"]
    rough = np.round(record["signature"]["about"], 1) + 0.0
    return hashlib.sha256(f"{record['fingerprint']} {rough.tolist()}".encode()).hexdigest()[:32]
