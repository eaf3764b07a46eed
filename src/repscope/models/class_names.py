"""Labels of classes. Each lists its synonyms, with commas between them, as ImageNet's do."""

from collections.abc import Mapping, Sequence

from repscope.errors import RepscopeError, unknown


def first_name(label: str) -> str:
    return label.partition(",")[0].strip()


def named(name: str, labels: Sequence[str] | Mapping[int, str]) -> int:
    """The one unit of that name. A whole label wins over a synonym, and the first over others."""
    labels = labels if isinstance(labels, Mapping) else dict(enumerate(labels))
    synonyms = {n: [part.strip() for part in labels[n].casefold().split(",")] for n in labels}
    wanted = name.strip().casefold()
    for found in (
        [n for n in labels if labels[n] == name],
        [n for n in labels if synonyms[n][0] == wanted],
        [n for n in labels if wanted in synonyms[n]],
    ):
        if len(found) > 1:
            listed = ", ".join(f"{n} ({labels[n]})" for n in found)
            raise RepscopeError(f"Several units are called {name!r}: {listed}. Give the number.")
        if found:
            return found[0]
    raise unknown("unit called", name, dict.fromkeys(x for each in synonyms.values() for x in each))
