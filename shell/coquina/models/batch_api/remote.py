"""The provider's /files and /batches."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Literal, TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt

from coquina.errors import FailureKind
from coquina.models.errors import ErrorResponse
from coquina.models.protocol import ModelError
from coquina.models.transport import client_for

if TYPE_CHECKING:
    from openai import AsyncOpenAI
    from openai.types import Batch as Status

    from coquina.models.openai import OpenAIModel

T = TypeVar("T")
Url = Literal["/v1/chat/completions", "/v1/responses"]

MOST_REQUESTS = 50_000
MOST_BYTES = 200_000_000
PASSING = frozenset({FailureKind.PROVIDER_ERROR, FailureKind.TIMEOUT, FailureKind.RATE_LIMITED})

_DAY = 24 * 60 * 60
_INPUT_SECONDS = 3 * _DAY
# The most that is allowed: results that expire before they are collected are paid for again.
_OUTPUT_SECONDS = 30 * _DAY
_TRANSFER_SECONDS = 1800.0
_ATTEMPTS = 4
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 60.0


class Missing(ModelError):
    """The provider knows no such file, batch or path."""


def _passes(error: BaseException) -> bool:
    return isinstance(error, ModelError) and error.kind in PASSING


def _wait(state: RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "retry_after", None)
    return float(min(asked or _FIRST_WAIT * 2 ** (state.attempt_number - 1), _LONGEST_WAIT))


async def persist(work: Callable[[], Awaitable[T]]) -> T:
    """Retry a step that is safe to repeat. The loop's own retries would repeat it for each pack."""
    retrying = AsyncRetrying(
        retry=retry_if_exception(_passes),
        stop=stop_after_attempt(_ATTEMPTS),
        wait=_wait,
        reraise=True,
    )

    async def attempt() -> T:
        return await work()

    return await retrying(attempt)


class Remote:
    """Each method makes one attempt, and raises only `ModelError`."""

    def __init__(self, model: OpenAIModel) -> None:
        self._model = model

    async def upload(self, name: str, content: bytes) -> str:
        async def work(client: AsyncOpenAI) -> str:
            file = await client.files.create(
                file=(name, content),
                purpose="batch",
                expires_after={"anchor": "created_at", "seconds": _INPUT_SECONDS},
            )
            return _checked(file.id)

        return await self._call(work, _TRANSFER_SECONDS)

    async def create(self, file_id: str, url: Url) -> str:
        async def work(client: AsyncOpenAI) -> str:
            batch = await client.batches.create(
                completion_window="24h",
                endpoint=url,
                input_file_id=file_id,
                output_expires_after={"anchor": "created_at", "seconds": _OUTPUT_SECONDS},
            )
            return _checked(batch.id)

        return await self._call(work)

    async def files_named(self, name: str) -> list[str]:
        async def work(client: AsyncOpenAI) -> list[str]:
            return [f.id async for f in client.files.list(purpose="batch") if f.filename == name]

        return await self._call(work)

    async def batch_of(self, file_id: str) -> str:
        """Return the id of the batch made from a file, or "" if there is none."""

        async def work(client: AsyncOpenAI) -> str:
            # The order of the list is not promised, so all of it is read.
            async for batch in client.batches.list(limit=100):
                if batch.input_file_id == file_id:
                    return batch.id
            return ""

        return await self._call(work, _TRANSFER_SECONDS)

    async def status(self, batch_id: str) -> Status:
        async def work(client: AsyncOpenAI) -> Status:
            batch = await client.batches.retrieve(batch_id)
            _checked(batch.status)
            return batch

        return await self._call(work)

    async def download(self, file_id: str) -> bytes:
        """Return a file's content, which is empty once it has expired."""

        async def work(client: AsyncOpenAI) -> bytes:
            response = await client.files.content(file_id)
            # A gateway's page in place of the results must not pass for an empty file.
            if response.content.lstrip()[:1] not in (b"", b"{"):
                raise ValueError
            return response.content

        try:
            return await self._call(work, _TRANSFER_SECONDS)
        except Missing:
            return b""

    async def delete(self, file_id: str) -> None:
        try:
            await self._call(lambda client: client.files.delete(file_id))
        except Missing:
            return

    async def _call(self, work: Callable[[AsyncOpenAI], Awaitable[T]], seconds: float = 0) -> T:
        import httpx2
        import openai

        model = self._model
        lent = client_for(model.account, model._connect)
        try:
            async with lent as client, asyncio.timeout(max(seconds, model.timeout)):
                return await work(client)
        except openai.APIStatusError as error:
            problem = ErrorResponse.read(
                error.status_code, error.body, error.response.headers
            ).as_error()
            if error.status_code == 404:
                message = f"{model.host} has no Batch API, or this key cannot see the batch."
                problem = Missing(FailureKind.BAD_REQUEST, message)
        except TimeoutError:
            problem = ModelError(FailureKind.TIMEOUT, f"No reply from {model.host} in time.")
        except (openai.APIConnectionError, httpx2.HTTPError):
            message = f"The connection to {model.host} failed."
            problem = ModelError(FailureKind.PROVIDER_ERROR, message)
        except (openai.APIError, AttributeError, TypeError, ValueError):
            # The package hands on whatever came with a 200, be it HTML.
            message = f"The response from {model.host} was not the Batch API's."
            problem = ModelError(FailureKind.PROVIDER_ERROR, message)
        # Raised out here, so that it is not chained to an exception that holds the request.
        raise problem


def _checked(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError
    return value
