"""Tell a password or key that is given from one that is only talked about."""

import re

from coquina_privacy.everyday import EVERYDAY_WORDS, FUNCTION_WORDS, STATES
from coquina_privacy.patterns import UNSPACED, LazyPattern, any_of

_VERB = any_of("is was to ist lautet war est es era è er är var é jest 是 为 は")
_LINK = LazyPattern(
    rf"""(?: (?:\ (?:for|on|of|to|i|we|you|für|pour|para)(?:\ [\w.@'-]{{1,40}}){{1,4}}?)??
             (?:\ (?:has\ been\ |was\ |is\ )?(?:set|changed|reset))?
             (?P<verb>\ ?{_VERB}(?![a-z0-9])|'s|\ should\ be|[,?]\ (?:it'?s|it\ is|which\ is))
             (?:\ (?:now|still|just|currently|jetzt))? )?
        (?P<sign>\ ?(?:[:=]|-(?=\ )))?[ \t]{{0,4}}(?:(?<=:)(?:\r?\n){{1,2}}[ \t]{{0,8}})?\(?""",
    re.VERBOSE | re.IGNORECASE,
)
_QUOTED = LazyPattern(r"""["'`“„«‘] ?([^\n]{1,128}?) ?["'`”“»](?!\w)""")
_TOKEN = LazyPattern(rf"[^\s{UNSPACED}。]+")
_NEXT_FIELD = LazyPattern(r"""[&;,]["']?[A-Za-z_][\w.-]{0,40}["']?[=:]|</""")
_CLAUSE_END = LazyPattern(
    r"[.,;!)]{0,3}(?:[ \t\r]{0,8}(?:\n|\Z)|(?<=[.,;!)]) | (?:and|but|if|so|which|und|aber|et|y)\b)",
    re.IGNORECASE,
)
_PHRASE = LazyPattern(r"[a-z]{2,12}+(?: [a-z]{2,12}+){2,23}+")
# Participles and adjectives describe a password: "rejected", "unusable", "ungültig".
_DESCRIBES = LazyPattern(
    r".*(?:ed|ing|ly|[ai]ble|less|ive|ous|ful|ient|ated|ic|ary|ory|ig|lich|iert|é|ée|[ai]d[ao]"
    r"|[aiu]t[ao]|eerd)|ge.*(?:t|en|d)"
)
_NOT_A_VALUE = LazyPattern(
    r"""[\W_]*|x+|null|none|nil|true|false|undefined|n/a|redacted
    | \[[A-Za-z_ ]+\d*\] | <[\w -]+> | \$\{\w+\}? | \{\{.*
    | (?-i:\$[A-Z_]+) | your[_-][a-z_-]+""",
    re.VERBOSE | re.IGNORECASE,
)
_TALK = LazyPattern(
    r"""\d{1,3}(?:[-+]|st|nd|rd|th|x|-[a-z]+|-\d\d?)? | [12]fa | v?\d+(?:\.\d+)+ | https?://.*
    | \d\d?[-/.:]\d\d?(?:[-/.:]\d+)? | \d{4}-\d\d-\d\d.* | [$€£]\d[\d.,]* | 0x[0-9a-f]{1,8}
    | [^\W\d_]+(?:['/][^\W\d_]+)+ | (?:e|err|error|http)-?\d+ | iphones? | ios | macos
    | (?:sha|aes|base|utf|oauth)-?\d+""",
    re.VERBOSE | re.IGNORECASE,
)
_CHANGE = LazyPattern(r"\b(?:changed?|set|reset|updated)\b", re.IGNORECASE)
_BEFORE_LABEL = LazyPattern(r"(?<!\S)[\"']?(\S{4,60}?)[\"']? (?:as|is) (?:my|the|a)(?: new)? \Z")
_NEARBY = LazyPattern(
    r"[^.\n]{0,48}? (?=\S{0,30}[A-Za-z]{2})(?=\S{0,30}\d)(?=\w{2,30}[!#$%^*])(?=\S{6})"
)
_JOINER = LazyPattern(r"[-_]")
_PEEK = 200


def is_stand_in(value: str) -> bool:
    """Whether the value only marks the place of one: `***`, `null`, `${TOKEN}`."""
    return len(value) < _PEEK and _NOT_A_VALUE.regex.fullmatch(value) is not None


def looks_secret(token: str) -> bool:
    """Whether a token is unlike any word, number or code that a sentence would have here."""
    if len(token) < 4 or is_stand_in(token) or _TALK.regex.fullmatch(token):
        return False
    parts = _JOINER.regex.split(token.rstrip("!"))
    if not all(map(str.isalpha, parts)):
        return True
    if len(parts) > 1:  # An error code or a compound, unless none of its words is familiar.
        return not any(_is_ordinary(part.lower()) for part in parts[-2:])
    return not (token.islower() or token.isupper() or token.istitle())


def looks_like_key(token: str) -> bool:
    if len(token) < 8 or not looks_secret(token):
        return False
    return len(token) >= 20 or (any(map(str.isdigit, token)) and not token.isdigit())


def token_at(text: str, start: int) -> tuple[int, int]:
    """The word at `start`, less the sentence's punctuation and the next field of a query."""
    end = start
    # In pieces, so that a long query is not read to its end for each of its fields.
    while piece := _TOKEN.regex.match(text, end, end + _PEEK):
        following = _NEXT_FIELD.regex.search(text, end, piece.end() + 44)
        if following and following.start() < piece.end():
            end = following.start()
            break
        end = piece.end()
    return start, start + len(text[start:end].rstrip(".,;:?)]}\"'"))


def peek(text: str, start: int) -> str:
    """The start of the token at `start`, which is enough to judge it by."""
    window = text[start : start + _PEEK]
    return window[: token_at(window, 0)[1]]


def read_password(text: str, start: int, end: int) -> tuple[int, int] | None:
    if stated := _stated_password(text, start, end):
        return stated
    before = _BEFORE_LABEL.regex.search(text, max(0, start - 80), start)
    if before and looks_secret(before[1]):
        return before.span(1)
    # Further away, it takes the mix of characters that only a password has.
    nearby = _NEARBY.regex.match(text, end)
    return (
        token_at(text, nearby.end()) if nearby and looks_secret(peek(text, nearby.end())) else None
    )


def _stated_password(text: str, start: int, end: int) -> tuple[int, int] | None:
    link = _LINK.regex.match(text, end)
    if link is None or (link.end() == end and text[start].isascii()):
        return None
    position, is_stated = link.end(), bool(link["verb"] or link["sign"])
    if quoted := _QUOTED.regex.match(text, position):
        is_message = " " in quoted[1] and not is_stated
        return None if is_message or _is_state(quoted[1]) else quoted.span(1)
    token = peek(text, position)
    if looks_secret(token):
        return token_at(text, position)
    if not is_stated or (link["verb"] or "").lower() == " to":
        is_changed = is_stated and _CHANGE.precedes(text, end + 12, within=50)
        if not is_changed:
            return None
    if phrase := _PHRASE.regex.match(text, position):
        words = phrase[0].split()
        if "phrase" in text[start:end].lower() and len(words) > 11:
            return phrase.span()
        length = next((i for i, word in enumerate(words) if word in FUNCTION_WORDS), len(words))
        if length > 2 and sum(not _is_ordinary(word) for word in words[:length]) > 2:
            return position, position + len(" ".join(words[:length]))
    is_odd_word = len(token) > 3 and token.isalpha() and not _is_ordinary(token.lower())
    if is_odd_word and not is_stand_in(token) and _ends_clause(text, position + len(token)):
        return position, position + len(token)
    return None


def read_key(text: str, start: int, end: int) -> tuple[int, int] | None:
    link = _LINK.regex.match(text, end)
    if link is None or link.end() == end:
        return None
    position = link.end() + text.startswith(('"', "'", "`"), link.end())
    token, label = peek(text, position), text[start:end].lower()
    if not looks_like_key(token):
        return None
    # These two words have other meanings: "token gpt-4o-mini", "key PROJ-1234".
    longest = max(map(len, _JOINER.regex.split(token)))
    if (label == "token" and longest < 8) or (label == "key" and (longest < 20 or token.isalpha())):
        return None
    _, stop = token_at(text, position)
    return position, stop - text.endswith("`", position, stop)


def _ends_clause(text: str, position: int) -> bool:
    return _CLAUSE_END.regex.match(text, position) is not None


def _is_state(value: str) -> bool:
    return is_stand_in(value) or value.lower() in STATES


def _is_ordinary(word: str) -> bool:
    return word in EVERYDAY_WORDS or word == "sensitive" or bool(_DESCRIBES.regex.fullmatch(word))
