"""One lesson in both encoders, and the choice between them for each job and row."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from coquina.models.embedded.encoder import Encoder, Floats, read
from coquina.models.embedded.labeller import EmbeddingLabeller, Reading
from coquina.models.embedded.languages import (
    Language,
    is_plainly_english,
    is_taught_in_another_language,
    language_of,
)
from coquina.models.embedded.protocol import Guess, Progress, ignore_progress


class Readers:
    """The `Labeller` behind `LocalModel`. `load` gives an encoder, multilingual or not."""

    def __init__(
        self,
        load: Callable[[bool], Encoder],
        labels: Mapping[str, str],
        examples: Sequence[tuple[str, str]],
        progress: Progress,
    ) -> None:
        self._load, self._lesson = load, (dict(labels), list(examples))
        encoder = load(is_taught_in_another_language(labels, examples))
        self._first = EmbeddingLabeller(encoder, labels, examples, progress)
        self._multilingual = self._first if encoder.is_multilingual else None

    def label(self, texts: Sequence[str], progress: Progress | None = None) -> list[Guess]:
        if not texts:
            return []
        progress = progress or ignore_progress
        distinct = sorted(set(texts))
        job = self.for_job(distinct, progress)
        reading = job.read(distinct, read(job.main.encoder, distinct, progress), progress)
        progress(len(texts) - len(distinct))
        guesses = dict(zip(distinct, reading.guesses, strict=True))
        return [guesses[text] for text in texts]

    def for_job(
        self, texts: Sequence[str], progress: Progress, decided: Collection[str] = ()
    ) -> "JobReader":
        """Choose by a job's texts. The first that needs the multilingual encoder loads it."""
        if self._first.encoder.is_multilingual:
            return JobReader(self._first, None)
        if (kind := language_of(texts, decided)) is Language.ENGLISH:
            return JobReader(self._first, None)
        if self._multilingual is None:
            encoder = self._load(True)
            self._multilingual = EmbeddingLabeller(encoder, *self._lesson, lambda _: progress(0))
        return JobReader(self._multilingual, self._first if kind is Language.MIXED else None)


class JobReader:
    """`main` gives every text its vector, so that all of a job's vectors can be compared.

    In a mixed job, `english` then guesses for the English texts, as it does that better.
    """

    def __init__(self, main: EmbeddingLabeller, english: EmbeddingLabeller | None) -> None:
        self.main, self._english = main, english

    def read(
        self, distinct: Sequence[str], readings: Iterable[Floats], progress: Progress
    ) -> Reading:
        """Label texts together. `readings` come from the encoder of `main`."""
        reading = self.main.read(distinct, readings, progress)
        if not self._english:
            return reading
        if rows := [row for row, text in enumerate(distinct) if is_plainly_english(text)]:
            texts = [distinct[row] for row in rows]
            again = read(self._english.encoder, texts, lambda _: progress(0))
            better = self._english.read(texts, again, progress)
            reading.scores[rows] = better.scores
            for row, guess in zip(rows, better.guesses, strict=True):
                reading.guesses[row] = guess
        return reading
