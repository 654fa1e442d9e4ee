"""Gives a function that takes `**options` a full signature, help for each option, and a check of names.

The function still gets only the keywords that were given. So Rust holds the one set of defaults,
and can tell an option that is absent from one that is `None`.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from . import _option_tables as tables
from ._native import schema

Described = TypeVar("Described", bound=Callable[..., Any])


class _Source(str):
    """An annotation that shows as it is written, without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _options(keywords: str | None) -> dict[str, tuple[str, object, str]]:
    options: dict[str, tuple[str, object, str]] = {}
    for struct in tables.FUNCTIONS.get(keywords or "", ()):
        # Where two structs have an option, the first takes it.
        options = {**options, **tables.STRUCTS[struct], **options}
    for name in tables.FIXED.get(keywords or "", ()):
        del options[name]
    return options


class _Declaration:
    """What `inspect.signature` finds under `__wrapped__`. It is worked out when it is first asked for."""

    def __init__(self, function: Callable[..., Any], keywords: str | None) -> None:
        self.__wrapped__, self._keywords = function, keywords

    def __call__(self, *args: Any, **given: Any) -> Any:
        return self.__wrapped__(*args, **given)

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        def shown(annotation: object) -> object:
            return _Source(annotation) if isinstance(annotation, str) else annotation

        own = inspect.signature(self.__wrapped__)
        parameters = {
            name: parameter.replace(annotation=shown(parameter.annotation))
            for name, parameter in own.parameters.items()
            if parameter.kind != parameter.VAR_KEYWORD
        }
        for name, (annotation, default, _) in _options(self._keywords).items():
            keyword = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            parameters.setdefault(name, keyword.replace(annotation=shown(annotation)))
        return inspect.Signature(list(parameters.values()), return_annotation=shown(own.return_annotation))

    @functools.cached_property
    def accepted(self) -> frozenset[str]:
        """The signature's names, and their aliases."""
        aliases = set(schema.accepted(self._keywords or "")) - set(tables.FIXED.get(self._keywords or "", ()))
        return frozenset([*self.__signature__.parameters, *aliases])


def _with_help(text: str | None, keywords: str | None) -> str | None:
    if not (options := _options(keywords)):
        return text
    return "\n".join(
        [inspect.cleandoc(text or ""), "", "Options:", *(lines for _, _, lines in options.values())]
    )


def described(function: Callable[..., Any], keywords: str | None, title: str) -> Callable[..., Any]:
    """`function`, with the options of the type named `keywords`. Errors call it `title`."""
    declaration = _Declaration(function, keywords)

    @functools.wraps(function)
    def checked(*args: Any, **given: Any) -> Any:
        if given and not declaration.accepted.issuperset(given):
            from ._suggestions import refusal

            unknown = [name for name in given if name not in declaration.accepted]
            raise refusal(title, unknown, list(declaration.__signature__.parameters))
        # A signature shows `...` where no one value is the default, so that is as good as absent.
        return function(*args, **{name: value for name, value in given.items() if value is not ...})

    checked.__wrapped__ = declaration
    checked.__doc__ = _with_help(function.__doc__, keywords)
    return checked


def takes(keywords: str | None = None) -> Callable[[Described], Described]:
    """Decorates a function or a class whose options are the type of this name in `voxmill.options`."""

    def decorate(target: Any) -> Any:
        if not isinstance(target, type):
            return described(target, keywords, target.__qualname__)
        own = vars(target)["__init__"]
        checked = described(own, keywords, target.__qualname__)
        checked.__doc__, target.__doc__ = own.__doc__, _with_help(target.__doc__, keywords)
        setattr(target, "__init__", checked)  # noqa: B010 (mypy forbids the assignment)
        return target

    return decorate
