"""The forms that grammar gives a name: Kowalski and Kowalskiego, Иван and Ивану, Peter and Peters.

Words are given as `Phrases` lists them: in lower case and without accents, so й is и.
"""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from coquina_privacy.everyday import EVERYDAY_WORDS

if TYPE_CHECKING:
    from coquina_privacy.tagger.lexicon import Entry

# Two words are forms of one name if they share a stem, and their endings a line. "-" is no ending.
_DECLENSIONS = (
    "- s",  # The genitive of the Germanic languages.
    # Polish, and the other Slavic languages in Latin letters.
    "- a u em iem om owi ovi ie e owie ow ova owa ove ovou",
    "a y i e ie u o ou om",
    "ki kiego kiemu kim ka kiej cy kich keho kemu ky",
    "y ego emu ym",
    "ek ka kowi kiem ku kovi kem",
    "eł ła łowi łem le",
    "ta cie",
    "da dzie",
    "ra rze",
    "ka ce",
    "ła le",
    "r rze",
    "t cie",
    # Russian and Ukrainian.
    "- а у ом ем е ым ои ы ых ові",
    "а ы и е у ои еи і ою",
    "я и е ю еи",
    "и я ю ем е",
    "ь я ю ем е и ью",
    "ии ого ому им ом ая ои ую ие их",
    "ел ла лу лом ле",
    # Turkish, when the apostrophe is left out.
    "- a e i u in un ya ye yi yu nin nun da de ta te dan den tan ten la le yla yle",
    # Finnish.
    "- n lle lla lta ssa sta",
    "nen sen selle sella selta sta",
)
_LINES_OF: dict[str, int] = {}  # By ending: a bit for each line that it stands in.
for _line, _endings in enumerate(_DECLENSIONS):
    for _ending in _endings.replace("-", "").split(" "):
        _LINES_OF[_ending] = _LINES_OF.get(_ending, 0) | 1 << _line
_LONGEST_ENDING = max(map(len, _LINES_OF))
_SHORTEST_STEM = 3


def _stems(word: str) -> list[tuple[str, int]]:
    """Each way to cut an ending off, with the declensions that have that ending."""
    cuts = range(max(_SHORTEST_STEM, len(word) - _LONGEST_ENDING), len(word) + 1)
    return [(word[:cut], _LINES_OF[word[cut:]]) for cut in cuts if word[cut:] in _LINES_OF]


def common_start(name: str) -> str:
    """The letters that all forms of a name start with."""
    first = name.partition(" ")[0].partition("-")[0]
    return first[: max(_SHORTEST_STEM, len(first) - _LONGEST_ENDING)]


class Forms:
    """Names, found by any of their forms."""

    __slots__ = ("_by_start", "_stems")

    def __init__(self) -> None:
        # By their first letters, which no form changes. Most names never come to need stems.
        self._by_start: dict[str, set[str]] = {}
        self._stems: dict[str, dict[str, list[tuple[str, int]]]] = {}

    def copy(self) -> "Forms":
        twin = Forms()
        twin._by_start = {start: set(names) for start, names in self._by_start.items()}
        return twin

    def add(self, name: str) -> None:
        if len(name) >= _SHORTEST_STEM and name.isalpha():
            self._by_start.setdefault(name[:_SHORTEST_STEM], set()).add(name)
            self._stems.pop(name[:_SHORTEST_STEM], None)

    def among(self, words: list[str]) -> dict[str, list[str]]:
        """Those of the words that may be forms of other names, each with these names."""
        starts = self._by_start
        similar = [word for word in set(words) if word[:_SHORTEST_STEM] in starts] if starts else ()
        return {word: names for word in similar if (names := self._names_of(word))}

    def _names_of(self, word: str) -> list[str]:
        start = word[:_SHORTEST_STEM]
        names, shortest_stem = self._by_start[start], word[:-_LONGEST_ENDING]
        if len(names) == 1 and (word in names or not min(names).startswith(shortest_stem)):
            return []
        if (by_stem := self._stems.get(start)) is None:
            by_stem = {}
            for name in sorted(self._by_start[start]):
                for stem, lines in _stems(name):
                    by_stem.setdefault(stem, []).append((name, lines))
            self._stems[start] = by_stem  # Only when it is whole, since threads share it.
        return [
            name
            for stem, lines in _stems(word)
            for name, its_lines in by_stem.get(stem, ())
            if lines & its_lines and name != word
        ]


def entry_of(word: str) -> "Entry":
    """What the lexicon knows of a word."""
    return _look_up()(word)


@cache
def _look_up() -> Callable[[str], "Entry"]:
    # Imported late, since they load numpy.
    from coquina_privacy.tagger.features import key_of
    from coquina_privacy.tagger.lexicon import shipped_lexicon

    lexicon = shipped_lexicon()
    return lambda word: lexicon[key_of(word)]


def is_other_word(written: str, name: str, *, opens_sentence: bool) -> bool:
    """Whether what looks like a form of a name is a word in its own right: "bills", "dane"."""
    key = written.lower()
    form, base = entry_of(key), entry_of(name)
    if written.istitle() and not opens_sentence:
        # A capital says little of a German noun, or in a heading.
        return key in EVERYDAY_WORDS or (is_common_word(name) and not base.is_listed_name)
    if key in EVERYDAY_WORDS or (form.english >= 5 and form.is_usually_lower_case):
        return True
    if form.foreign >= 6 and is_common_word(name):
        return True
    is_listed = base.is_listed_name or form.is_listed_name
    if not is_listed and max(form.foreign, base.foreign) >= 6 and not _inflects_listed_name(key):
        return True
    # A form is seldom commoner than the name itself.
    is_short = len(key) <= _SHORTEST_STEM + 2
    is_frequent = form.foreign >= 9 and form.foreign + is_short > base.foreign
    is_frequent = is_frequent or (is_short and form.foreign >= 10)
    return is_frequent and form.first_name < 4 and (is_short or not _inflects_listed_name(key))


def is_common_word(key: str) -> bool:
    """Whether a word, in lower case, is far likelier an everyday one than a name."""
    entry = entry_of(key)
    if entry.first_name > 3:
        return False
    if entry.english >= 5 and 0 < entry.english_casing <= 4:
        return True
    if entry.is_listed_name:
        return entry.foreign >= 8 and 0 < entry.other_casing <= 5 and entry.first_name < 3
    is_native = entry.foreign >= 7 and entry.foreign - entry.english >= 2
    return is_native and not _inflects_listed_name(key)


def _inflects_listed_name(key: str) -> bool:
    own = entry_of(key).foreign
    for stem, lines in _stems(key):
        for ending in ("", "a", "ek", "ki", "а", "я", "й", "ий", "ь"):
            if lines & _LINES_OF[ending.replace("й", "и")]:
                entry = entry_of(stem + ending)
                if (entry.first_name > 2 or entry.surname > 1) and entry.foreign >= own:
                    return True
    return False
