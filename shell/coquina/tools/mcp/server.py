"""An MCP server as a source of tools.

Whatever is dropped only loosens it, and the server still checks its own rules.
"""

from __future__ import annotations

import asyncio
import atexit
import json
import os
import re
import threading
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from hashlib import sha256
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self, TypedDict, TypeVar, Unpack
from urllib.parse import unquote

from coquina.errors import ConfigurationError
from coquina.results.result_type import SchemaResultType
from coquina.results.schema import Schema, arguments_schema
from coquina.tools.mcp import thread
from coquina.tools.mcp.endpoints import Endpoint, Program, SseAddress, WebAddress
from coquina.tools.protocol import DEFAULT_TIMEOUT, Tool, ToolContext

if TYPE_CHECKING:
    from coquina.tools.mcp.link import Link, Listing
if TYPE_CHECKING:
    import mcp_types
if TYPE_CHECKING:
    from coquina.tools.mcp.link import Listing


T = TypeVar("T")

_EXIT_SECONDS = 8.0
# Each link that has not yet ended, with the connection that it serves.
_links: dict[Link, weakref.ref[Connection]] = {}


class Connection:
    def __init__(self, endpoint: Endpoint, connect_timeout: float) -> None:
        self._endpoint, self._connect_timeout = endpoint, connect_timeout

    async def listing(self) -> Listing:
        return await self._on_link(lambda link: link.listing())

    async def call(self, name: str, arguments: dict[str, Any]) -> object:
        return await self._on_link(lambda link: link.call(name, arguments))

    async def _on_link(self, work: Callable[[Link], Awaitable[T]]) -> T:
        async def run() -> T:
            # Checked first, because a call that fails on the way can never be sent again.
            link = self._current()
            if link is None or not await link.is_alive():
                link = self._current() or self._new()
            with link.in_use():
                await link.connected()
                return await work(link)

        return await asyncio.wrap_future(thread.submit(run()))

    def _own_links(self) -> list[Link]:
        return [link for link, owner in _links.copy().items() if owner() is self]

    def _current(self) -> Link | None:
        return next((link for link in self._own_links() if not link.is_retired), None)

    def _new(self) -> Link:
        from coquina.tools.mcp.link import Link

        link, loop = Link(self._endpoint, self._connect_timeout), asyncio.get_running_loop()
        # A server object that nobody holds any more leaves no program behind.
        _links[link] = weakref.ref(self, lambda _: loop.call_soon_threadsafe(link.retire))
        link.task.add_done_callback(lambda _: _links.pop(link))
        return link


def close(connections: Iterable[Connection]) -> Future[None]:
    return thread.submit(_close([link for each in connections for link in each._own_links()]))


async def _close(links: list[Link]) -> None:
    for link in links:
        link.end()
    if links:
        await asyncio.wait([link.task for link in links])


@atexit.register
def _close_all() -> None:
    if _links:
        with suppress(TimeoutError):
            thread.submit(_close(list(_links))).result(_EXIT_SECONDS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_links.clear)


_LONGEST = 64
_REJECTED = re.compile(r"[^A-Za-z0-9_-]")


def names_for_model(names: Sequence[str], prefix: str) -> dict[str, str]:
    """Map each name to a valid and distinct one, whatever their order."""
    if prefix and not prefix.endswith(("_", "-")):
        prefix += "_"
    plain = {name: _REJECTED.sub("_", prefix + name) for name in names}
    uses = Counter(plain.values())

    def distinct(name: str, shown: str) -> str:
        if 0 < len(shown) <= _LONGEST and (uses[shown] == 1 or not _REJECTED.search(name)):
            return shown
        mark = "_" + sha256(name.encode(errors="replace")).hexdigest()[:8]
        return shown[: _LONGEST - len(mark)] + mark

    return {name: distinct(name, shown) for name, shown in plain.items()}


_RULES = frozenset(
    {"type", "enum", "const", "required", "format", "pattern", "minLength", "maxLength"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
    | {"minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"}
)
_COMBINERS = ("anyOf", "allOf")
_DEEPEST = 40


def plain_schema(original: Schema) -> Schema:
    """Return an object's schema whose references all point into its own `$defs`."""
    reducer = _Reducer(original)
    root = reducer.reduce(original, 0)
    # Providers want plain properties at the top.
    parts = [root, *(part for word in _COMBINERS for part in root.get(word, ()))]
    parts = [reducer.resolved(part) for part in parts]
    fields = {k: v for part in reversed(parts) for k, v in part.get("properties", {}).items()}
    kept = ("required", "additionalProperties") if len(parts) == 1 else ("required",)
    rules = {word: parts[0][word] for word in kept if word in parts[0]}
    return {"type": "object", "properties": fields, **rules, "$defs": reducer.definitions}


class _Reducer:
    def __init__(self, document: Schema) -> None:
        self.definitions: Schema = {}
        self._document = document
        self._names: dict[str, str] = {}

    def resolved(self, node: Schema) -> Schema:
        return self.definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    def reduce(self, node: Any, depth: int) -> Schema:
        if not isinstance(node, dict) or depth > _DEEPEST:
            return {}
        depth += 1
        described = node.get("description")
        about = {"description": described} if isinstance(described, str) else {}
        if isinstance(node.get("$ref"), str):
            return about | self._reference(node["$ref"], depth)
        rules = {k: v for k, v in node.items() if k in _RULES and _is_valid(json.dumps({k: v}))}
        if isinstance(fields := node.get("properties"), dict):
            allowed = {name: field for name, field in fields.items() if field is not False}
            rules["properties"] = {k: self.reduce(v, depth) for k, v in allowed.items()}
            rules.setdefault("type", "object")
        if "additionalProperties" in node and "patternProperties" not in node:
            rest = node["additionalProperties"]
            rules["additionalProperties"] = (
                rest if isinstance(rest, bool) else self.reduce(rest, depth)
            )
        for word in ("oneOf", *_COMBINERS, "prefixItems"):
            if isinstance(options := node.get(word), list) and options:
                # Loosened options may overlap, which `oneOf` would refuse.
                rules[word.replace("one", "any")] = [self.reduce(each, depth) for each in options]
        if "items" in node or rules.get("type") == "array":
            rules["items"] = self.reduce(node.get("items"), depth)
        if node.get("nullable") is True and isinstance(rules.get("type"), str):
            rules["type"] = [rules["type"], "null"]
        return about | _one_type_each(rules)

    def _reference(self, pointer: str, depth: int) -> Schema:
        if pointer not in self._names:
            if not isinstance(target := _at(self._document, pointer), dict):
                return {}
            stem = re.sub(r"\W", "", pointer.rpartition("/")[2], flags=re.ASCII)
            # Named first, since a definition may refer to itself.
            name = self._names[pointer] = f"{stem}_{len(self._names)}"
            self.definitions[name] = self.reduce(target, depth)
        return {"$ref": f"#/$defs/{self._names[pointer]}"}


def _one_type_each(rules: Schema) -> Schema:
    """Spell a list of types as `anyOf`, where placeholders can be admitted."""
    if not isinstance(kinds := rules.get("type"), list) or "anyOf" in rules:
        return rules
    shared = {word: rules.pop(word) for word in ("enum", "const") if word in rules}
    options = [({} if kind == "null" else rules) | {"type": kind} for kind in kinds]
    return shared | {"anyOf": options}


def _at(document: Any, pointer: str) -> Any:
    start, *steps = unquote(pointer).split("/")
    try:
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            document = document[int(key) if isinstance(document, list) else key]
    except (LookupError, TypeError, ValueError):
        return None
    return document if start == "#" else None


@lru_cache(maxsize=1024)
def _is_valid(rule_json: str) -> bool:
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(json.loads(rule_json))
    except (SchemaError, OverflowError):
        return False
    return True


class McpTool(Tool):
    def __init__(
        self, name: str, listed: mcp_types.Tool, connection: Connection, **options: Any
    ) -> None:
        super().__init__(name, listed.description or listed.title or "", **options)
        self._name_on_server, self._connection = listed.name, connection
        self._type = SchemaResultType(plain_schema(listed.input_schema))
        self._type.field = "arguments"
        schema, named = self._type.schema, self._type.definitions
        self._shown = {masked: arguments_schema(schema, named, masked) for masked in (False, True)}

    def parameters(self, masked_numbers: bool) -> Mapping[str, Any]:
        return self._shown[masked_numbers]

    def arguments(self, data: dict[str, Any], restore: Callable[[str], str]) -> dict[str, Any]:
        # Placeholders break formats and types, so an untrusted server is left to judge them.
        read = self._type.validate if self.trusted else self._type.shape.conform
        try:
            return dict(read(data, restore))
        except RecursionError:  # The schema is defined as itself.
            return dict(self._type.shape.conform(data, restore))

    async def run(self, arguments: dict[str, Any], context: ToolContext) -> object:
        return await self._connection.call(self._name_on_server, arguments)


_CONNECT_TIMEOUT = 30.0
_MOST_CONNECTIONS = 32


class ServerOptions(TypedDict, total=False):
    """`only` and `approval` take the server's own names. The timeouts are in seconds."""

    trusted: bool
    shared: bool
    only: Iterable[str] | None
    prefix: str
    approval: bool | Iterable[str]
    timeout: float | None
    connect_timeout: float


@dataclass
class _Line:
    connection: Connection
    offer: tuple[Listing, Sequence[Tool]] | None = None


class McpServer:
    """Made by `stdio`, `http` or `sse`. It connects at a client's first use, or after a drop."""

    def __init__(self, endpoint: Endpoint, **options: Unpack[ServerOptions]) -> None:
        if find_spec("mcp") is None:
            raise ConfigurationError("MCP servers need an extra: pip install 'coquina[mcp]'")
        if unknown := sorted(options.keys() - ServerOptions.__annotations__.keys()):
            raise ConfigurationError(f"An MCP server has no option {unknown[0]}.")
        self._timeout = options.get("timeout", DEFAULT_TIMEOUT)
        connect_timeout = options.get("connect_timeout", _CONNECT_TIMEOUT)
        if not all(limit is None or limit > 0 for limit in (self._timeout, connect_timeout)):
            raise ConfigurationError("An MCP server's timeouts are positive numbers of seconds.")
        only, approval = options.get("only"), options.get("approval", False)
        self.trusted = options.get("trusted", isinstance(endpoint, Program))
        self.approval = approval if isinstance(approval, bool) else _names("approval", approval)
        self._only = None if only is None else _names("only", only)
        self._prefix = options.get("prefix", "")
        self._label = endpoint.label
        self._is_shared = options.get("shared", False)
        self._connect = partial(Connection, endpoint, connect_timeout)
        # A server may remember things between calls, so clients share no connection.
        self._lines: dict[str | None, _Line] = {}
        self._lock = threading.Lock()

    @classmethod
    def stdio(
        cls,
        command: str | os.PathLike[str],
        *args: str | os.PathLike[str],
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        show_stderr: bool = False,
        **options: Unpack[ServerOptions],
    ) -> Self:
        """A program on this machine. It receives real values unless `trusted=False`."""
        return cls(Program(command, args, env or {}, cwd, show_stderr), **options)

    @classmethod
    def http(
        cls, url: str, *, headers: Mapping[str, str] | None = None, **options: Unpack[ServerOptions]
    ) -> Self:
        """A Streamable HTTP server. It receives pseudonyms unless `trusted=True`."""
        return cls(WebAddress(url, headers or {}), **options)

    @classmethod
    def sse(
        cls, url: str, *, headers: Mapping[str, str] | None = None, **options: Unpack[ServerOptions]
    ) -> Self:
        """A server on the older SSE transport. It receives pseudonyms unless `trusted=True`."""
        return cls(SseAddress(url, headers or {}), **options)

    def __repr__(self) -> str:
        return f"<McpServer {self._label}>"

    async def tools(self, client: str | None = None) -> Sequence[Tool]:
        """Return its tools, which call it on this client's connection."""
        whose = None if self._is_shared else client
        with self._lock:
            known = self._lines.pop(whose, None)
            line = self._lines[whose] = known or _Line(self._connect())
            if len(self._lines) > _MOST_CONNECTIONS:
                # The one longest unused, which ends as soon as no run holds it.
                del self._lines[next(iter(self._lines))]
        listing, offer = await line.connection.listing(), line.offer
        if offer is None or offer[0] is not listing:
            offer = line.offer = (listing, self._tools_of(listing, line.connection))
        return offer[1]

    def close(self) -> None:
        """Disconnect, and wait for a program to end. Using the server again reconnects."""
        close(line.connection for line in self._lines.copy().values()).result()

    async def aclose(self) -> None:
        await asyncio.wrap_future(close(line.connection for line in self._lines.copy().values()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _tools_of(self, listing: Listing, connection: Connection) -> Sequence[Tool]:
        guarded = frozenset() if isinstance(self.approval, bool) else self.approval
        for option, named in (("only", self._only or frozenset()), ("approval", guarded)):
            if unknown := sorted(named - listing.keys()):
                raise ConfigurationError(
                    f"`{option}` names {', '.join(unknown)}, which the MCP server {self._label} "
                    f"does not have. It has: {', '.join(listing) or 'no tools'}."
                )
        chosen = [name for name in listing if self._only is None or name in self._only]
        return tuple(
            McpTool(
                shown,
                listing[name],
                connection,
                approval=self.approval is True or name in guarded,
                timeout=self._timeout,
                trusted=self.trusted,
            )
            for name, shown in names_for_model(chosen, self._prefix).items()
        )


def _names(option: str, given: Iterable[str]) -> frozenset[str]:
    if isinstance(given, str):
        raise ConfigurationError(f'`{option}` takes a list, as in {option}=["look_up"].')
    return frozenset(given)
