"""Fields written out in text: JSON, YAML, XML, headers, forms, queries and `key=value`."""

import re
from collections.abc import Iterator

from coquina_privacy.detectors.keys import PERSON, STREET, Cue, cue_of
from coquina_privacy.detectors.passwords import looks_secret, peek, token_at
from coquina_privacy.everyday import FUNCTION_WORDS, STATES
from coquina_privacy.patterns import LazyPattern
from coquina_privacy.spans import Span

_SIGN = LazyPattern(r"(?:=>|:(?!//|:)|=(?!=)|>(?=[^<>\n]{1,200}</))[ \t]{0,16}")
# Read backwards from the sign, so that text without one is never scanned.
_BACKWARD_KEY = LazyPattern(r"""[ \t]{0,4}(["'\]]{0,2})((?:[\w.-]++ ?){1,3})""")
_QUOTED = LazyPattern(r"""(["'])(.{0,512}?)\1(?![^\s,;)\]}>/&.])""", re.DOTALL)
_NEXT_ITEM = LazyPattern(r"\s{0,40},\s{0,40}")
_LIST_START = LazyPattern(r"\[\s{0,40}")
_ELEMENT = LazyPattern(r"[^<>\n]{1,200}")
_REST_OF_FIELD = LazyPattern(r"(?:(?! [\w-]{1,30}[:=])[^\n\r,;&|\"(){}<>\[\]]){1,80}")
_NUMBER = LazyPattern(r"[+(]{0,2}\d[\d ()./-]{1,30}(?<=\d)(?!\w)")
_OAUTH_CODE = LazyPattern(r"[?&]code=([\w./~-]{16,}+)")


def find_fields(text: str) -> Iterator[Span]:
    position = 0
    while sign := _SIGN.regex.search(text, position):
        before = text[max(position, sign.start() - 60) : sign.start()]
        position = sign.end()
        key = _BACKWARD_KEY.regex.match(before[::-1])
        if key and (cue := cue_of(key[2][::-1])):
            for start, end in _values(text, sign, cue, is_quoted_key=bool(key[1])):
                position = max(position, end)
                yield Span(start, end, cue[0])
    if "code=" in text:
        for match in _OAUTH_CODE.regex.finditer(text):
            if looks_secret(match[1][:100]) and any(map(str.isdigit, match[1])):
                yield Span(*match.span(1), "SECRET")


def _values(
    text: str, sign: re.Match[str], cue: Cue, *, is_quoted_key: bool
) -> Iterator[tuple[int, int]]:
    kind, accepts = cue
    start = sign.end()
    listed = _LIST_START.regex.match(text, start)
    quoted = _QUOTED.regex.match(text, listed.end() if listed else start)
    if quoted:
        while quoted:
            if quoted[2] and accepts(quoted[2]):
                yield quoted.span(2)
            comma = listed and _NEXT_ITEM.regex.match(text, quoted.end())
            quoted = _QUOTED.regex.match(text, comma.end()) if comma else None
    elif sign[0][0] == ">":
        if (element := _ELEMENT.regex.match(text, start)) and accepts(element[0].strip()):
            yield element.span()
    elif not text.startswith(("{", "["), start):
        start += text.startswith(('"', "'"), start)
        # After a colon comes prose as often as a value: "Password: reset link is broken".
        is_prose = sign[0][0] == ":" and not is_quoted_key
        if kind == "SECRET":
            token = peek(text, start)
            if token and accepts(token) and (not is_prose or looks_secret(token)):
                yield token_at(text, start)
        elif value := _unquoted(text, start, cue, is_prose=is_prose):
            yield start, start + len(value)


def _unquoted(text: str, start: int, cue: Cue, *, is_prose: bool) -> str:
    if cue not in (PERSON, STREET):
        number = _NUMBER.regex.match(text, start)
        value = number[0].split(". ")[0] if number else peek(text, start)
        # In prose, the readers of labels know better where a date or a number ends.
        is_read_elsewhere = is_prose and text[start - 1] == " " and cue[0] != "PHONE"
        if is_read_elsewhere and not value.replace("-", "").isalnum():
            return ""
        return value if cue[1](value) else ""
    rest = _REST_OF_FIELD.regex.match(text, start)
    words = rest[0].split(". ")[0].rstrip(" .").split(" ") if rest else [""]
    if words[0].lower() in STATES or (len(words) > 2 and words[0] in FUNCTION_WORDS):
        return ""
    length = next(
        (i for i, word in enumerate(words) if i and (word in FUNCTION_WORDS or word in STATES)),
        len(words),
    )
    value = " ".join(words[: min(length, 4 if cue is PERSON else 8)])
    if cue is STREET and is_prose and not any(map(str.isdigit, value)):
        return ""
    return value if value and cue[1](value) else ""
