"""Text as it looks, whichever characters a program chose for it."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

# Soft hyphens, spaces of no width, and marks of direction.
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_ALIKE = str.maketrans(
    "\u2010\u2011\u2012\u2013\u2212\u2018\u2019\u201c\u201d\u00b5", "-----''\"\"\u03bc"
)


def visible(text: str) -> str:
    """Without characters that leave no mark, or spaces around it."""
    return (text if text.isascii() else _INVISIBLE.sub("", text)).strip()


def as_seen(text: str) -> str:
    """One spelling for all the ways to write an accent, a space, a dash or a quote."""
    return " ".join(unicodedata.normalize("NFC", visible(text)).translate(_ALIKE).split())


def spelt_alike(values: Iterable[Any]) -> list[Any]:
    """The values, with texts that look the same all spelt as the first of them is."""
    first: dict[str, str] = {}
    return [first.setdefault(as_seen(x), x) if isinstance(x, str) else x for x in values]
