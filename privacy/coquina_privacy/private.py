"""The `Private` marker, and how the values that it marks are found in an item."""

import ast
import builtins
import inspect
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import date, datetime, time
from enum import Enum
from functools import lru_cache
from importlib import import_module
from types import GenericAlias, ModuleType, SimpleNamespace, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    ForwardRef,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from coquina_privacy.spans import kind_name

_LEAVES = (str, int, float, bytes, bytearray, range, date, time, Enum)
# By name, since typing_extensions has its own copies.
_QUALIFIERS = ("Required", "NotRequired", "ReadOnly", "Final")


@dataclass(frozen=True, slots=True)
class Private:
    """Marks a field as personal data: `customer: Annotated[str, Private("PERSON")]`.

    On a container or a model, it marks every value inside, and the keys of a mapping. The value is
    then hidden wherever it recurs in the item, whatever `keep` and `allow` say. It needs its kind:
    a bare `Private` raises `TypeError`.
    """

    kind: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", kind_name(self.kind))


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
            return [(_substitute(getattr(hint, attribute), _arguments_of(hint)), kind)]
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
    hints = _field_hints(cls)
    if arguments := _arguments_of(generic):
        return {name: _substitute(hint, arguments) for name, hint in hints.items()}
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


class _Unknown:
    """Stands for an ordinary type that cannot be reached."""

    def __class_getitem__(cls, arguments: Any) -> GenericAlias:
        return GenericAlias(cls, arguments)


class _HiddenMarker(Exception):
    pass


class _Names(dict[str, Any]):
    """The names that one annotation may use, with those that its module only pretends to have."""

    def __init__(self, owner: type, module: str) -> None:
        super().__init__({each.__name__: each for each in getattr(owner, "__type_params__", ())})
        self._owner, self._module = owner, module
        self.used: list[object] = []

    def __missing__(self, name: str) -> Any:
        self.used.append(value := self._find(name))
        return value

    def _find(self, name: str) -> Any:
        module = getattr(sys.modules.get(self._module), "__dict__", {})
        for scope in (module, vars(builtins), {"Annotated": Annotated, "Private": Private}):
            if name in scope:
                return scope[name]
        if name == self._owner.__name__:
            return self._owner
        if name not in getattr(self._owner, "__annotations__", ()) and name in vars(self._owner):
            return vars(self._owner)[name]

        if (found := _imported(name, self._module)) is not None:
            return found
        if _may_hide_marker(name, self._module):
            raise _HiddenMarker
        return _Unknown


@lru_cache(maxsize=512)
def _field_hints(cls: type) -> dict[str, Any]:
    """The hint of each field, and of each property that is computed or marked."""
    hints: dict[str, Any] = {}
    if cls.__module__.partition(".")[0] in ("pydantic", "pydantic_core") and not hasattr(
        cls, "model_fields"
    ):
        return hints  # URLs, secrets and the like are single values.
    is_model = hasattr(cls, "__pydantic_fields__") and hasattr(cls, "model_fields")
    for base in reversed(cls.__mro__):
        if base.__module__.partition(".")[0] in ("pydantic", "builtins"):
            continue
        bound = _inherited_arguments(cls, base)
        for name, annotation in _annotations(base).items():
            if is_model and name in cls.model_fields:  # type: ignore[attr-defined]
                continue
            hint = _resolve(annotation, base, name)
            if get_origin(hint) is not ClassVar:
                hints[name] = _substitute(hint, bound)
        for name, member in vars(base).items():
            getter = getattr(member, "fget", None) or getattr(member, "func", None)
            if hasattr(type(member), "__get__") and (
                returned := _annotations(getter).get("return")
            ):
                hint = _resolve(returned, base, name)
                if holds_marker(hint):
                    hints[name] = hint
    if is_model:
        # pydantic has resolved these already, in the scope where the model was defined.
        for name, field in cls.model_fields.items():  # type: ignore[attr-defined]
            hints[name] = Annotated[field.annotation, None, *field.metadata]
    computed = getattr(getattr(cls, "__pydantic_decorators__", None), "computed_fields", {})
    for name, decorator in computed.items():
        if holds_marker(decorator.info.return_type) or name not in hints:
            hints[name] = decorator.info.return_type
    return hints


def holds_marker(hint: Any, depth: int = 8) -> bool:
    """Whether `Private` occurs in the hint, its aliases or the fields of its typed dicts."""
    if hint is Private or isinstance(hint, Private):
        return True
    inner = [*get_args(hint)]
    inner += (getattr(hint, name) for name in ("__value__", "__supertype__") if hasattr(hint, name))
    if isinstance(hint, type) and issubclass(hint, dict | tuple):
        inner += _annotations(hint).values()
    if isinstance(hint, ForwardRef):
        return True  # It cannot be read from here.
    return depth > 0 and any(holds_marker(each, depth - 1) for each in inner)


def _arguments_of(hint: Any) -> dict[Any, Any]:
    """What the type variables of a generic stand for: `Box[Name]` gives `{T: Name}`."""
    variables = getattr(get_origin(hint), "__parameters__", ())
    return dict(zip(variables, get_args(hint), strict=False))


def _substitute(hint: Any, arguments: dict[Any, Any]) -> Any:
    if isinstance(hint, TypeVar):
        return arguments.get(hint, hint)
    variables = getattr(hint, "__parameters__", ()) if get_origin(hint) else ()
    if not any(variable in arguments for variable in variables):
        return hint
    return hint[tuple(arguments.get(variable, variable) for variable in variables)]


def _inherited_arguments(cls: type, base: type) -> dict[Any, Any]:
    """What `cls` has put in place of the type variables of one of its bases."""
    for parent in vars(cls).get("__orig_bases__", cls.__bases__):
        origin = get_origin(parent) or parent
        given = _arguments_of(parent)
        # A typed dict copies the fields of its parents, and does not list them as bases.
        if origin is base or (given and base is cls and issubclass(cls, dict)):
            return given
        if isinstance(origin, type) and base in origin.__mro__:
            inner = _inherited_arguments(origin, base)
            return {variable: _substitute(hint, given) for variable, hint in inner.items()}
    return {}


def _annotations(holder: object) -> dict[str, Any]:
    try:
        return dict(getattr(holder, "__annotations__", {}))
    except NameError:  # From Python 3.14, reading them evaluates them.
        lazy = __import__("annotationlib")
        return dict(lazy.get_annotations(holder, format=lazy.Format.STRING))


def _resolve(annotation: object, owner: type, name: str) -> Any:
    """Evaluate one annotation, even if it names a class that is local to some function."""
    module = getattr(annotation, "__forward_module__", None) or owner.__module__
    if isinstance(annotation, ForwardRef):
        annotation = annotation.__forward_arg__
    names = _Names(owner, module)
    holder = SimpleNamespace(__annotations__={name: annotation})
    try:
        return get_type_hints(holder, {}, names, include_extras=True)[name]
    except _HiddenMarker:
        pass
    except (TypeError, AttributeError, NameError, SyntaxError):
        is_marked = "Private" in str(annotation) or any(map(holds_marker, names.used))
        if not is_marked or "ClassVar" in str(annotation):
            return None
        if isinstance(annotation, str) and annotation.startswith("Final["):
            return _resolve(annotation[len("Final[") : -1], owner, name)
    raise TypeError(
        f"Cannot read the annotation of {owner.__name__}.{name}, which may be marked Private. "
        "Define the types that it names at the top level of the module."
    )


@lru_cache(maxsize=8)
def _nodes(module: str) -> list[ast.AST] | None:
    try:
        return list(ast.walk(ast.parse(inspect.getsource(sys.modules[module]))))
    except (KeyError, OSError, TypeError, SyntaxError):
        return None


def _imported(name: str, module: str) -> object:
    """What an import under `TYPE_CHECKING`, or in a function, gives the name; else None."""
    for node in _nodes(module) or ():
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            if (alias.asname or alias.name.partition(".")[0]) != name:
                continue
            try:
                if isinstance(node, ast.Import):
                    loaded = import_module(alias.name)
                    return loaded if alias.asname else sys.modules[name]
                source = "." * node.level + (node.module or "")
                loaded = import_module(source, sys.modules[module].__package__)
                if hasattr(loaded, alias.name):
                    return getattr(loaded, alias.name)
                return import_module(f"{loaded.__name__}.{alias.name}")
            except ImportError:
                continue
    return None


def _may_hide_marker(name: str, module: str, seen: frozenset[str] = frozenset()) -> bool:
    """Whether the name may be an alias, or a typed dict, with `Private` in it."""
    scope = getattr(sys.modules.get(module), "__dict__", {})
    nodes = _nodes(module)
    if nodes is None:
        return any(value is Private for value in list(scope.values()))
    mentions_marker = any(_is_marker(node) for node in nodes)
    for node in nodes:
        if isinstance(node, ast.arg) and node.arg == name and mentions_marker:
            return True
        if isinstance(node, ast.ImportFrom) and (origin := _origin_of(name, node)):
            if node.module in sys.modules and _may_hide_marker(origin, node.module, seen | {name}):
                return name not in seen
        elif _defines(node, name):
            for part in ast.walk(node):
                if _is_marker(part):
                    return True
                if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load):
                    if part.id in scope:
                        if holds_marker(scope[part.id]):
                            return True
                    elif part.id not in seen and _may_hide_marker(
                        part.id, module, seen | {part.id}
                    ):
                        return True
    return False


def _origin_of(name: str, node: ast.ImportFrom) -> str | None:
    return next((alias.name for alias in node.names if (alias.asname or alias.name) == name), None)


def _is_marker(node: ast.AST) -> bool:
    return "Private" in (getattr(node, "id", None), getattr(node, "attr", None))


def _defines(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.ClassDef):
        # Instances of other classes carry their markers with them.
        return node.name == name and "TypedDict" in "".join(map(ast.unparse, node.bases))
    if isinstance(node, ast.Assign):
        targets: list[object] = [*node.targets]
    else:  # An annotated assignment or a `type` statement.
        targets = [getattr(node, "target", None), getattr(node, "name", None)]
    return any(isinstance(target, ast.Name) and target.id == name for target in targets)
