"""Kinds of word that the tagger takes for names because they are rare."""

from collections import defaultdict
from functools import cache, lru_cache
from itertools import takewhile

from coquina_privacy.patterns import LazyPattern, word_set
from coquina_privacy.tagger.features import key_of, tokenise
from coquina_privacy.tagger.lexicon import Entry, shipped_lexicon, word_list
from coquina_privacy.tagger.usage import ENGLISH, shipped_usage

_HUMP = LazyPattern(r"[A-Z]?[a-z]+|[A-Z]{3,}(?![a-z])")
_EXCLAMATION = LazyPattern(
    r"([aeiou])\1\1|([a-wyz])\2\2\Z|(?:h+[aei]+){3}|\A(?:aw+|w[oa]+h+o*|na+h+|hm+)\Z"
)
_REPEATS = LazyPattern(r"(.)\1\1+")
_SYSTEM_ERROR = LazyPattern(
    r"(?:WSA)?E(?:CONN|ADDR|HOST|NET|NO[DEMST]|TIMED|ACCES|PERM|PIPE|EXIST|INVAL|BUSY|AGAIN|MFILE"
    r"|PROTO|RESOLVE)[A-Z]*|SIG(?:SEGV|KILL|TERM|ABRT|PIPE|BUS|HUP|INT)"
)
_FAULT_WORDS = word_set("""
    err error errno exception warn warning fatal fail failed failure fault invalid illegal denied
    refused rejected declined timeout expired exceeded unavailable unsupported unauthorized
    mismatch missing overflow violation aborted status not too
""")
# The lexicon numbers its languages. These words give German, Dutch and the Scandinavian ones.
_COMPOUNDING = ("und", "het", "af", "och", "ikke", "noe")
_SHORT_NOUNS = word_set("kod kode code chef plan zeit tid tijd nota fejl fout amt rat zahl stil")
_SURNAME_ENDINGS = ("sen", "sens", "son", "sons", "rup", "rups", "iger", "inger", "zoon", "ski")
_EXTENSIONS = word_set("""
    bak cfg cpp cs css csv db dll docx eml env exe gz har heic htm html ini ipynb jpeg jpg js json
    jsonl jsx md mov msg odt pdf php png pptx py rb rs rst rtf sh sql svg tar tf tmp toml ts tsv
    tsx txt wav xls xlsx xml yaml yml zip
""")
_HEADING = 8  # Tokens.
_BEFORE_A_NAME = word_set("hi hello hey dear thanks regards from ask tell call miss with by")
_BEFORE_A_TOWN = word_set("in near via outside around")
_BEFORE_A_TOWN_OR_NAME = word_set("from to at of between")
_PREFIXES = ("re", "un", "mis", "pre", "non", "sub", "off", "auto", "multi", "micro", "web")
_DEFINITE_ENDINGS = ("", "et", "en", "er", "s")


def is_ordinary(entry: Entry) -> bool:
    """Whether it is a dictionary word of English or of another language."""
    if entry.english >= 4 and 0 < entry.english_casing <= 4:
        return True
    is_native = entry.foreign - entry.english >= 4 and entry.foreign >= 6
    return entry.is_everyday_word or (is_native and not entry.is_listed_name)


def is_plain_english(key: str) -> bool:
    """Whether it is an English word that is seldom part of a place's name."""
    entry = shipped_lexicon()[key]
    return entry.english >= 5 and 0 < entry.english_casing <= 4 and entry.surname < 3


def is_plain_german(key: str) -> bool:
    """Whether it is a German noun that is seldom part of a place's name."""
    return key.endswith(("ung", "heit", "keit")) or is_compound_noun(key)


def names_a_town(tokens: list[str], index: int, *, is_doubtful: bool) -> bool:
    """Whether an English text has a town where one is due. A doubtful name yields more readily."""
    before, after = _word_at(tokens, index - 1), _word_at(tokens, index + 1)
    may_be_due = before in _BEFORE_A_TOWN or before in _BEFORE_A_TOWN_OR_NAME or after == "to"
    if not (may_be_due and _is_town(tokens, index)):
        return False
    is_due = before in _BEFORE_A_TOWN
    if is_doubtful and not is_due and shipped_lexicon()[_word_at(tokens, index)].first_name < 4:
        is_due = before in _BEFORE_A_TOWN_OR_NAME or (after == "to" and _is_town(tokens, index + 2))
    return is_due and after != "'s"


def _is_town(tokens: list[str], index: int) -> bool:
    return _is_english_town(_word_at(tokens, index))


@lru_cache(maxsize=10_000)
def _is_english_town(key: str) -> bool:
    return bool(shipped_usage().listed(key, ENGLISH).town)


def _word_at(tokens: list[str], index: int) -> str:
    return key_of(tokens[index].lstrip()) if 0 <= index < len(tokens) else ""


def words_of_firm(tokens: list[str], first: int, last: int) -> int:
    """How many tokens the listed firm has that the tokens `first` to `last` are part of, or 0."""
    for firm, place in _firms().get(_word_at(tokens, first), ()):
        start = first - place
        is_there = all(_word_at(tokens, at) == word for at, word in enumerate(firm, start))
        if is_there and last < start + len(firm):
            return len(firm)
    return 0


@cache
def _firms() -> dict[str, list[tuple[list[str], int]]]:
    """By word: each firm that has it, the longest first, and its place there."""
    firms = defaultdict(list)
    for name in sorted(word_list("firms"), key=lambda name: (-len(name), name)):
        words = [key_of(token.lstrip()) for token in tokenise(name.replace("_", " "))]
        for place, word in enumerate(words):
            firms[word].append((words, place))
    return dict(firms)


def is_compound_noun(key: str) -> bool:
    """Whether it is like Mahngebühr or fejlkode, whose last part, unlike -berg, is no surname."""
    if len(key) < 6 or key.endswith(_SURNAME_ENDINGS):
        return False
    lexicon, languages = shipped_lexicon(), _compounding_languages()
    if lexicon[key.removesuffix("s")].is_listed_name:
        return False
    endings = [ending for ending in _DEFINITE_ENDINGS if key.endswith(ending)]
    for cut in range(3, len(key) - 2):
        for ending in endings:
            last = key[cut:].removesuffix(ending)
            if len(last) < 5 and last not in _SHORT_NOUNS:
                continue
            tail = lexicon[last]
            if tail.foreign < 7 or tail.surname > 1 or tail.first_name or tail.like_surname > 7:
                continue
            head = lexicon[key[:cut]]
            if head.foreign < 7 and cut > 4 and key[cut - 1] in "sen":
                head = max(head, lexicon[key[: cut - 1]], key=lambda entry: entry.foreign)
            if head.first_name > 2 or (head.foreign < 5 and cut < 8):
                continue
            if head.foreign >= 7 and (head.language in languages or last in _SHORT_NOUNS):
                return True
            if tail.language in languages and len(last) > 5:
                return True
    return False


@cache
def _compounding_languages() -> frozenset[int]:
    return frozenset(shipped_lexicon()[word].language for word in _COMPOUNDING)


def is_exclamation(key: str) -> bool:
    """Whether it is laughter, a cry or a drawn-out word: hahaha, pleaseee."""
    if not _EXCLAMATION.regex.search(key):
        return False
    spellings = (_REPEATS.regex.sub(once, key) for once in (r"\1", r"\1\1"))
    return all(shipped_lexicon()[word].like_first_name < 8 for word in spellings)  # Not saaam.


def is_prefixed_word(key: str) -> bool:
    """Whether it is an English word behind a prefix: resync, misdelivered, autorenew."""
    rests = (key.removeprefix(prefix) for prefix in _PREFIXES if key.startswith(prefix))
    entries = (shipped_lexicon()[rest] for rest in rests if len(rest) > 3)
    return any(e.english >= 6 and e.is_usually_lower_case and not e.first_name for e in entries)


def is_typing_slip(word: str) -> bool:
    """Whether an unlisted word is one letter away from a common English word."""
    if not 6 <= len(word) <= 12 or not word.isascii():
        return False
    lexicon = shipped_lexicon()
    if (entry := lexicon[word]).is_listed_name or entry.english > 3:
        return False
    for at in range(1, len(word)):
        head, tail = word[:at], word[at:]
        endings = (tail[1:], tail[1::-1] + tail[2:], *(add + tail for add in f"aeir{tail[0]}"))
        for ending in endings:
            entry = lexicon[head + ending]
            if entry.english >= 6 and entry.english_casing <= 5:
                return True
    return False


def is_identifier(word: str) -> bool:
    """Whether it is like getUserById or ENOENT: words run together, none plainly a name."""
    if word[1:].islower() or not word.isascii():
        return False
    if word.isupper():
        return _SYSTEM_ERROR.regex.fullmatch(word) is not None
    parts = _HUMP.regex.findall(word)
    entries = [shipped_lexicon()[part.lower()] for part in parts if part[2:].islower()]
    return len(parts) > 1 and bool(entries) and all(map(is_ordinary, entries))


def is_file_extension(tokens: list[str], index: int) -> bool:
    return index > 1 and tokens[index] in _EXTENSIONS and tokens[index - 1] == "."


def is_in_plain_heading(tokens: list[str], index: int) -> bool:
    """Whether its line, or cell, is a few plain words and no more: New, Lost Luggage."""
    lexicon, word = shipped_lexicon(), tokens[index].lstrip()
    if len(tokens) > 1 and not word.istitle():
        return False
    entry = lexicon[key_of(word)]
    if not _is_plain_word(entry):
        return False
    if len(tokens) == 1:
        # Loan is a first name, but English does not use the word as it does names.
        is_first_name = entry.first_name > 2 and (entry.like_first_name > 4 or not word.islower())
        return not is_first_name and (entry.surname < 5 or word.islower())
    if entry.first_name > 3:
        return False
    before = list(takewhile(_continues_heading, tokens[max(0, index - _HEADING) : index][::-1]))
    line = [*before[::-1], *takewhile(_continues_heading, tokens[index : index + _HEADING])]
    keys = [key_of(each.lstrip()) for each in line if each.lstrip()[0].isalpha()]
    if len(line) >= _HEADING or len(keys) < 2 or _BEFORE_A_NAME & set(keys):
        return False
    entries = [lexicon[key] for key in keys]
    is_like_a_name = len(entries) == 2 and entries[0].first_name and entries[1].surname > 2
    return not is_like_a_name and all(map(_is_plain_word, entries))


def _is_plain_word(entry: Entry) -> bool:
    return entry.english >= 7 and entry.is_usually_lower_case


def _continues_heading(token: str) -> bool:
    return token.strip() not in ("", ":", "|")


def is_in_error_code(tokens: list[str], index: int) -> bool:
    """Whether underscores join the token to a word for a fault, as in ERR_CONN_RESET."""
    word = tokens[index].lstrip()
    entry = shipped_lexicon()[key_of(word)]
    is_shortened = len(word) <= 4 and entry.first_name < 4 and entry.surname < 5
    if not is_shortened and (entry.is_listed_name or not word.isupper()):
        return False
    for step in (-1, 1):
        for at in range(index + 2 * step, index + 12 * step, 2 * step):
            if not 0 <= at < len(tokens) or tokens[at - step] != "_":
                break
            if tokens[at].lstrip().lower() in _FAULT_WORDS:
                return True
    return False
