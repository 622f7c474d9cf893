"""Values as JSON data and back, with their types, so that a run goes on with just what it had.

Objects are rebuilt from their state and never validated again, since a validator may change a
value that a person has approved.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import lru_cache, reduce
from importlib import import_module
from math import isfinite
from typing import Any
from weakref import WeakValueDictionary

from coquina.errors import ConfigurationError

_CLASS = "$class"
_OWN_PACKAGES = ("coquina", "coquina_privacy", "coquina_prompts")
_COLLECTIONS = (list, tuple, set, frozenset)
# These have a text that stands for them exactly.
_SPELT = ("datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid", "pydantic.networks")
# A class that was made inside a function cannot be found by its name.
_met: WeakValueDictionary[str, type] = WeakValueDictionary()


def as_data(value: Any) -> Any:
    """Plain JSON data, to be shown."""
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, fallback=str, bytes_mode="base64", inf_nan_mode="null")


@lru_cache(maxsize=512)
def adapter(annotation: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(annotation)


def packed(value: Any) -> Any:
    """What is not data, such as a connection, is kept as its text."""
    try:
        return _packed(value, (), is_lenient=True)
    except RecursionError:
        return str(value)


def unpacked(data: Any, *, exactly: bool = False) -> Any:
    """An object whose class is unknown here comes as plain data, or with `exactly` is an error."""
    if isinstance(data, list):
        return [unpacked(each, exactly=exactly) for each in data]
    if not isinstance(data, dict):
        return data
    parts = {name: unpacked(each, exactly=exactly) for name, each in data.items()}
    if _CLASS not in parts:
        return parts
    try:
        return _rebuilt(_class(parts[_CLASS], may_import=exactly), parts)
    except Exception:
        if not exactly:
            return parts["state"]
    raise ConfigurationError(
        f"This run holds a {parts[_CLASS].replace(':', '.')}, which is missing here or has "
        "changed. Put that class back to go on with the run, or cancel it."
    )


def _packed(value: Any, around: tuple[int, ...], is_lenient: bool) -> Any:
    cls = type(value)
    if value is None or cls in (str, int, bool) or (cls is float and isfinite(value)):
        return value
    try:
        if id(value) in around:
            raise TypeError
        is_plain = cls is list or (
            cls is dict and all(type(name) is str and name != _CLASS for name in value)
        )
        parts = value if is_plain else _parts(value)
        # Half of a client or a response is of no use, so such an object is kept whole or not.
        is_data = isinstance(value, (dict, *_COLLECTIONS)) or is_dataclass(cls) or _is_model(cls)
        inner = (*around, id(value)), is_lenient and is_data
        if cls is list:
            return [_packed(each, *inner) for each in value]
        return {name: _packed(each, *inner) for name, each in parts.items()}
    except (TypeError, ValueError, AttributeError):
        if not is_lenient:
            raise
        return str.__str__(str(value))


def _parts(value: Any) -> dict[str, Any]:
    cls: Any = type(value)
    more = {}
    state: Any
    if isinstance(value, Enum):
        state = value.value
    elif _is_model(cls):
        more = value.__getstate__()
        state = more.pop("__dict__")
    elif isinstance(value, dict):
        state, cls = [list(pair) for pair in value.items()], dict
    elif isinstance(value, _COLLECTIONS):
        state = list(value)
    elif cls is bytes:
        state = value.hex()
    elif _is_spelt(cls):
        state = as_data(value)
    elif cls.__new__ is object.__new__:
        state = _attributes(value)
    elif isinstance(value, float):
        state, cls = repr(float(value)), float
    else:
        raise TypeError
    _met[name := f"{cls.__module__}:{cls.__qualname__}"] = cls
    return {_CLASS: name, "state": state, **more}


def _rebuilt(cls: Any, parts: dict[str, Any]) -> Any:
    state = parts["state"]
    if _is_model(cls):
        added = {
            name: field.get_default(call_default_factory=True)
            for name, field in cls.model_fields.items()
            if name not in state and not field.is_required()
        }
        (made := cls.__new__(cls)).__setstate__(parts | {"__dict__": state | added})
        return made
    if cls is bytes:
        return bytes.fromhex(state)
    if issubclass(cls, (Enum, float, dict, *_COLLECTIONS)):
        return getattr(cls, "_make", cls)(state)
    if _is_spelt(cls):
        return adapter(cls).validate_python(state)
    made = object.__new__(cls)
    # A field that the class has gained since takes its default. With slots, it would have none.
    declared = fields(cls) if is_dataclass(cls) else ()
    defaults = {each.name: each.default for each in declared if each.default is not MISSING}
    for each in declared:
        if each.default_factory is not MISSING and each.name not in state:
            defaults[each.name] = each.default_factory()
    for name, value in (defaults | state).items():
        object.__setattr__(made, name, value)
    return made


def _attributes(value: object) -> dict[str, Any]:
    state: Any = object.__getstate__(value)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    return {**(in_dict or {}), **(in_slots or {})}


def _is_spelt(cls: type) -> bool:
    return cls.__module__ in _SPELT or cls.__module__.partition(".")[0] in _SPELT


def _is_model(cls: type) -> bool:
    return hasattr(cls, "__pydantic_fields_set__")


def _class(name: str, may_import: bool) -> Any:
    module, _, qualified = name.partition(":")
    with suppress(ImportError, KeyError, AttributeError):
        home = import_module(module) if may_import else sys.modules[module]
        return reduce(getattr, qualified.split("."), home)
    if name in _met:
        return _met[name]
    if (package := module.partition(".")[0]) in _OWN_PACKAGES:
        # Another version of Coquina had the class in another of its modules.
        homes = [each for path, each in [*sys.modules.items()] if path.startswith(f"{package}.")]
        (found,) = {vars(home)[qualified] for home in homes if qualified in vars(home)}
    else:
        # A script's classes are in `__main__` to itself, and in another module to its importer.
        named = (cls for cls in _descendants(object) if cls.__qualname__ == qualified)
        (found,) = {cls for cls in named if module in (cls.__module__, "__main__")}
    return found


def _descendants(root: type) -> Iterator[type]:
    children: list[type] = type.__subclasses__(root)
    for cls in children:
        yield cls
        yield from _descendants(cls)
