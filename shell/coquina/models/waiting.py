"""A sign of life while a model is silent."""

import asyncio
from time import monotonic

from coquina.logs import waiting_log
from coquina.models.health import Health
from coquina.models.protocol import Request

_NOTICE_SECONDS = 15.0


class Wait:
    """Until `end`, logs now and then that none of a model's calls is being answered."""

    def __init__(self, name: str, health: Health, request: Request) -> None:
        self._name, self._health, self._stream = name, health, request.stream
        self._started = monotonic()
        self._look_later()

    def end(self) -> None:
        self._timer.cancel()

    def _look_later(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_NOTICE_SECONDS, self._look)

    def _look(self) -> None:
        if self._stream and self._stream.has_shown_text:
            return
        silence = monotonic() - max(self._started, self._health.answered_at)
        if silence > _NOTICE_SECONDS * 0.9:
            why = "its rate limit" if self._health.throttled_since else "a reply"
            waiting_log.info("%s: still waiting for %s.", self._name, why)
        self._look_later()
