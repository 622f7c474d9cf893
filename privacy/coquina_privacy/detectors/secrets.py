"""Passwords, keys and tokens that their shape or their place in a text gives away."""

import re
from collections.abc import Iterator
from itertools import compress, count, pairwise
from sys import maxsize

from coquina_privacy.everyday import EVERYDAY_WORDS, FUNCTION_WORDS, STATES
from coquina_privacy.patterns import UNSPACED, LazyPattern, Reading, any_of, word_set
from coquina_privacy.spans import Span

_VERB = any_of("is was to ist lautet war est es era è er är var é jest это 是 为 は")
_LINK = LazyPattern(
    rf"""(?: (?:\ (?:for|on|of|to|i|we|you|für|pour|para)(?:\ [\w.@'-]{{1,40}}){{1,4}}?)??
             (?:\ (?:has\ been\ |was\ |is\ )?(?:set|changed|reset))?
             (?P<verb>\ ?{_VERB}(?![a-z0-9])|'s|\ should\ be|[,?]\ (?:it'?s|it\ is|which\ is))
             (?:\ (?:now|still|just|currently|jetzt))? )?
        (?P<sign>(?:\ \([^()\n]{{1,30}}\))?\ ?(?:[:=]|(?:-|—|→|->)(?=\ )))?[ \t]{{0,4}}
        (?:(?<=:)(?:\r?\n){{1,2}}[ \t]{{0,8}})?\(?""",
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
    r"|[aiu]t[ao]|eerd|(?:ow|[iz])[ao]n[ey]|ый|ий|[аеё]н|[ıiuü]yor|m[ae]d[ıi])|ge.*(?:t|en|d)"
)
_NOT_A_VALUE = LazyPattern(
    r"""[\W_]*|x+|null|none|nil|true|false|undefined|n/a|redacted
    | \[[A-Za-z_ ]+\d*\] | <[\w -]+> | \$\{\w+\}? | \{\{.*
    | (?-i:\$[A-Z_]+) | your[_-][a-z_-]+""",
    re.VERBOSE | re.IGNORECASE,
)
_TALK = LazyPattern(
    r"""\d{1,3}(?:[-+]|st|nd|rd|th|x|-[a-z]+|-\d\d?)? | [12]fa | v?\d+(?:\.\d+)+ | <?https?://.*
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


def _is_odd_word(token: str) -> bool:
    """Whether a token is a word, yet none that people say about a password."""
    is_word = len(token) > 3 and token.isalpha()
    return is_word and not _is_ordinary(token.lower()) and not is_stand_in(token)


def is_participle(word: str) -> bool:
    """Whether a word in lower case looks like one that describes: "locked", "bloqueado"."""
    return word.islower() and _DESCRIBES.regex.fullmatch(word) is not None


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
        is_grammar = (word in FUNCTION_WORDS or len(word) < 3 for word in words)
        length = next(compress(count(), is_grammar), len(words))
        if length > 2 and sum(not _is_ordinary(word) for word in words[:length]) > 2:
            return position, position + len(" ".join(words[:length]))
    stop = position + len(token)
    if _is_odd_word(token) and _CLAUSE_END.regex.match(text, stop):
        return position, stop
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


def _is_state(value: str) -> bool:
    return is_stand_in(value) or value.lower() in STATES


def _is_ordinary(word: str) -> bool:
    return word in EVERYDAY_WORDS or word == "sensitive" or bool(_DESCRIBES.regex.fullmatch(word))


_TOKEN_CHARACTERS = bytes(120 if chr(byte) in "Aa9_+/.:$-" else 32 for byte in range(256))
_LONG_RUN = b"x" * 16
_FAMILY = LazyPattern(
    r"""(?<![A-Za-z0-9_-])(?:
      (?:sk|pk|rk)_(?:live|test|prod)_\w{8,} | (?:gh[pousr]|hf)_[a-z]{20}\w*
    | sk-(?=[\w-]{0,40}(?:[0-9A-Z]|[a-z]{16}))[\w-]{16,}
    | (?:gh[pousr]|github_pat|whsec|hf|gsk|r8|npm|shp(?:at|ss|ca|pa)|do[opr]_v1|lin_api|ntn|sbp
         |glsa|dckr_pat|sntry[su]|secret|pcsk|lsv2|figd|hvs|nfp|sk)
      _(?=\w{0,40}[0-9A-Z])\w{16,}
    | (?:glpat|gldt|glrt|xox[a-z]|xapp|xai|pplx|pypi|nvapi|tvly|xkeysib|sq0atp|sq0csp|GOCSPX|PMAK)
      -(?=[\w-]{0,40}[0-9A-Z])[\w-]{10,}
    | (?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{12,} | (?:AIza|ATATT|EAA[A-Z])[\w=-]{20,}
    | (?:ya29|hvs|SG|dp\.pt)\.[\w-]{16,}(?:\.[\w-]+)* | (?:key-|SK|dapi)[0-9a-f]{32}
    | [0-9a-f]{32}-us\d{1,2} | eyJ[\w-]{8,}+(?:\.[\w-]*+){1,3}\.?[\w-]*(?<!\.)
    | \$(?:2[aby]|argon2i?d?|[156y])\$\S{16,}
    )
    | (?<!\d)\d{8,10}:AA[\w-]{30,}
    | hooks\.slack\.com/[a-z]+/([\w/]{16,}) | /api/webhooks/(\d+/[\w-]{16,})
    | /(?:reset|verify|confirm|invite|activate|magic|token)[a-z_-]{0,16}/
      ((?=[\w-]{0,16}\d)[\w-]{16,})
    """,
    re.VERBOSE | re.ASCII,
)
_RANDOM = LazyPattern(r"[A-Za-z0-9_+/-]{24,}+={0,2}")
# Services name their requests and objects like keys: req_8fKx..., chatcmpl-9Zq...
_OBJECT_ID = LazyPattern(r"[a-z]{2,10}[_-]|sha\d+-|/")
_ID_LABEL = LazyPattern(
    r"(?:(?:\b|_|(?-i:(?=I)))id|request|trace|commit|hash|checksum|digest|etag|ref|reference|order"
    r"|transaction|tracking|base64)(?: is| was)?[\"' :=#,]{1,4}\Z|\.\Z",
    re.IGNORECASE,
)
_PRIVATE_KEY = LazyPattern(
    r"""-{3,5}\ ?BEGIN[A-Z0-9 ]{0,24}PRIVATE\ KEY[A-Z ]{0,8}-{3,5}
    (?: (?:(?!BEGIN|-{3,5}\ ?END).)*+ -{3,5}\ ?END[A-Z0-9 ]{0,48}-{0,5}
      | (?:[\s>]*+(?:[A-Za-z0-9+/=]{16,}+|[A-Z][\w-]{1,12}:\ [\w,-]+))*+ )""",
    re.VERBOSE | re.DOTALL,
)
# A port is no password, and a password may itself hold an @.
_URL_PASSWORD = LazyPattern(
    r"://[^\s:/\"]{0,128}:(?!\d{1,5}[/?#])((?:(?!://)[^\s\"]){1,256})@(?=[\w\[])"
    r"|://([\w-]{20,256})@"
)
_SCHEME = LazyPattern(
    r"\b(?:bearer|basic|authorization[\"']?[:=] ?[\"']?[a-z]{3,12}) ([\w.~+/-]{4,}+=*+)",
    re.IGNORECASE | re.ASCII,
)
_BASE64 = LazyPattern(r"(?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_COOKIE = LazyPattern(
    r"""cookies?["']?\ ?[:=\ ]\ ?["']?
    ([\w.-]{1,64}=[^\s;"']*+(?:;\ ?[\w.-]{1,64}=[^\s;"']*+)*+)""",
    re.VERBOSE | re.IGNORECASE,
)
_COMMAND = LazyPattern(
    r"""\ (?:-u|--user)[ =]["']?[\w.@-]{1,64}:([^\s"']{3,}+)
    | \ --(?:password|pass|token|secret|api-key)\ ["']?([^\s"'-][^\s"']{2,}+)
    | \b(?:mysql\w{0,5}\ [^\n]{0,80}?\ -p|sshpass\ -p\ ?)["']?([^\s"']{3,}+)""",
    re.VERBOSE,
)
_LOGIN_WORDS = word_set("login logon credentials creds zugangsdaten")
_LOGIN_PAIR = LazyPattern(
    rf"\b{any_of(_LOGIN_WORDS)}(?: is| are)?[ :=]{{1,3}}(?!err)[\w.@+-]{{2,64}}+"
    r"(?: / |:)(\S{6,128}?)[.,;]?(?!\S)",
    re.IGNORECASE,
)


def find_secrets(reading: Reading) -> Iterator[Span]:
    text, words = reading.text, reading.words
    for start, end in _long_words(reading):
        yield from _secrets(_FAMILY, text, start, end)
        yield from _random_strings(reading, start, end)
    if not _LOGIN_WORDS.isdisjoint(words):
        pairs = _secrets(_LOGIN_PAIR, text)
        yield from (span for span in pairs if _is_password(text[span.start : span.end]))
    if "begin" in words and "PRIVATE KEY" in text:
        yield from _secrets(_PRIVATE_KEY, text)
    if "bearer" in words or "basic" in words or "authorization" in words:
        yield from _authorisations(text)
    if "cookie" in words or "cookies" in words:
        yield from _secrets(_COOKIE, text)
    if "@" in text and "://" in text:
        yield from _given(_URL_PASSWORD, text)
    if "-" in text and (" --" in text or " -u" in text or " -p" in text):
        yield from _given(_COMMAND, text)


def _long_words(reading: Reading) -> Iterator[tuple[int, int]]:
    """The stretches between spaces that are long enough to hold a key."""
    runs, text = reading.shape.encode().translate(_TOKEN_CHARACTERS), reading.text
    end = 0
    while (run := runs.find(_LONG_RUN, end)) >= 0:
        start, end = max(end, text.rfind(" ", end, run)), text.find(" ", run)
        end = len(text) if end < 0 else end
        yield start, end


def _is_password(value: str) -> bool:
    return looks_secret(value) and not value.startswith("/") and not value.isupper()


def _secrets(pattern: LazyPattern, text: str, start: int = 0, end: int = maxsize) -> Iterator[Span]:
    """A span for each match: the last group that took part, or else all of it."""
    for match in pattern.regex.finditer(text, start, end):
        yield Span(*match.span(match.lastindex or 0), "SECRET")


def _given(pattern: LazyPattern, text: str) -> Iterator[Span]:
    spans = _secrets(pattern, text)
    return (span for span in spans if not is_stand_in(text[span.start : span.end]))


def _authorisations(text: str) -> Iterator[Span]:
    for match in _SCHEME.regex.finditer(text):
        value = match[1].rstrip(".")
        label = match[0].lower()
        if label.startswith("authorization"):
            is_secret = looks_like_key(value) or label.split()[-2].endswith(("bearer", "basic"))
        else:
            is_secret = looks_like_key(value) or (
                bool(_BASE64.regex.fullmatch(value)) and not _is_one_case(value)
            )
        if is_secret and not is_stand_in(value):
            yield Span(match.start(1), match.start(1) + len(value), "SECRET")


def _is_one_case(word: str) -> bool:
    return word[1:].islower() or word.isupper() or word.isdigit()


def _random_strings(reading: Reading, start: int, end: int) -> Iterator[Span]:
    for match in _RANDOM.regex.finditer(reading.text, start, end):
        shape = reading.shape[match.start() : match.end()]
        if not ("A" in shape and "a" in shape and ("9" in shape or len(shape) >= 32)):
            continue
        # Random letters change case every other step; words, even in camelCase, far less often.
        pairs = [a + b for a, b in pairwise(shape[:400]) if a.isalnum() and b.isalnum()]
        changes = sum(pair[0] != pair[1] and pair != "Aa" for pair in pairs)
        is_named = _OBJECT_ID.regex.match(match[0]) or _ID_LABEL.precedes(
            reading.text, match.start(), within=20
        )
        if changes > 0.27 * len(pairs) > 5 and not is_named:
            yield Span(*match.span(), "SECRET")
