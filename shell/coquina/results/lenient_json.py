"""JSON as models write it. Slips of syntax are forgiven; missing content is never made up."""

import json
import re
from dataclasses import dataclass
from typing import Any

MAX_DEPTH = 100

_SKIPPED = re.compile(r"(?:\s+|//[^\n]*|/\*.*?(?:\*/|\Z))*+", re.DOTALL)
_STRING = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|“(?:[^“”\\]|\\.)*+”""", re.DOTALL)
_ESCAPE_OR_QUOTE = re.compile(r'\\u[0-9a-fA-F]{4}|\\.|"', re.DOTALL)
# A number counts only if something follows it: "12" may be the start of "125".
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,400})(?:\.\d+)?(?:[eE][+-]?\d{1,2})?(?=[\s,\]}/])")
_WORD = re.compile(r"\w+")
_LITERALS = {"true": True, "false": False, "null": None, "none": None}


class Conflict:
    """Stands for a key that was given two different values."""


@dataclass(frozen=True)
class Unfinished:
    """An object or array that broke off. It holds the members read so far."""

    members: dict[str, Any] | list[Any]


class _Broken(Exception):
    def __init__(self, position: int) -> None:
        self.position = position
        self.partial: Unfinished | None = None


def same(first: Any, second: Any) -> bool:
    """Compare as JSON does, where true is not 1."""
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def _add(members: dict[str, Any], key: str, value: Any) -> None:
    members[key] = value if same(members.get(key, value), value) else Conflict()


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        members = {}
        for key, value in pairs:
            _add(members, key, value)
    return members


def _reject(constant: str) -> None:
    raise ValueError(constant)


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_reject, strict=False)


def loads(text: str) -> Any:
    """Read a text that is one well-formed value, or raise ValueError."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def read_at(text: str, start: int) -> tuple[Any, int]:
    """Read the object or array at `start`, whole or `Unfinished`, and say where it stopped."""
    try:
        return _value(text, start, 0)
    except _Broken as broken:
        return broken.partial, max(broken.position, start + 1)


def _skip(text: str, position: int) -> int:
    skipped = _SKIPPED.match(text, position)
    return skipped.end() if skipped else position


def _value(text: str, position: int, depth: int) -> tuple[Any, int]:
    if text.startswith(("{", "["), position) and depth < MAX_DEPTH:
        return _container(text, position, depth + 1)
    if string := _STRING.match(text, position):
        return _unquote(string[0]), string.end()
    if number := _NUMBER.match(text, position):
        return json.loads(number[0]), number.end()
    if (word := _WORD.match(text, position)) and word[0].lower() in _LITERALS:
        return _LITERALS[word[0].lower()], word.end()
    raise _Broken(position)


def _container(text: str, position: int, depth: int) -> tuple[Any, int]:
    members: dict[str, Any] | list[Any] = {} if text[position] == "{" else []
    closer = "}" if isinstance(members, dict) else "]"
    position = _skip(text, position + 1)
    key: str | None = None
    try:
        while not text.startswith(closer, position):
            key = None
            if isinstance(members, dict):
                key, position = _key(text, position)
            value, position = _value(text, position, depth)
            position = _skip(text, position)
            # After a stray quote, the text read so far is only part of the string.
            if isinstance(value, str) and text[position : position + 1] not in ("", ",", closer):
                raise _Broken(position)
            _keep(members, key, value)
            key = None
            if text.startswith(",", position):
                position = _skip(text, position + 1)
            elif not text.startswith(closer, position):
                raise _Broken(position)
    except _Broken as broken:
        if key is not None or broken.partial is not None:
            _keep(members, key, broken.partial or Unfinished([]))
        broken.partial = Unfinished(members)
        raise
    return members, position + 1


def _keep(members: dict[str, Any] | list[Any], key: str | None, value: Any) -> None:
    if isinstance(members, list):
        members.append(value)
    elif key is not None:
        _add(members, key, value)


def _key(text: str, position: int) -> tuple[str, int]:
    quoted = _STRING.match(text, position)
    written = quoted or _WORD.match(text, position)
    if written and text.startswith(":", colon := _skip(text, written.end())):
        return _unquote(written[0]) if quoted else written[0], _skip(text, colon + 1)
    raise _Broken(position)


def _unquote(quoted: str) -> str:
    def legal(match: re.Match[str]) -> str:
        piece = match[0]
        if piece == '"':
            return '\\"'
        if piece == "\\'":
            return "'"
        return piece if len(piece) == 6 or piece[1] in '"\\/bfnrt' else "\\" + piece

    string: str = json.loads(f'"{_ESCAPE_OR_QUOTE.sub(legal, quoted[1:-1])}"', strict=False)
    return string
