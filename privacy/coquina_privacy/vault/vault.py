"""The vault's public face."""

import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple, Self, TypeVar

import sqlalchemy as sa

from coquina_privacy.json_values import scalars
from coquina_privacy.kinds import kind_name
from coquina_privacy.masker import Masker, checked_strings
from coquina_privacy.session import Session
from coquina_privacy.vault import tokens as token_rows
from coquina_privacy.vault.database import Database
from coquina_privacy.vault.erasure import erase_rows, forget_values
from coquina_privacy.vault.keyring import Drawer, Keyring, client_name
from coquina_privacy.vault.mentions import add_mentions
from coquina_privacy.vault.record import UNOWNED
from coquina_privacy.vault.schema import header, reveals
from coquina_privacy.vault.sealing import KEY_BYTES
from coquina_privacy.vault.store import Store
from coquina_privacy.vault.structures import field_names, map_strings
from coquina_privacy.vault.tokens import TOKEN

T = TypeVar("T")

_WHOLE_TOKEN = re.compile(TOKEN)
_TOKEN_IN_TEXT = re.compile(rf"\[({TOKEN})\]|\b({TOKEN})\b")


class Reveal(NamedTuple):
    at: datetime
    client: str | None
    values: int


class Vault:
    """Swaps personal values for tokens, and keeps the values encrypted under a key per client.

    `url` is sqlite:///FILE or postgresql://USER@HOST/NAME. Without `key` nothing can be read,
    so back it up, and keep it away from the database. Threads can share one vault.
    If the server goes away after it has answered, calls wait for it for up to `wait` seconds.
    """

    def __init__(self, url: str, *, key: bytes, wait: float = 600) -> None:
        self._database = Database(url, wait)
        self._keyring = Keyring(self._database, key)

    @staticmethod
    def new_key() -> bytes:
        return os.urandom(KEY_BYTES)

    @staticmethod
    def exists(url: str) -> bool:
        """Say whether a vault was created there. It creates nothing."""
        return Database(url).has_table(header)

    def __repr__(self) -> str:
        return f"<Vault at {self._database.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._database.close()

    def tokenise(
        self,
        values: Iterable[str],
        *,
        kind: str,
        client: str | None = None,
        containing: Sequence[Iterable[str]] | None = None,
    ) -> list[str]:
        """Return a token for each value. Letter case and outer spaces make no difference.

        `containing` lists, for each value, personal values inside it: forgetting one erases it.
        """
        listed, kind = list(checked_strings(values, "values")), kind_name(kind)
        if not listed:
            return []
        inside = [list(checked_strings(each, "Each of `containing`")) for each in containing or ()]

        def issue(drawer: Drawer) -> list[str]:
            digests = token_rows.digests_of(drawer, listed, kind)
            if containing is not None:
                add_mentions(self._database, drawer, zip(digests, inside, strict=True))
            return token_rows.issue(drawer, listed, digests, kind)

        return self._keyring.write(client, issue)

    def reveal(self, tokens: Iterable[str], *, client: str | None = None) -> list[str | None]:
        """Return each token's value as first spelt, or None if this client has no such token."""
        listed = list(checked_strings(tokens, "tokens"))
        wanted = [token for token in set(listed) if _WHOLE_TOKEN.fullmatch(token)]
        found = self._keyring.read(client, lambda d: token_rows.look_up(d, wanted)) or {}
        values = [found.get(token) for token in listed]
        if listed:
            count = len(values) - values.count(None)
            self._database.run(lambda c: token_rows.record_reveal(c, client_name(client), count))
        return values

    def own_tokens(self, values: Iterable[str], *, client: str | None = None) -> set[str]:
        """Return the values that are this client's tokens already, in brackets or not."""
        bare = {value: value.strip().strip("[]") for value in checked_strings(values, "values")}
        if not (wanted := list(filter(_WHOLE_TOKEN.fullmatch, set(bare.values())))):
            return set()
        found = self._keyring.read(client, lambda d: token_rows.look_up(d, wanted)) or {}
        return {value for value, token in bare.items() if token in found}

    def reveal_log(self, *, client: str | None = None) -> list[Reveal]:
        """List the reveals of one client, or of all, oldest first."""
        query = sa.select(reveals).order_by(reveals.c.id)
        if client is not None:
            query = query.where(reveals.c.client == client_name(client))
        rows = self._database.run(lambda connection: connection.execute(query).all())
        return [Reveal(datetime.fromtimestamp(at, UTC), name or None, n) for _, name, at, n in rows]

    def tokenise_text(
        self, text: str, *, client: str | None = None, masker: Masker | None = None
    ) -> str:
        """Replace what `masker` finds by tokens in square brackets."""
        return self.tokenise_texts([text], client=client, masker=masker)[0]

    def tokenise_texts(
        self, texts: Iterable[str], *, client: str | None = None, masker: Masker | None = None
    ) -> list[str]:
        """`tokenise_text` for many, with far fewer transactions."""
        masker, listed = masker or Masker(), list(checked_strings(texts, "texts"))
        sessions = [masker.session() for _ in listed]
        masked = [session.mask(text) for session, text in zip(sessions, listed, strict=True)]
        swap = self._swapper(sessions, client)
        return [s.restore(text, escape=swap(s)) for s, text in zip(sessions, masked, strict=True)]

    def tokenise_model(
        self, model: object, *, client: str | None = None, masker: Masker | None = None
    ) -> Any:
        """Return the model as JSON data, with tokens for `Private` fields and detected spans.

        Not as a model, because a token is no valid email, date or number.
        """
        from pydantic_core import to_jsonable_python

        session = (masker or Masker()).session()
        session.declare(model)
        # By name, since an alias for writing may not be one for reading.
        masked = session.mask_data(to_jsonable_python(model, by_alias=False, round_trip=True))
        escape = self._swapper([session], client)(session)
        names = set(field_names(model))

        def tokenised(text: str) -> str:
            return session.restore(text, escape=escape)

        def key(text: str) -> str:
            # A field called "bill" looks like a name, but as a token it could come back as "Bill".
            return name if (name := session.restore(text)) in names else tokenised(text)

        return map_strings(masked, tokenised, key)

    def _swapper(
        self, sessions: list[Session], client: str | None
    ) -> Callable[[Session], Callable[[str], str]]:
        """Tokenise the sessions' values, and give each session a function from value to token."""
        token_of: dict[tuple[str, str], str] = {}
        found = sorted(dict.fromkeys(v for s in sessions for v in s.values()), key=lambda v: v[0])
        # A token looks like a secret to the detectors, but must not get a token of its own.
        done = self.own_tokens((value for _, value in found), client=client)
        for kind, group in groupby((v for v in found if v[1] not in done), key=lambda v: v[0]):
            pairs = list(group)
            values = [value for _, value in pairs]
            # Indexed by its loose spelling too, so that `forget` finds an escaped or respaced one.
            issued = self.tokenise(
                values, kind=kind, client=client, containing=[[v] for v in values]
            )
            token_of.update(zip(pairs, issued, strict=True))

        def swap_for(session: Session) -> Callable[[str], str]:
            own = {v: f"[{token_of[kind, v]}]" for kind, v in session.values() if v not in done}
            return lambda value: own.get(value, value)

        return swap_for

    def reveal_text(self, text: str, *, client: str | None = None) -> str:
        """Put the values back. Tokens that this client does not have stay as they are."""
        revealed: str = self.reveal_data(text, client=client)
        return revealed

    def reveal_data(self, data: Any, *, client: str | None = None) -> Any:
        """`reveal_text` for every string of a JSON value, as one recorded reveal."""
        tokens = self.tokens_in(data)
        values = dict(zip(tokens, self.reveal(tokens, client=client), strict=True))

        def value_or_token(match: re.Match[str]) -> str:
            value = values[match[1] or match[2]]
            return match[0] if value is None else value

        return map_strings(data, lambda text: _TOKEN_IN_TEXT.sub(value_or_token, text))

    @staticmethod
    def tokens_in(data: Any) -> list[str]:
        """List the tokens in a text or a JSON value."""
        texts = [scalar for scalar in scalars(data) if isinstance(scalar, str)]
        return [m[1] or m[2] for text in texts for m in _TOKEN_IN_TEXT.finditer(text)]

    def reveal_model(self, data: Any, model: type[T], *, client: str | None = None) -> T:
        """Rebuild a model from what `tokenise_model` returned.

        Data that does not fit raises `ValueError`, which names the fields and no value.
        """
        from pydantic import TypeAdapter, ValidationError

        revealed = json.dumps(self.reveal_data(data, client=client))
        try:
            # Not strict, since a number that was tokenised comes back as text.
            return TypeAdapter(model).validate_json(revealed, strict=False, by_name=True)
        except ValidationError as error:
            problems = [(next(iter(each["loc"]), ""), each["type"]) for each in error.errors()]
        # Raised out here, so that pydantic's error, which quotes real values, is not attached.
        fields = getattr(model, "model_fields", ())
        listed = ", ".join(f"{at} ({why})" if at in fields else why for at, why in problems)
        raise ValueError(
            f"The revealed data does not fit the model: {listed}. A token that was erased, or is "
            "another client's, stays a token; `reveal_data` returns the data unchecked."
        )

    def clients(self) -> list[str | None]:
        """List who has stored anything. None stands for no client."""
        return self._keyring.clients()

    def store(self, name: str, *, wait: float | None = None) -> Store:
        """Return a set of sealed records that `forget` and `erase` reach.

        `wait` is the most seconds that it waits for the server, if less than the vault's.
        """
        return Store(self._keyring, name, wait)

    def forget(
        self, values: Iterable[str], *, kind: str | None = None, client: str | None = None
    ) -> dict[str, int]:
        """Erase these values' tokens, and every record that holds them. Returns counts by store.

        With no `kind`, tokens of every kind go. Tokenised again, a value gets a new token.
        """
        listed = list(checked_strings(values, "values"))

        def forget(connection: sa.Connection) -> dict[str, int]:
            drawer = self._keyring.lock(connection, client_name(client))
            return forget_values(drawer, listed, kind and kind_name(kind)) if drawer else {}

        self.store(UNOWNED).clear(client=None)
        counts = self._database.run(forget)
        self._database.scrub("The values are erased.")
        return {"tokens": 0, **counts}

    def erase(self, *, client: str | None) -> dict[str, int]:
        """Destroy the client's key and all that it stored. Returns counts by store.

        Erasing twice is harmless. Backups still hold the key: expire those separately.
        """
        name = client_name(client)

        def erase(connection: sa.Connection) -> dict[str, int]:
            self._keyring.destroy_key(connection, name)
            return erase_rows(connection, name)

        self.store(UNOWNED).clear(client=None)
        counts = self._database.run(erase)
        self._database.scrub("The client is erased.")
        return dict(counts)

    def rotate(self, new_key: bytes) -> None:
        """Change the master key, keeping every token. Save `new_key` before you call this.

        Vaults that are open, in any process, go on working.
        """
        self._keyring.rotate(new_key)
        self._database.scrub("The key is changed: keep the new one.")
