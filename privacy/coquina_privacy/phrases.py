"""Find listed words and phrases, in a time that does not depend on how many are listed."""

import unicodedata
from collections.abc import Iterator
from hashlib import blake2b
from itertools import accumulate, compress, count, product

from coquina_privacy.decoding import Decoded, plain_characters
from coquina_privacy.inflection import Forms, is_other_word
from coquina_privacy.patterns import ACCENT, LETTER, LazyPattern
from coquina_privacy.spans import Span

# Spaces, hyphens, underscores and backslashes only separate tokens: "Acme Corp" is "acme-corp".
# So does a plus between words, which is a space in a link's query.
_MARK = r"[^\s\\_+-]|(?<![\w,.])\+|\+(?!\w)"
_TOKEN = LazyPattern(rf"([A-Za-z]++(?=[ ,.])|{LETTER}++|\d++|{_MARK})")
_ASCII_TOKEN = LazyPattern(rf"([a-z]++|[0-9]++|{_MARK})")
_TWO_WORD_CHARACTERS = LazyPattern(rf"(?:{LETTER}|\d){{2}}")

# Longer values are listed as overlapping pieces, which bounds the work at each token.
_LONGEST_PHRASE = 32
_FIRST_NOT_LATIN_OR_CYRILLIC = "\u0530"
_LONGEST_INFLECTED = 4
_LONGEST_FOLDED = 200
_MOST_READINGS = 4  # Of one word.


class Phrases:
    """Values and their kinds, matched in any letter case and with or without accents.

    Unless `whole_words` is set, a value also matches where letters touch digits. A person's name
    also matches in its inflected forms.
    """

    __slots__ = ("_forms", "_kinds", "_lengths", "_whole_words")

    def __init__(self, *, whole_words: bool = False) -> None:
        self._whole_words = whole_words
        self._kinds: dict[str, str] = {}
        # By first token: how many tokens its phrases have, longest first.
        self._lengths: dict[str, tuple[int, ...]] = {}
        self._forms = Forms()

    def __bool__(self) -> bool:
        return bool(self._kinds)

    def copy(self) -> "Phrases":
        twin = Phrases(whole_words=self._whole_words)
        twin._kinds, twin._lengths = dict(self._kinds), dict(self._lengths)
        twin._forms = self._forms.copy()
        return twin

    def add(self, value: str, kind: str) -> None:
        """List a value. One that is listed already keeps its first kind."""
        is_word = value.isalpha() and max(value) < _FIRST_NOT_LATIN_OR_CYRILLIC
        tokens = [fold(value)] if is_word else _split(Decoded(value).text)[1]
        if not tokens:
            return
        if kind == "PERSON" and len(tokens) <= _LONGEST_INFLECTED:
            for token in tokens:
                self._forms.add(token)
        last = max(0, len(tokens) - _LONGEST_PHRASE)
        for start in (*range(0, last, _LONGEST_PHRASE // 2), last):
            piece = tokens[start : start + _LONGEST_PHRASE]
            self._kinds.setdefault(" ".join(piece), kind)
            lengths = self._lengths.get(piece[0], ())
            if len(piece) not in lengths:
                self._lengths[piece[0]] = tuple(sorted((*lengths, len(piece)), reverse=True))

    def find(self, decoded: Decoded) -> list[Span]:
        """Every occurrence, as spans of the original text, which may overlap."""
        if not self._kinds:
            return []
        spans = decoded.to_original(list(self._scan(decoded.text)))
        if decoded.had_escapes:
            # What looks like an escape may be none: C:\Users\tom holds no tab.
            spans += self._scan(plain_characters(decoded.original))
        return spans

    def digest(self) -> str:
        """A short hash of what is listed. Saved answers are found by it, so its form is fixed."""
        return blake2b(ascii(sorted(self._kinds)).encode(), digest_size=8).hexdigest()

    def _scan(self, text: str) -> Iterator[Span]:
        pieces, tokens = _split(text)
        lengths, inflected = self._lengths, self._forms.among(tokens)
        if not inflected and lengths.keys().isdisjoint(tokens):
            return
        ends = list(accumulate(map(len, pieces)))
        if inflected:
            yield from self._scan_forms(text, tokens, ends, inflected)
        for first in compress(count(), map(lengths.__contains__, tokens)):
            for length in lengths[tokens[first]]:
                if first + length > len(tokens):
                    continue
                kind = self._kinds.get(" ".join(tokens[first : first + length]))
                if kind is None:
                    continue
                start, end = ends[2 * first], ends[2 * (first + length) - 1]
                if not (self._whole_words and (_in_word(text, start) or _in_word(text, end))):
                    yield Span(start, end, kind)
                    break

    def _scan_forms(
        self, text: str, tokens: list[str], ends: list[int], inflected: dict[str, list[str]]
    ) -> Iterator[Span]:
        starts = inflected.keys() | (self._lengths.keys() & tokens)
        for first in compress(count(), map(starts.__contains__, tokens)):
            token = tokens[first]
            for name in (token, *inflected.get(token, ())):
                for length in self._lengths.get(name, ()):
                    rest = tokens[first + 1 : first + length]
                    is_plain = name == token and inflected.keys().isdisjoint(rest)
                    if is_plain or length > _LONGEST_INFLECTED or len(rest) < length - 1:
                        continue
                    readings = ((each, *inflected.get(each, ())[:_MOST_READINGS]) for each in rest)
                    phrases = (" ".join(words) for words in product((name,), *readings))
                    if "PERSON" not in map(self._kinds.get, phrases):
                        continue
                    start, end = ends[2 * first], ends[2 * (first + length) - 1]
                    if _in_word(text, start) or _in_word(text, end):
                        continue
                    if rest or not _is_other_word(text, start, end, name):
                        yield Span(start, end, "PERSON")


def _is_other_word(text: str, start: int, end: int, name: str) -> bool:
    opens_sentence = text[max(0, start - 4) : start].rstrip(" \"'")[-1:] in ".!?\n"
    return is_other_word(text[start:end], name, opens_sentence=opens_sentence)


def _split(text: str) -> tuple[list[str], list[str]]:
    """The text as gaps and tokens in turn, and the tokens alone in their listed spelling."""
    if text.isascii():
        pieces = _ASCII_TOKEN.regex.split(text.lower())
        return pieces, pieces[1::2]
    pieces = _TOKEN.regex.split(text)
    tokens = pieces[1::2]
    spellings = {token: fold(token) for token in set(tokens)}
    return pieces, list(map(spellings.__getitem__, tokens))


def fold(text: str) -> str:
    """The spelling in which words are listed."""
    if text.isascii():
        return text.lower()
    if len(text) > _LONGEST_FOLDED:  # Normalising a long run of accents takes quadratic time.
        starts = range(0, len(text), _LONGEST_FOLDED)
        return "".join(fold(text[start : start + _LONGEST_FOLDED]) for start in starts)
    return ACCENT.regex.sub("", unicodedata.normalize("NFKD", text).casefold()).replace("ı", "i")


def _in_word(text: str, position: int) -> bool:
    return position > 0 and _TWO_WORD_CHARACTERS.regex.match(text, position - 1) is not None
