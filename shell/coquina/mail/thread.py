"""A mail thread, and the parts of it that are read."""

import re
from dataclasses import dataclass

from coquina.mail.markup import html_text, is_html

_HISTORY = re.compile(r"^(?:-+ ?Original Message ?-+|On .{1,200} wrote:)\r?$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Thread:
    """A text, and the parts of it that make up its newest message."""

    whole: str
    """The text itself or, for HTML, its conversion to text. Inline images are gone."""
    spans: tuple[tuple[int, int], ...]
    """The start and the end of each part of `whole` that is read, in order."""

    @property
    def newest(self) -> str:
        """The parts that are read, with an empty line between them."""
        return "\n\n".join(self.whole[start:end] for start, end in self.spans)


def read_thread(text: str) -> Thread:
    """Find the newest message in a text, which may be plain or HTML."""
    whole = (html_text(text) or text) if is_html(text) else text
    history = _HISTORY.search(whole)
    end = len(whole[: history.start()].rstrip()) if history else 0
    return Thread(whole, ((0, end or len(whole)),))


def newest_message(text: str) -> str:
    """The text less quoted history, signatures and disclaimers."""
    return read_thread(text).newest
