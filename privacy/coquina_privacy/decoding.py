"""One spelling for a text or a value: escapes undone, and the other ways in which it is written."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from coquina_privacy.patterns import LazyPattern
from coquina_privacy.rewriting import Edit, Rewritten

# Text is often escaped twice over, hence the runs of backslashes, `25` and `amp;`.
_PERCENT = r"%(?:25){0,2}"
_FOLLOWER = rf"{_PERCENT}[89abAB][0-9a-fA-F]"
_ESCAPE = LazyPattern(
    rf"""
      \\\\*+(?: u(?P<high>[dD][89abAB][0-9a-fA-F]{{2}})\\++u(?P<low>[dD][c-fC-F][0-9a-fA-F]{{2}})
              | (?P<code>u[0-9a-fA-F]{{4}}|x[0-9a-fA-F]{{2}}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{{4}})
              | (?P<short>[nrtbf"'/]) )?
    | {_PERCENT}(?: [cdCD][0-9a-fA-F]{_FOLLOWER} | [eE][0-9a-fA-F](?:{_FOLLOWER}){{2}}
                  | [fF][0-4](?:{_FOLLOWER}){{3}} | [0-9a-fA-F]{{2}} )
    | =(?: [CD][0-9A-F]=[89AB][0-9A-F] | E[0-9A-F](?:=[89AB][0-9A-F]){{2}} )
    | \[\.\]
    | &(?:amp;){{0,2}}(?P<entity>\#[0-9]{{1,7}}|\#[xX][0-9a-fA-F]{{1,6}}
                            |[A-Za-z][A-Za-z0-9]{{1,31}});
    | \u00ad | \u200b | \u200c | \u200d | \u200e | \u200f | \u202a | \u202c | \u2060 | \ufeff
    """,
    re.VERBOSE,
)
_INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u202a\u202c\u2060\ufeff"
_SHORT_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": " ", "f": " "}
# Other spaces, dashes and apostrophes, full-width ASCII, and the digits of other scripts.
_VARIANT = LazyPattern(
    r"[\u00a0\u2000-\u200a\u202f\u205f\u3000\u2010-\u2013\u2212\u2019\uff01-\uff5e]|[^\D0-9]"
)
_LINK_OR_FORM = LazyPattern(r"(?:(?<=\w)=|://)\S++")
_PLUS = LazyPattern(r"(?<=[\w,.)])\+(?=[\w(#])")

_DIGIT = re.compile("[0-9]")
_NUMBER = re.compile(r"[0-9\s()+./-]+")
# In an IP address or a date, where the separators stand tells one from another.
_IP = re.compile(r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}")
_DATE = re.compile(r"([0-9]{1,2}|[0-9]{4})[ ./-]([0-9]{1,2})[ ./-]([0-9]{1,2}|[0-9]{4})")
_LARGE_NUMBER = re.compile(r"-?([1-9][0-9]{3,17})(?:\.([0-9]{1,9}))?")


class Decoded(Rewritten):
    """A text without its escapes and variant characters, and the way back to the original.

    Reads JSON and Python escapes, percent-encoding, HTML entities, the quoted-printable letters
    of raw mail, and the [.] that keeps a link from being clicked.
    """

    __slots__ = ()

    def __init__(self, original: str) -> None:
        if may_be_escaped(original):
            super().__init__(original, _unescaping(original))
            self.text = plain_characters(self.text)
        else:
            self.original = self.text = original
            self._starts, self._edits = [], []

    @property
    def had_escapes(self) -> bool:
        return bool(self._edits)


def _unescaping(text: str) -> Iterator[Edit]:
    for escape in _ESCAPE.regex.finditer(text):
        meaning = _meaning(escape)
        if len(meaning) == 1 and meaning in _INVISIBLE:
            meaning = ""
        if meaning != escape[0]:
            yield *escape.span(), meaning


def may_be_escaped(text: str) -> bool:
    if not text.isascii():
        return True
    return "\\" in text or "%" in text or "&" in text or "=" in text or "[" in text


def with_spaces_for_pluses(text: str) -> str:
    """Read the pluses in links and posted forms as spaces. The length stays the same."""
    if "+" not in text:
        return text
    return _LINK_OR_FORM.regex.sub(lambda part: _PLUS.regex.sub(" ", part[0]), text)


def plain_characters(text: str) -> str:
    """Swap variant characters for their ASCII twins, one for one."""
    if text.isascii():
        return text
    return _VARIANT.regex.sub(lambda variant: _ascii_twin(variant[0]), text)


@lru_cache(maxsize=1024)
def _ascii_twin(character: str) -> str:
    if character.isdecimal():
        return str(int(character))
    if character.isspace():
        return " "
    if character >= "\uff01":
        return unicodedata.normalize("NFKC", character)
    return "'" if character == "\u2019" else "-"


def _meaning(escape: re.Match[str]) -> str:
    source = escape[0]
    match escape.lastgroup:
        case "short":
            return _SHORT_ESCAPES.get(source[-1], source[-1])
        case "code":
            return chr(int(escape["code"][1:], 16))
        case "low":
            return bytes.fromhex(escape["high"] + escape["low"]).decode("utf-16-be")
        case "entity":
            import html  # Its table of entities takes milliseconds to load.

            return html.unescape(f"&{escape['entity']};")
    if source[0] not in "%=":
        return "." if source == "[.]" else source[0]
    octets = bytes.fromhex("".join(part[-2:] for part in source[1:].split(source[0])))
    try:
        return octets.decode()
    except UnicodeDecodeError:
        return octets.decode("latin-1")


def number_spellings(value: str) -> list[str]:
    """Return a number of four digits or more with its thousands marked, and without decimals."""
    if not (number := _LARGE_NUMBER.fullmatch(value)):
        return []
    decimals = {number[2], number[2].rstrip("0").ljust(2, "0")} if number[2] else set()
    wholes = [f"{int(number[1]):,}".replace(",", mark) for mark in ("", ",", ".", " ", "'")]
    return wholes + [f"{whole}{point}{d}" for whole in wholes for point in ".," for d in decimals]


def loose_spelling(value: str) -> str:
    """Drop case, escapes and formatting, but nothing that tells two people apart."""
    words = unicodedata.normalize("NFKC", Decoded(value).text).casefold().split()
    text = " ".join(words)
    if not _DIGIT.search(text) or _IP.fullmatch(text):
        return text
    if date := _DATE.fullmatch(text):
        return "".join(part.zfill(2) for part in date.groups())
    return "".join(_DIGIT.findall(text) if _NUMBER.fullmatch(text) else words)
