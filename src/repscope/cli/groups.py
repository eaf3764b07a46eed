"""Options that several commands take together, and receive as one dict."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


class Group(dict[str, tuple[Any, Any]]):
    """Each option's annotation and default. Use it as `Annotated[dict[str, Any], group]`."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def without(self, *names: str) -> Group:
        return Group({name: self[name] for name in self if name not in names})


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each option of the command's groups as a parameter of its own."""
    groups, flat = {}, []
    for parameter in inspect.signature(command).parameters.values():
        group = getattr(parameter.annotation, "__metadata__", [None])[0]
        parameter = parameter.replace(kind=parameter.KEYWORD_ONLY)
        if isinstance(group, Group):
            groups[parameter.name] = group
            flat += [
                parameter.replace(name=n, annotation=a, default=d) for n, (a, d) in group.items()
            ]
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        dicts = {key: {name: given.pop(name) for name in group} for key, group in groups.items()}
        command(**given, **dicts)

    gathered.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gathered
