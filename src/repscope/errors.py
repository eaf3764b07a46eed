"""The error that a user's mistake raises."""

import difflib
from collections.abc import Iterable
from numbers import Integral


class RepscopeError(ValueError):
    """Bad input, described in a sentence that the command prints as it is."""


class Unmeasurable(RepscopeError):
    """A fault of one layer, which need not stop the others being measured."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> RepscopeError:
    """The error for a name that is not among `choices`, with the nearest ones."""
    known = list(choices)
    if len(known) <= 6:
        hint = f"Choose from: {', '.join(known)}."
    else:
        nearest = difflib.get_close_matches(str(name), known, n=4, cutoff=0)
        hint = f"The nearest are: {', '.join(nearest)}."
    return RepscopeError(f"There is no {kind} {name!r}. {hint}")


def check_count(name: str, value: object, least: int = 1, most: int | None = None) -> None:
    if not isinstance(value, Integral) or int(value) < least or (most and int(value) > most):
        limits = f" from {least:,} to {most:,}" if most else f", {least} or more"
        raise RepscopeError(f"{name} must be a whole number{limits}, not {value!r}.")


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in one of ours."""
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
