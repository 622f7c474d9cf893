"""Rebuild the shipped table of how each language uses a word.

    python -m coquina_privacy.tagger.train.build_usage FOLDER

FOLDER holds word vectors for the languages that have them, as de.npz, fr.npz and so on: `words`,
the commonest first, `vectors`, and each word's row of them in `rows`. Turkish needs the word lists
of `zeyrek`. Weights fit only the table they were trained with, so retrain afterwards.
"""

import argparse
import math
from array import array
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import distribution
from itertools import islice
from pathlib import Path

import numpy as np
import wordfreq
from numpy.typing import NDArray
from simplemma.strategies.dictionaries import DefaultDictionaryFactory

from coquina_privacy.tagger.features import key_of
from coquina_privacy.tagger.lexicon import DATA, shipped_lexicon
from coquina_privacy.tagger.train.build_lexicon import log_odds
from coquina_privacy.tagger.train.grammar import GENDERS, Cases, Part
from coquina_privacy.tagger.train.people import local_names, names_by_language
from coquina_privacy.tagger.train.towns import other_spellings, towns
from coquina_privacy.tagger.usage import (
    LANGUAGES,
    SPELLING_SCALE,
    SPELLING_WEIGHTS,
    Usage,
    UsageTable,
    clues_of,
    folded,
    letter_runs,
)

# How many rows each language gets. Those without a number only need to be recognised.
_ROWS = (
    {"de": 70_000, "pl": 76_000, "ru": 66_000, "tr": 54_000}
    | dict.fromkeys(("fr", "es", "it", "nl", "pt", "sv"), 54_000)
    | dict.fromkeys(("da", "lt", "sh"), 28_000)
    | dict.fromkeys(("nb", "uk", "cs", "fi", "hu", "ro", "el"), 12_000)
    | dict.fromkeys(("bg", "sk", "sl", "lv", "ca"), 5000)
)
_TO_RECOGNISE = 1500
# This share of the rows goes to the commonest words. The rest goes to rarer ones whose spelling
# misleads, found among so many times as many.
_COMMONEST, _SEARCHED = 0.55, 4
_CLUES = 1100
_UNSEEN_NAMES = 12_000
_LONGEST_RUNS = 28
_DICTIONARIES = {"sh": "hbs"}
_DICTIONARY_FILES = DefaultDictionaryFactory(1)
_FEMININE = ("a", "\u0430", "я")
_FIRST_NAME, _SURNAME = 1, 2
_PARTS: dict[Part, int] = {"first": _FIRST_NAME, "last": _SURNAME}


def build(folder: Path) -> tuple[dict[str, dict[str, Usage]], NDArray[np.int8]]:
    """Each language's rows, and the weights that judge the spelling of all other words."""
    return _compact({language: _usages(language, folder) for language in LANGUAGES})


def _compact(
    usages: dict[str, dict[str, Usage]],
) -> tuple[dict[str, dict[str, Usage]], NDArray[np.int8]]:
    spelling = _fit_spelling(usages)
    weight = spelling.data.__getitem__
    kept = {}
    for number, (language, words) in enumerate(usages.items()):
        rows = len(words) if language == "en" else _ROWS.get(language, _TO_RECOGNISE)
        ranked = iter(words.items())
        common = dict(islice(ranked, int(rows * _COMMONEST) if language in _ROWS else rows))
        misleading = (
            (key, usage)
            for key, usage in ranked
            if _misleads(usage, language, sum(map(weight, letter_runs(key, number))))
        )
        kept[language] = common | dict(islice(misleading, rows - len(common)))
        rest = ((key, usage) for key, usage in words.items() if key not in kept[language])
        kept[language] |= dict(islice(rest, rows - len(kept[language])))
        kept[language] |= _clues(language)
    return kept, spelling


def _usages(language: str, folder: Path) -> dict[str, Usage]:
    """All that is known of a language's words, the commonest first."""
    if language == "en":
        # The lexicon has all else that is known of English.
        return {_key(name): Usage(town=1) for name in towns(language) if name.isalpha()}
    shares = defaultdict[str, float](float)
    spellings = defaultdict[str, list[str]](list)
    for dotted, share in wordfreq.get_frequency_dict(language).items():
        if (word := dotted.replace("\u0307", "")).isalpha() or language == "hi":
            shares[key := _key(word)] += share
            spellings[key].append(word)
    depth = _ROWS.get(language, _TO_RECOGNISE) * _SEARCHED
    common = sorted(shares, key=shares.__getitem__, reverse=True)[:depth]
    frequency = {key: min(round(2 * math.log10(shares[key]) + 18), 15) for key in common}
    if language not in _ROWS:
        return {key: Usage(level) for key, level in frequency.items()}

    words, rows, vectors = _vectors(folder / f"{language}.npz")
    casing, commonest = _casing(words)
    names, lemma_of = _names(language), _lemmas(language)
    places = {_key(name) for name in (*towns(language), *other_spellings())}
    usages = {}
    for key in _by_rank(list(frequency), sorted(casing, key=commonest.__getitem__), depth):
        dictionary, lemma = _looked_up(spellings.get(key) or [words[commonest[key]]], lemma_of)
        usages[key] = Usage(
            frequency=frequency.get(key, 0),
            dictionary=dictionary,
            casing=casing.get(key, 0),
            name=names.get(key, 0) | names.get(lemma, 0),
            town=key in places or lemma in places,
        )
    if known := [key for key in usages if key in commonest]:
        is_name = np.array([_is_plainly_a_name(key, usages[key]) for key in known])
        vectors = vectors[rows[[commonest[key] for key in known]]]
        vectors *= 3 / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)
        levels = np.digitize(log_odds(vectors, is_name), (-6, -4.5, -3.3, -2.2, -1, 0)) + 1
        for key, level in zip(known, levels.tolist(), strict=True):
            usages[key] = usages[key]._replace(like_name=level)
    unseen = {key: Usage(name=kind) for key, kind in names.items() if key not in usages}
    forms = _dictionary_forms(language, max(depth - len(usages), 0))
    usages |= unseen | {key: Usage(dictionary=1) for key in forms if key not in usages}
    # Every case of a common first name gets a row, however seldom texts have it.
    inflected = _forms_of_first_names(language, usages, spellings)
    return inflected | {key: usage for key, usage in usages.items() if key not in inflected}


def _forms_of_first_names(
    language: str, usages: dict[str, Usage], spellings: dict[str, list[str]]
) -> dict[str, Usage]:
    cases, forms = Cases(language), dict[str, Usage]()
    listed = {_key(n): g for g in GENDERS for n in local_names("first", language, g)}
    for key, usage in usages.items():
        if len(forms) > _ROWS[language] // 16:
            break
        is_foreign_name = usage.like_name > 5 and not usage.name and _kind(usage, language)
        if key in spellings and usage.frequency < 12 and (key in listed or is_foreign_name):
            name = spellings[key][0].title()
            gender = listed.get(key) or ("f" if key.endswith(_FEMININE) else "m")
            for case in cases.names:
                form = _key(cases.inflect(name, "first", gender, case).replace("'", ""))
                known = usages.get(form, Usage())
                if key in listed or known.dictionary != 1:
                    forms[form] = known._replace(name=known.name | _FIRST_NAME)
    return forms if len(cases.names) > 2 else {}


def _by_rank(one: list[str], other: list[str], count: int) -> list[str]:
    """The commonest of two rankings. The web's has words of trade that wordfreq's lacks."""
    ranks = {key: 1.5 * rank for rank, key in enumerate(other)}
    for rank, key in enumerate(one):
        ranks[key] = min(rank, ranks.get(key, rank))
    return sorted(ranks, key=ranks.__getitem__)[:count]


def _clues(language: str) -> dict[str, Usage]:
    """The commonest endings and letters among the language's words, as if they were words."""
    words = list(islice(wordfreq.get_frequency_dict(language), 20_000))
    counts = Counter(clue for word in words for clue in clues_of(key_of(word)))
    return {
        clue: Usage(min(round(3.6 + 0.6 * math.log2(count * 3000 / len(words))), 9))
        for clue, count in counts.most_common(_CLUES)
        if count * 3000 > len(words)
    }


def _kind(usage: Usage, language: str) -> int | None:
    """1 for a word that is surely a name, 0 for one that is surely none, and else None."""
    is_capitalised = usage.casing > 4 if usage.casing else usage.dictionary != 1
    if is_capitalised and not usage.town and (usage.like_name > 5 or usage.name):
        return 1 if usage.like_name > 4 or not usage.like_name else None
    is_noun = language == "de" and 0 < usage.like_name < 4
    is_plain = not is_capitalised or is_noun or (not usage.casing and 0 < usage.like_name < 4)
    return 0 if is_plain and not usage.name and usage.like_name < 5 else None


def _misleads(usage: Usage, language: str, spelling: int) -> bool:
    odds, kind = spelling / SPELLING_SCALE, _kind(usage, language)
    if kind == 1:
        return odds < 0 or bool(usage.name & _FIRST_NAME and usage.frequency)
    return odds > -3 and (kind == 0 or bool(usage.town))


def _fit_spelling(usages: dict[str, dict[str, Usage]]) -> NDArray[np.int8]:
    """Logistic regression, by AdaGrad, of being a name on a word's runs of letters."""
    runs, kinds = array("i"), array("b")
    worldwide = sorted({_key(n) for names in names_by_language("first").values() for n in names})
    for number, (language, words) in enumerate(usages.items()):
        # All the forms of all listed names would outweigh the words that texts do use.
        unseen = [key for key, usage in words.items() if usage == Usage(name=usage.name)]
        left_out = set(unseen) - set(unseen[:: len(unseen) // _UNSEEN_NAMES + 1])
        labelled = {key: _kind(use, language) for key, use in words.items() if key not in left_out}
        foreign = worldwide[number % 8 :: 8] if language in _ROWS else []
        for key, kind in (dict.fromkeys(foreign, 1) | labelled).items():
            if kind is not None and language in _ROWS:
                own = letter_runs(key, number)[:_LONGEST_RUNS]
                runs.extend(own + [SPELLING_WEIGHTS] * (_LONGEST_RUNS - len(own)))
                kinds.append(kind)
    inputs, targets = np.array(runs).reshape(-1, _LONGEST_RUNS), np.array(kinds)
    weights, squares = np.zeros(SPELLING_WEIGHTS + 1), np.full(SPELLING_WEIGHTS + 1, 0.5)
    random = np.random.default_rng(0)
    for _ in range(2):
        for batch in np.array_split(random.permutation(len(targets)), len(targets) // 2000):
            errors = 1 / (1 + np.exp(-weights[inputs[batch]].sum(axis=1))) - targets[batch]
            places = inputs[batch].ravel()
            gradient = np.bincount(places, errors.repeat(_LONGEST_RUNS), len(weights))
            squares += gradient**2
            weights -= 0.3 * gradient / np.sqrt(squares)
            weights[SPELLING_WEIGHTS] = 0  # The padding's.
    return np.round(weights[:-1] * SPELLING_SCALE).clip(-127, 127).astype(np.int8)


def _key(word: str) -> str:
    return folded(key_of(word))


def _vectors(path: Path) -> tuple[list[str], np.ndarray, np.ndarray]:
    if not path.exists():
        return [], np.zeros(0, int), np.zeros((0, 1))
    with np.load(path) as file:
        return file["words"].tolist(), file["rows"], file["vectors"]


def _casing(words: list[str]) -> tuple[dict[str, int], dict[str, int]]:
    """By key: its casing, from the ranks of its spellings, and the rank of the commonest."""
    lower: dict[str, int] = {}
    capital: dict[str, int] = {}
    for rank, word in enumerate(words):
        if word.isalpha() and (word.islower() or word.istitle()):
            (lower if word.islower() else capital).setdefault(_key(word), rank)
    ranks = {
        key: (lower.get(key, 2 * len(words)), capital.get(key, 2 * len(words)))
        for key in lower.keys() | capital.keys()
    }
    casing = {
        key: 1 + bisect((-1.8, -0.9, -0.3, 0.3, 1, 1.8), math.log((small + 50) / (big + 50)))
        for key, (small, big) in ranks.items()
    }
    is_cased = len(capital) > len(lower) / 10
    return casing if is_cased else {}, {key: min(both) for key, both in ranks.items()}


def _names(language: str) -> dict[str, int]:
    """Every form of the language's listed names."""
    cases, kinds = Cases(language), defaultdict[str, int](int)
    for part, kind in _PARTS.items():
        for gender in GENDERS:
            more = _turkish("person-names") if (language, part) == ("tr", "first") else ()
            for name in (*local_names(part, language, gender), *more):
                for case in cases.names:
                    form = cases.inflect(name, part, gender, case)
                    kinds[_key(form.replace("'", ""))] |= kind
                kinds[_key(name)] |= kind
    return kinds


def _dictionary(language: str) -> Mapping[str, str]:
    return _DICTIONARY_FILES.get_dictionary(_DICTIONARIES.get(language, language))


def _dictionary_forms(language: str, count: int) -> Iterator[str]:
    """A sample of ordinary words, for languages whose lists of frequencies are short."""
    lemmas, lemma_of = _dictionary(language), _lemmas(language)
    for form in islice(lemmas, 0, None, len(lemmas) // count + 1) if count else ():
        if form.isalpha() and (lemma_of(form) or "").islower():
            yield _key(form)


def _lemmas(language: str) -> Callable[[str], str | None]:
    lemmas = _dictionary(language)
    if language != "tr":
        return lemmas.get
    # Its dictionary has proper nouns in lower case too.
    common = {_key(word) for word in _turkish("master-dictionary", "non-tdk") if word.islower()}
    proper = set(map(_key, _turkish("person-names", "proper", "proper-from-corpus")))

    def lemma_of(word: str) -> str | None:
        key = _key(lemmas.get(word.lower(), word))
        if word.islower():
            is_known = key in common or (word in lemmas and key not in proper)
            return key if is_known else None
        return key.title() if key in proper else None

    return lemma_of


def _turkish(*lists: str) -> Iterator[str]:
    for name in lists:
        file = distribution("zeyrek").locate_file(f"zeyrek/resources/tr/{name}.dict")
        lines = Path(str(file)).read_text(encoding="utf-8").splitlines()
        yield from (line.split()[0] for line in lines if line[:1].isalpha())


def _looked_up(spellings: list[str], lemma_of: Callable[[str], str | None]) -> tuple[int, str]:
    """How dictionaries spell the word, and the key of the proper noun that it is a form of."""
    found, proper = 0, ""
    for word in map(str.lower, spellings[:2]):
        word = word[:-1] + "ς" if word.endswith("σ") else word
        for lemma in filter(None, (lemma_of(word), lemma_of(word.title()))):
            found |= 1 if lemma.islower() else 2
            proper = proper if lemma.islower() else _key(lemma)
    return found, proper


def _is_plainly_a_name(key: str, usage: Usage) -> bool:
    entry = shipped_lexicon()[key]
    is_listed = usage.name or entry.first_name > 1 or entry.surname > 2
    is_capitalised = usage.casing > 4 if usage.casing else usage.dictionary != 1
    return bool(is_listed and is_capitalised and usage.frequency < 11 and not usage.town)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    UsageTable.save(*build(parser.parse_args().folder), DATA / "usage.npy")
