"""Tells the rows in which masking may have hidden the very words that decide the answer."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from coquina.errors import Failure, FailureKind, counted
from coquina.loop.items import Answer, Deliver, Link, Question, json_data
from coquina.outcome import Outcome
from coquina_privacy.json_values import fields
from coquina_privacy.spans import INDIVISIBLE_KINDS, LITERAL

# The words themselves may be real names, and a note or a failure may well be logged.
_ADVICE = "If the hidden words are not personal, list them in `keep`."
NOTHING_LEFT = Failure(FailureKind.MASKING, f"Masking left nothing to classify. {_ADVICE}")
_TOO_LITTLE = f"Masking left too little to judge by. {_ADVICE}"
_MADE_ALIKE = f"Masking made different rows look alike, and left little to judge by. {_ADVICE}"

_FEW_WORDS = 4
_WORDS_IN_A_SENTENCE = 2
_MANY_ROWS = 3
_MOST_WORDINGS = 50_000
_MOST_NAMED = 30
_LONGEST_NAMED = 60

# Thai, Japanese and Chinese have no spaces, so a word is taken to have its usual length.
_THAI, _CJK = "\u0e00-\u0e7f", "\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"(?:[^\W\d_{_THAI}{_CJK}]|[\u0300-\u036f\u0900-\u0dff])"
_WORD = re.compile(rf"[{_THAI}]{{1,5}}|[{_CJK}]{{1,2}}|{_LETTER}++(?:['’]{_LETTER}++)*+")
_PIECE = re.compile(
    rf"(?P<placeholder>\[(?P<kind>[A-Z][A-Z0-9_]{{0,45}})_[0-9]{{1,9}}\])(?:['’]{_LETTER}++)?"
    rf"|(?P<word>{_WORD.pattern})|(?P<end>[.!?](?!\w)|[\n。！？]|(?<=\])[,:;])"
)


class Remnant(NamedTuple):
    """The few words that masking left of a text, and the hidden values that could be words too."""

    left: tuple[str, ...]
    hidden: tuple[str, ...]

    @property
    def is_too_little(self) -> bool:
        """Whether the text was short, and at least half of its words are hidden."""
        hidden = sum(len(_WORD.findall(value)) for value in self.hidden)
        return len(self.left) <= min(hidden, _FEW_WORDS)


def remnant_of(question: Question) -> Remnant | None:
    """Return None if no word was hidden, or if enough is left: many words, or a whole sentence."""
    text: str = question.masked
    if "[" not in text or not question.session.values():
        return None
    if question.is_json:
        text = "\n".join(str(value) for _, _, value in fields(json_data(text))) or text
    left, hidden = list[str](), list[str]()
    most, sentence_start, is_touched = max(_FEW_WORDS, text.count("[")), 0, False
    private = question.session.declared()
    for piece in _PIECE.finditer(text + "\n"):
        if piece["word"]:
            left.append(piece["word"].casefold())
            if len(left) > most:
                return None
        elif piece["end"]:
            if not is_touched and len(left) - sentence_start >= _WORDS_IN_A_SENTENCE:
                return None
            sentence_start, is_touched = len(left), False
        elif piece["kind"] not in INDIVISIBLE_KINDS and piece["kind"] != LITERAL:
            value = question.session.restore(piece["placeholder"])
            # A number or a street address decides nothing, and no `keep` frees a private value.
            if not (any(map(str.isdigit, value)) or value in private):
                hidden.append(value)
                is_touched = True
    if not hidden or len(left) > max(_FEW_WORDS, len(hidden)):
        return None
    return Remnant(tuple(left), tuple(dict.fromkeys(hidden)))


class Overmasking:
    """Watches the rows of one job. It goes by their texts, so it matters not who answers them."""

    def __init__(self) -> None:
        self._remnants: dict[Question, Remnant] = {}
        # For each wording that is left, hashes of the first few things that were hidden in it.
        self._hidden_in: dict[tuple[str, ...], set[int]] = {}

    def meet(self, questions: Iterable[Question]) -> None:
        for question in questions:
            if remnant := remnant_of(question):
                self._remnants[question] = remnant
                seen = self._hidden_in.setdefault(remnant.left, set())
                if len(seen) < _MANY_ROWS:
                    seen.add(hash(tuple(map(str.casefold, remnant.hidden))))
                if len(self._hidden_in) > _MOST_WORDINGS:
                    del self._hidden_in[next(iter(self._hidden_in))]

    def is_open(self, question: Question) -> bool:
        """Say whether rows that are still to come could send this one to review."""
        remnant = self._remnants.get(question)
        return remnant is not None and not self._doubt(remnant)

    def judged(self, question: Question, outcome: Outcome[Any]) -> Outcome[Any]:
        remnant = self._remnants.pop(question, None)
        if remnant is None or outcome.source == "human" or not (doubt := self._doubt(remnant)):
            return outcome
        reason = "" if outcome.failure else f"{doubt} {outcome.review_reason}".strip()
        return replace(
            outcome, needs_review=True, review_reason=reason, hidden_words=remnant.hidden
        )

    def _doubt(self, remnant: Remnant) -> str:
        if remnant.is_too_little:
            return _TOO_LITTLE
        return _MADE_ALIKE if len(self._hidden_in.get(remnant.left, ())) >= _MANY_ROWS else ""


class RejectFullyMasked(Link):
    """Gives no label to the items that masking has left with nothing to classify."""

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        bare = {
            question: Answer(failure=NOTHING_LEFT)
            for question in questions
            if question.session.only_placeholders(question.masked)
        }
        await deliver(list(bare.items()))
        await self.inner.answer([q for q in questions if q not in bare], deliver)


class WordsToKeep:
    """Adds up the `hidden_words` of outcomes, for each client."""

    def __init__(self) -> None:
        self._rows = Counter[str | None]()
        self._words = defaultdict[str | None, Counter[str]](Counter)

    def add(self, client: str | None, words: Sequence[str]) -> None:
        self._rows[client] += 1
        self._words[client].update(" ".join(word.split())[:_LONGEST_NAMED] for word in words)

    def notices(self) -> list[str]:
        """Name the words, the commonest first. They may be real names: show them, and log none."""
        notices = []
        for client, words in self._words.items():
            named = ", ".join(f'"{word}"' for word, _ in words.most_common(_MOST_NAMED))
            more = f" and {len(words) - _MOST_NAMED:,} more" if len(words) > _MOST_NAMED else ""
            rows = counted(self._rows[client], "row") + (f" of client {client}" if client else "")
            notices.append(
                f"Masking left too little to judge by in {rows}. Of the words that it hid, list "
                f"those that are not personal in `keep`: {named}{more}."
            )
        return notices
