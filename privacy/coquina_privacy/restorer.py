"""Restore text that arrives in pieces."""

from typing import NoReturn

from coquina_privacy.placeholders import mentions, unfinished_start
from coquina_privacy.pseudonyms import Pseudonyms


class Restorer:
    """Restores one stream; get it from `Session.restorer`.

    However the text is cut, the pieces returned add up to what `Session.restore` gives.
    """

    __slots__ = ("_before", "_held", "_pseudonyms", "_strict")

    def __init__(self, pseudonyms: Pseudonyms | None, *, strict: bool) -> None:
        self._pseudonyms = pseudonyms
        self._strict = strict
        self._before = " "  # The last character released: it shows whether a word starts next.
        self._held = ""

    def feed(self, chunk: str) -> str:
        """Return the restored text so far, less an ending that may become a placeholder."""
        if self._pseudonyms is None:
            return chunk
        text = self._before + self._held + chunk
        issued = self._pseudonyms.issued_names()
        watched = self._pseudonyms.watched_names() if self._strict else ()
        end = unfinished_start(text, 1, issued, watched) if issued or watched else len(text)
        return self._release(self._pseudonyms, text, end)

    def finish(self) -> str:
        """Return what was held back. Call it when the stream ends."""
        if self._pseudonyms is None:
            return ""
        text = self._before + self._held
        restored = self._release(self._pseudonyms, text, len(text))
        self._before = " "
        return restored

    def _release(self, pseudonyms: Pseudonyms, text: str, end: int) -> str:
        pieces: list[str] = []
        position = 1
        for mention in mentions(text, position):
            if mention.start >= end:
                break
            value = pseudonyms.resolve(mention, strict=self._strict)
            if value is not None:
                pieces += (text[position : mention.start], value)
                position = mention.end
            end = max(end, mention.end)
        self._before, self._held = text[end - 1], text[end:]
        return "".join(pieces) + text[position:end]

    def __reduce__(self) -> NoReturn:
        raise TypeError("A Restorer holds real values, so it cannot be pickled or copied.")
