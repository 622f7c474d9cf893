"""Placeholders: how they are written, what they stand for, and how they are restored."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from string import digits
from typing import Any, NamedTuple, NoReturn

from coquina_privacy.patterns import LazyPattern
from coquina_privacy.spans import ANY_KIND, LITERAL, PREFIXES, Span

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

# Kinds that models make up by analogy. With a number and square brackets they are no ordinary text.
_LOOKALIKE_KINDS = frozenset(
    {"NAME", "FIRST_NAME", "LAST_NAME", "FULL_NAME", "CUSTOMER", "USER", "ADDRESS", "ACCOUNT"}
    | {"EMAIL_ADDRESS", "PHONE_NUMBER", "CREDIT_CARD", "IP_ADDRESS", "SECRET", "ID", "SSN"}
    | {"COMPANY", "ORG", "ORGANIZATION", "LOCATION", "DATE"}
)


class PlaceholderError(ValueError):
    """An answer holds a placeholder that stands for no value of this session.

    Only strict restoring raises it. The message never quotes the answer.
    """


class Label(NamedTuple):
    """What all spellings of one placeholder share. `number` is empty when it was dropped."""

    name: str
    number: str

    def __str__(self) -> str:
        return f"[{self.name}_{self.number}]" if self.number else f"[{self.name}]"


class Mention(NamedTuple):
    """Something in a text that is spelled like a placeholder."""

    start: int
    end: int
    label: Label
    spelling: str
    bracket: str  # The opening one, or nothing.


class Pseudonyms:
    """Issues placeholders and looks them up. A shared map is read and never written.

    Sessions that join one another use one map, each perhaps from a thread of its own.
    """

    __slots__ = (
        "_by_value",
        "_counts",
        "_kinds",
        "_lock",
        "_prefix",
        "_reserved",
        "_shared",
        "_values",
    )

    def __init__(self, kinds: frozenset[str], prefix: str, shared: Pseudonyms | None) -> None:
        self._kinds = kinds
        self._prefix = prefix
        self._shared = shared
        self._values: dict[Label, str] = {}
        self._by_value: dict[str, tuple[str, str]] = {}  # The kind and the placeholder.
        self._counts: dict[str, int] = {}
        self._reserved: set[Label] = set()
        self._lock = threading.RLock()

    def placeholder(self, value: str, kind: str) -> str:
        """The one placeholder of this exact spelling of a value."""
        with self._lock:
            entry = self._by_value.get(value)
            if entry is None:
                entry = self._by_value[value] = (kind, self.issue(value, kind))
        return entry[1]

    def issue(self, value: str, kind: str) -> str:
        """A new placeholder for the value."""
        name = f"{self._prefix}_{kind}" if self._prefix else kind
        with self._lock:
            number = self._counts.get(name, 0) + 1
            while self._owner(label := Label(name, str(number))) is not None:
                number += 1
            self._counts[name] = number
            self._values[label] = value
        return str(label)

    def reserve(self, text: str, offset: int = 0) -> list[Span]:
        """Set aside the placeholders that input spells, and return those it is too late for.

        `offset` is where `text` starts in the text that the spans are to index.
        """
        taken = []
        if may_hold_placeholder(text):
            for mention in mentions(text):
                with self._lock:
                    if self.value(mention.label) is None:
                        self._reserved.add(mention.label)
                    else:
                        taken.append(Span(offset + mention.start, offset + mention.end, LITERAL))
        return taken

    def value(self, label: Label) -> str | None:
        owner = self._owner(label)
        return None if owner is None else owner._values.get(label)

    def values(self) -> list[tuple[str, str]]:
        with self._lock:
            return [(kind, value) for value, (kind, _) in self._by_value.items() if kind != LITERAL]

    def state(self) -> dict[str, Any]:
        with self._lock:
            return {
                "values": [[*label, value] for label, value in self._values.items()],
                "placeholders": [[value, *entry] for value, entry in self._by_value.items()],
                "reserved": sorted(self._reserved),
                "counts": dict(self._counts),
            }

    def resume(self, state: Mapping[str, Any]) -> None:
        self._values = {Label(name, number): value for name, number, value in state["values"]}
        self._by_value = {value: (kind, shown) for value, kind, shown in state["placeholders"]}
        self._reserved = {Label(*label) for label in state["reserved"]}
        self._counts = dict(state["counts"])

    def restore(
        self,
        text: str,
        *,
        strict: bool,
        escape: Callable[[str], str] | None = None,
        is_key: bool = False,
    ) -> str:
        if not may_hold_placeholder(text):
            return text
        pieces: list[str] = []
        position = 0
        for mention in mentions(text):
            if is_key and not mention.bracket and not mention.spelling.isupper():
                continue  # A field may well be named email_1.
            value = self.resolve(mention, strict=strict)
            if value is not None:
                pieces += (text[position : mention.start], escape(value) if escape else value)
                position = mention.end
        return "".join(pieces) + text[position:]

    def resolve(self, mention: Mention, *, strict: bool) -> str | None:
        """The value to put in, or None to leave the text as it is."""
        owner = self._owner(mention.label)
        if owner is not None:
            return owner._values.get(mention.label)
        if strict and self._is_meant_as_placeholder(mention):
            raise PlaceholderError(
                "The answer holds a placeholder that "
                + ("the input does not." if mention.label.number else "has lost its number.")
                + " Copy placeholders exactly as the input gives them."
            )
        return None

    def issued_names(self) -> set[str]:
        return {name for pseudonyms in self._chain() for name in list(pseudonyms._counts)}

    def watched_names(self) -> set[str]:
        """The names that strict restoring may object to."""
        return {*self._real_kinds(), *_LOOKALIKE_KINDS, *PREFIXES}

    def _real_kinds(self) -> set[str]:
        return {*self._kinds, *(_split_prefix(name)[1] for name in self.issued_names())}

    def _is_meant_as_placeholder(self, mention: Mention) -> bool:
        prefix, kind = _split_prefix(mention.label.name)
        real = kind in self._real_kinds()
        capitals = mention.spelling.isupper()
        square = mention.bracket in ("[", "\\[", "&#91;", "%5B")
        if not mention.label.number:
            # <EMAIL> may be a tag, unless the model was shown an [EMAIL_1].
            return real and capitals and (square or mention.label.name in self.issued_names())
        if square and "_" in mention.spelling:
            plausible = kind in _LOOKALIKE_KINDS or ANY_KIND in self._kinds
            return real or bool(prefix) or (capitals and plausible)
        return real and capitals and (square or "_" in mention.spelling)

    def _owner(self, label: Label) -> Pseudonyms | None:
        if label in self._values or label in self._reserved:
            return self
        return None if self._shared is None else self._shared._owner(label)

    def _chain(self) -> Iterator[Pseudonyms]:
        yield self
        if self._shared is not None:
            yield from self._shared._chain()


class Restorer:
    """Restores one stream; get it from `Session.restorer`.

    However the text is cut, the pieces returned add up to what `Session.restore` gives.
    """

    __slots__ = ("_before", "_held", "_pseudonyms", "_strict")

    def __init__(self, pseudonyms: Pseudonyms | None, *, strict: bool) -> None:
        self._pseudonyms = pseudonyms
        self._strict = strict
        self._before = " "  # The last character released: it shows whether a word starts next.
        self._held = ""

    def feed(self, chunk: str) -> str:
        """Return the next piece of restored text, less an ending that may become a placeholder.

        The piece may be empty. What is held back comes with a later chunk, or from `finish`.
        """
        if self._pseudonyms is None:
            return chunk
        text = self._before + self._held + chunk
        issued = self._pseudonyms.issued_names()
        watched = self._pseudonyms.watched_names() if self._strict else ()
        end = _unfinished_start(text, 1, issued, watched) if issued or watched else len(text)
        return self._release(self._pseudonyms, text, end)

    def finish(self) -> str:
        """Return what was held back. Call it when the stream ends, or the end may be lost."""
        if self._pseudonyms is None:
            return ""
        text = self._before + self._held
        restored = self._release(self._pseudonyms, text, len(text))
        self._before = " "
        return restored

    def _release(self, pseudonyms: Pseudonyms, text: str, end: int) -> str:
        pieces: list[str] = []
        position = 1
        for mention in mentions(text, position):
            if mention.start >= end:
                break
            value = pseudonyms.resolve(mention, strict=self._strict)
            if value is not None:
                pieces += (text[position : mention.start], value)
                position = mention.end
            end = max(end, mention.end)
        self._before, self._held = text[end - 1], text[end:]
        return "".join(pieces) + text[position:end]

    def __reduce__(self) -> NoReturn:
        raise TypeError("A Restorer holds real values, so it cannot be pickled or copied.")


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


def _unfinished_start(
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


def _split_prefix(name: str) -> tuple[str, str]:
    prefix, _, kind = name.partition("_")
    return (prefix, kind) if kind and prefix in PREFIXES else ("", name)
