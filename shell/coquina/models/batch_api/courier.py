"""Takes a batch to the provider and brings its results back.

Each step is recorded before the next begins, so that a later process can pick up at any point.
"""

import asyncio
import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from more_itertools import constrained_batches

from coquina.models.batch_api import remote
from coquina.models.batch_api.records import Batch, Item, Records
from coquina.models.batch_api.remote import Remote, Url, persist
from coquina.models.batch_api.results import ENDED, lines_by_id, settle
from coquina.models.protocol import ModelError
from coquina.telemetry import log


@dataclass(repr=False, eq=False)
class Line:
    """One request of a batch, and its items by key, in the order of their ids."""

    custom_id: str
    url: Url
    content: bytes
    items: dict[str, Item]

    @classmethod
    def of(cls, body: dict[str, Any], items: dict[str, Item]) -> "Line":
        # Random, since a hash of the text would confirm a guess at it.
        custom_id = secrets.token_hex(12)
        url: Url = "/v1/responses" if "input" in body else "/v1/chat/completions"
        line = {"custom_id": custom_id, "method": "POST", "url": url, "body": body}
        return cls(custom_id, url, json.dumps(line).encode() + b"\n", items)


def within_limits(lines: Sequence[Line]) -> Iterator[Sequence[Line]]:
    return constrained_batches(
        lines, remote.MOST_BYTES, remote.MOST_REQUESTS, lambda line: len(line.content), strict=False
    )


class Courier:
    def __init__(self, provider: Remote, records: Records) -> None:
        self._remote, self._records = provider, records

    async def submit(self, lines: Sequence[Line]) -> Batch:
        batch = Batch(secrets.token_hex(12), {line.custom_id: list(line.items) for line in lines})
        sent = {
            key: Item("sent", batch.token, len(line.items), old.tries, unreported=old.unreported)
            for line in lines
            for key, old in line.items.items()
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
            await persist(attempt)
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
                await persist(partial(self._trace, batch))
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
        status = await persist(partial(self._remote.status, batch.batch_id))
        if status.status not in ENDED:
            return
        file_ids = [file_id for file_id in (status.output_file_id, status.error_file_id) if file_id]
        files = [await persist(partial(self._remote.download, file_id)) for file_id in file_ids]
        lines = await asyncio.to_thread(lines_by_id, files)
        keys = [key for own in batch.lines.values() for key in own]
        items = dict(zip(keys, await self._records.items(keys), strict=True))
        # Another process may have collected these, or asked for them again.
        due = {
            key: item
            for key, item in items.items()
            if (item.state, item.batch) == ("sent", batch.token)
        }
        for custom_id, own in batch.lines.items():
            settle([items[key] for key in own], lines.get(custom_id), status)
        for item in due.values():
            item.tries += 1
        batch.litter, batch.lines = [batch.file_id, *file_ids], {}
        await self._records.save(due, batch)

    async def _close(self, batch: Batch) -> None:
        try:
            for file_id in batch.litter or ():
                await persist(partial(self._remote.delete, file_id))
        except ModelError as error:
            log.warning("A batch's files were not deleted; the next run tries again. %s", error)
            return
        batch.is_closed, batch.lines = True, {}
        await self._records.save({}, batch)


def _file_name(batch: Batch) -> str:
    return f"coquina-{batch.token}.jsonl"
