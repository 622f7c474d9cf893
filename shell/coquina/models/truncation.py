"""Notices when a server drops part of a prompt and answers anyway, as Ollama does."""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from coquina.errors import FailureKind
from coquina.models.protocol import ModelError, Reply, Request
from coquina.usage import estimate_tokens

_OLLAMA_MESSAGE_ID = re.compile(r"msg_[0-9a-f]{24}")
# No tokenizer spends less than a token on each of these, so their count is a floor.
_WORD = re.compile(r"[^\W_]{1,16}")
_WINDOW_STEP = 1024
_SMALLEST_USUAL_WINDOW = 2048


class TruncationWatch:
    """Compares the tokens that a server says it read with its window and with what was sent."""

    def __init__(self, name: str, *, is_ollama: bool) -> None:
        self.is_ollama = is_ollama
        self.window: int | None = None
        self._names = {name.lower(), f"{name.lower()}:latest"}
        self._asked = False

    async def check(
        self,
        request: Request,
        reply: Reply,
        content: Mapping[str, Any],
        loaded_models: Callable[[], Awaitable[Any]],
    ) -> None:
        read = reply.usage.input_tokens
        if self.is_ollama or _from_ollama(content):
            # The window is settled when the model loads, so it may have changed since we asked.
            stale = read % _WINDOW_STEP == 0 or (self.window is not None and read >= self.window)
            if read and (stale or not self._asked):
                with suppress(ModelError):
                    self.window = self._window_in(await loaded_models()) or self.window
                    self._asked = True
        if self._was_cut(request, read):
            raise ModelError(
                FailureKind.TOO_LONG,
                f"The input is too long for the model: the server read only {read:,} tokens of "
                "it. On Ollama, raise OLLAMA_CONTEXT_LENGTH or the model's num_ctx.",
                limits=reply.limits,
            )

    def _window_in(self, listing: Any) -> int | None:
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            for model in listing["models"]:
                if model["name"].lower() in self._names:
                    return int(model["context_length"])
        return None

    def _was_cut(self, request: Request, read: int) -> bool:
        if self.window is None:
            # Usage may be rough or made up, so only a count that looks like a window is believed.
            window_like = read >= _SMALLEST_USUAL_WINDOW and read % _WINDOW_STEP == 0
            return window_like and read < _fewest_tokens(request)
        if read >= self.window:
            return True
        # In a conversation, whole turns go first, which leaves the count short of the window.
        sent = sum(estimate_tokens(message.text) for message in request.messages)
        could_overflow = len(request.messages) > 2 and sent > self.window / 2
        return could_overflow and 0 < read < _fewest_tokens(request)


def _from_ollama(content: Mapping[str, Any]) -> bool:
    if content.get("type") == "message":
        return bool(_OLLAMA_MESSAGE_ID.fullmatch(str(content.get("id"))))
    return content.get("system_fingerprint") == "fp_ollama"


def _fewest_tokens(request: Request) -> int:
    return sum(len(_WORD.findall(message.text)) for message in request.messages)
