"""From texts to guesses: read, choose, and weigh the doubt."""

import re
from collections.abc import Mapping, Sequence, Set

import numpy as np

from coquina.models.embedded.encoder import Encoder, gist, read
from coquina.models.embedded.model import Guess, Progress, ignore_progress
from coquina.models.embedded.scorer import UNRELATED, Doubt, Scorer
from coquina.models.embedded.study import as_words, is_catch_all, is_judgement, study

_ADDRESS = re.compile(r"@|://|^www\.")
_WORD = re.compile(r"(?<![\w'’])[^\W\d_]{2,}(?!\w)")

# Words that any English sentence is full of, less those that neighbouring languages share.
_ENGLISH_WORDS = (
    "the and you your my it this that with from have has had not what why how when where which "
    "can could would should does did are were been be to of for please there they but about "
    "get got our she his its if any some at"
)
# The reverse: frequent in a language written in Latin letters, and rare in English.
_FOREIGN_WORDS = (
    "el la los las una que por para con mi del es está pero cómo qué "  # Spanish
    "le les des une est je pas mon ma et de du pour vous ne sur avec qui ce "  # French
    "der das und ist ich nicht ein eine mein meine mit wie auf zu sie wurde "  # German
    "il di che non mia mio sono della ho un "  # Italian
    "não uma meu minha em da foi "  # Portuguese
    "het een ik niet mijn en voor dat "  # Dutch
    "og jeg ikke det er på att och jag inte "  # Scandinavian
    "nie się jest bir ve saya yang tidak"  # Polish, Turkish, Indonesian
)
_ENGLISH = frozenset(_ENGLISH_WORDS.split())
_FOREIGN = frozenset(_FOREIGN_WORDS.split())


def words_of(text: str) -> list[str]:
    """The text's words in lower case, without addresses, numbers and codes."""
    pieces = (piece for piece in text.lower().split() if not _ADDRESS.search(piece))
    return _WORD.findall(" ".join(pieces))


def is_english(text: str, vocabulary: Mapping[str, int], taught: Set[str]) -> bool:
    """Judge by how many words the encoder knows whole. `taught` words are the task's jargon."""
    words = words_of(text)
    if not words:
        return False
    english = sum(word in _ENGLISH for word in words)
    foreign = sum(word in _FOREIGN for word in words)
    known = sum(
        word.isascii() and word not in _FOREIGN and (word in vocabulary or word in taught)
        for word in words
    )
    if foreign > english:
        return known >= 0.75 * len(words)
    # English grammar excuses more names and typing slips.
    return known + english - foreign >= 0.5 * len(words)


# A strength of 1 gives this confidence.
_SURE = 0.5
_UNREADABLE_DISCOUNT = 0.25


class EmbeddingLabeller:
    """The `Labeller` behind `LocalModel`. Nothing in it changes once it is built."""

    def __init__(
        self,
        encoder: Encoder,
        labels: Mapping[str, str],
        examples: Sequence[tuple[str, str]],
        progress: Progress,
    ) -> None:
        self._encoder = encoder
        # Labels, examples and texts are all sorted, so that their order decides nothing.
        self._names = sorted(labels)
        self._catch_all = next(filter(is_catch_all, self._names), None)
        taught = [*map(as_words, labels), *labels.values(), *(text for text, _ in examples)]
        self._taught_words = frozenset(word for text in taught for word in words_of(text))

        lesson, self._focus = study(encoder, labels, examples, progress)
        self._scorer = Scorer(lesson, progress)
        self._doubt = Doubt(lesson, np.array([is_judgement(n) for n in self._names]), progress)

    def label(self, texts: Sequence[str], progress: Progress | None = None) -> list[Guess]:
        if not texts:
            return []
        progress = progress or ignore_progress
        distinct = sorted(set(texts))
        readings = read(self._encoder, distinct, progress)
        if self._focus:
            rows, clarity = self._focus.on(distinct, readings)
        else:
            rows, clarity = np.array([gist(parts) for parts in readings]), np.ones(len(distinct))
        progress(len(texts) - len(distinct))

        choices = self._scorer.choose_together(rows, progress)
        strengths = clarity * self._doubt.strength(rows, choices)
        guesses = {
            text: self._guess(text, self._names[label], strength, closeness)
            for text, label, strength, closeness in zip(
                distinct, choices.labels, strengths, choices.closeness, strict=True
            )
        }
        return [guesses[text] for text in texts]

    def _guess(self, text: str, label: str, strength: float, closeness: float) -> Guess:
        confidence = strength / (strength + 1)
        if not is_english(text, self._encoder.vocabulary, self._taught_words):
            confidence *= _UNREADABLE_DISCOUNT
        if closeness < UNRELATED and self._catch_all is not None:
            label = self._catch_all
        confidence = round(float(confidence), 4)
        return Guess(label, confidence, confidence >= _SURE)
