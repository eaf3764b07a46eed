"""How a shuffled twin is named: resnet18@shuffled, or resnet18@shuffled2 for seed 2."""

import re


def suffix(seed: int | None) -> str:
    """That of a twin's name. Without a seed, there is none."""
    return "" if seed is None else f"@shuffled{seed or ''}"


def split(name: str) -> tuple[str, int | None]:
    """The name of the model itself, and the twin's seed if this is a twin's name."""
    found = re.fullmatch(r"(.*)@shuffled(\d*)", name)
    return (found[1], int(found[2] or 0)) if found else (name, None)
