"""The map between one session's placeholders and its real values."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from coquina_privacy.kinds import ANY_KIND, LITERAL, PREFIXES
from coquina_privacy.placeholders import (
    Label,
    Mention,
    PlaceholderError,
    may_hold_placeholder,
    mentions,
)

# Kinds that models make up by analogy. With a number and square brackets they are no ordinary text.
_LOOKALIKE_KINDS = frozenset(
    {"NAME", "FIRST_NAME", "LAST_NAME", "FULL_NAME", "CUSTOMER", "USER", "ADDRESS", "ACCOUNT"}
    | {"EMAIL_ADDRESS", "PHONE_NUMBER", "CREDIT_CARD", "IP_ADDRESS", "SECRET", "ID", "SSN"}
    | {"COMPANY", "ORG", "ORGANIZATION", "LOCATION", "DATE"}
)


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

    def reserve(self, text: str) -> list[Mention]:
        """Set aside the placeholders that input spells, and return those it is too late for."""
        taken = []
        if may_hold_placeholder(text):
            for mention in mentions(text):
                with self._lock:
                    if self.value(mention.label) is None:
                        self._reserved.add(mention.label)
                    else:
                        taken.append(mention)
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


def _split_prefix(name: str) -> tuple[str, str]:
    prefix, _, kind = name.partition("_")
    return (prefix, kind) if kind and prefix in PREFIXES else ("", name)
