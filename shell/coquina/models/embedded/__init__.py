"""`local`, the classifier that runs in this process. Its libraries load on first use."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from coquina.models.embedded.files import LocalModelUnavailable, files_in
from coquina.models.embedded.protocol import Guess, Labeller, Progress, ignore_progress
from coquina.models.protocol import ModelInfo

if TYPE_CHECKING:
    from coquina.models.embedded.encoder import Encoder

__all__ = ["Guess", "Labeller", "LocalModel", "LocalModelUnavailable"]

_LESSONS_KEPT = 32
_MOST_EXAMPLES_KEPT = 1000

# Raise it when the labels or the vectors change, since saved ones then no longer apply.
_REVISION = "0.1.0"


class LocalModel:
    """A small sentence encoder that sorts texts into labels, in this process.

    It has one encoder for English, and a larger one for other languages. Without a folder, each
    is downloaded from Hugging Face when it is first needed.
    """

    name = "local"
    unsupported = ("temperature", "max_output_tokens")

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = None if folder is None else Path(folder).expanduser().resolve()
        self._files = None if self.folder is None else files_in(self.folder)
        self._learned: dict[object, Labeller] = {}

    def __repr__(self) -> str:
        return "LocalModel()" if self.folder is None else f"LocalModel({str(self.folder)!r})"

    @property
    def endpoint(self) -> str:
        """What tells this model's saved answers from another's."""
        return f"{self.folder or ''} {_REVISION}"

    @property
    def info(self) -> ModelInfo:
        """What the shell asks about this model."""
        return ModelInfo(endpoint=self.endpoint, unsupported=self.unsupported)

    def learn(
        self,
        labels: Mapping[str, str],
        examples: Sequence[tuple[str, str]] = (),
        progress: Progress | None = None,
    ) -> Labeller:
        """Learn labels from their names, descriptions ("" for none) and (text, label) examples.

        Blocks. `progress` gets the number of examples newly read, and may raise to cancel.
        Raises LocalModelUnavailable if the model cannot be downloaded or loaded.
        """
        if not labels:
            raise ValueError("There are no labels to learn. Pass at least one.")
        for number, (_, label) in enumerate(examples, start=1):
            if label not in labels:
                raise ValueError(
                    f"Example {number} has a label that is not among the labels. "
                    "Add the label, or correct the example."
                )

        from coquina.models.embedded.readers import Readers

        # Learning takes far longer than labelling one text, as a router does at each request.
        lesson = tuple(labels.items()), tuple(examples)
        learned = self._learned.get(lesson)
        if learned is None:
            learned = Readers(self._load, labels, examples, progress or ignore_progress)
            if len(examples) <= _MOST_EXAMPLES_KEPT:
                self._learned = dict([*self._learned.items(), (lesson, learned)][-_LESSONS_KEPT:])
        return learned

    def _load(self, multilingual: bool) -> "Encoder":
        return self.encoder(multilingual=multilingual)

    def __reduce__(self) -> tuple[type["LocalModel"], tuple[Path | None]]:
        return LocalModel, (self.folder,)

    def encoder(self, *, multilingual: bool = False) -> "Encoder":
        """Load a sentence encoder, once per process. Raises LocalModelUnavailable."""
        from coquina.models.embedded.encoder import shared_encoder, shared_multilingual_encoder

        # A folder's own model may read every language already.
        if multilingual and not (self._files and shared_encoder(self._files).is_multilingual):
            return shared_multilingual_encoder(self.folder)
        return shared_encoder(self._files)
