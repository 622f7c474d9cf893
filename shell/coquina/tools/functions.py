"""A plain typed function as a tool, described by its signature and docstring."""

from __future__ import annotations

import inspect
import json
from collections import deque
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    ItemsView,
    Iterator,
    KeysView,
    Mapping,
    ValuesView,
)
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import (
    Annotated,
    Any,
    Concatenate,
    Generic,
    Protocol,
    Self,
    TypedDict,
    Unpack,
    cast,
    get_args,
    get_origin,
    overload,
)

from typing_extensions import ParamSpec, TypeVar

from coquina.concurrency import call_plain_or_async
from coquina.errors import ConfigurationError
from coquina.results.result_type import ResultType
from coquina.results.schema import arguments_schema
from coquina.tools.protocol import DEFAULT_TIMEOUT, Tool, ToolContext

# No more could fit a result, and an iterator may be endless.
_MOST_ITEMS = 100_000

Function = Callable[..., Any]
P = ParamSpec("P", default=...)
Rest = ParamSpec("Rest")
R = TypeVar("R", default=Any)


class ToolOptions(TypedDict, total=False):
    name: str | None
    description: str | None
    approval: bool
    timeout: float | None
    trusted: bool


class FunctionTool(Tool, Generic[P, R]):
    """It can still be called as the function or method that it wraps."""

    def __init__(self, function: Callable[P, R], **options: Unpack[ToolOptions]) -> None:
        # A misspelt `approval` or `trusted` must not leave the tool unguarded.
        if unknown := options.keys() - ToolOptions.__optional_keys__:
            raise ConfigurationError(f"A tool has no option `{min(unknown)}`.")
        self.function: Function = function
        self.options = options
        self._signature = signature = _read(getattr(function, "__func__", function))
        self.returns = signature.returns
        super().__init__(
            options.get("name") or signature.name,
            options.get("description") or signature.description,
            approval=options.get("approval", False),
            timeout=options.get("timeout", DEFAULT_TIMEOUT),
            trusted=options.get("trusted", True),
        )

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        return cast(R, self.function(*arguments, **keywords))

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: FunctionTool[Concatenate[Any, Rest], R], instance: object, owner: type | None = None
    ) -> FunctionTool[Rest, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or not self.is_unbound:
            return self
        return type(self)(self.function.__get__(instance), **self.options)

    @property
    def is_unbound(self) -> bool:
        return self._signature.is_method and not inspect.ismethod(self.function)

    def parameters(self, masked_numbers: bool) -> Mapping[str, Any]:
        return self._signature.schemas[masked_numbers]

    def arguments(self, data: dict[str, Any], restore: Callable[[str], str]) -> dict[str, Any]:
        valid = self._signature.arguments.validate(data, restore)
        fields = self._signature.fields
        return {fields[name]: value for name, value in valid}

    async def run(self, arguments: dict[str, Any], context: ToolContext) -> object:
        given = arguments | dict.fromkeys(self._signature.context_names, context)
        call: Callable[[], Any] = partial(self.function, **given)
        # A generator's work is the tool's work, and a cursor is read in the thread that made it.
        is_async = inspect.iscoroutinefunction(call)
        result = await call_plain_or_async(call if is_async else lambda: _drained(call()))
        return (
            await _drained_async(result) if isinstance(result, AsyncIterator) else _drained(result)
        )


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> FunctionTool[P, R]: ...


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> _Decorator: ...
def tool(function: Function | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Give a function options as a tool, directly or as a decorator. Most need none.

    `name` and `description` replace the function's own name and docstring. With `approval`, each
    call waits for the agent's `approve`. `timeout` is in seconds (60), or None; a plain function
    that runs out of time goes on in its thread. With `trusted=False` it receives pseudonyms in
    place of real values. The result can still be called as the function.
    """
    if function is None:
        return partial(tool, **options)
    if isinstance(function, FunctionTool):
        return FunctionTool(function.function, **(function.options | options))
    return FunctionTool(function, **options)


class _Signature:
    def __init__(self, function: Function) -> None:
        from docstring_parser import parse
        from pydantic import ConfigDict, Field, PydanticUserError, create_model

        inner = function.func if isinstance(function, partial) else function
        self.name: str = getattr(inner, "__name__", type(inner).__name__)
        try:
            signature = inspect.signature(function, eval_str=True, locals=_enclosed(inner))
        except (NameError, AttributeError, SyntaxError, TypeError, ValueError) as error:
            raise ConfigurationError(
                f"The tool {self.name} cannot be read: {error}. Import or define its types at the "
                "top of its module, outside `if TYPE_CHECKING`."
            ) from None
        called = None if inspect.isroutine(inner) else type(inner).__call__
        own = called.__doc__ if inspect.isfunction(called) else None
        docstring = parse(own or inspect.getdoc(inner) or "")
        self.description = (docstring.description or "").strip()
        self.returns = signature.return_annotation
        if get_origin(self.returns) in (Awaitable, Coroutine) and get_args(self.returns):
            self.returns = get_args(self.returns)[-1]
        parameters = list(signature.parameters.values())
        self.is_method = bool(parameters) and parameters[0].name in ("self", "cls")
        # What the caller has fixed is not the model's to set.
        fixed = function.keywords if isinstance(function, partial) else ()
        parameters = [each for each in parameters[self.is_method :] if each.name not in fixed]
        self.context_names = [each.name for each in parameters if _is_context(each.annotation)]
        described = {each.arg_name: each.description for each in docstring.params}
        # Aliases, since a parameter may be called anything, and a field may not.
        self.fields: dict[str, str] = {}
        definitions: dict[str, Any] = {}
        for each in (each for each in parameters if each.name not in self.context_names):
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                raise ConfigurationError(f"The tool {self.name} must take {each.name} by name.")
            about: Any = {"description": text} if (text := described.get(each.name)) else {}
            hint = Any if each.annotation is each.empty else each.annotation
            self.fields[field := f"field{len(definitions)}"] = each.name
            definitions[field] = (
                Annotated[hint, Field(alias=each.name, **about)],
                ... if each.default is each.empty else each.default,
            )
        try:
            model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **definitions)
            self.arguments = ResultType(model, "arguments")
        except (PydanticUserError, ConfigurationError):
            raise ConfigurationError(
                f"A parameter of the tool {self.name} has a type that cannot be read from JSON. "
                "Pass your own objects as `services`, and take a ToolContext."
            ) from None
        schema, named = self.arguments.schema, self.arguments.definitions
        self.schemas = {masked: arguments_schema(schema, named, masked) for masked in (False, True)}


def _read(function: Function) -> _Signature:
    return _cached(function) if inspect.isfunction(function) else _Signature(function)


_cached = lru_cache(maxsize=1024)(_Signature)


def _enclosed(function: Function) -> dict[str, Any]:
    """The local names that a nested function uses, which may be the types in its hints."""
    if not inspect.isfunction(function := inspect.unwrap(function)):
        return {}
    names = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not yet assigned.
            names[name] = cell.cell_contents
    return names


def _is_context(annotation: Any) -> bool:
    options = (annotation, *get_args(annotation))
    return any((get_origin(option) or option) is ToolContext for option in options)


def _drained(result: object) -> object:
    return list(islice(result, _MOST_ITEMS)) if isinstance(result, Iterator) else result


async def _drained_async(result: AsyncIterator[object]) -> list[object]:
    items = []
    async for item in result:
        items.append(item)
        if len(items) == _MOST_ITEMS:
            break
    return items


def plain(value: Any, meet: Callable[[object], None]) -> Any:
    """Turn a result's rows, frames, bytes and iterators into lists, dicts and text.

    A printed row or frame would lose the column names that masking goes by, and cut values in half.
    `meet` is shown the items of each iterator, which nobody else will see as they were.
    """
    if isinstance(value, bytes | bytearray | memoryview):
        return _decoded(bytes(value))
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Mapping):
        return {key: plain(child, meet) for key, child in value.items()}
    if isinstance(value, Iterator | KeysView | ValuesView | ItemsView):
        meet(value := _drained(iter(value)))
    for convert in (_as_row, _as_table):
        if (converted := convert(value)) is not value:
            return plain(converted, meet)
    if isinstance(value, list | tuple | set | frozenset | deque):
        return [plain(child, meet) for child in value]
    return value


def _decoded(content: bytes) -> str:
    # Text in UTF-16 would pass for UTF-8, with its letters too far apart to be masked.
    if b"\0" not in content:
        with suppress(UnicodeDecodeError):
            return content.decode()
    return "(binary data)"


def _as_row(value: Any) -> Any:
    if hasattr(type(value), "_asdict"):
        return value._asdict()
    # pydantic's own dataclasses may leave fields out, so it writes those.
    if is_dataclass(type(value)) and not hasattr(value, "__pydantic_serializer__"):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    return dict(value) if type(value).__module__ == "sqlite3" and hasattr(value, "keys") else value


def _as_table(value: Any) -> Any:
    library = type(value).__module__.partition(".")[0]
    if library in ("pandas", "polars") and hasattr(value, "to_frame"):
        value = value.to_frame()
    if library == "pandas" and hasattr(value, "columns"):
        frame = value.reset_index(drop=type(value.index).__name__ == "RangeIndex")
        return json.loads(frame.to_json(orient="records", date_format="iso", default_handler=str))
    if library in ("numpy", "pandas", "polars", "pyarrow"):
        for method in ("to_dicts", "to_pylist", "tolist"):
            if hasattr(value, method):
                return getattr(value, method)()
    return value
