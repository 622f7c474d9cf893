"""Keys, tokens and credentials that their shape or their place in a request gives away."""

import re
from collections.abc import Iterator
from itertools import pairwise

from coquina_privacy.detectors.passwords import is_stand_in, looks_like_key, looks_secret
from coquina_privacy.detectors.reading import Reading, spans_of
from coquina_privacy.patterns import LazyPattern, any_of, word_set
from coquina_privacy.spans import Span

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
        yield from spans_of(_FAMILY, text, "SECRET", start, end)
        yield from _random_strings(reading, start, end)
    if not _LOGIN_WORDS.isdisjoint(words):
        pairs = spans_of(_LOGIN_PAIR, text, "SECRET")
        yield from (span for span in pairs if _is_password(text[span.start : span.end]))
    if "begin" in words and "PRIVATE KEY" in text:
        yield from spans_of(_PRIVATE_KEY, text, "SECRET")
    if "bearer" in words or "basic" in words or "authorization" in words:
        yield from _authorisations(text)
    if "cookie" in words or "cookies" in words:
        yield from spans_of(_COOKIE, text, "SECRET")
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


def _given(pattern: LazyPattern, text: str) -> Iterator[Span]:
    spans = spans_of(pattern, text, "SECRET")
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
