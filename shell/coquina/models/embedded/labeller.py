"""From labels and examples to a lesson, and from texts to guesses with their doubt."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np
from more_itertools import map_reduce

from coquina.models.embedded.doubt import (
    UNRELATED,
    Doubt,
    held_out_misses,
    relatedness,
    runners_up,
)
from coquina.models.embedded.encoder import Encoder, Floats, gist, passages, read, softmax, unit
from coquina.models.embedded.languages import has_words, is_foreign
from coquina.models.embedded.protocol import LIKE_NONE, SURE, Guess, Progress, between
from coquina.models.embedded.scorer import Centres, Lesson, Scorer
from coquina.models.embedded.tuning import Signs, tuning_for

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

_UNREADABLE_DISCOUNT = 0.25
UNREADABLE = "it knows too few of the text's words"
FOREIGN = "the text is in another language, and the job was read as English"
# The encoder puts what it cannot read, or what says nothing, near to these.
_NONSENSE = ("", "bla bla", "qwrt zxcv hjkl", "ngaka tuwe olimba serro")
_STEM = 4

_COURTESIES = (
    "Hello, dear support team,",
    "I hope you are well.",
    "I have been a customer for years.",
    "Sorry to bother you with this message.",
    "I have a question.",
    "Thank you for your help.",
    "I look forward to your reply.",
    "Kind regards, and best wishes",
)
_COURTESY_FROM = 0.25
_COURTESY_PENALTY = 0.7
_BOILERPLATE_TEXTS = 3
_BOILERPLATE_PENALTY = 0.3
_EDGE_BONUS = 0.06

_BLENDED_PASSAGES = 4
_TEMPERATURE = 0.03
_REST_WEIGHT = 2.0
_CLEAR_LEAD = 0.2

_WORD_BOUNDARY = re.compile(
    r"[\W_]+(?<!')|(?<=[a-z])(?=[A-Z][a-z]|[A-Z]{2})|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})"
)
_CATCH_ALL = re.compile(
    r"(all |any )?others?( (issue|question|topic|request|problem)s?)?|misc(ellaneous)?"
    r"|general( (question|[ei]nquiry|[ei]nquiries)s?)?|none( of (the above|these))?|n a"
    r"|unknown|unrelated|irrelevant|uncategori[sz]ed|unclassified|fallback"
    r"|(any|every|some)thing else|off topic|out of scope"
    r"|sonstige[sr]?|andere[s]?|allgemein(es)?|autres?|divers|otr[oa]s?|outr[oa]s?|altr[oi]|varie"
    r"|overige?|anders|övrigt|annat|andet|annet|muut?|inne|pozostałe|ostatní|jiné|egyéb|altele"
    r"|ostalo|diğer|άλλο|другое|прочее|інше"
)
_JUDGEMENT = re.compile(
    r"((very|not|non|no|is|likely) )*(positive|negative|neutral|mixed|pos|neg|good|bad"
    r"|(un)?happy|angry|sad|(dis|un)?satisfied|spam|ham|legit(imate)?|toxic|abus(e|ive)|offensive"
    r"|hate(ful)?|rude|polite|(un)?safe|clean|sarcastic|ironic|fake|true|false|yes|no"
    r"|urgent|critical|high|medium|low|normal|routine|[1-5] stars?"
    r"|(po[sz]iti|negati)(v[oa]?|f|ef)|négatif|neutr(e|o|aal|alny)|(pozy|nega)tywny|urgente"
    r"|dringend|pilne|hoch|mittel|niedrig|haute|moyenne|basse|alta|baja|baixa|bassa|hoog|laag)"
    r"( (sentiment|review|feedback|tone|speech|language|priority|urgency|message|email))?"
)

_FEWEST_LONG_SHARE = 0.1


def _words_of(text: str) -> list[str]:
    """The text's words in lower case, without addresses, numbers and codes."""
    pieces = (piece for piece in text.lower().split() if not _ADDRESS.search(piece))
    return _WORD.findall(" ".join(pieces))


def _stems_of(text: str) -> set[str]:
    return {word[:_STEM] for word in _words_of(text) if len(word) > 2 and word not in _ENGLISH}


def is_english(text: str, vocabulary: Mapping[str, int], taught: Set[str]) -> bool:
    """Judge by how many words the encoder knows whole. `taught` words are the task's jargon."""
    words = _words_of(text)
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


class Reading(NamedTuple):
    """For each text: its vector, its score for each label in sorted order, and the guess."""

    vectors: Floats
    scores: Floats
    guesses: list[Guess]
    signs: Signs[Floats]


class EmbeddingLabeller:
    """A lesson in one encoder. Nothing in it changes once it is built."""

    def __init__(
        self,
        encoder: Encoder,
        labels: Mapping[str, str],
        examples: Sequence[tuple[str, str]],
        progress: Progress,
    ) -> None:
        self.encoder = encoder
        # Labels, examples and texts are all sorted, so that their order decides nothing.
        self.names = sorted(labels)
        self._catch_all = next(filter(is_catch_all, self.names), None)
        taught = [*map(as_words, labels), *labels.values(), *(text for text, _ in examples)]
        self._taught_words = frozenset(word for text in taught for word in _words_of(text))

        lesson, self._focus = _study(encoder, labels, examples, progress)
        self.lesson = lesson
        self._scorer = Scorer(lesson, progress)
        judgements = np.array([is_judgement(name) for name in self.names])
        nonsense = np.array([encoder.encode(text) for text in _NONSENSE])
        self._doubt = Doubt(lesson, judgements, nonsense, progress)
        self._described = np.array([bool(labels[name].strip()) for name in self.names])
        self._name_lengths = np.array([len(_stems_of(as_words(name))) for name in self.names])
        wordings = [*((f"{as_words(name)} {labels[name]}", name) for name in labels), *examples]
        numbers = {name: number for number, name in enumerate(self.names)}
        uses = {(stem, numbers[name]) for text, name in wordings for stem in _stems_of(text)}
        self._labels_of_stem = map_reduce(uses, lambda use: use[0], lambda use: use[1])

    def read(
        self, distinct: Sequence[str], readings: Iterable[Floats], progress: Progress
    ) -> Reading:
        """Label texts together. `readings` are the vectors of their passages."""
        if self._focus:
            rows, clarity = self._focus.on(distinct, readings)
        else:
            rows, clarity = np.array([gist(parts) for parts in readings]), np.ones(len(distinct))

        choices = self._scorer.choose_together(rows, progress)
        support = self._doubt.support.strength(rows, choices)
        shared = self._shared_words(distinct)
        signs = self._doubt.signs(rows, choices, shared)
        own = shared[np.arange(len(rows)), choices.labels]
        half_named = (own > 0) & (own < self._name_lengths[choices.labels])
        lengths = [len(text.split()) for text in distinct]
        needed = self._doubt.chance_needed(
            rows, signs, choices, lengths, self._described, half_named
        )
        strengths = self._doubt.strength(rows, signs, choices, support, needed)
        is_stray = (relatedness(signs, choices) < 1) | (signs.emptiness > 0)
        rivals, guesses = runners_up(choices.scores, choices.labels), []
        for row, text in enumerate(distinct):
            label, rival = self.names[choices.labels[row]], self.names[rivals[row]]
            is_readable, closeness = self._can_read(text), choices.closeness[row]
            reason = between(label, rival) if is_readable else UNREADABLE
            if is_stray[row]:
                reason = LIKE_NONE
            if not is_readable and is_foreign(text):
                reason = FOREIGN
            if closeness < UNRELATED and self._catch_all is not None:
                label = self._catch_all
            confidence, plainness = (
                strength / (strength + 1) * (1 if is_readable else _UNREADABLE_DISCOUNT)
                for strength in (clarity[row] * strengths[row], clarity[row] * support[row])
            )
            guesses.append(guess_of(label, confidence, reason, plainness))
        return Reading(rows, choices.scores, guesses, signs)

    def _shared_words(self, texts: Sequence[str]) -> Floats:
        counts = np.zeros((len(texts), len(self.names)))
        for row, text in enumerate(texts):
            for stem in _stems_of(text) & self._labels_of_stem.keys():
                counts[row, self._labels_of_stem[stem]] += 1
        return counts

    def _can_read(self, text: str) -> bool:
        if self.encoder.is_multilingual:
            return has_words(text)
        known = self.encoder.vocabulary
        return is_english(text, known, self._taught_words) and not is_foreign(text)


def guess_of(label: str, confidence: float, reason: str, support: float = 0.0) -> Guess:
    confidence = round(float(confidence), 4)
    is_sure = confidence >= SURE
    return Guess(label, confidence, is_sure, "" if is_sure else reason, round(float(support), 4))


class _Focus:
    """Blends each text's passages, favouring the few that speak to one of the topics."""

    def __init__(self, encoder: Encoder, topics: Floats) -> None:
        self._topics = topics
        self._courtesies = np.array([encoder.encode(phrase) for phrase in _COURTESIES])

    def on(self, texts: Sequence[str], readings: Iterable[Floats]) -> tuple[Floats, Floats]:
        """One vector per text, and from 0 to 1, how clearly its point stood out."""
        boilerplate = _boilerplate(texts)
        rows = np.empty((len(texts), self._topics.shape[1]))
        clarity = np.ones(len(texts))
        for index, (text, vectors) in enumerate(zip(texts, readings, strict=True)):
            if len(vectors) == 1:
                rows[index] = vectors[0]
            else:
                shares = np.array([boilerplate.get(part, 0.0) for part in passages(text)])
                rows[index], clarity[index] = self._point(vectors, shares)
        return rows, clarity

    def _point(self, vectors: Floats, boilerplate: Floats) -> tuple[Floats, float]:
        likeness = vectors @ self._topics.T
        courtesy = np.maximum((vectors @ self._courtesies.T).max(axis=1) - _COURTESY_FROM, 0)
        relevance = likeness.max(axis=1)
        relevance -= _COURTESY_PENALTY * courtesy + _BOILERPLATE_PENALTY * boilerplate
        # People state their business first or last, give or take a greeting or a signature.
        relevance[[0, 1, -2, -1]] += _EDGE_BONUS

        best = np.argsort(-relevance, kind="stable")[:_BLENDED_PASSAGES]
        point = unit(softmax(relevance[best] / _TEMPERATURE) @ vectors[best])
        # The rest fills the point out in a text of a few passages, and fades in a longer one.
        context = _REST_WEIGHT * vectors.mean(axis=0) / len(vectors)

        # Among many passages, one will resemble some topic by chance.
        topic = likeness.argmax(axis=1)
        rival = relevance[topic != topic[best[0]]].max(initial=0)
        clarity = np.clip((relevance[best[0]] - rival) / _CLEAR_LEAD, 0.1, 1) ** 2
        return unit(point + context), float(clarity)


def _boilerplate(texts: Sequence[str]) -> dict[str, float]:
    """Passages that recur, such as disclaimers, with the share of long texts that hold each."""
    counts: Counter[str] = Counter()
    long_texts = 0
    for parts in map(passages, texts):
        if len(parts) > 1:
            counts.update(parts)
            long_texts += 1
    return {part: n / long_texts for part, n in counts.items() if n >= _BOILERPLATE_TEXTS}


def as_words(name: str) -> str:
    """Turn `card_arrival`, `CardArrival` or `CARD-ARRIVAL` into `card arrival`."""
    return " ".join(_WORD_BOUNDARY.sub(" ", name).lower().split()) or name


def is_catch_all(name: str) -> bool:
    """Whether the name means "none of the rest", and so says nothing about its texts."""
    return _CATCH_ALL.fullmatch(as_words(name)) is not None


def is_judgement(name: str) -> bool:
    """Whether the name is a verdict on a text, such as its tone, rather than its topic."""
    return _JUDGEMENT.fullmatch(as_words(name)) is not None


def _phrasings(name: str, description: str) -> list[str]:
    """Texts whose average meaning stands for the label."""
    words = as_words(name)
    # The encoder was trained on sentences, and places a bare word less well.
    named = [words, f"I have a question about {words}."]
    if not description.strip():
        return named
    return [*named, description, f"{words}: {description}"]


def _study(
    encoder: Encoder,
    labels: Mapping[str, str],
    examples: Sequence[tuple[str, str]],
    progress: Progress,
) -> tuple[Lesson, _Focus | None]:
    """The lesson, its labels in sorted order, and how to read long texts: None for as a whole."""
    names = sorted(labels)
    anchors = np.array([anchor(encoder, name, labels[name], progress) for name in names])

    index = {name: position for position, name in enumerate(names)}
    distinct = sorted({(index[label], text) for text, label in examples})
    texts = [text for _, text in distinct]
    readings = list(read(encoder, texts, progress))
    progress(len(examples) - len(distinct))

    whole = Lesson(
        anchors=anchors,
        catch_all=np.array([is_catch_all(name) for name in names]),
        examples=np.reshape([gist(parts) for parts in readings], (len(texts), encoder.width)),
        example_labels=np.array([label for label, _ in distinct], np.intp),
        tuning=tuning_for(encoder),
    )
    # A long example cannot say what to look for until its own point has been found.
    short = np.array([len(parts) == 1 for parts in readings], np.bool_)
    points, _ = _Focus(encoder, Centres(whole.only(short)).taught).on(texts, readings)
    focused = whole._replace(examples=points)

    # Some labels, such as spam, describe all of a text. Long examples show whether these do.
    if (~short).sum() > _FEWEST_LONG_SHARE * len(short):
        _, whole_misses = held_out_misses(whole, progress)
        _, focused_misses = held_out_misses(focused, progress)
        if len(whole_misses) < len(focused_misses):
            return whole, None
    return focused, _Focus(encoder, Centres(focused).taught)


def anchor(encoder: Encoder, name: str, description: str, progress: Progress) -> Floats:
    wordings = read(encoder, _phrasings(name, description), lambda _: progress(0))
    return unit(np.sum([gist(parts) for parts in wordings], axis=0))
