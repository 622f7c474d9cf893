"""What a workspace's prompt stores keep in its vault, where `forget` and `erase` reach it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from coquina_privacy import VaultError
from coquina_privacy.vault.record import Record
from coquina_prompts import Prompt
from coquina_prompts.cache import Found
from coquina_prompts.prompt import Known, KnownUnreadable

if TYPE_CHECKING:
    from coquina_privacy import Vault
    from coquina_privacy.vault.store import Store


class SealedCopies:
    """The last good copies of remote prompts. `vault` is opened only when one is needed."""

    def __init__(self, vault: Callable[[], Vault]) -> None:
        self._vault = vault

    @cached_property
    def _store(self) -> Store:
        return self._vault().store("prompt copies")

    def load(self, source: str, key: str, client: str | None) -> Found | None:
        (copy,) = self._store.get([json.dumps([source, key]).encode()], client=client)
        return copy and Found(copy["prompt"] and Prompt.from_json(copy["prompt"]))

    def save(self, source: str, key: str, client: str | None, found: Found) -> None:
        copy = {"prompt": found.prompt and found.prompt.to_json()}
        known = found.prompt.known.values() if found.prompt else ()
        mentions = [value for values in known for value in values]
        self._store.put([Record(json.dumps([source, key]).encode(), copy, mentions)], client=client)


class SealedKnown:
    """The `known` values of prompts: a record for each, so that forgetting one leaves the rest.

    A list has a record of its own too, which tells forgotten values from a list that is not here.
    """

    def __init__(self, vault: Callable[[], Vault]) -> None:
        self._vault = vault

    @cached_property
    def _store(self) -> Store:
        return self._vault().store("known values")

    def save(self, known: Known, client: str | None) -> str:
        id = os.urandom(16).hex()
        pairs = [[kind, value] for kind, values in known.items() for value in values]
        keys = _keys(id, len(pairs))
        records = [Record(key, pair, pair[1:]) for key, pair in zip(keys, pairs, strict=True)]
        self._store.put([Record(id.encode(), len(pairs)), *records], client=client)
        return id

    def load(self, id: str, client: str | None) -> Iterable[tuple[str, str]] | None:
        try:
            (count,) = self._store.get([id.encode()], client=client)
            if count is None:
                return None
            return filter(None, self._store.get(_keys(id, count), client=client))
        except VaultError as error:
            raise KnownUnreadable(f"A prompt's `known` values cannot be read. {error}") from None

    def delete(self, ids: Iterable[str], client: str | None) -> None:
        for id in ids:
            (count,) = self._store.get([id.encode()], client=client)
            self._store.delete([*_keys(id, count or 0), id.encode()], client=client)
        self._store.scrub("The known values are erased.")


def _keys(id: str, count: int) -> list[bytes]:
    return [f"{id} {number}".encode() for number in range(count)]
