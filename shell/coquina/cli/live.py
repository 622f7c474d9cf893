"""A run as it happens, at the terminal."""

import sys
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any

from coquina.cli.terminal import agrees, harmless, say
from coquina.events import Finished, TextDelta, ToolEnded, ToolStarted
from coquina.outcome import Outcome
from coquina.tools import ApprovalRequest

_CATCH_UP_SECONDS = 1.0
# Held by whoever writes to the terminal, and by a question until it is answered.
_screen = threading.Condition()
_following: set["LiveText"] = set()


def ask_approval(request: ApprovalRequest) -> bool:
    # Piped input is somebody's text, and a line of it must not pass for a yes.
    if not sys.stdin.isatty():
        say(f"{request.name} needs approval, and there is no terminal to ask at. It was refused.")
        return False
    with _screen:
        # The model's words come first, or they would land in the question and could alter it.
        _screen.wait_for(lambda: all(each.open_calls for each in _following), _CATCH_UP_SECONDS)
        drop_typed_ahead()
        return agrees(f"\nAllow {request.summary}?")


def drop_typed_ahead() -> None:
    """What was typed or pasted before the question is no answer to it."""
    with suppress(Exception):  # Windows has no termios.
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


class LiveText:
    """Prints the answer to standard output as it comes, and the tools' names to standard error."""

    def __init__(self) -> None:
        self._is_mid_line = False
        self.open_calls = 0

    def follow(self, events: Generator[Any, None, None]) -> Outcome[Any]:
        _following.add(self)
        try:
            with closing(events):
                while not isinstance(event := next(events), Finished):
                    with _screen:
                        self._show(event)
                        _screen.notify_all()
        finally:
            _following.discard(self)
            self._end_line()
        return event.outcome

    def _show(self, event: object) -> None:
        if isinstance(event, TextDelta):
            text = event.text if self._is_mid_line else event.text.lstrip("\n")
            print(harmless(text) if sys.stdout.isatty() else text, end="", flush=True)
            self._is_mid_line = True
        elif isinstance(event, ToolStarted):
            self._end_line()
            self.open_calls += 1
        elif isinstance(event, ToolEnded):
            self._end_line()
            self.open_calls -= 1
            say(f"[{event.call.name}: {event.call.status}]")

    def _end_line(self) -> None:
        if self._is_mid_line:
            print(flush=True)
        self._is_mid_line = False
