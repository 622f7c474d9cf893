"""The error for bad input, and text that is safe to show."""

import re

# C0 and C1 controls, line separators, marks that reorder text, and undecodable file name bytes.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, line breaks included, so that a terminal cannot obey them.

    Use it on any name or cell that is shown. It cannot be undone, so do not store the result.
    """
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


class TableError(ValueError):
    """A file cannot be read or written. The message names the cause and the fix, never a cell.

    It is a `ValueError`. It may name the file, its sheets and its columns.
    """

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))
