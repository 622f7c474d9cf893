"""The `Private` marker, and collecting the values that it marks."""

import builtins
import sys
from collections import ChainMap, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import date, datetime, time
from enum import Enum
from functools import lru_cache
from types import ModuleType, SimpleNamespace, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from coquina_privacy.kinds import kind_name
from coquina_privacy.patterns import MARKS, LazyPattern

_NAME_WORD = LazyPattern(rf"(?:[^\W\d_]|[{MARKS}]){{2,}}")
_LEAVES = (str, int, float, bytes, bytearray, range, date, time, Enum)


@dataclass(frozen=True, slots=True)
class Private:
    """Marks a field as personal data: `customer: Annotated[str, Private("PERSON")]`.

    On a container or a model, it marks every value inside, and the keys of a mapping.
    """

    kind: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", kind_name(self.kind))


def private_values(item: object) -> Iterator[tuple[str, str]]:
    """Each way in which a marked value of the item may be written, with its kind."""
    pending: deque[tuple[object, Any, str]] = deque([(item, None, "")])
    visited: dict[tuple[int, int, str], object] = {}  # Holds the values, so ids stay unique.
    while pending:
        value, hint, kind = pending.popleft()
        if value is None or isinstance(value, bool | type | ModuleType):
            continue
        if (visit := (id(value), id(hint), kind)) in visited:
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
    if origin in (Union, UnionType, Required, NotRequired):
        return [(inner, kind) for inner in get_args(hint)]
    for attribute in ("__value__", "__supertype__"):  # A `type` alias, a `NewType`.
        if hasattr(hint, attribute):
            return [(getattr(hint, attribute), kind)]
    return []


def _children(value: object, hint: Any, kind: str) -> list[tuple[object, Any]] | None:
    """The parts of a value with their hints, or None for a value that has no parts."""
    if isinstance(value, _LEAVES):
        return None
    arguments = get_args(hint)
    if isinstance(value, Mapping):
        if isinstance(hint, type) and (hints := _field_hints(hint)):  # A TypedDict.
            return [(child, hints.get(name)) for name, child in value.items()]
        key_hint, value_hint = arguments if len(arguments) == 2 else (None, None)
        return [(key, key_hint) for key in value] + [(v, value_hint) for v in value.values()]
    cls: type = type(value)
    if hints := _field_hints(cls):
        extras = getattr(value, "__pydantic_extra__", None) or {}
        fields = [(getattr(value, name, None), hint) for name, hint in hints.items()]
        return fields + [(extra, None) for extra in extras.values()]
    if isinstance(value, Sequence | Set):
        if isinstance(value, tuple) and len(arguments) == len(value) and ... not in arguments:
            return list(zip(value, arguments, strict=True))
        return [(child, arguments[0] if arguments else None) for child in value]
    # Any other object may wrap a marked one, unless it is itself a value, as a path is.
    prints_as_value = any("__str__" in vars(base) for base in cls.__mro__[:-1])
    if hasattr(value, "__dict__") and not (kind and prints_as_value):
        return [(child, None) for child in vars(value).values()]
    return None


@lru_cache(maxsize=512)
def _field_hints(cls: type) -> dict[str, Any]:
    hints: dict[str, Any] = {}
    if hasattr(cls, "__pydantic_fields__") and hasattr(cls, "model_fields"):
        # pydantic has resolved these already, in the scope where the model was defined.
        for name, field in cls.model_fields.items():
            hints[name] = Annotated[field.annotation, None, *field.metadata]
        for name, field in getattr(cls, "model_computed_fields", {}).items():
            hints[name] = field.return_type
        return hints
    if cls.__module__.partition(".")[0] in ("pydantic", "pydantic_core"):
        return hints  # URLs, secrets and the like are single values.
    for base in reversed(cls.__mro__):
        for name, annotation in getattr(base, "__annotations__", {}).items():
            hint = _resolve(annotation, base, name)
            if get_origin(hint) is not ClassVar:
                hints[name] = hint
    return hints


def _resolve(annotation: object, owner: type, name: str) -> Any:
    """Evaluate one annotation, even if it names a class that is local to some function."""
    module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    ours = {"Annotated": Annotated, "Private": Private}
    names = ChainMap[str, Any]({}, module, vars(builtins), ours, defaultdict(lambda: object))
    holder = SimpleNamespace(__annotations__={name: annotation})
    try:
        return get_type_hints(holder, {}, names, include_extras=True)[name]
    except (TypeError, AttributeError, NameError, SyntaxError):
        if "Private" not in str(annotation):
            return None
        raise TypeError(
            f"Cannot read the annotation of {owner.__name__}.{name}, which is marked Private. "
            "Define the types that it names at the top level of the module."
        ) from None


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
    elif kind == "PERSON":
        yield from _NAME_WORD.regex.findall(text)
