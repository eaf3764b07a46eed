"""The options of a search, spelt out in a function's signature and docstring."""

import functools
import inspect
import textwrap
from collections.abc import Callable, Collection

from repscope.errors import RepscopeError, unknown
from repscope.models.devices import true_float32
from repscope.presentation.settings import OPTIONS


class UnknownKeyword(RepscopeError, TypeError):
    """Also the error that Python itself gives for one."""


def with_options[**Arguments, Result](
    function: Callable[Arguments, Result], names: Collection[str] = OPTIONS
) -> Callable[Arguments, Result]:
    """Put the options that a function does not name itself in the place of its `**options`."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    added = {name: OPTIONS[name] for name in names if name not in signature.parameters}
    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    signature = signature.replace(
        parameters=own + [keyword(name, default=option.default) for name, option in added.items()]
    )

    @functools.wraps(function)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        for name in keywords.keys() - signature.parameters.keys():
            raise UnknownKeyword(*unknown("keyword", name, signature.parameters).args)
        with true_float32():
            return function(*arguments, **keywords)

    section = "".join(
        f"\n{name}\n{textwrap.indent(textwrap.fill(option.help, 88), '    ')}"
        for name, option in added.items()
    )
    checked.__doc__ = f"{inspect.getdoc(function)}\n\nOther Parameters\n{16 * '-'}{section}"
    checked.__signature__ = signature  # type: ignore[attr-defined]
    return checked
