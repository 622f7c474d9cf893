"""Erasing one person, or one client, from every store, and the index that finds a person.

The index leads from a personal value to whatever mentions it. A person is searched for a page at a
time and without a lock, so that others keep working.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import sqlalchemy as sa
from more_itertools import chunked

from coquina_privacy.decoding import loose_spelling
from coquina_privacy.masker import Masker
from coquina_privacy.person import Person, index_spellings, numbers_people, short_number
from coquina_privacy.vault.database import Database, delete_in, insert_rows, select_in
from coquina_privacy.vault.errors import Doubt, VaultKeyError
from coquina_privacy.vault.keyring import ClientAccess, Keyring, StoredClient
from coquina_privacy.vault.record import IN_TEXT, Filed, number_in_column, text_of_record
from coquina_privacy.vault.schema import mentions, records, tokens, utf8
from coquina_privacy.vault.tokens import digests_of, opened_token

_STORE_NAMES = {tokens: sa.literal("tokens"), records: records.c.store}
# Those that hold people's text. A chance match must not take a client's credentials or its bill.
_SEARCHED = (
    "journal",
    "decisions",
    "examples",
    "conversations",
    "runs",
    "scanned pages",
    "batch-api",
    "known values",
)
_ROWS_IN_A_PAGE = 5000

_MENTIONS_IN_A_PAGE = 20_000
_IS_STALE = sa.and_(
    *(
        ~sa.exists().where(table.c.client == mentions.c.client, table.c.digest == mentions.c.holder)
        for table in (records, tokens)
    )
)


class PersonSearch:
    """Finds what one client holds of a person. `found` are the digests of records and tokens.

    `doubts` are the places in which a short number may be theirs, each with its digests.
    """

    def __init__(
        self,
        keyring: Keyring,
        client: StoredClient,
        person: Person,
        kind: str | None,
        columns: Collection[str] | None,
    ) -> None:
        self._keyring, self._client, self._person = keyring, client, person
        self._kind, self._columns = kind, columns
        self._holders_of = partial(_holders_of, keyring, client)
        self.found = self._holders_of(chain(person.spellings, person.guesses()))
        self.doubts: list[tuple[Doubt, set[bytes]]] = []
        numbered, lookalikes = self._read_tokens()
        self._read_records()
        for first, last in person.name_halves():
            self._join(self._holders_of(first), self._holders_of(last))
        for number in person.short_numbers:
            self._place(number, numbered[number], lookalikes)

    def _rows(self, table: sa.Table, *columns: str) -> Iterator[tuple[ClientAccess, Any]]:
        """Yield all of the client's rows, each outside the transaction that read it."""
        query = sa.select(*table.c["digest", *columns]).where(table.c.client == self._client.name)
        query = query.order_by(table.c.digest).limit(_ROWS_IN_A_PAGE)

        def page(after: bytes, access: ClientAccess) -> list[tuple[ClientAccess, Any]]:
            rows = access.connection.execute(query.where(table.c.digest > after))
            return [(access, row) for row in rows]

        after = b""
        while rows := self._keyring.read(self._client, partial(page, after)):
            yield from rows
            after = rows[-1][1].digest

    def _read_tokens(self) -> tuple[dict[str, dict[str, set[bytes]]], set[bytes]]:
        """Return short numbers' tokens by number and kind, and those that only look like one."""
        person, kinds, inside = self._person, set[str](), set[str]()
        numbered: dict[str, dict[str, set[bytes]]] = defaultdict(lambda: defaultdict(set))
        lookalikes = set()
        for access, (digest, token, sealed, kind) in self._rows(tokens, "token", "sealed", "kind"):
            if is_wanted := self._kind in (None, kind):
                kinds.add(kind)
            with suppress(VaultKeyError):
                value = opened_token(access, digest, token, sealed)
                if person.short_numbers and (number := short_number(value)):
                    if is_wanted and number in person.short_numbers:
                        numbered[number][kind].add(digest)
                    lookalikes.add(digest)
                elif is_wanted and (person.is_among([value]) or person.is_named_in(value)):
                    self.found.add(digest)
                    inside |= {loose_spelling(value), loose_spelling(token)}
        # A token that was altered cannot be read, and must go all the same.
        exact = [value for value in person.values if not short_number(value)]
        for kind in kinds:
            digests = partial(digests_of, values=exact, kind=kind)
            self.found.update(self._keyring.read(self._client, digests) or ())
        self.found |= self._holders_of(inside)
        return numbered, lookalikes

    def _read_records(self) -> None:
        """Detection misses things. An altered row is skipped, so that it cannot block erasure."""
        # Most of a journal's entries are alike but for their confidence.
        is_named_in = lru_cache(maxsize=256)(self._person.is_named_in)
        for access, (digest, store, sealed) in self._rows(records, "store", "sealed"):
            if store in _SEARCHED and digest not in self.found:
                with suppress(VaultKeyError):
                    if is_named_in(text_of_record(access.open_record(store, digest, sealed))):
                        self.found.add(digest)

    def _join(self, first: set[bytes], last: set[bytes]) -> None:
        """Take what holds both halves of a name, which a line break or two columns had parted."""
        if not (both := first & last):
            return
        self.found |= both
        for half in (first, last):
            # The half's own token goes too, unless somebody else's record shows that it is shared.
            if not self._stores_of(half - self.found):
                self.found |= half

    def _stores_of(self, digests: set[bytes]) -> dict[bytes, str]:
        """Tell the records among these from the tokens."""
        query = sa.select(records.c.digest, records.c.store)
        query = query.where(records.c.client == self._client.name)
        return self._keyring.database.run(
            lambda c: dict(select_in(c, query, records.c.digest, sorted(digests)))
        )

    def _place(self, number: str, by_kind: dict[str, set[bytes]], lookalikes: set[bytes]) -> None:
        """A short number may be a stranger's ticket or amount, so where it stands must tell."""
        holders = self._holders_of({number, f"#{number}", loose_spelling(number)}) - lookalikes
        decisions = {
            each for each, store in self._stores_of(holders).items() if store == "decisions"
        }
        self.found |= holders - decisions
        by_column, texts = self._columns_of(number, decisions)
        self.found |= by_column.pop(IN_TEXT, set())
        if self._columns is None:
            self._choose(number, by_column, texts)
        else:
            chosen = {name.strip().casefold() for name in self._columns}
            self.found.update(*(own for n, own in by_column.items() if n.casefold() in chosen))
        if len(by_kind) > 1:
            self._choose(number, by_kind, {})
        else:
            self.found.update(*by_kind.values())

    def _columns_of(
        self, number: str, decisions: set[bytes]
    ) -> tuple[dict[str, set[bytes]], dict[bytes, str]]:
        """Sort decisions by the column that held the number, and return their texts too."""

        def opened(access: ClientAccess) -> dict[bytes, Any]:
            found = {}
            for digest, sealed in access.select(records, [*decisions], "digest", "sealed"):
                with suppress(VaultKeyError):
                    found[digest] = access.open_record("decisions", digest, sealed)
            return found

        stored = self._keyring.read(self._client, opened) or {}
        names = {IN_TEXT, *(name for data in stored.values() for name in data.get("columns", ()))}
        by_column = {name: self._holders_of([number_in_column(number, name)]) for name in names}
        texts = {digest: data["text"] for digest, data in stored.items()}
        # Release 0.1 did not note the column.
        for digest in sorted(stored.keys() - self.found.union(*by_column.values())):
            text = texts[digest]
            if any(k == "ACCOUNT" and text[a:b] == number for a, b, k in Masker().find(text)):
                self.found.add(digest)
            else:
                self._doubt(number, None, {digest}, texts)
        return {name: own for name, own in by_column.items() if own}, texts

    def _choose(self, number: str, places: dict[str, set[bytes]], texts: dict[bytes, str]) -> None:
        """Take the one place whose name says that it numbers people. Failing that, doubt each."""
        persons = list(filter(numbers_people, places))
        if len(persons) == 1:
            self.found |= places[persons[0]]
            return
        for place, digests in sorted(places.items()):
            self._doubt(number, place, digests - self.found, texts)

    def _doubt(
        self, number: str, place: str | None, digests: set[bytes], texts: dict[bytes, str]
    ) -> None:
        if digests:
            shown = tuple(sorted(texts[digest] for digest in digests if digest in texts))
            self.doubts.append((Doubt(self._client.name or None, number, place, shown), digests))

    def settle(self, ask: Callable[[Doubt], bool]) -> None:
        for doubt, digests in self.doubts:
            if not digests <= self.found and ask(doubt):
                self.found |= digests
        self.doubts = []

    def erase(self) -> Counter[str]:
        """Delete what was found, and return counts by store."""
        pages = chunked(sorted(self.found), _ROWS_IN_A_PAGE)
        counts = Counter[str]()
        for digests in pages:
            counts += self._keyring.database.run(partial(self._delete, digests))
        drop_stale_mentions(self._keyring, self._client)
        return counts

    def _delete(self, digests: list[bytes], connection: sa.Connection) -> Counter[str]:
        counts = Counter[str]()
        if (access := self._keyring.lock(connection, self._client)) is None:
            return counts
        for table, store in _STORE_NAMES.items():
            its_own = table.c.client == access.client
            found = select_in(connection, sa.select(store).where(its_own), table.c.digest, digests)
            counts.update(name for (name,) in found)
            access.delete(table, digests)
        if counts["tokens"]:
            access.renew_salt()
        return counts


def erase_rows(connection: sa.Connection, client: str) -> Counter[str]:
    its_records = sa.select(records.c.store, sa.func.count()).where(records.c.client == client)
    counts = Counter(dict(connection.execute(its_records.group_by("store")).all()))
    for table in (records, mentions):
        connection.execute(sa.delete(table).where(table.c.client == client))
    counts["tokens"] = connection.execute(
        sa.delete(tokens).where(tokens.c.client == client)
    ).rowcount
    return counts


def add_mentions(
    database: Database, access: ClientAccess, holders: Iterable[tuple[bytes, Iterable[str]]]
) -> None:
    digest = access.keys.mention_digest
    pairs = {
        (digest(utf8(spelling)), holder)
        for holder, values in holders
        for value in values
        for spelling in ([value] if isinstance(value, Filed) else index_spellings(value))
    }
    rows = [(access.client, *pair) for pair in sorted(pairs)]
    insert_rows(access.connection, database.insert(mentions).on_conflict_do_nothing(), rows)


def _holders_of(keyring: Keyring, client: StoredClient, spellings: Iterable[str]) -> set[bytes]:
    """Return the digests of the records and tokens that are filed under any of these."""

    def holders(some: list[str], access: ClientAccess) -> list[bytes]:
        digests = [access.keys.mention_digest(utf8(spelling)) for spelling in some]
        return [holder for (holder,) in access.select(mentions, digests, "holder")]

    pages = chunked(spellings, _MENTIONS_IN_A_PAGE)
    return {each for some in pages for each in keyring.read(client, partial(holders, some)) or ()}


def drop_stale_mentions(keyring: Keyring, client: StoredClient) -> None:
    """Delete the mentions whose holder is gone, since each could confirm a guessed value.

    It goes a page at a time, and takes the lock only to delete, so that others keep working.
    """
    its_own = mentions.c.client == client.name

    def next_page(after: bytes, connection: sa.Connection) -> tuple[bytes | None, list[bytes]]:
        later = sa.select(mentions.c.digest).where(its_own, mentions.c.digest > after)
        end = connection.scalar(
            later.order_by(mentions.c.digest).offset(_MENTIONS_IN_A_PAGE).limit(1)
        )
        page = later.where(mentions.c.digest <= end) if end else later
        return end, list(connection.scalars(page.where(_IS_STALE).distinct()))

    def delete(digests: list[bytes], connection: sa.Connection) -> None:
        keyring.lock(connection, client)
        stale = sa.delete(mentions).where(its_own, _IS_STALE)
        delete_in(connection, stale, mentions.c.digest, digests)

    after: bytes | None = b""
    while after is not None:
        after, stale = keyring.database.run(partial(next_page, after))
        if stale:
            keyring.database.run(partial(delete, stale))
