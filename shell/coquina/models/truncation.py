"""Notices when a server drops part of a prompt and answers anyway, as Ollama does."""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from coquina.errors import FailureKind
from coquina.models.protocol import ModelError, Reply, Request
from coquina.usage import estimate_tokens

_OLLAMA_MESSAGE_ID = re.compile(r"msg_[0-9a-f]{24}")
_DIGIT = re.compile(r"\d")
_REPEATED_MARK = re.compile(r"(\W)\1+")
_SMALLEST_USUAL_WINDOW = 2048
# Ollama keeps a prompt's first few tokens, and then a window, or half of one, from its end.
_FIRST_FEW = 16
_GUESS_ERROR = 1.4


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
        if not read:
            return
        self.is_ollama = is_ollama = self.is_ollama or _from_ollama(content)
        if is_ollama and (not self._asked or self._ollama_cut(request, read)):
            # The window is settled when the model loads, so it may have changed since we asked.
            with suppress(ModelError):
                self.window = self._window_in(await loaded_models()) or self.window
                self._asked = True
        if self._ollama_cut(request, read) if is_ollama else _any_server_cut(request, read):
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

    def _ollama_cut(self, request: Request, read: int) -> bool:
        if self.window is not None and read >= self.window:
            return True
        half = (self.window or _SMALLEST_USUAL_WINDOW) // 2
        # Numbers and most languages take far more tokens than words, so there a cut shows only
        # by where the count ends.
        if read >= half and read % half <= _FIRST_FEW:
            return _likely_tokens(request) > read * _GUESS_ERROR or read < _words(request)
        could_overflow = read >= half // 8 or sum(map(estimate_tokens, request.texts())) > half
        return could_overflow and read < _words(request)


def _any_server_cut(request: Request, read: int) -> bool:
    # Some servers make their counts up, and then give small ones.
    return _SMALLEST_USUAL_WINDOW // 2 < read < _words(request)


def _from_ollama(content: Mapping[str, Any]) -> bool:
    if content.get("type") == "message":
        return bool(_OLLAMA_MESSAGE_ID.fullmatch(str(content.get("id"))))
    return content.get("system_fingerprint") == "fp_ollama"


def _words(request: Request) -> int:
    """No tokenizer spends less than a token on a word, so this is a floor."""
    return sum(len(message.text.split()) for message in request.messages)


def _likely_tokens(request: Request) -> int:
    text = _REPEATED_MARK.sub(r"\1", " ".join(request.texts()))
    # Local models spend a token on each digit.
    rest, digits = _DIGIT.subn("", text)
    return estimate_tokens(rest) + digits
