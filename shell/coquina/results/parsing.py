"""What a reply says among its thinking, prose and code fences, and JSON as models write it."""

import json
import re
from dataclasses import dataclass
from typing import Any

from coquina.errors import Failure, FailureKind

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


_THINK = r"(?:think|thinking|thought|reasoning|analysis|scratchpad)"
_OPENS = rf"<{_THINK}>|\[THINK\]|<\|channel\|>analysis"
_CLOSES = rf"</{_THINK}>|\[/THINK\]|<\|channel\|>final<\|message\|>"
_THOUGHT_END = re.compile(_CLOSES, re.IGNORECASE)
_LEADING_THOUGHT = re.compile(rf"\s*(?:{_OPENS})", re.IGNORECASE)
_ASKED_FOR = re.compile(r"\s*<(?:reasoning|analysis|scratchpad)>", re.IGNORECASE)
# Some chat templates open the block themselves, so the reply holds only its end.
_LONE_THOUGHT_END = re.compile(r"</think>[ \t]*(?:\r?\n|\Z)")
_LANDMARK = re.compile(rf"(?P<opens>{_OPENS})|(?P<closes>{_CLOSES})|[{{\[]", re.IGNORECASE)
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|[{}\[\]]')
_FENCED = re.compile(r"```(?:\w*[ \t]*\r?\n)?(.*)```", re.DOTALL)
_APOLOGY = re.compile(
    r"\b(?:I|we)(?: a|['’])?(?:m| must)? ?(?:can(?:no|['’])t|won['’]t|will not|unable to"
    r"|not able to|decline to) (?:help|assist|comply|fulfil|provide|process|do that|continue)",
    re.IGNORECASE,
)


class InvalidReply(Exception):
    """An unusable answer. The text goes back to the model, so it never holds a value."""

    def __init__(self, problem: str, kind: FailureKind = FailureKind.INVALID_REPLY) -> None:
        super().__init__(problem)
        self.kind = kind

    @property
    def failure(self) -> Failure:
        return Failure(self.kind, f"The reply was not valid: {self}.")


def without_thinking(text: str) -> str:
    """Return a prose reply without the reasoning that precedes it."""
    if _LEADING_THOUGHT.match(text):
        end = _THOUGHT_END.search(text)
        return text[end.end() :].strip() if end else ""
    end = _LONE_THOUGHT_END.search(text)
    if end and "<think>" not in text[: end.start()]:
        return text[end.end() :].strip()
    return text.strip()


def prose(text: str) -> str:
    """Return a text result. Tags such as <analysis> stay, since the prompt may ask for them."""
    return text.strip() if _ASKED_FOR.match(text) else without_thinking(text)


def without_fence(text: str) -> str:
    fenced = _FENCED.fullmatch(text)
    return fenced[1].strip() if fenced else text


def is_apology(text: str) -> bool:
    """Tell a refusal in prose, where JSON was asked for."""
    return "{" not in text and bool(_APOLOGY.search(text[:300]))


def decoded(value: Any) -> Any:
    """Undo a second layer of encoding: a string that holds an object or array."""
    if isinstance(value, str) and (text := without_fence(value.strip())).startswith(("{", "[")):
        inner, end = read_at(text, 0)
        if end == len(text) and not isinstance(inner, Unfinished):
            return inner
    return value


def json_values(text: str) -> list[Any]:
    """List the outermost JSON values outside thinking. Broken ones come as `Unfinished`."""
    for whole in (text, without_fence(without_thinking(text))):
        try:
            return [decoded(loads(whole))]
        except ValueError:
            continue
    values: list[Any] = []
    position = 0
    last_thought_end = max((end.start() for end in _THOUGHT_END.finditer(text)), default=-1)
    while landmark := _LANDMARK.search(text, position):
        position = landmark.end()
        if landmark["closes"]:
            values.clear()
        elif landmark["opens"]:
            end = _THOUGHT_END.search(text, position)
            position = end.end() if end else len(text)
        else:
            value, position = read_at(text, landmark.start())
            if not isinstance(value, Unfinished):
                values.append(value)
            elif _is_begun(value):
                values.append(value)
                # What is nested in a broken value must not pass for a value of its own.
                if position > last_thought_end:
                    position = max(position, _end_of_brackets(text, landmark.start()))
    return values


def _is_begun(value: Unfinished) -> bool:
    """Tell JSON that broke off from a bracket in prose."""
    if isinstance(value.members, dict):
        return bool(value.members)
    return any(
        _is_begun(member)
        if isinstance(member, Unfinished)
        else isinstance(member, dict | list | str)
        for member in value.members
    )


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        depth += (token[0] in "{[") - (token[0] in "}]")
        if depth == 0:
            return token.end()
    return len(text)
