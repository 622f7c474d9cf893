"""Runs guardrails: checks on what goes in and what comes out."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from coquina.errors import Failure, FailureKind
from coquina_privacy import Masker, Session

_LONGEST_VALUE = 5_000


def shortened(text: str, characters: int) -> str:
    """Return at most so many characters, up to the end of a word if the script has spaces."""
    if len(text) <= characters:
        return text
    words = re.match(r"(?s).*\S(?=\s)", text[: characters + 1])
    end = words.end() if words else characters
    return cut_outside_values(text, end, Masker().session()).rstrip()


def cut_outside_values(text: str, end: int, spare: Session) -> str:
    """Cut at `end`, or before a value that lies across it: half of one would escape masking."""
    spare.mask(text[: end + _LONGEST_VALUE])
    starts = (
        text.find(value, max(end - len(value) + 1, 0), end + len(value) - 1)
        for _, value in spare.values()
    )
    return text[: min((start for start in starts if start >= 0), default=end)]


@dataclass(frozen=True)
class Block:
    """Fail the item as `blocked`."""

    reason: str


@dataclass(frozen=True)
class Rewrite:
    """Go on with this text or result instead."""

    value: Any = field(repr=False)


@dataclass(frozen=True)
class AskAgain:
    """Tell the model what is wrong with its answer. Where it cannot be asked, this blocks."""

    reason: str


Check = Callable[[Any], Block | Rewrite | AskAgain | None]


@dataclass(frozen=True, repr=False)
class Checked:
    """The value after any rewriting, or what stopped it, with the reason masked."""

    value: Any
    objection: Block | AskAgain | None = None

    @property
    def failure(self) -> Failure | None:
        if self.objection is None:
            return None
        return Failure(FailureKind.BLOCKED, f"A guardrail objected: {self.objection.reason}")


class Unseen(NamedTuple):
    """An input that its session has yet to meet, and that session's masker."""

    content: Any
    masker: Masker


def checked(
    checks: Sequence[Check], value: Any, session: Session, unseen: Unseen | None = None
) -> Checked:
    """A check that cannot be run blocks, so that a fault never lets anything through."""
    try:
        for check in checks:
            verdict: object = check(value)
            if verdict is not None and unseen:
                # A rewrite or a reason may hold a value without the words that gave it away.
                session.notice(unseen.content)
                if isinstance(verdict, Rewrite) and _is_start(verdict.value, value):
                    spare = unseen.masker.session(shared=session)
                    verdict = Rewrite(cut_outside_values(value, len(verdict.value), spare))
            if isinstance(verdict, Rewrite):
                value = verdict.value
            elif isinstance(verdict, Block | AskAgain):
                return Checked(None, type(verdict)(session.mask(verdict.reason)))
            elif verdict is not None:
                return Checked(None, Block("a check must return None, Block, Rewrite or AskAgain."))
    except Exception as error:
        return Checked(None, Block(f"a check raised {type(error).__name__}."))
    return Checked(value)


def _is_start(part: object, whole: object) -> bool:
    is_text = isinstance(part, str) and isinstance(whole, str)
    return is_text and part != whole and str(whole).startswith(str(part))
