"""Prompts in SQLite or PostgreSQL, with every version kept."""

import difflib
import json
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Protocol

import sqlalchemy as sa

from coquina_prompts.cache import CachedSource, Copies, log, outdate_all
from coquina_prompts.prompt import (
    Known,
    KnownUnreadable,
    Labels,
    Prompt,
    PromptError,
    PromptsUnavailable,
    client_name,
    described_labels,
    inherit,
    kept_words,
    known_values,
    refuse_second_spelling,
    spelling_of,
    stored_name,
)

# A row's format is 1, plus these for what it holds that an older release must not pass over.
_WITH_SPELLING, _WITH_LISTS = 1, 2
FORMAT_VERSION = 1 + _WITH_SPELLING + _WITH_LISTS
MAX_TEXT_CHARACTERS = 1_000_000

_FIELDS = ("text", "labels", "model", "keep", "known")
_LOCK_SECONDS = 15  # Short, since SQLite waits in silence and heeds no Ctrl-C.
_CREATION_LOCK = 0x70726F6D
_REFUSED = ("authentication failed", "permission denied", "no password supplied")

Query = sa.Select[*tuple[Any, ...]]

_versions = sa.Table(
    "coquina_prompts",
    sa.MetaData(),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("client", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("content", sa.Text, nullable=False),
)


class Seal(Protocol):
    """Somewhere safe for `known` values. A row holds only the id that `save` returned."""

    def save(self, known: Known, client: str | None) -> str: ...

    def load(self, id: str, client: str | None) -> Iterable[tuple[str, str]] | None:
        """Return each kind and value that is not erased, or None if the list is not here."""
        ...

    def delete(self, ids: Iterable[str], client: str | None) -> None: ...


class SqlPrompts(CachedSource):
    """Keeps every version of each prompt. `url` is sqlite:///FILE or postgresql://USER@HOST/NAME.

    Other processes see a save within `cache_seconds`. `on_superseded(old, new)` is called after
    each save, rollback or reset that replaces a version; an error in it is logged, and undoes
    nothing. Prompts are not encrypted, so keep personal data out of them. Their `known` values go
    to `seal` instead, which is the vault if a `Workspace` opened the store.
    """

    def __init__(
        self,
        url: str,
        *,
        cache_seconds: float = 10,
        on_superseded: Callable[[Prompt, Prompt], object] | None = None,
        copies: Copies | None = None,
        seal: Seal | None = None,
    ) -> None:
        self._engine = _engine_for(url)
        name = self._engine.url.set(query={}).render_as_string(hide_password=True)
        super().__init__(name, cache_seconds, copies)
        self._on_superseded, self._seal = on_superseded, seal
        # The keys and clients whose prompts were last seen to have `known` values.
        self._with_known: set[tuple[str, str | None]] = set()
        self._is_sqlite = self._engine.name == "sqlite"
        self._transaction_lock = threading.Lock() if self._is_sqlite else nullcontext()
        self._has_table = False

    def _leave_parent(self) -> None:
        super()._leave_parent()
        self._transaction_lock = threading.Lock() if self._is_sqlite else nullcontext()
        if self._engine.url.database not in (None, "", ":memory:") or not self._is_sqlite:
            self._engine.dispose(close=False)

    def get(self, key: str, *, client: str | None = None) -> Prompt | None:
        """As for any store, but it waits for a slow vault: a fallback prompt would hide less."""
        try:
            return super().get(key, client=client)
        except PromptsUnavailable:
            if self._with_known.isdisjoint([(key, client_name(client)), (key, None)]):
                raise
        try:
            return self._fetch(key, self._named(client))
        except PromptsUnavailable as outage:
            raise KnownUnreadable(f"The `known` values of {key} cannot be read: {outage}") from None

    def save(
        self,
        key: str,
        text: str | None = None,
        *,
        client: str | None = None,
        labels: Labels | None = None,
        model: str | None = None,
        keep: Iterable[str] | None = None,
        known: Mapping[str, Iterable[str]] | None = None,
        note: str = "",
    ) -> Prompt:
        """Add a version, and return it.

        What a client's version leaves out, it inherits from the shared one. Nothing is carried over
        from the version before, so give the labels again when only the text changes. `keep` and
        `known` add to those of the shared version, and to the agent's masker.
        """
        if not key or key != key.strip() or not key.isprintable():
            raise PromptError('A key is a name such as "ticket.triage".')
        if len(text or "") > MAX_TEXT_CHARACTERS:
            raise PromptError(f"A prompt has at most {MAX_TEXT_CHARACTERS:,} characters.")
        described = None if labels is None else described_labels(labels)
        text = text if text and text.strip() else ""
        prompt = Prompt(key, text, 0, self._named(client), described, model, note=note or "")
        prompt = replace(prompt, keep=kept_words(keep or ()), known=known_values(known or {}))
        if prompt.is_empty:
            raise PromptError("There is nothing to save: give text, labels, a model or a list.")
        return self._append(prompt)

    def edit(
        self,
        key: str,
        text: str | None = None,
        *,
        client: str | None = None,
        labels: Labels | None = None,
        model: str | None = None,
        keep: Iterable[str] | None = None,
        known: Mapping[str, Iterable[str]] | None = None,
        inherit: Collection[str] = (),
        note: str = "",
    ) -> Prompt:
        """Add a version in which, unlike with `save`, what you leave out stays as it was.

        `inherit` names what to drop instead, out of "text", "labels", "model", "keep" and "known".
        """
        if unknown := set(inherit) - set(_FIELDS):
            raise PromptError(f"`inherit` takes one of {', '.join(_FIELDS)}, not {unknown.pop()}.")
        if text is not None and not text.strip():
            raise PromptError('The text is empty. To drop it, use `inherit=["text"]`.')
        if not (text or labels or model or keep or known or inherit):
            raise PromptError("Give the new text, `labels`, `model`, `keep`, `known` or `inherit`.")
        carries_known = not known and "known" not in inherit
        last = self._newest(key, self._named(client), is_whole=carries_known) or Prompt(key, "")
        fields = {name: getattr(last, name) for name in _FIELDS if name not in inherit}
        given = zip(_FIELDS, (text, labels, model, keep, known), strict=True)
        fields |= {name: value for name, value in given if value}
        return self.save(key, client=client, note=note, **fields)

    def rollback(
        self, key: str, version: int | None = None, *, client: str | None = None
    ) -> Prompt:
        """Save an earlier version again, as the newest. By default, the one before the newest.

        Straight after a rollback the version must be named, or this would undo that rollback.
        """
        if version is None:
            self.version(key, 1, client=client)  # Raises, with advice, if there is none.
            version = _version_before(self.history(key, client=client))
        self.version(key, version, client=client)  # Raises, with advice, if there is none.
        its_row = _of(key, self._named(client)).where(_versions.c.version == version)
        (earlier,) = self._select(its_row, is_whole=True)
        return self._append(replace(earlier, note=f"Rollback to version {version}"))

    def reset(self, key: str, *, client: str | None = None) -> Prompt:
        """Add an empty version, so that the client goes back to the shared prompt.

        With no client, it is the shared prompt that is withdrawn. Resetting twice adds nothing.
        """
        history = self.history(key, client=client)
        if history and not history[-1].is_empty:
            return self._append(Prompt(key, "", 0, self._named(client), note="Reset"))
        return history[-1] if history else Prompt(key, "", 0, client_name(client))

    def erase(self, *, client: str) -> int:
        """Delete every version of one client's prompts, for good, and return how many.

        The shared prompts stay. Other processes may serve the client's for `cache_seconds` more.
        """
        if (name := self._named(client)) is None:
            raise PromptError("Name the client whose prompts are to be erased.")
        rows = self._rows(sa.select(_versions).where(_versions.c.client == name))
        sealed = [known["id"] for row in rows if (known := json.loads(row.content).get("known"))]
        if sealed:
            self._needed_seal().delete(sealed, name)
        with self._transaction() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("PRAGMA secure_delete = ON")
            count = connection.execute(
                sa.delete(_versions).where(_versions.c.client == name)
            ).rowcount
        outdate_all()
        return count

    def history(self, key: str, *, client: str | None = None) -> list[Prompt]:
        """List the versions as they were saved, oldest first, with nothing inherited filled in."""
        return self._select(_of(key, self._named(client)).order_by(_versions.c.version))

    def version(self, key: str, version: int, *, client: str | None = None) -> Prompt:
        """Return one version as it was saved, counted from 1, or raise `PromptError`."""
        history = self.history(key, client=client)
        if not 1 <= version <= len(history):
            has = f"versions 1 to {len(history)}" if history else "no versions"
            raise PromptError(
                f"{key} has {has} for {client or 'the shared prompt'}, not {version}."
            )
        return history[version - 1]

    def diff(
        self, key: str, old: int | None = None, new: int | None = None, *, client: str | None = None
    ) -> str:
        """Compare two versions as a unified diff; by default, the newest with the one before.

        It is empty if they are the same. Of `known` values it shows only how many changed.
        """
        after = self.version(key, new or len(self.history(key, client=client)) or 1, client=client)
        old = old or int(after.version) - 1
        before = self.version(key, old, client=client) if old else Prompt(key, "", 0, after.client)
        names = before.version_label, after.version_label
        lines = _lines(before, after, "dropped"), _lines(after, before, "new")
        return "\n".join(difflib.unified_diff(*lines, *names, lineterm=""))

    def current(self) -> list[Prompt]:
        """List the newest version for each key and client, leaving out those that were reset."""
        name = _versions.c.key, _versions.c.client
        newest = sa.select(*name, sa.func.max(_versions.c.version)).group_by(*name)
        query = sa.select(_versions).where(sa.tuple_(*name, _versions.c.version).in_(newest))
        return [prompt for prompt in self._select(query.order_by(*name)) if not prompt.is_empty]

    def _named(self, client: str | None) -> str | None:
        """Return the name, having checked an id against the spelling that was stored first."""
        if not spelling_of(name := client_name(client)):
            return name
        rows = sa.select(_versions).where(_versions.c.client == name)
        # The formats with a spelling are the even ones.
        for stored in map(_prompt, self._rows(rows.order_by(_versions.c.format % 2).limit(1))):
            refuse_second_spelling(stored.client, name)
            # Release 0.1 noted no spelling and listed names in lower case, so that tells nothing.
            if spelling_of(name) == name:
                return stored.client
        return name

    def _fetch(self, key: str, client: str | None) -> Prompt | None:
        own = self._newest(key, client, is_whole=True) if client else None
        return inherit(own, self._newest(key, None, is_whole=True))

    def _newest(self, key: str, client: str | None, *, is_whole: bool = False) -> Prompt | None:
        rows = self._rows(_of(key, client).order_by(_versions.c.version.desc()).limit(1))
        if rows and _prompt(rows[0]).known:
            self._with_known.add((key, client))
        else:
            self._with_known.discard((key, client))
        return self._opened(rows[0], is_whole) if rows else None

    def _append(self, prompt: Prompt) -> Prompt:
        sealed = self._needed_seal().save(prompt.known, prompt.client) if prompt.known else ""
        while True:
            old = self._newest(prompt.key, prompt.client)
            version = int(old.version) + 1 if old else 1
            new = replace(prompt, version=version, saved_at=datetime.now(UTC))
            # If another writer took this number first, ours comes after theirs.
            with suppress(sa.exc.IntegrityError):
                with self._transaction() as connection:
                    connection.execute(sa.insert(_versions), _row(new, sealed))
                break
        outdate_all()
        if old and self._on_superseded:
            try:
                self._on_superseded(old, new)
            except Exception:
                log.exception("on_superseded failed; version %s is saved.", new.version_label)
        return new

    def _select(self, query: Query, *, is_whole: bool = False) -> list[Prompt]:
        return [self._opened(row, is_whole) for row in self._rows(query)]

    def _rows(self, query: Query) -> list[Any]:
        with self._transaction() as connection:
            return list(connection.execute(query))

    def _opened(self, row: Any, is_whole: bool) -> Prompt:
        """Unless it must be whole, a version whose values are out of reach has only their kinds."""
        prompt = _prompt(row)
        if not (prompt.known and (self._seal or is_whole)):
            return prompt
        pairs = self._needed_seal().load(json.loads(row.content)["known"]["id"], prompt.client)
        if pairs is None and is_whole:
            raise KnownUnreadable(
                f"The `known` values of {prompt.key} {prompt.version_label} were erased, or are in "
                "another vault. Use that one, save them again, or drop them with "
                '`inherit=["known"]`.'
            )
        known: dict[str, list[str]] = {kind: [] for kind in prompt.known}
        for kind, value in pairs or ():
            known[kind].append(value)
        return replace(prompt, known={kind: tuple(values) for kind, values in known.items()})

    def _needed_seal(self) -> Seal:
        if self._seal is None:
            raise KnownUnreadable(
                "A prompt's `known` values are personal data, which a database keeps only in a "
                "vault. Open the store with Workspace.prompts or Workspace.open_prompts(url)."
            )
        return self._seal

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        try:
            with self._transaction_lock:
                if not self._has_table:
                    self._create_table()
                with self._engine.begin() as connection:
                    yield connection
        except sa.exc.IntegrityError:
            raise
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            if any(words in cause for words in _REFUSED):
                raise PromptError(f"{self.name} refused access: {cause}.") from None
            raise PromptsUnavailable(f"{self.name} cannot be used: {cause}") from None

    def _create_table(self) -> None:
        with self._engine.begin() as connection:
            if not sa.inspect(connection).has_table(_versions.name):
                if not self._is_sqlite:
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_CREATION_LOCK)))
                connection.execute(sa.schema.CreateTable(_versions, if_not_exists=True))
        self._has_table = True


def _version_before(history: list[Prompt]) -> int:
    *earlier, newest = [[getattr(prompt, name) for name in _FIELDS] for prompt in history]
    if not earlier:
        raise PromptError("There is only one version, so there is none to go back to.")
    # After a rollback, the version before the newest is the very one that was abandoned.
    if newest in earlier[:-1]:
        raise PromptError(
            f"Version {len(history)} already goes back to version {earlier.index(newest) + 1}, so "
            f"this would bring back version {len(earlier)}. Name the version that you want; "
            "`coquina prompts history` lists them."
        )
    return len(earlier)


def _engine_for(url: str) -> sa.Engine:
    scheme, _, rest = url.partition("://")
    try:
        if scheme.startswith("sqlite"):
            waiting = {"timeout": _LOCK_SECONDS, "check_same_thread": False}
            return sa.create_engine(url, connect_args=waiting, poolclass=sa.StaticPool)
        if scheme.startswith("postgres"):
            url = url if "+" in scheme else f"postgresql+psycopg://{rest}"
            return sa.create_engine(url, connect_args={"connect_timeout": 10}, pool_pre_ping=True)
    except ImportError:
        raise PromptError("PostgreSQL needs an extra: pip install 'coquina[postgres]'") from None
    except (sa.exc.ArgumentError, ValueError):
        pass
    raise PromptError("A database URL looks like sqlite:///FILE or postgresql://USER@HOST/NAME.")


def _of(key: str, client: str | None) -> Query:
    return sa.select(_versions).where(_versions.c.key == key, _versions.c.client == (client or ""))


def _row(prompt: Prompt, sealed: str) -> dict[str, Any]:
    fields = prompt.to_json()
    content = {name: fields[name] for name in ("text", "labels", "model", "note", "saved_at")}
    name = {"key": prompt.key, "client": prompt.client or "", "version": prompt.version}
    if spelling := spelling_of(prompt.client):
        content["spelling"] = spelling
    if prompt.keep:
        content["keep"] = prompt.keep
    if sealed:
        content["known"] = {"kinds": list(prompt.known), "id": sealed}
    version = 1 + _WITH_SPELLING * bool(spelling) + _WITH_LISTS * bool(prompt.keep or sealed)
    return {**name, "format": version, "content": json.dumps(content)}


def _prompt(row: Any) -> Prompt:
    if row.format > FORMAT_VERSION:
        raise PromptError(f"The prompt {row.key} was saved by a newer Coquina. Upgrade Coquina.")
    content = json.loads(row.content)
    content["saved_at"] = datetime.fromisoformat(content["saved_at"])
    content["keep"] = tuple(content.get("keep", ()))
    content["known"] = dict.fromkeys(content["known"]["kinds"] if "known" in content else (), ())
    client = stored_name(row.client, content.pop("spelling", None))
    return Prompt(row.key, version=row.version, client=client, **content)


def _lines(prompt: Prompt, other: Prompt, if_own: str) -> list[str]:
    known = []
    for kind, values in prompt.known.items():
        own = len({*values} - {*other.known.get(kind, ())})
        known.append(f"known: {kind}: {len(values)}" + (f", {own} {if_own}" if own else ""))
    labels = [f"label: {name}: {text}".rstrip(": ") for name, text in (prompt.labels or {}).items()]
    return [
        *([f"model: {prompt.model}"] if prompt.model else []),
        *labels,
        *(f"keep: {word}" for word in prompt.keep),
        *known,
        *prompt.text.splitlines(),
    ]
