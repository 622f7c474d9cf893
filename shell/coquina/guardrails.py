"""Checks for `input_checks` and `output_checks`: what they return, and some ready ones."""

import re
from collections.abc import Iterable
from typing import Literal

from coquina.errors import ConfigurationError
from coquina.loop.checks import AskAgain, Block, Check, Rewrite, shortened
from coquina.loop.items import as_text, content_of
from coquina_privacy.json_values import scalars

__all__ = [
    "AskAgain",
    "Block",
    "Check",
    "Rewrite",
    "forbid_keywords",
    "forbid_pattern",
    "max_length",
]

Action = Literal["block", "rewrite", "ask_again"]

_REMOVED = "[removed]"


def max_length(characters: int, *, then: Action = "block") -> Check:
    """Return a check that objects to more characters than this.

    `then` is "block", "ask_again" or "rewrite", which cuts the text after a whole word. Only plain
    text can be rewritten; any other value is blocked.
    """
    _check_action(then)

    def check(value: object) -> Block | Rewrite | AskAgain | None:
        if len(text := as_text(value)) <= characters:
            return None
        mended = shortened(text, characters) if then == "rewrite" else ""
        return _verdict(then, value, mended, f"over {characters:,} characters")

    return check


def forbid_pattern(pattern: str | re.Pattern[str], *, then: Action = "block") -> Check:
    """Return a check that objects to a regular expression in any text of the value.

    `then` is "block", "ask_again" or "rewrite", which puts [removed] in its place. Only plain text
    can be rewritten; any other value is blocked.
    """
    try:
        return _forbidding(re.compile(pattern), then, "not allowed to hold such text")
    except re.error as error:
        raise ConfigurationError(f"That is not a regular expression: {error.msg}.") from None


def forbid_keywords(keywords: Iterable[str], *, then: Action = "block") -> Check:
    """Return a check that objects to whole words or phrases, in any letter case.

    `then` is as for `forbid_pattern`. Other forms of a word, such as its plural, pass.
    """
    if isinstance(keywords, str) or not (pattern := keyword_pattern(keywords)):
        raise ConfigurationError('Give the keywords as a list, such as ["refund", "free trial"].')
    return _forbidding(pattern, then, "not allowed to hold such words", quotes=then == "ask_again")


def keyword_pattern(keywords: Iterable[str], *, plurals: bool = False) -> re.Pattern[str] | None:
    """Return None if all are blank, since an empty pattern would match any text."""
    phrases = [r"\s+".join(map(re.escape, each.split())) for each in keywords if each.strip()]
    if not phrases:
        return None
    longest_first = "|".join(sorted(phrases, key=len, reverse=True))
    ending = "(?:s|es)?" if plurals else ""
    return re.compile(rf"(?<!\w)(?:{longest_first}){ending}(?!\w)", re.IGNORECASE)


def _forbidding(pattern: re.Pattern[str], then: Action, rule: str, quotes: bool = False) -> Check:
    _check_action(then)

    def check(value: object) -> Block | Rewrite | AskAgain | None:
        text = as_text(value)
        texts = scalars(content_of(text))
        if found := next(filter(None, (pattern.search(str(each)) for each in texts)), None):
            problem = f'{rule} as "{found[0].casefold()}"' if quotes else rule
            return _verdict(then, value, pattern.sub(_REMOVED, text), problem)
        return None

    return check


def _verdict(then: Action, value: object, mended: str, problem: str) -> Block | Rewrite | AskAgain:
    if then == "ask_again":
        return AskAgain(f"it is {problem}")
    # Only plain text can be mended without breaking its type.
    return (
        Rewrite(mended) if then == "rewrite" and type(value) is str else Block(f"it is {problem}.")
    )


def _check_action(then: str) -> None:
    if then not in ("block", "rewrite", "ask_again"):
        raise ConfigurationError('`then` must be "block", "rewrite" or "ask_again".')
