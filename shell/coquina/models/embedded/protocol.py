"""What the embedded model's parts take and give. It imports none of their heavy libraries."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

Progress = Callable[[int], None]


class Guess(NamedTuple):
    """The best label for a text. `confidence` ranks rows, and is not a probability.

    `reason` says why a guess is not sure. `support` is how plainly the text speaks of the label,
    from 0 to 1. It is stricter than `confidence`, which only asks whether it is the best one.
    """

    label: str
    confidence: float
    sure: bool
    reason: str = ""
    support: float = 0.0


# The confidence from which a guess is sure, which a strength of 1 gives.
SURE = 0.5
LIKE_NONE = "the text is like none of the labels"


def between(label: str, rival: str) -> str:
    """The reason for doubting `label`, if `rival` came next. A lone label is its own rival."""
    return LIKE_NONE if label == rival else f"'{label}' and '{rival}' were close"


class Labeller(Protocol):
    """What `LocalModel.learn` returns. It keeps nothing between calls."""

    def label(self, texts: Sequence[str], progress: Progress | None = None) -> list[Guess]:
        """Give one guess per text, in order. Blocks.

        The texts inform one another, so pass a job whole: a guess depends on which texts
        come with it, though not on their order or repeats. `progress` gets the number of
        texts newly done (perhaps 0), on the calling thread, and may raise to cancel.
        Raises LocalModelUnavailable if the texts need the multilingual encoder, and that
        cannot be downloaded or loaded.
        """
        ...


def ignore_progress(done: int) -> None:
    """Stand in for a `progress` that the caller left out."""
