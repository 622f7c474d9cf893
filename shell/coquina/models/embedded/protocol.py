"""What the embedded model's parts take and give. It imports none of their heavy libraries."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

Progress = Callable[[int], None]


class Guess(NamedTuple):
    """The best label for a text. `confidence` ranks rows, and is not a probability."""

    label: str
    confidence: float
    sure: bool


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
