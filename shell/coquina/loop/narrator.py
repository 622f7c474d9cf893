"""Turns the pieces of a streamed reply into events that hold real values."""

from coquina.events import Emit, TextDelta, ThinkingDelta
from coquina.models import Text, Thinking
from coquina_privacy import PlaceholderError, Session

_OPENS, _CLOSES = "<think>", "</think>"


class Narrator:
    """The `Stream` of one run. Unless `is_live`, the text waits until it has been checked."""

    def __init__(self, session: Session, emit: Emit, *, is_live: bool) -> None:
        self._session, self._emit, self._is_live = session, emit, is_live
        self._gap = ""
        self.begin()

    def begin(self) -> None:
        """Start on a new reply."""
        self._text, self._thinking = self._session.restorer(strict=True), self._session.restorer()
        self._shown: list[str] = []
        self._space = ""
        self._is_spoilt = False
        # Local models open their text with their thinking. This is what may yet prove to be a tag.
        self._undecided: str | None = ""
        self._is_in_thought = False

    @property
    def has_shown_text(self) -> bool:
        return bool(self._shown)

    def send(self, part: Text | Thinking) -> None:
        if isinstance(part, Thinking):
            self._think(self._thinking.feed(part.text))
        elif text := self._without_thought(part.text):
            self._think(self._thinking.finish())
            if self._is_live and not self._is_spoilt:
                try:
                    self._show(self._text.feed(text))
                except PlaceholderError:
                    self._is_spoilt = True

    def pause(self) -> None:
        """End a reply that calls tools. What it said stands as a paragraph of its own."""
        self._think(self._thinking.finish())
        try:
            self._show("" if self._is_spoilt else self._text.finish())
        except PlaceholderError:
            self._is_spoilt = True
        self._gap = "\n\n" if self._shown else self._gap

    def finish(self, answer: str) -> None:
        """Show whatever of the accepted answer has not been shown."""
        shown = "".join(self._shown)
        if not answer.startswith(shown):
            self.pause()
        elif rest := answer[len(shown) :]:
            self._think(self._thinking.finish())
            self._emit(TextDelta(self._gap + rest))

    def _without_thought(self, piece: str) -> str:
        if self._undecided is None:
            return piece
        text = self._undecided + piece
        if not self._is_in_thought:
            text = text.lstrip()
            if len(text) < len(_OPENS) and _OPENS.startswith(text):
                self._undecided = text
                return ""
            if not text.startswith(_OPENS):
                self._undecided = None
                return text
            self._is_in_thought, text = True, text.removeprefix(_OPENS)
        thought, closed, rest = text.partition(_CLOSES)
        held = 0 if closed else len(_CLOSES) - 1
        ready = thought[: max(len(thought) - held, 0)]
        self._think(self._thinking.feed(ready))
        self._undecided = None if closed else thought[len(ready) :]
        return rest

    def _think(self, text: str) -> None:
        if text:
            self._emit(ThinkingDelta(text))

    def _show(self, text: str) -> None:
        # An answer has no outer spaces, so these wait for what follows them.
        text = self._space + text if self._shown else text.lstrip()
        self._space = text[len(ready := text.rstrip()) :]
        if ready:
            self._shown.append(ready)
            self._emit(TextDelta(self._gap + ready))
            self._gap = ""
