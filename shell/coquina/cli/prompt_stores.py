"""The prompt store that `--prompts` names, as the command line uses it."""

from __future__ import annotations

import json
from functools import cached_property
from typing import TYPE_CHECKING

from coquina.cli.state import State
from coquina_privacy.vault.record import Record
from coquina_prompts import Prompt, PromptSource, PromptsUnavailable
from coquina_prompts.cache import CachedSource, Found

if TYPE_CHECKING:
    from coquina_privacy.vault.store import Store


def open_store(place: str | None, state: State, *, cache_seconds: float = 10) -> CachedSource:
    import coquina_prompts
    from coquina.settings import Settings

    if place is None:
        return coquina_prompts.SqlPrompts(state.database_url(), cache_seconds=cache_seconds)
    if "://" not in place:
        return coquina_prompts.FolderPrompts(place)
    copies = _SealedCopies(state)
    if not place.lower().startswith("http"):
        return coquina_prompts.SqlPrompts(place, cache_seconds=cache_seconds, copies=copies)
    secret = Settings().coquina_prompts_token
    token = secret.get_secret_value() if secret else None
    return coquina_prompts.HttpPrompts(
        place, token=token, cache_seconds=cache_seconds, copies=copies
    )


class _SealedCopies:
    """Keeps the last good prompts in the vault, where `erase` reaches a client's."""

    def __init__(self, state: State) -> None:
        self._state = state

    @cached_property
    def _store(self) -> Store:
        return self._state.vault().store("prompt copies")

    def load(self, source: str, key: str, client: str | None) -> Found | None:
        (copy,) = self._store.get([json.dumps([source, key]).encode()], client=client)
        return copy and Found(copy["prompt"] and Prompt.from_json(copy["prompt"]))

    def save(self, source: str, key: str, client: str | None, found: Found) -> None:
        copy = {"prompt": found.prompt and found.prompt.to_json()}
        self._store.put([Record(json.dumps([source, key]).encode(), copy)], client=client)


class Pinned:
    """Gives the same answer for as long as it lives, so that one job uses one version."""

    def __init__(self, source: PromptSource) -> None:
        self._source = source
        self._answers: dict[tuple[str, str | None], Found | PromptsUnavailable] = {}

    def get(self, key: str, *, client: str | None = None) -> Prompt | None:
        if (key, client) not in self._answers:
            try:
                self._answers[key, client] = Found(self._source.get(key, client=client))
            except PromptsUnavailable as outage:
                self._answers[key, client] = outage
        answer = self._answers[key, client]
        if isinstance(answer, PromptsUnavailable):
            raise answer
        return answer.prompt
