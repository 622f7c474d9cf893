"""Takes a batch to the provider's /files and /batches, and reads its results back by item.

Each step is recorded before the next begins, so that a later process can pick up at any point.
"""

from __future__ import annotations

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from more_itertools import constrained_batches
from tenacity import RetryCallState, retry, retry_if_exception, stop_after_attempt

from coquina.batch.deferred.records import Batch, Item, Records, State
from coquina.batch.packs import entries_by_id, pack_text
from coquina.errors import FailureKind
from coquina.models import OpenAIModel
from coquina.models.errors import ErrorResponse
from coquina.models.openai_formats import read_chat, read_response
from coquina.models.protocol import ModelError, Request
from coquina.telemetry import log

if TYPE_CHECKING:
    from openai import AsyncOpenAI
    from openai.types import Batch as Status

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
_TRIES = 4
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 60.0
_ENDED = ("completed", "expired", "cancelled", "failed")
_NEVER_RUN = ("batch_expired", "batch_cancelled")


class Line:
    """One request of a batch, and its items by key, in the order of their ids."""

    def __init__(self, model: OpenAIModel, request: Request, items: dict[str, Item]) -> None:
        body = model.body(request)
        # Random, since a hash of the text would confirm a guess at it.
        self.custom_id = secrets.token_hex(12)
        self.url: Url = "/v1/responses" if "input" in body else "/v1/chat/completions"
        line = {"custom_id": self.custom_id, "method": "POST", "url": self.url, "body": body}
        self.content, self.items = json.dumps(line).encode() + b"\n", items
        self.echo = _digest(json.loads(pack_text(request.items)))


def within_limits(lines: Sequence[Line]) -> Iterator[Sequence[Line]]:
    """Divide the lines into batches that the provider takes."""
    return constrained_batches(
        lines, MOST_BYTES, MOST_REQUESTS, lambda line: len(line.content), strict=False
    )


class Transfers:
    """The batches of one client at one endpoint, on their way out and back."""

    def __init__(self, model: OpenAIModel, records: Records) -> None:
        self._remote, self._records = _Endpoints(model), records

    async def submit(self, lines: Sequence[Line]) -> Batch:
        """Record the lines' items as sent, and then send them. Raises `ModelError`."""
        batch = Batch(secrets.token_hex(12), {line.custom_id: list(line.items) for line in lines})
        batch.echoes = {line.custom_id: line.echo for line in lines}
        sent = {
            key: Item("sent", batch.token, len(line.items), n, old.tries, unreported=old.unreported)
            for line in lines
            for n, (key, old) in enumerate(line.items.items(), 1)
        }
        await self._records.save(sent, batch)
        content = b"".join(line.content for line in lines)
        tried = False

        async def attempt() -> None:
            nonlocal tried
            # An attempt that seemed to fail may have gone through.
            if tried:
                await self._trace(batch)
            tried = True
            if not batch.file_id:
                batch.file_id = await self._remote.upload(_file_name(batch), content)
                await self._records.save({}, batch)
            if not batch.batch_id:
                batch.batch_id = await self._remote.create(batch.file_id, lines[0].url)
                await self._records.save({}, batch)

        try:
            await _persist(attempt)
        except ModelError:
            with suppress(ModelError):
                await self.advance(batch)
            if not batch.batch_id:
                raise
        log.info("Submitted the batch %s. Requests: %d.", batch.batch_id, len(lines))
        return batch

    async def advance(self, batch: Batch) -> None:
        """Take a batch as far as it can go now."""
        if batch.is_out and not batch.batch_id:
            try:
                await _persist(partial(self._trace, batch))
            except ModelError:
                # With no file there is no batch to find, and a stray upload expires by itself.
                if batch.file_id:
                    raise
            if not batch.batch_id:
                batch.litter = [batch.file_id] if batch.file_id else []
                await self._records.save({}, batch)
        if batch.is_out:
            await self._collect(batch)
        if not batch.is_out and not batch.is_closed:
            await self._close(batch)

    async def _trace(self, batch: Batch) -> None:
        """Find out what became of a step whose end was not recorded."""
        if not batch.file_id:
            for file_id in await self._remote.files_named(_file_name(batch)):
                await self._remote.delete(file_id)
        elif found := await self._remote.batch_of(batch.file_id):
            batch.batch_id = found
            await self._records.save({}, batch)

    async def _collect(self, batch: Batch) -> None:
        status = await _persist(partial(self._remote.status, batch.batch_id))
        if status.status not in _ENDED:
            return
        file_ids = [file_id for file_id in (status.output_file_id, status.error_file_id) if file_id]
        files = [await _persist(partial(self._remote.download, file_id)) for file_id in file_ids]
        lines = await asyncio.to_thread(_lines_by_id, files)
        keys = [key for own in batch.lines.values() for key in own]
        items = dict(zip(keys, await self._records.items(keys), strict=True))
        # Another process may have collected these, or asked for them again.
        due = {
            key: item
            for key, item in items.items()
            if (item.state, item.batch) == ("sent", batch.token)
        }
        for custom_id, own in batch.lines.items():
            echo = batch.echoes.get(custom_id)
            _settle([items[key] for key in own], lines.get(custom_id), status, echo)
        for item in due.values():
            item.tries += 1
        batch.litter, batch.lines, batch.echoes = [batch.file_id, *file_ids], {}, {}
        await self._records.save(due, batch)

    async def _close(self, batch: Batch) -> None:
        try:
            for file_id in batch.litter or ():
                await _persist(partial(self._remote.delete, file_id))
        except ModelError as error:
            log.warning("A batch's files were not deleted; the next run tries again. %s", error)
            return
        batch.is_closed, batch.lines, batch.echoes = True, {}, {}
        await self._records.save({}, batch)


def _file_name(batch: Batch) -> str:
    return f"coquina-{batch.token}.jsonl"


class _Missing(ModelError):
    """The provider knows no such file, batch or path."""


def _passes(error: BaseException) -> bool:
    return isinstance(error, ModelError) and error.kind in PASSING


def _wait(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.retry_after if isinstance(error, ModelError) else None
    return float(min(asked or _FIRST_WAIT * 2 ** (state.attempt_number - 1), _LONGEST_WAIT))


@retry(retry=retry_if_exception(_passes), stop=stop_after_attempt(_TRIES), wait=_wait, reraise=True)
async def _persist(work: Callable[[], Awaitable[T]]) -> T:
    """Retry a step that is safe to repeat. The loop's own retries would repeat it for each pack."""
    return await work()


class _Endpoints:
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
        except _Missing:
            return b""

    async def delete(self, file_id: str) -> None:
        with suppress(_Missing):
            await self._call(lambda client: client.files.delete(file_id))

    async def _call(self, work: Callable[[AsyncOpenAI], Awaitable[T]], seconds: float = 0) -> T:
        import httpx2
        import openai

        model = self._model
        try:
            async with model.connection() as client, asyncio.timeout(max(seconds, model.timeout)):
                return await work(client)
        except openai.APIStatusError as error:
            problem = ErrorResponse.read(
                error.status_code, error.body, error.response.headers
            ).as_error()
            if error.status_code == 404:
                message = f"{model.host} has no Batch API, or this key cannot see the batch."
                problem = _Missing(FailureKind.BAD_REQUEST, message)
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


def _lines_by_id(files: Iterable[bytes]) -> dict[str, dict[str, Any]]:
    """Index the lines of result files. An earlier file wins."""
    lines: dict[str, dict[str, Any]] = {}
    for content in files:
        for text in content.splitlines():
            try:
                line = json.loads(text)
                lines.setdefault(line["custom_id"], line)
            except (ValueError, LookupError, TypeError, RecursionError):
                continue
    return lines


def _settle(
    items: Sequence[Item], line: dict[str, Any] | None, status: Status, echo: str | None
) -> None:
    """Give the items of one request their results."""
    error = line.get("error") if line else None
    if line is None or (isinstance(error, dict) and error.get("code") in _NEVER_RUN):
        state: State = "stopped" if status.status == "failed" else "unanswered"
        _fail(items, state, _why_not_run(status))
        return
    try:
        _answer(items, _completion(line), echo)
    except ModelError as problem:
        state = "crashed" if problem.kind in PASSING else "rejected"
        _fail(items, "stopped" if problem.lasting else state, problem)


def _completion(line: dict[str, Any]) -> Any:
    response = line.get("response")
    response = response if isinstance(response, dict) else {}
    code, body = response.get("status_code"), response.get("body")
    if line.get("error") or code != 200:
        code = code if isinstance(code, int) else 200
        raise ErrorResponse.read(code, line.get("error") or body, {}).as_error()
    return body


def _answer(items: Sequence[Item], completion: Any, echo: str | None) -> None:
    is_response = isinstance(completion, dict) and "output" in completion
    reply = (read_response if is_response else read_chat)(completion)
    # Release 0.1 kept no digests, so in its batches all that might be an echo is taken for one.
    found = entries_by_id(reply, len(items), lambda value: echo in (None, _digest(value)))
    if found is None or reply.finish == "refusal":
        found = {}
    divided = [_storable(found[n][1]) if n in found else [] for n in range(1, len(items) + 1)]
    for item, entries, share in zip(items, divided, reply.usage.split(len(items)), strict=True):
        item.charge(share)
        item.entries, item.kind, item.message = entries, "", ""
        if entries:
            item.state = "answered"
        elif reply.finish == "stop":
            # With no answer at all, the same pack may well fare the same again.
            item.state = "unanswered" if any(divided) else "crashed"
        else:
            item.state = "rejected"
            item.kind = FailureKind.TRUNCATED if reply.finish == "length" else FailureKind.REFUSED


def _storable(entries: list[Any]) -> list[Any]:
    """An entry that gives a field two values has no form in JSON, and is no answer."""
    try:
        json.dumps(entries)
    except (TypeError, RecursionError):
        return []
    return entries


def _digest(value: Any) -> str:
    """Stand in for a pack, whose text the vault must not hold."""
    spelt = json.dumps(value, sort_keys=True, default=repr)
    return blake2b(spelt.encode(), digest_size=16).hexdigest()


def _fail(items: Sequence[Item], state: State, error: ModelError) -> None:
    for item in items:
        item.state, item.kind, item.message = state, error.kind, error.failure.message


def _why_not_run(status: Status) -> ModelError:
    if status.status != "failed":
        message = f"The batch gave no result for this item (status: {status.status})."
        return ModelError(FailureKind.PROVIDER_ERROR, message)
    first = next(iter((status.errors and status.errors.data) or ()), None)
    fields = {"code": first.code, "message": first.message, "param": first.param} if first else {}
    if fields.get("code") == "token_limit_exceeded":
        message = "The batch exceeds the account's limit on queued tokens. Send fewer rows at once."
        return ModelError(FailureKind.RATE_LIMITED, message)
    error = ErrorResponse.read(400, fields, {}).as_error()
    return ModelError(error.kind, f"The batch failed. {error.failure.message}")
