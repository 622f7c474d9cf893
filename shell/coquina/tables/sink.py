"""What the writer of each format provides."""

from abc import ABC, abstractmethod


class Sink(ABC):
    @abstractmethod
    def write(self, row: list[str]) -> None:
        """Take a data row that is as wide as the header."""

    def finish(self) -> None:  # noqa: B027 - optional
        """Complete the file. Not called after a failure."""

    def close(self) -> None:  # noqa: B027 - optional
        """Free what is held. Always called."""
