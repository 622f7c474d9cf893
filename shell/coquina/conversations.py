"""Conversations: earlier turns, and the pseudonyms that they use."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from coquina.errors import ConfigurationError
from coquina.loop.items import json_data, masked_json
from coquina.loop.prompts import as_configuration_error, checked_client
from coquina.memory_store import MemoryStore
from coquina.models import Message, ToolCall
from coquina.outcome import estimate_tokens
from coquina_privacy import Masked, Masker, Session, VaultError
from coquina_privacy.masker import checked_strings
from coquina_privacy.person import Person
from coquina_privacy.vault.record import Record
from coquina_privacy.vault.work import work_began, working

if TYPE_CHECKING:
    from coquina_privacy import Vault
    from coquina_privacy.vault.store import Store


__all__ = ["Conversations"]

_STORE = "conversations"
_MOST_TURNS = 200
# For a database that is away: enough for a restart, since a person is waiting too.
_WAIT_SECONDS = 10

# A user's message, and all that followed up to the next.
Turn = list[Message]
# By client and key: what saves each turn that the database could not take.
Unsaved = dict[tuple[str | None, bytes], list[Callable[[], None]]]


class Conversations:
    """Conversations by client, user and id: in memory, or sealed in a vault.

    Each keeps its last 200 turns. Without a vault they end with the process. The same id under
    another `client` or `user` is another conversation.
    """

    def __init__(self, vault: Vault | None = None) -> None:
        self._vault = vault
        self._records = vault.store(_STORE, wait=_WAIT_SECONDS) if vault else MemoryStore()
        self._unsaved: Unsaved = {}

    def messages(
        self, conversation: str, *, client: str | None = None, user: str | None = None
    ) -> list[tuple[str, str]]:
        """Return what the user and the assistant said, as (role, text) with real values."""
        opened = self._open(conversation, client, user, Masker())
        # What came before a tool call was no answer, and no guardrail has read it.
        said = (message for turn in opened.turns for message in without_calls(turn))
        return [(message.role, opened.session.restore(message.text)) for message in said]

    def delete(
        self, conversation: str, *, client: str | None = None, user: str | None = None
    ) -> bool:
        """Delete one conversation, and say whether there was one."""
        key, client = _key(conversation, user), checked_client(client)
        was_stored = self._records.delete([key], client=client)
        return bool(self._unsaved.pop((client, key), None) or was_stored)

    def forget(self, values: Iterable[str], *, client: str | None = None) -> int:
        """Delete the conversations of these users, or that mention these values, and count them.

        In a vault this is `Vault.forget`, which also reaches all else that it holds.
        """
        if self._vault:
            return self._vault.forget(values, client=client).get(_STORE, 0)
        person = Person(checked_strings(values, "values"))
        return cast(MemoryStore, self._records).forget(person, client=checked_client(client))

    def erase(self, *, client: str | None) -> int:
        """Delete all of one client's conversations, and count them."""
        return self._records.clear(client=checked_client(client))

    def expire(self, older_than: timedelta, *, client: str | None = None) -> int:
        """Delete the stored conversations that have been idle this long, and count them.

        Without `client` it covers every client. Raises `ConfigurationError` if there is no vault.
        """
        if isinstance(self._records, MemoryStore):
            raise ConfigurationError(
                "Only conversations in a vault expire. Use `delete` or `erase`."
            )
        return self._records.expire(older_than, client=client)

    def begin_turn(
        self, conversation: str, client: str | None, user: str | None, masker: Masker
    ) -> Conversation:
        """Open a conversation for the next turn. An agent calls this; it blocks."""
        with as_configuration_error():
            held = self._open(conversation, client, user, masker)
            if not (held.turns or isinstance(self._records, MemoryStore)):
                self._records.admit(checked_client(client))
        return held

    def _open(
        self, conversation: str, client: str | None, user: str | None, masker: Masker
    ) -> Conversation:
        key, client = _key(conversation, user), checked_client(client)
        # This turn must know what the earlier ones' tools did. One that fails again goes back.
        saves = self._unsaved.pop((client, key), [])
        while saves:
            try:
                saves.pop(0)()
            except VaultError:
                self._unsaved.setdefault((client, key), []).extend(saves)
                raise
        return Conversation(self._records, key, client, user, masker, self._unsaved)


class Conversation:
    """`turns` are masked, in the pseudonyms of `session`. Making one blocks, as does `add`."""

    def __init__(
        self,
        records: Store | MemoryStore,
        key: bytes,
        client: str | None,
        user: str | None,
        masker: Masker,
        unsaved: Unsaved,
    ) -> None:
        self._records, self._key, self._user, self._masker = records, key, user, masker
        self._client, self._unsaved, self._began = client, unsaved, work_began()
        (data,) = records.get([key], client=self._client)
        self._opened = data
        self.session, self.turns = self._read(data)
        self._values_before = len(self.session.values())

    def add(self, turn: Turn) -> None:
        opened = self._opened

        def change(data: Any) -> Record | None:
            if opened and (data is None or data.get("life") != opened.get("life")):
                return None  # It was erased meanwhile, and this turn may repeat what it held.
            session, turns, new = self.session, self.turns, _with_own_ids(turn)
            # Another run has added a turn meanwhile.
            if data and not (opened and opened["version"] == data["version"]):
                session, turns = self._read(data)
                new = _translated(new, self.session, session)
            elif data and data["rules"] == self._rules(session):
                mentions = self._mentions(session, [new], self._values_before)
                return self._record(data, session, [*data["turns"], to_data(new)], mentions)
            turns = [*turns, new]
            return self._record(
                data, session, [*map(to_data, turns)], self._mentions(session, turns)
            )

        try:
            with working(self._began):
                self._records.update(self._key, change, client=self._client)
        except VaultError:
            self._unsaved.setdefault((self._client, self._key), []).append(partial(self.add, turn))
            raise

    def _read(self, data: Any) -> tuple[Session, list[Turn]]:
        if data is None:
            return self._masker.session(is_kept=True), []
        turns = [from_data(turn) for turn in data["turns"]]
        session = self._masker.session(resuming=data["session"], is_kept=True)
        if data["rules"] == self._rules(session):
            return session, turns
        # It was masked under other rules, or not at all.
        old = Masker().session(resuming=data["session"])
        return session, [_translated(turn, old, session) for turn in turns]

    def _rules(self, session: Session) -> str:
        return f"{self._masker!r} {session.lists()}"

    def _record(self, old: Any, session: Session, turns: list[Any], mentions: list[str]) -> Record:
        state = session.state()
        state["declared"] |= self.session.declared()
        if old:
            # With masking off a session resumes nothing, and a later agent's must still hide these.
            state["declared"] = old["session"]["declared"] | state["declared"]
        data = {
            # Tells this conversation from one that took its id after it was deleted.
            "life": old.get("life") if old else uuid.uuid4().hex,
            "version": uuid.uuid4().hex,
            "rules": self._rules(session),
            "session": state,
            "turns": turns[-_MOST_TURNS:],
        }
        # A private value is stored even if no text held it, so `forget` must know of it.
        known = old["session"]["declared"] if old else ()
        return Record(self._key, data, [*mentions, *(state["declared"].keys() - known)])

    def _mentions(self, session: Session, turns: list[Turn], indexed: int = 0) -> list[str]:
        """A record keeps its earlier mentions, so the first `indexed` values are left out."""
        values = session.values()[indexed:]
        if (indexer := self._masker.without_exceptions()) is not self._masker:
            # What went unmasked is in the text, so `forget` must know of it too.
            found = indexer.session()
            for turn in turns:
                _translated(turn, session, found)
            values += found.values()
        return [*filter(None, [self._user]), *(value for _, value in values)]


def _key(conversation: str, user: str | None) -> bytes:
    if not isinstance(conversation, str) or not conversation.strip():
        raise ConfigurationError("`conversation` must be an id of your choosing, as text.")
    return json.dumps([user, conversation]).encode()


def to_data(turn: Turn) -> list[dict[str, Any]]:
    return [
        {
            "role": message.role,
            "text": message.text,
            "calls": [[call.id, call.name, call.arguments] for call in message.calls],
            "call_id": message.call_id,
            "is_error": message.is_error,
        }
        for message in turn
    ]


def from_data(data: list[dict[str, Any]]) -> Turn:
    return [
        Message(
            each["role"],
            Masked(each["text"]),
            tuple(ToolCall(*call) for call in each["calls"]),
            each["call_id"],
            each["is_error"],
        )
        for each in data
    ]


def _translated(turn: Turn, old: Session, new: Session) -> Turn:
    """Return a turn in another session's pseudonyms, and under its rules."""

    def moved(text: str) -> Masked:
        if (data := json_data(text)) is None:
            return new.mask(old.restore(text))
        return masked_json(old.restore_data(data), new)

    return [
        replace(
            message,
            text=moved(message.text),
            calls=tuple(replace(call, arguments=moved(call.arguments)) for call in message.calls),
            native=None,
        )
        for message in turn
    ]


def _with_own_ids(turn: Turn) -> Turn:
    """Give its calls ids that any provider takes. Some repeat theirs, which others reject."""
    ids: dict[str, str] = {}
    renamed = []
    for message in turn:
        # Nine letters and digits is the strictest rule, Mistral's.
        ids |= {call.id: os.urandom(5).hex()[:9] for call in message.calls}
        calls = tuple(replace(call, id=ids[call.id]) for call in message.calls)
        renamed.append(replace(message, calls=calls, call_id=ids.get(message.call_id, "")))
    return renamed


def without_calls(turn: Turn) -> Turn:
    return [message for message in turn if message.role != "tool" and not message.calls]


def latest(turns: Sequence[Turn], tokens: float) -> list[Message]:
    """Return the messages of as many whole turns as fit, counting from the last."""
    kept: list[Turn] = []
    for turn in reversed(turns):
        if (size := _tokens(turn)) > tokens:
            # What was said matters more than how it was looked up.
            turn = without_calls(turn)
            if (size := _tokens(turn)) > tokens:
                break
        tokens -= size
        kept.append(turn)
    return [message for turn in reversed(kept) for message in turn]


def _tokens(turn: Turn) -> int:
    return sum(estimate_tokens(text) + 4 for message in turn for text in message.texts())
