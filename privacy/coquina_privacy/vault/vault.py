"""The vault's public face."""

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import partial
from itertools import groupby
from typing import Annotated, Any, NamedTuple, Self, TypeVar

import sqlalchemy as sa

from coquina_privacy.json_values import texts_in
from coquina_privacy.masker import Masker, checked_strings
from coquina_privacy.person import Person
from coquina_privacy.private import Private
from coquina_privacy.session import Session
from coquina_privacy.spans import kind_name
from coquina_privacy.vault import tokens as token_rows
from coquina_privacy.vault.database import Database
from coquina_privacy.vault.erasure import PersonSearch, add_mentions, erase_rows
from coquina_privacy.vault.errors import AmbiguousNumber, ClientError, Doubt
from coquina_privacy.vault.keyring import ClientAccess, Keyring, lock_header, stored_client
from coquina_privacy.vault.record import UNOWNED
from coquina_privacy.vault.schema import KEY_BYTES, clients, header, reveals
from coquina_privacy.vault.store import Store
from coquina_privacy.vault.tokens import TOKEN, field_names, map_strings, with_secrets

T = TypeVar("T")

_WHOLE_TOKEN = re.compile(TOKEN)
_TOKEN_IN_TEXT = re.compile(rf"\[({TOKEN})\]|\b({TOKEN})\b")
_TWO_NAMES = re.compile(r"(\[PERSON_\d+\])(?:,[ ]?|[ \r]?\n[> ]*)(\[PERSON_\d+\])")


class Reveal(NamedTuple):
    """One entry of `Vault.reveal_log`: when, for which client, and how many values were shown."""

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
        """Make a random master key. It is not stored anywhere: save it before you use it."""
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
        """Return a token for each value. Outer spaces make no difference.

        Nor does letter case, except in a SECRET and in a long id such as 001A0000006Vm9r.
        `containing` lists, for each value, personal values inside it: forgetting one erases it.
        """
        listed, kind = list(checked_strings(values, "values")), kind_name(kind)
        if not listed:
            return []
        inside = [list(checked_strings(each, "Each of `containing`")) for each in containing or ()]
        if containing is not None and len(inside) != len(listed):
            raise ValueError("`containing` needs one list for each value.")

        def issue(access: ClientAccess) -> list[str]:
            kept, held = listed, inside
            if ban := access.ban:
                pairs = zip(listed, inside or [[]] * len(listed), strict=True)
                allowed = [pair for pair in pairs if not ban.covers([pair[0], *pair[1]])]
                kept, held = [value for value, _ in allowed], [own for _, own in allowed]
            digests = token_rows.distinct_digests(access, kept, kind)
            add_mentions(self._database, access, zip(digests, held, strict=False))
            issued = token_rows.issue(access, kept, digests, kind)
            return or_dead(dict(zip(kept, issued, strict=True))) if ban else issued

        def or_dead(token_of: dict[str, str]) -> list[str]:
            """What was erased during the work gets a token that never reveals."""
            token_of |= {value: token_rows.dead_token(kind) for value in {*listed} - {*token_of}}
            return [token_of[value] for value in listed]

        return self._keyring.write(stored_client(client), issue) or or_dead({})

    def reveal(self, tokens: Iterable[str], *, client: str | None = None) -> list[str | None]:
        """Return each token's value as first spelt, or None if this client has no such token.

        Give tokens without brackets. Each call is noted in `reveal_log`, so it needs write access.
        """
        listed = list(checked_strings(tokens, "tokens"))
        wanted = [token for token in set(listed) if _WHOLE_TOKEN.fullmatch(token)]
        owner = stored_client(client)
        found = self._keyring.read(owner, lambda access: token_rows.look_up(access, wanted)) or {}
        values = [found.get(token) for token in listed]
        if listed:
            count = len(values) - values.count(None)
            self._database.run(lambda c: token_rows.record_reveal(c, owner.name, count))
        return values

    def own_tokens(self, values: Iterable[str], *, client: str | None = None) -> set[str]:
        """Return the values that are this client's tokens already, in brackets or not."""
        bare = {value: value.strip().strip("[]") for value in checked_strings(values, "values")}
        if not (wanted := list(filter(_WHOLE_TOKEN.fullmatch, set(bare.values())))):
            return set()
        found = self._keyring.read(
            stored_client(client), lambda access: token_rows.look_up(access, wanted)
        )
        return {value for value, token in bare.items() if found and token in found}

    def reveal_log(self, *, client: str | None = None) -> list[Reveal]:
        """List the reveals of one client, or of all, oldest first. It has counts, and no values."""
        query = sa.select(reveals).order_by(reveals.c.id)
        if client is not None:
            owner = stored_client(client)
            self._database.run(partial(self._keyring.check_spelling, client=owner))
            query = query.where(reveals.c.client == owner.name)
        rows = self._database.run(lambda connection: connection.execute(query).all())
        return [Reveal(datetime.fromtimestamp(at, UTC), name or None, n) for _, name, at, n in rows]

    def tokenise_text(
        self, text: str, *, client: str | None = None, masker: Masker | None = None
    ) -> str:
        """Replace what `masker` finds by tokens in square brackets.

        What detection misses stays readable. Unlike a placeholder, a value's token is the same in
        all of the client's texts.
        """
        return self.tokenise_texts([text], client=client, masker=masker)[0]

    def tokenise_texts(
        self, texts: Iterable[str], *, client: str | None = None, masker: Masker | None = None
    ) -> list[str]:
        """`tokenise_text` for many texts of one client, with far fewer transactions."""
        masker, listed = masker or Masker(), list(checked_strings(texts, "texts"))
        masked = [_with_whole_names(text, masker) for text in listed]
        swap = self._swapper([session for session, _ in masked], client)
        return [session.restore(text, escape=swap(session)) for session, text in masked]

    def tokenise_model(
        self, model: object, *, client: str | None = None, masker: Masker | None = None
    ) -> Any:
        """Return the model as JSON data, with tokens for `Private` fields and detected spans.

        Not as a model, because a token is no valid email, date or number.
        """
        from pydantic import TypeAdapter
        from pydantic_core import to_jsonable_python

        def secret_token(secret: str) -> str:
            if not (bare := secret.strip()):
                return secret
            return secret.replace(
                bare, f"[{self.tokenise([bare], kind='SECRET', client=client)[0]}]"
            )

        session = (masker or Masker()).session()
        session.declare(model)
        # By name, since an alias for writing may not be one for reading.
        data = to_jsonable_python(model, by_alias=False, round_trip=True)
        objects = TypeAdapter[Any](Any).dump_python(model, by_alias=False, round_trip=True)
        masked = session.mask_data(with_secrets(data, objects, secret_token))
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
        """Put the values back, as one recorded reveal.

        A token that was erased, or is another client's, stays as it is and raises nothing.
        """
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
        """List what looks like a token in a text or a JSON value, whether a vault has it or not."""
        return [m[1] or m[2] for text in texts_in(data) for m in _TOKEN_IN_TEXT.finditer(text)]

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
        return self._keyring.spelt(sa.select(clients.c.client))

    def check_client(self, client: str | None) -> None:
        """Raise `ClientError`, naming any near one, unless the client has ever stored anything."""
        if not self._knows(client):
            near = self._near(client)
            whose = f"for client {client}" if client else "without a client"
            raise ClientError(f"Nothing is stored {whose}.{near and f' Did you mean {near}?'}")

    def _knows(self, client: str | None) -> bool:
        owner = stored_client(client)

        def knows(connection: sa.Connection) -> bool:
            self._keyring.check_spelling(connection, owner)
            has_key = connection.scalar(
                sa.select(sa.exists().where(clients.c.client == owner.name))
            )
            return has_key or self._keyring.bans.was_erased(connection, owner.name)

        return self._database.run(knows)

    def _near(self, client: str | None) -> str:
        name, known = stored_client(client).name, {c.casefold(): c for c in self.clients() if c}
        # client-7 is no misspelling of client-8.
        others = [each for each in known if re.sub(r"\d", "", each) != re.sub(r"\d", "", name)]
        return next((known[each] for each in get_close_matches(name, others, 1, 0.7)), "")

    def _refuse_misspelt(self, client: str | None) -> None:
        """A program may well erase a client that has stored nothing, so only a near miss raises."""
        if client is not None and not self._knows(client):
            if self._near(client):
                self.check_client(client)
            logging.getLogger("coquina").warning("Nothing is stored for client %s.", client)

    def store(self, name: str, *, wait: float | None = None) -> Store:
        """Return a set of sealed records that `forget` and `erase` reach.

        `wait` is the most seconds that it waits for the server, if less than the vault's.
        """
        return Store(self._keyring, name, wait)

    def forget(
        self,
        values: Iterable[str],
        *,
        kind: str | None = None,
        client: str | None = None,
        all_clients: bool = False,
        columns: Iterable[str] | None = None,
        ask: Callable[[Doubt], bool] | None = None,
    ) -> dict[str, int]:
        """Erase these values' tokens, and every record that holds them. Returns counts by store.

        With no `kind`, tokens of every kind go. Tokenised again, a value gets a new token.

        A short number may also be a stranger's ticket. `columns` name where it is the person's,
        and `ask` says so of each doubtful place. What is still in doubt is left, and raises
        `AmbiguousNumber` once all else is erased. A misspelt client raises `ClientError`.
        """
        person, kind = Person(checked_strings(values, "values")), kind and kind_name(kind)
        named = None if columns is None else list(checked_strings(columns, "columns"))
        if all_clients and client is not None:
            raise ValueError("Give `client` or `all_clients`, not both.")
        if not all_clients:
            self._refuse_misspelt(client)
        # First of all, so that whatever other work stores while we search is somebody else's.
        whose = None if all_clients else stored_client(client).name
        self._database.run(partial(self._keyring.bans.on_person, person=person, client=whose))
        # Each lock waits for the writes that began before that: new clients', then the client's.
        self._database.run(lock_header)
        self.store(UNOWNED).clear(client=None, scrub=False)
        counts, doubts = Counter(tokens=0), list[Doubt]()
        for owner in map(stored_client, self.clients() if all_clients else [client]):
            self._database.run(partial(self._keyring.lock, client=owner))
            search = PersonSearch(self._keyring, owner, person, kind, named)
            if ask:
                search.settle(ask)
            counts.update(search.erase())
            doubts += (doubt for doubt, digests in search.doubts if not digests <= search.found)
        self._database.scrub("The values are erased.")
        if doubts:
            raise AmbiguousNumber(doubts, dict(counts))
        return dict(counts)

    def erase(self, *, client: str | None) -> dict[str, int]:
        """Destroy the client's key and all that it stored. Returns counts by store.

        Erasing twice is harmless, and a misspelt client raises `ClientError`. Work that is under
        way stores nothing more. Backups still hold the key: expire those separately.
        """
        owner = stored_client(client)
        self._refuse_misspelt(client)

        def erase(connection: sa.Connection) -> dict[str, int]:
            self._keyring.destroy_key(connection, owner)
            return erase_rows(connection, owner.name)

        self.store(UNOWNED).clear(client=None, scrub=False)
        counts = self._database.run(erase)
        self._database.scrub("The client is erased.")
        return dict(counts)

    def rotate(self, new_key: bytes) -> None:
        """Change the master key, keeping every token. Save `new_key` before you call this.

        Vaults that are open, in any process, go on working.
        """
        self._keyring.rotate(new_key)
        self._database.scrub("The key is changed: keep the new one.")


def _with_whole_names(text: str, masker: Masker) -> tuple[Session, str]:
    """Mask "Whitlock, Dana" as one value. Its halves' tokens would be shared with strangers."""
    session = masker.session()
    masked = session.mask(text)
    pairs = [
        session.restore(pair[0])
        for pair in _TWO_NAMES.finditer(masked)
        if not any(" " in session.restore(half) for half in pair.groups())
    ]
    if not pairs:
        return session, masked
    session = masker.session()
    session.declare(pairs, Annotated[list[str], Private("PERSON")])
    return session, session.mask(text)
