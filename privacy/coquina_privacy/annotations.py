"""Read the annotations of a class, refusing to guess where a `Private` marker may be hiding."""

import builtins
import sys
from functools import lru_cache
from types import GenericAlias, SimpleNamespace
from typing import (
    Annotated,
    Any,
    ClassVar,
    ForwardRef,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
)

from coquina_privacy.marker import Private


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
        from coquina_privacy.unresolved import imported, may_hide_marker  # Parses source: rare.

        if (found := imported(name, self._module)) is not None:
            return found
        if may_hide_marker(name, self._module):
            raise _HiddenMarker
        return _Unknown


@lru_cache(maxsize=512)
def field_hints(cls: type) -> dict[str, Any]:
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
                hints[name] = substitute(hint, bound)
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


def arguments_of(hint: Any) -> dict[Any, Any]:
    """What the type variables of a generic stand for: `Box[Name]` gives `{T: Name}`."""
    variables = getattr(get_origin(hint), "__parameters__", ())
    return dict(zip(variables, get_args(hint), strict=False))


def substitute(hint: Any, arguments: dict[Any, Any]) -> Any:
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
        given = arguments_of(parent)
        # A typed dict copies the fields of its parents, and does not list them as bases.
        if origin is base or (given and base is cls and issubclass(cls, dict)):
            return given
        if isinstance(origin, type) and base in origin.__mro__:
            inner = _inherited_arguments(origin, base)
            return {variable: substitute(hint, given) for variable, hint in inner.items()}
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
