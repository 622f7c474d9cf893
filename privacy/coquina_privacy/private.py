"""Collect the values that `Private` marks."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence, Set
from datetime import date, datetime, time
from enum import Enum
from types import ModuleType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from coquina_privacy.annotations import arguments_of, field_hints, substitute
from coquina_privacy.marker import Private

_LEAVES = (str, int, float, bytes, bytearray, range, date, time, Enum)
# By name, since typing_extensions has its own copies.
_QUALIFIERS = ("Required", "NotRequired", "ReadOnly", "Final")


def private_values(item: object, annotation: object = None) -> Iterator[tuple[str, str]]:
    """Each way in which a marked value of the item may be written, with its kind."""
    pending: deque[tuple[object, Any, str]] = deque([(item, annotation, "")])
    visited: dict[object, object] = {}  # Holds the values, so that their ids stay unique.
    while pending:
        value, hint, kind = pending.popleft()
        if value is None or isinstance(value, bool | type | ModuleType):
            continue
        # Substituted hints are new objects each time, so in a cycle only their text repeats.
        if (visit := (id(value), repr(hint) if get_origin(hint) else id(hint), kind)) in visited:
            continue
        visited[visit] = (value, hint)
        if inner := _unwrap(hint, kind):
            pending.extend((value, inner_hint, inner_kind) for inner_hint, inner_kind in inner)
        elif (children := _children(value, hint, kind)) is not None:
            pending.extend((child, child_hint, kind) for child, child_hint in children)
        elif kind:
            yield from ((spelling, kind) for spelling in _spellings(value, kind))


def _unwrap(hint: Any, kind: str) -> list[tuple[Any, str]]:
    """The hints inside a wrapper such as `Annotated` or a union; none for any other hint."""
    if hint is None or type(hint) is type:
        return []
    origin = get_origin(hint)
    if origin is Annotated:
        inner, *markers = get_args(hint)
        if any(marker is Private for marker in markers):
            raise TypeError('Private needs a kind, for example Private("PERSON").')
        return [(inner, next((m.kind for m in markers if isinstance(m, Private)), kind))]
    if origin in (Union, UnionType) or getattr(origin, "_name", None) in _QUALIFIERS:
        return [(inner, kind) for inner in get_args(hint)]
    for attribute in ("__value__", "__supertype__"):  # A `type` alias, a `NewType`.
        if hasattr(hint, attribute):
            return [(substitute(getattr(hint, attribute), arguments_of(hint)), kind)]
    return []


def _children(value: object, hint: Any, kind: str) -> list[tuple[object, Any]] | None:
    """The parts of a value with their hints, or None for a value that has no parts."""
    if isinstance(value, _LEAVES):
        return None
    arguments = get_args(hint)
    declared = get_origin(hint) or hint
    # A plain dict or tuple does not know its TypedDict or NamedTuple; only the hint does.
    has_fields = isinstance(declared, type) and type(value) in (dict, tuple, list)
    hints = _hints(declared, hint) if has_fields else {}
    if hints and hasattr(declared, "_fields") and isinstance(value, tuple | list):
        return list(zip(value, hints.values(), strict=False)) + [(v, None) for v in value]
    if isinstance(value, Mapping):
        if hints or (isinstance(declared, type) and (hints := _hints(declared, hint))):
            return [(child, hints.get(name)) for name, child in value.items()]
        key_hint, value_hint = arguments if len(arguments) == 2 else (None, None)
        return [(key, key_hint) for key in value] + [(v, value_hint) for v in value.values()]
    cls: type = type(value)
    if hints := _hints(cls, hint if get_origin(hint) else getattr(value, "__orig_class__", None)):
        extras = getattr(value, "__pydantic_extra__", None) or {}
        fields = [(getattr(value, name, None), hint) for name, hint in hints.items()]
        unlisted = [v for name, v in getattr(value, "__dict__", {}).items() if name not in hints]
        return fields + [(extra, None) for extra in (*extras.values(), *([] if kind else unlisted))]
    if isinstance(value, Sequence | Set):
        if isinstance(value, tuple) and len(arguments) == len(value) and ... not in arguments:
            return list(zip(value, arguments, strict=True))
        return [(child, arguments[0] if arguments else None) for child in value]
    # Any other object may wrap a marked one, unless it is itself a value, as a path is.
    prints_as_value = any("__str__" in vars(base) for base in cls.__mro__[:-1])
    if hasattr(value, "__dict__") and not (kind and prints_as_value):
        return [(child, None) for child in vars(value).values()]
    return None


def _hints(cls: type, generic: Any) -> dict[str, Any]:
    hints = field_hints(cls)
    if arguments := arguments_of(generic):
        return {name: substitute(hint, arguments) for name, hint in hints.items()}
    return hints


def _spellings(value: object, kind: str) -> Iterator[str]:
    if isinstance(value, Enum):
        yield value.name
        value = value.value
    if reveal := getattr(value, "get_secret_value", None):
        value = reveal()
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if not any(map(str.isalnum, text)) and len(text.strip()) < 2:
        return  # A lone "?" or "." stands for a missing value.
    yield text
    if isinstance(value, float):
        yield text.removesuffix(".0")
    elif isinstance(value, date | time):
        yield from (value.isoformat(), value.isoformat().replace("+00:00", "Z"), repr(value))
        if isinstance(value, datetime):
            yield value.date().isoformat()
