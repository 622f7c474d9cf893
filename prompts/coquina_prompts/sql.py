"""Prompts in SQLite or PostgreSQL, with every version kept."""

import difflib
import json
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from coquina_prompts.cache import CachedSource, Copies, log, outdate_all
from coquina_prompts.prompt import (
    Labels,
    Prompt,
    PromptError,
    PromptsUnavailable,
    client_name,
    described_labels,
    inherit,
    refuse_second_spelling,
    spelling_of,
    stored_name,
)

# Only a row that holds the spelling of a client's id has format 2.
FIRST_FORMAT, FORMAT_VERSION = 1, 2
MAX_TEXT_CHARACTERS = 1_000_000

_FIELDS = ("text", "labels", "model")
_LOCK_SECONDS = 15  # Short, since SQLite waits in silence and heeds no Ctrl-C.
_CREATION_LOCK = 0x70726F6D
_REFUSED = ("authentication failed", "permission denied", "no password supplied")

_versions = sa.Table(
    "coquina_prompts",
    sa.MetaData(),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("client", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("content", sa.Text, nullable=False),
)


class SqlPrompts(CachedSource):
    """Keeps every version of each prompt. `url` is sqlite:///FILE or postgresql://USER@HOST/NAME.

    Other processes see a save within `cache_seconds`. `on_superseded(old, new)` is called after
    each save, rollback or reset that replaces a version; an error in it is logged, and undoes
    nothing. Prompts are not encrypted, so keep personal data out of them.
    """

    def __init__(
        self,
        url: str,
        *,
        cache_seconds: float = 10,
        on_superseded: Callable[[Prompt, Prompt], object] | None = None,
        copies: Copies | None = None,
    ) -> None:
        self._engine = _engine_for(url)
        name = self._engine.url.set(query={}).render_as_string(hide_password=True)
        super().__init__(name, cache_seconds, copies)
        self._on_superseded = on_superseded
        self._is_sqlite = self._engine.name == "sqlite"
        self._transaction_lock = threading.Lock() if self._is_sqlite else nullcontext()
        self._has_table = False

    def _leave_parent(self) -> None:
        super()._leave_parent()
        self._transaction_lock = threading.Lock() if self._is_sqlite else nullcontext()
        if self._engine.url.database not in (None, "", ":memory:") or not self._is_sqlite:
            self._engine.dispose(close=False)

    def save(
        self,
        key: str,
        text: str | None = None,
        *,
        client: str | None = None,
        labels: Labels | None = None,
        model: str | None = None,
        note: str = "",
    ) -> Prompt:
        """Add a version, and return it.

        What a client's version leaves out, it inherits from the shared one. Nothing is carried over
        from the version before, so give the labels again when only the text changes.
        """
        if not key or key != key.strip() or not key.isprintable():
            raise PromptError('A key is a name such as "ticket.triage".')
        if len(text or "") > MAX_TEXT_CHARACTERS:
            raise PromptError(f"A prompt has at most {MAX_TEXT_CHARACTERS:,} characters.")
        described = None if labels is None else described_labels(labels)
        text = text if text and text.strip() else ""
        prompt = Prompt(key, text, 0, self._named(client), described, model, note=note or "")
        if prompt.is_empty:
            raise PromptError("There is nothing to save: give text, labels or a model.")
        return self._append(prompt)

    def edit(
        self,
        key: str,
        text: str | None = None,
        *,
        client: str | None = None,
        labels: Labels | None = None,
        model: str | None = None,
        inherit: Collection[str] = (),
        note: str = "",
    ) -> Prompt:
        """Add a version in which, unlike with `save`, what you leave out stays as it was.

        `inherit` names what to drop instead, out of "text", "labels" and "model".
        """
        if unknown := set(inherit) - set(_FIELDS):
            raise PromptError(f"`inherit` takes text, labels or model, not {unknown.pop()}.")
        if text is not None and not text.strip():
            raise PromptError('The text is empty. To drop it, use `inherit=["text"]`.')
        if not (text or labels or model or inherit):
            raise PromptError("Give the new text, `labels`, `model` or `inherit`.")
        last = self._newest(key, self._named(client)) or Prompt(key, "")
        fields = {name: getattr(last, name) for name in _FIELDS if name not in inherit}
        given = zip(_FIELDS, (text, labels, model), strict=True)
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
        earlier = self.version(key, version, client=client)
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

        It covers the model, the labels and the text, and is empty if those are the same.
        """
        after = self.version(key, new or len(self.history(key, client=client)) or 1, client=client)
        old = old or int(after.version) - 1
        before = self.version(key, old, client=client) if old else Prompt(key, "", 0, after.client)
        names = before.version_label, after.version_label
        return "\n".join(difflib.unified_diff(_lines(before), _lines(after), *names, lineterm=""))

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
        for stored in self._select(rows.order_by(_versions.c.format.desc()).limit(1)):
            refuse_second_spelling(stored.client, name)
            # Release 0.1 noted no spelling and listed names in lower case, so that tells nothing.
            if spelling_of(name) == name:
                return stored.client
        return name

    def _fetch(self, key: str, client: str | None) -> Prompt | None:
        return inherit(self._newest(key, client) if client else None, self._newest(key, None))

    def _newest(self, key: str, client: str | None) -> Prompt | None:
        newest = self._select(_of(key, client).order_by(_versions.c.version.desc()).limit(1))
        return newest[0] if newest else None

    def _append(self, prompt: Prompt) -> Prompt:
        while True:
            old = self._newest(prompt.key, prompt.client)
            version = int(old.version) + 1 if old else 1
            new = replace(prompt, version=version, saved_at=datetime.now(UTC))
            # If another writer took this number first, ours comes after theirs.
            with suppress(sa.exc.IntegrityError):
                with self._transaction() as connection:
                    connection.execute(sa.insert(_versions), _row(new))
                break
        outdate_all()
        if old and self._on_superseded:
            try:
                self._on_superseded(old, new)
            except Exception:
                log.exception("on_superseded failed; version %s is saved.", new.version_label)
        return new

    def _select(self, query: sa.Select[*tuple[Any, ...]]) -> list[Prompt]:
        with self._transaction() as connection:
            return [_prompt(row) for row in connection.execute(query)]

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


def _of(key: str, client: str | None) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(_versions).where(_versions.c.key == key, _versions.c.client == (client or ""))


def _row(prompt: Prompt) -> dict[str, Any]:
    fields = prompt.to_json()
    content = {name: fields[name] for name in ("text", "labels", "model", "note", "saved_at")}
    name = {"key": prompt.key, "client": prompt.client or "", "version": prompt.version}
    if spelling := spelling_of(prompt.client):
        content["spelling"] = spelling
    version = FORMAT_VERSION if spelling else FIRST_FORMAT
    return {**name, "format": version, "content": json.dumps(content)}


def _prompt(row: Any) -> Prompt:
    if row.format > FORMAT_VERSION:
        raise PromptError(f"The prompt {row.key} was saved by a newer Coquina. Upgrade Coquina.")
    content = json.loads(row.content)
    content["saved_at"] = datetime.fromisoformat(content["saved_at"])
    client = stored_name(row.client, content.pop("spelling", None))
    return Prompt(row.key, version=row.version, client=client, **content)


def _lines(prompt: Prompt) -> list[str]:
    labels = [f"label: {name}: {text}".rstrip(": ") for name, text in (prompt.labels or {}).items()]
    return [
        *([f"model: {prompt.model}"] if prompt.model else []),
        *labels,
        *prompt.text.splitlines(),
    ]
