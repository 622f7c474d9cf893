"""How placeholders are written, by us and by models that take liberties with them."""

import re
from collections.abc import Collection, Iterator
from string import digits
from typing import NamedTuple

from coquina_privacy.kinds import ANY_KIND, PREFIXES
from coquina_privacy.patterns import LazyPattern


class PlaceholderError(ValueError):
    """An answer holds a placeholder that stands for no value of this session."""


class Label(NamedTuple):
    """What all spellings of one placeholder share. `number` is empty when it was dropped."""

    name: str
    number: str

    def __str__(self) -> str:
        return f"[{self.name}_{self.number}]" if self.number else f"[{self.name}]"


# Brackets count only in pairs, so the text beside a placeholder is never taken for part of it.
_BRACKETS = (
    ("[", "]"),
    ("\\[", "\\]"),
    ("&#91;", "&#93;"),
    ("%5B", "%5D"),
    ("<", ">"),
    ("\\<", "\\>"),
    ("&lt;", "&gt;"),
    ("{{", "}}"),
    ("{", "}"),
    ("【", "】"),
    ("［", "］"),
)
_NAME_CHARACTER = r"(?:[A-Za-z0-9]|\\?_)"
_WORD_START = r"(?<![A-Za-z0-9_])"
_LABEL = rf"[A-Za-z]{_NAME_CHARACTER}{{0,55}}+(?:(?<![0-9])[ -][0-9]{{1,9}})?"
_BARE = rf"{_WORD_START}([A-Za-z]{_NAME_CHARACTER}{{0,45}}_[0-9]{{1,9}})(?!{_NAME_CHARACTER})"
_PLACEHOLDER = LazyPattern(
    "|".join(rf"{re.escape(left)} ?({_LABEL}) ?{re.escape(right)}" for left, right in _BRACKETS)
    + f"|{_BARE}"
)
_POSSIBLE_START = LazyPattern(rf"[\[\\&%<{{【［]|{_WORD_START}[A-Za-z]")
_UNFINISHED_LABEL = LazyPattern(rf" ?(?:([A-Za-z]{_NAME_CHARACTER}*+)(?:[ -][0-9]*+)? ?)?")
_LONGEST_PLACEHOLDER = 140


class Mention(NamedTuple):
    """Something in a text that is spelled like a placeholder."""

    start: int
    end: int
    label: Label
    spelling: str
    bracket: str  # The opening one, or nothing.


def mentions(text: str, start: int = 0) -> Iterator[Mention]:
    """Everything from `start` on that could be a placeholder, in order."""
    for match in _PLACEHOLDER.regex.finditer(text, start):
        group = match.lastindex or 0
        spelling = match[group]
        stem = spelling.rstrip(digits)
        number = spelling[len(stem) :]
        label = Label(_name(stem), number and (number.lstrip("0") or "0"))
        bracket = _BRACKETS[group - 1][0] if group <= len(_BRACKETS) else ""
        yield Mention(match.start(), match.end(), label, spelling, bracket)


def may_hold_placeholder(text: str) -> bool:
    """A quick test that spares most texts the scan."""
    return (
        "[" in text or "_" in text or "<" in text or "{" in text or "&" in text
        or "%5B" in text or "【" in text or "［" in text
    )  # fmt: skip


def unfinished_start(
    text: str, start: int, issued: Collection[str], watched: Collection[str]
) -> int:
    """Where a placeholder begins that more text could complete, or else the end of `text`.

    It has one of the `issued` names, or one that is `watched` because it would be an error.
    """
    start = max(start, len(text) - _LONGEST_PLACEHOLDER)
    for candidate in _POSSIBLE_START.regex.finditer(text, start):
        tail = text[candidate.start() :]
        if tail[0].isalpha():
            bare = tail.removesuffix("\\")
            if " " not in bare and _may_become(bare, "", issued, watched if bare.isupper() else ()):
                return candidate.start()
        elif any(
            left.startswith(tail)
            or (tail.startswith(left) and _may_become(tail[len(left) :], right, issued, watched))
            for left, right in _BRACKETS
        ):
            return candidate.start()
    return len(text)


def _may_become(text: str, closer: str, issued: Collection[str], watched: Collection[str]) -> bool:
    match = _UNFINISHED_LABEL.regex.match(text)
    assert match is not None  # The pattern matches the empty string.
    rest = text[match.end() :]
    if rest not in ("", "\\") and (rest == closer or not closer.startswith(rest)):
        return False
    spelling = match[1] or ""
    begun, whole = _name(spelling), _name(spelling.rstrip(digits))
    if ANY_KIND in watched or (watched and begun.partition("_")[0] in PREFIXES):
        return True
    return any(name == whole or name.startswith(begun) for name in (*issued, *watched))


def _name(stem: str) -> str:
    return stem.replace("\\", "").rstrip(" _-").upper()
