"""Finds the result type that a subclass gave to a generic base."""

import sys
from functools import cache
from types import SimpleNamespace
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from coquina.errors import ConfigurationError


@cache
def result_annotation(cls: type, base: type) -> Any:
    """Return the last type argument of `base`, as seen from `cls`."""
    found = _last_argument(cls, base)
    if found is None or isinstance(found, TypeVar):
        raise ConfigurationError(
            f"{cls.__name__} has no result type. Give it one, as in "
            f"`class {cls.__name__}(Agent[str, str])` or `BatchAgent[str, Verdict]`."
        )
    holder = SimpleNamespace(__annotations__={"result": found})
    try:
        module = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
        return get_type_hints(holder, module, include_extras=True)["result"]
    except NameError as error:
        raise ConfigurationError(f"The result type of {cls.__name__}: {error}.") from None


def _last_argument(cls: type, base: type) -> Any:
    if cls is base:
        return cls.__parameters__[-1]  # type: ignore[attr-defined]
    for parent in vars(cls).get("__orig_bases__", cls.__bases__):
        origin = get_origin(parent) or parent
        if isinstance(origin, type) and issubclass(origin, base):
            found = _last_argument(origin, base)
            given = dict(zip(getattr(origin, "__parameters__", ()), get_args(parent), strict=False))
            if isinstance(found, TypeVar):
                return given.get(found)
            open_parameters = getattr(found, "__parameters__", ())
            if open_parameters and given:
                return found[tuple(given.get(each, each) for each in open_parameters)]
            return found
    return None
