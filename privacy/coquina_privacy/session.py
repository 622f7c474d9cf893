"""Mask the texts of one item or conversation, and restore the answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NoReturn

from coquina_privacy.decoding import Decoded
from coquina_privacy.detectors.fields import plain_texts
from coquina_privacy.finder import Finder, Memory
from coquina_privacy.json_values import Scalar, fields, map_scalars, scalars
from coquina_privacy.phrases import Phrases
from coquina_privacy.private import private_values
from coquina_privacy.pseudonyms import (
    PlaceholderError,
    Pseudonyms,
    Restorer,
    may_hold_placeholder,
    mentions,
)
from coquina_privacy.spans import INDIVISIBLE_KINDS, LITERAL, PREFIXES, Span, gaps, outside

_digest = lru_cache(maxsize=16)(Phrases.digest)


class Masked(str):
    """Text that may go to a model. Joining or slicing it gives a plain `str` again.

    Get it from `Session.mask`. Calling the class yourself hides nothing.
    """

    __slots__ = ()


class Session:
    """One set of placeholders and the values they stand for; get it from `Masker.session`.

    It lives in memory only, and cannot be pickled or copied. Mask from one thread at a time.
    """

    __slots__ = ("_declared", "_finder", "_is_echo", "_memory", "_pseudonyms")

    def __init__(
        self,
        finder: Finder,
        prefix: str = "",
        shared: Session | None = None,
        joining: Session | None = None,
        resuming: Mapping[str, Any] | None = None,
    ) -> None:
        if prefix and prefix not in PREFIXES:
            raise ValueError('A session\'s prefix is "VAR", "EXAMPLE" or empty.')
        self._finder, self._is_echo = finder, False
        self._declared: dict[str, str] = {}
        self._memory: Memory = Memory(finder, shared._memory if shared else None)
        self._pseudonyms: Pseudonyms = Pseudonyms(
            finder.kinds, prefix, shared._pseudonyms if shared else None
        )
        if joining is not None and not isinstance(joining, OffSession):
            self._pseudonyms, self._declared = joining._pseudonyms, joining._declared
        elif resuming is not None:
            self._pseudonyms.resume(resuming)
            self._declared = dict(resuming["declared"])
        else:
            return
        for value, kind in self._declared.copy().items():
            self._memory.declare(value, kind)
        for kind, value in self._pseudonyms.values():
            self._memory.note(value, kind)

    def declare(self, item: object, annotation: object = None) -> None:
        """Hide the item's `Private` values in all that is masked from now on.

        They are hidden even where `keep` or `allow` would let them pass. Give the item's type
        as `annotation` where the item does not know it, as a `TypedDict` does not.
        """
        if type(item) is not str or annotation not in (None, str):
            for value, kind in private_values(item, annotation):
                self._memory.declare(value, kind)
                self._declared[value] = kind

    def notice(self, data: Any) -> None:
        """Hide the personal data of this text or JSON value in all that is masked from now on."""
        self._learn(data, list(scalars(data)))

    def mask(self, text: str) -> Masked:
        """Replace personal data by placeholders. `restore` gives back exactly `text`.

        A value keeps its placeholder throughout the session, and is hidden in later texts even
        where detection would miss it. Texts that were masked earlier do not gain from later ones.
        """
        if not isinstance(text, str):
            raise TypeError(f"mask takes a string, not {type(text).__name__}. Try mask_data.")
        decoded = Decoded(text)
        spans = self._memory.complete(decoded, self._memory.learn(decoded))
        return Masked(self._replace(text, self._with_literals(text, spans)))

    def mask_data(self, data: Any) -> Any:
        """Mask every string and key of a JSON value, and numbers that are personal data.

        A key such as "phone" or "password" marks its value as personal.
        A masked number becomes a placeholder string, which restores to the number as text.
        """
        if isinstance(data, str):
            return self.mask(data)
        # Each step covers all fields before the next begins, so their order does not matter.
        found = list(scalars(data))
        texts, spans = self._learn(data, found)
        numbers = {_digits(scalar) for scalar in found if not isinstance(scalar, str)}
        number_kinds = {digits: self._number_kind(digits) for digits in numbers}
        for text, decoded in texts.items():
            spans[text] = self._with_literals(text, self._memory.complete(decoded, spans[text]))

        def mask(scalar: Scalar) -> Scalar:
            if isinstance(scalar, str):
                return self._replace(scalar, spans[scalar])
            kind = number_kinds[_digits(scalar)]
            return self._pseudonyms.placeholder(str(scalar), kind) if kind else scalar

        def mask_again(key: Scalar) -> str:
            # Only the number 5 beside the string "5" comes to this.
            return self._pseudonyms.issue(str(key), LITERAL)

        return map_scalars(data, value=mask, key=mask, clashing_key=mask_again)

    def restore(
        self, text: str, *, strict: bool = False, escape: Callable[[str], str] | None = None
    ) -> str:
        """Put the real values back, each passed through `escape` if that is given.

        A placeholder that stands for nothing stays, or with `strict` raises `PlaceholderError`.
        """
        return str(self._pseudonyms.restore(text, strict=strict, escape=escape))

    def restore_data(self, data: Any, *, strict: bool = False) -> Any:
        """Restore inside every string and key of a JSON value, and return a copy.

        `strict` is as for `restore`. A number that was masked comes back as text.
        """

        def restore(scalar: Scalar, *, is_key: bool = False) -> Scalar:
            if not isinstance(scalar, str):
                return scalar
            return str(self._pseudonyms.restore(scalar, strict=strict, is_key=is_key))

        def leave(key: Scalar) -> Scalar:
            if strict:
                raise PlaceholderError("Two keys of the answer stand for the same value.")
            return key

        return map_scalars(
            data,
            value=restore,
            key=lambda key: restore(key, is_key=True),
            clashing_key=leave,
        )

    def restorer(self, *, strict: bool = False) -> Restorer:
        """Start restoring one stream, whose chunks may cut a placeholder in two."""
        return Restorer(self._pseudonyms, strict=strict)

    def values(self) -> list[tuple[str, str]]:
        """The kind and real value of all that was replaced, in order. Do not log it."""
        return self._pseudonyms.values()

    def declared(self) -> dict[str, str]:
        """The kind of each `Private` value that this session has met, in a text or not."""
        return dict(self._declared)

    def state(self) -> dict[str, Any]:
        """Return JSON data for `Masker.session(resuming=)`. It holds the real values: seal it."""
        return self._pseudonyms.state() | {"declared": self.declared()}

    def lists(self) -> str:
        """A digest of the masker's `known` and `keep` lists, which changes when they do."""
        return _digest(self._finder.known) + _digest(self._finder.keep)

    def echoing(self) -> Session:
        """This session, for text from somebody who was given its placeholders. They stay."""
        view = object.__new__(type(self))
        for name in Session.__slots__:
            setattr(view, name, getattr(self, name))
        view._is_echo = True
        return view

    def only_placeholders(self, masked: str) -> bool:
        """Whether masking replaced something and left no letter or digit beside it.

        A model has nothing to go by in such a text. `masked` must come from this session.
        """
        if "[" not in masked:
            return False
        spans = [
            Span(mention.start, mention.end, mention.label.name)
            for mention in mentions(masked)
            if self._pseudonyms.value(mention.label) is not None
        ]
        return bool(spans) and not any(map(str.isalnum, "".join(gaps(masked, spans))))

    def _learn(
        self, data: Any, found: list[Scalar]
    ) -> tuple[dict[str, Decoded], dict[str, list[Span]]]:
        texts = {scalar: Decoded(scalar) for scalar in found if isinstance(scalar, str)}
        keyed = list(dict.fromkeys(fields(data)))
        plain = plain_texts(keyed)
        spans = {text: self._memory.learn(each, text in plain) for text, each in texts.items()}
        for key, parent, scalar in keyed:
            decoded = texts[scalar] if isinstance(scalar, str) else Decoded(_digits(scalar))
            by_key = self._memory.remember(
                decoded, self._finder.detect_by_key(decoded, key, parent)
            )
            if isinstance(scalar, str):
                # The key names the kind, unless a name or a street has proved to be an email or IP.
                is_vague = any(span.kind in ("PERSON", "ADDRESS") for span in by_key) and any(
                    span.kind in INDIVISIBLE_KINDS for span in spans[scalar][:8]
                )
                spans[scalar] = spans[scalar] + by_key if is_vague else by_key + spans[scalar]
        return texts, spans

    def _number_kind(self, digits: str) -> str | None:
        decoded = Decoded(digits)
        # Sizes, sums and ids are as long as phone numbers, so of the shapes only cards count.
        is_card = Span(0, len(digits), "CARD") in self._finder.detect(decoded)
        spans = self._memory.learn(decoded) if is_card else []
        for span in self._memory.complete(decoded, spans):
            if span.end - span.start == len(digits):
                return span.kind
        return None

    def _with_literals(self, text: str, spans: list[Span]) -> list[Span]:
        """Add the input's own lookalikes where restoring would take them for placeholders."""
        if not may_hold_placeholder(text):
            return spans
        if self._is_echo:
            own = self._pseudonyms.reserve(text)
            return [part for span in spans for part in outside(span, own, text)]
        # Each gap is read alone, as it will be once brackets stand on either side of it.
        starts = (0, *(span.end for span in spans))
        literals = [
            literal
            for start, gap in zip(starts, gaps(text, spans), strict=True)
            for literal in self._pseudonyms.reserve(gap, start)
        ]
        return sorted(spans + literals)

    def _replace(self, text: str, spans: list[Span]) -> str:
        pieces: list[str] = []
        position = 0
        for start, end, kind in spans:
            pieces += (text[position:start], self._pseudonyms.placeholder(text[start:end], kind))
            position = end
        return "".join(pieces) + text[position:]

    def __repr__(self) -> str:
        return f"<Session with {len(self.values())} values>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("A Session holds real values, so it cannot be pickled or copied.")


class OffSession(Session):
    """The session of `Masker.off()`: it changes nothing and remembers nothing."""

    __slots__ = ()

    def declare(self, item: object, annotation: object = None) -> None:
        pass

    def notice(self, data: Any) -> None:
        pass

    def mask(self, text: str) -> Masked:
        return Masked(text)

    def mask_data(self, data: Any) -> Any:
        return data

    def restore(
        self, text: str, *, strict: bool = False, escape: Callable[[str], str] | None = None
    ) -> str:
        return text

    def restore_data(self, data: Any, *, strict: bool = False) -> Any:
        return data

    def restorer(self, *, strict: bool = False) -> Restorer:
        return Restorer(None, strict=strict)


class NotingSession(OffSession):
    """It hides nothing either, but its state names the `Private` values, for later sessions."""

    __slots__ = ()

    def declare(self, item: object, annotation: object = None) -> None:
        self._declared.update(private_values(item, annotation))


def _digits(number: float) -> str:
    return str(number).removeprefix("-").removesuffix(".0")
