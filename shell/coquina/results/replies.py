"""Finding what a reply says among its thinking, prose and code fences."""

import re
from typing import Any

from coquina.errors import Failure, FailureKind
from coquina.results.lenient_json import Unfinished, loads, read_at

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
