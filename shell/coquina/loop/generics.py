"""Finds the types that a subclass gave to a generic base."""

import sys
from functools import cache
from types import SimpleNamespace
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from coquina.errors import ConfigurationError


@cache
def result_annotation(cls: type, base: type) -> Any:
    """Return the second type argument of `base`, as seen from `cls`."""
    found = _argument(cls, base, 1)
    if found is None or isinstance(found, TypeVar):
        raise ConfigurationError(
            f"{cls.__name__} has no result type. Give it one, as in "
            f"`class {cls.__name__}(Agent[str, str])` or `BatchAgent[str, Verdict]`."
        )
    return _resolved(found, cls)


@cache
def item_annotation(cls: type, base: type) -> Any:
    """Return the first type argument, which may hold `Private` markers, or None."""
    found = _argument(cls, base, 0)
    return None if found in (None, Any) or isinstance(found, TypeVar) else _resolved(found, cls)


def _resolved(annotation: Any, cls: type) -> Any:
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        module = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
        return get_type_hints(holder, module, include_extras=True)["it"]
    except NameError as error:
        raise ConfigurationError(f"A type argument of {cls.__name__}: {error}.") from None


def _argument(cls: type, base: type, index: int) -> Any:
    if cls is base:
        return cls.__parameters__[index]  # type: ignore[attr-defined]
    for parent in vars(cls).get("__orig_bases__", cls.__bases__):
        origin = get_origin(parent) or parent
        if isinstance(origin, type) and issubclass(origin, base):
            found = _argument(origin, base, index)
            given = dict(zip(getattr(origin, "__parameters__", ()), get_args(parent), strict=False))
            if isinstance(found, TypeVar):
                return given.get(found)
            open_parameters = getattr(found, "__parameters__", ())
            if open_parameters and given:
                return found[tuple(given.get(each, each) for each in open_parameters)]
            return found
    return None
