"""Ordinary words of a language, drawn about as often as they are used."""

from collections import Counter
from itertools import accumulate, islice
from random import Random

import wordfreq

from coquina_privacy.tagger.lexicon import UNLISTED, Entry, shipped_lexicon
from coquina_privacy.tagger.tokens import key_of

_ALWAYS_ORDINARY = 400
_DEPTH = {"en": 40_000, "de": 180_000}
_GREEK_FINAL_SIGMA = "ς"


class OrdinaryWords:
    """The words of wordfreq's list, less those that look like names."""

    def __init__(self, language: str, random: Random) -> None:
        self._random = random
        self._is_german = language == "de"
        self._is_english = language == "en"
        shares = wordfreq.get_frequency_dict(language)
        lexicon = shipped_lexicon()
        entries = {
            word: lexicon[key_of(word)]
            for word in islice(shares, _DEPTH.get(language, 90_000))
            if word[0].isalpha() and "." not in word and "'" not in word
        }
        name_clusters = _name_clusters(list(entries.values())) if self._is_german else set()
        words = [
            word
            for rank, (word, entry) in enumerate(entries.items())
            if entry.german_cluster not in name_clusters
            and _is_ordinary(word, entry, language, rank)
        ]
        self._weights = list(accumulate(shares[word] ** 0.8 for word in words))
        self._words = [self._spelled(word, entries[word]) for word in words]
        self._nouns = [word for word in self._words[100:] if len(word) > 3]
        if self._is_german:
            self._nouns = [word for word in self._nouns if word[0].isupper()]

    def run(self, count: int) -> str:
        words = self._random.choices(self._words, cum_weights=self._weights, k=count)
        if self._random.random() < 0.3:
            words[self._random.randrange(count)] = self.content_word()
        return " ".join(words)

    def content_word(self) -> str:
        word = self._nouns[int(len(self._nouns) * self._random.random() ** 3)]
        if self._is_german and self._random.random() < 0.2:
            return word + self._random.choice(self._nouns[:3000]).lower()
        if not self._is_english and self._random.random() < 0.15:
            # Stands for the many inflected forms that no list holds.
            return word + self._random.choice(self._nouns)[-2:]
        return word

    def _spelled(self, word: str, entry: Entry) -> str:
        if self._is_german and (entry.german_casing >= 6 or not entry.german_casing):
            return word.capitalize()
        return word[:-1] + _GREEK_FINAL_SIGMA if word.endswith("σ") else word


def _is_ordinary(word: str, entry: Entry, language: str, rank: int) -> bool:
    if language == "en":
        return 0 < entry.english_casing <= 4
    if entry == UNLISTED:
        # German capitals make its short rare words look just like surnames.
        is_long_enough = language != "de" or len(word) > 10
        return is_long_enough and word not in wordfreq.get_frequency_dict("en")
    if rank < _ALWAYS_ORDINARY and entry.first_name < 3:
        return True
    if language == "de" and entry.german_cluster and not entry.first_name and entry.surname < 3:
        return entry.foreign - entry.english >= 3
    if entry.is_listed_name or (language in ("es", "el") and entry.other_casing > 6):
        return False
    # A name is about as common in English as anywhere else.
    return entry.foreign - entry.english >= 3 or 0 < entry.english_casing <= 4


def _name_clusters(entries: list[Entry]) -> set[int]:
    sizes = Counter(entry.german_cluster for entry in entries)
    names = Counter(entry.german_cluster for entry in entries if entry.is_listed_name)
    return {cluster for cluster, size in sizes.items() if cluster and names[cluster] > size / 4}
