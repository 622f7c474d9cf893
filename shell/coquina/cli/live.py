"""A run as it happens, at the terminal."""

import sys
from collections.abc import Generator
from contextlib import closing
from typing import Any

from coquina.cli.terminal import agrees, harmless, say
from coquina.events import Finished, TextDelta, ToolEnded
from coquina.outcome import Outcome
from coquina.tools import ApprovalRequest


def ask_approval(request: ApprovalRequest) -> bool:
    # Piped input is somebody's text, and a line of it must not pass for a yes.
    if not sys.stdin.isatty():
        say(f"{request.name} needs approval, and there is no terminal to ask at. It was refused.")
        return False
    return agrees(f"\nAllow {request.summary}?")


class LiveText:
    """Prints the answer to standard output as it comes, and the tools' names to standard error."""

    def __init__(self) -> None:
        self._is_mid_line = False

    def follow(self, events: Generator[Any, None, None]) -> Outcome[Any]:
        with closing(events):
            while not isinstance(event := next(events), Finished):
                if isinstance(event, TextDelta):
                    text = event.text if self._is_mid_line else event.text.lstrip("\n")
                    print(harmless(text) if sys.stdout.isatty() else text, end="", flush=True)
                    self._is_mid_line = True
                elif isinstance(event, ToolEnded):
                    self._end_line()
                    say(f"[{event.call.name}: {event.call.status}]")
        self._end_line()
        return event.outcome

    def _end_line(self) -> None:
        if self._is_mid_line:
            print(flush=True)
        self._is_mid_line = False
