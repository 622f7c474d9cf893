"""A folder with its database and master key, and all that is kept there."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

from coquina.errors import ConfigurationError
from coquina.prompt_records import SealedCopies, SealedKnown
from coquina.tables.target import write_atomically
from coquina.telemetry import log
from coquina_privacy import ClientError, VaultError, VaultKeyError
from coquina_privacy.masker import checked_strings
from coquina_prompts.cache import CachedSource, outdate_all
from coquina_prompts.prompt import client_name

if TYPE_CHECKING:
    from datetime import datetime

    from coquina.batch.classifier import Classifier
    from coquina.batch.decision_events import Decision
    from coquina.batch.journal import Journal
    from coquina.cost import Charge, Meter
    from coquina.credentials import Credentials
    from coquina.labelling.audit_report import AuditReport
    from coquina.labelling.corrections import CorrectionReport
    from coquina.labelling.options import (
        AuditOptions,
        BatchApiOptions,
        CorrectOptions,
        FilePath,
        LabelOptions,
        ReviewOptions,
    )
    from coquina.labelling.report import LabelReport
    from coquina.labelling.review import Review
    from coquina.labelling.scoring import ScoreReport
    from coquina.labelling.stand_ins import DryRunReport, OnRequest
    from coquina.masking import FileOptions
    from coquina_privacy import Vault
    from coquina_privacy.vault.errors import Doubt
    from coquina_prompts import SqlPrompts

__all__ = ["Erasure", "Workspace"]

_KEY_BYTES = 32


@dataclass(frozen=True)
class Erasure:
    """What `Workspace.forget` or `Workspace.erase` did, and what it could not reach."""

    counts: dict[str, int]
    """How many entries went, by store."""
    files: list[str]
    """Outputs and exports that may still hold the data. Check them, and their inputs."""
    prompts_remain: bool = False
    """Whether an erased client still has prompts, which `prompts.erase` deletes."""


class Workspace:
    """Where answers, decisions, prompts, credentials and usage are kept.

    `Workspace()` is the command line's own, which COQUINA_HOME, COQUINA_DATABASE_URL and
    COQUINA_KEY can change. `Workspace(folder)` keeps its database and its master key in that
    folder, and uses COQUINA_KEY only if the folder holds no key.

    Nothing is stored until it is used. The first use creates the master key, `key_file`. Back
    that up: nothing stored opens without it.
    """

    def __init__(self, folder: FilePath | None = None) -> None:
        from platformdirs import user_config_path, user_data_path

        from coquina.settings import Settings

        settings, self._is_default = Settings(), folder is None
        home = settings.coquina_home if folder is None else Path(folder).expanduser().absolute()
        home = home and home.expanduser()
        self.folder = home or user_data_path("coquina", appauthor=False)
        self.key_file = (home or user_config_path("coquina", appauthor=False)) / "key"
        self._next_key_file = self.key_file.with_name("key.next")
        self._url = settings.coquina_database_url if self._is_default else None
        has_own_key = not self._is_default and os.path.exists(self.key_file)  # noqa: PTH110
        self._master_key = None if has_own_key else settings.coquina_key

    def __repr__(self) -> str:
        return f"Workspace({str(self.folder)!r})"

    @cached_property
    def vault(self) -> Vault:
        """The vault, created on first use. Raises `VaultError` if its master key is lost."""
        from coquina_privacy import Vault

        url = self._database_url()
        if self._master_key:
            return Vault(url, key=decode_key(self._master_key.get_secret_value(), "COQUINA_KEY"))
        with self._file_errors():
            # In this order: another first run creates the key before the database.
            if not self.has_vault():
                self._create_key(Vault.new_key())
            if not self.key_file.exists():
                raise VaultError(
                    f"The vault exists, but its key {self.key_file} does not. Restore the key from "
                    "your backup, or set COQUINA_KEY. A new key could read nothing that is stored."
                )
            # The next key fits if a rotation was killed between the database and the key file;
            # a retired one, if the key file served another database when it was rotated.
            # The key file comes twice, since a rotation under way may replace it in between.
            retired = self.key_file.parent.glob("key.retired-*")
            for file in (self.key_file, self._next_key_file, self.key_file, *retired):
                with suppress(VaultKeyError, FileNotFoundError):
                    vault = Vault(url, key=_read_key(file))
                    if file == self._next_key_file:
                        self._adopt_next_key()
                    return vault
            raise VaultKeyError

    @cached_property
    def prompts(self) -> SqlPrompts:
        """The prompts in the workspace's database, which `coquina prompts` shows and changes."""
        return cast("SqlPrompts", self.open_prompts())

    @cached_property
    def journal(self) -> Journal:
        """The answers already paid for. People's decisions are kept beside them."""
        from coquina.batch.journal import Journal

        return Journal(self.vault)

    @cached_property
    def credentials(self) -> Credentials:
        """Clients' own API keys and endpoints."""
        from coquina.credentials import Credentials

        return Credentials(self.vault)

    @cached_property
    def meter(self) -> Meter:
        """Counts the calls of the agents that were given this workspace.

        The counts are saved as replies arrive, and `coquina usage` lists them as one run. Each
        labelling of a file is a run of its own there, and is not counted here.
        """
        from coquina.cost import Meter

        return Meter(self.vault)

    def charges(
        self, *, client: str | None = None, since: datetime | None = None, month: str | None = None
    ) -> list[Charge]:
        """Return what runs have used, for one client or for all, oldest first.

        `since` and `month` ("2030-01", in local time) go by when a run began. Add the charges up
        with `coquina.cost.Total.of`.
        """
        from coquina.cost import read_charges

        if month is not None and not re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])", month):
            raise ConfigurationError("`month` takes a year and a month, such as 2030-01.")
        found = read_charges(self.vault, client=client, since=since) if self.has_vault() else []
        return [each for each in found if month in (None, f"{each.started.astimezone():%Y-%m}")]

    def label(
        self,
        path: FilePath,
        classifier: Classifier[Any],
        *,
        output: FilePath | None = None,
        **options: Unpack[BatchApiOptions],
    ) -> LabelReport:
        """Label a table or a folder of documents into `output`: by default IN.labelled, beside it.

        A copy of the classifier gets this workspace's journal, prompts, credentials and meter,
        unless it has its own, and heeds the decisions made here. So calling again pays only for
        the rows that have no answer yet. It blocks, also while the same labelling runs elsewhere.

        Rows that fail are counted in the report. It raises `ConfigurationError` rather than
        write over an input or a person's edits, `LabelsAtStake` rather than replace labels with
        failures, and `BatchPending` while the Batch API is at work.
        """
        from coquina.labelling.labeller import label

        return label(self, path, classifier, output, options)

    def dry_run(
        self,
        path: FilePath,
        classifier: Classifier[Any],
        *,
        batch_api: bool = False,
        on_request: OnRequest | None = None,
        **options: Unpack[LabelOptions],
    ) -> DryRunReport:
        """Tell what `label` would send and cost, and send nothing.

        `on_request` is given the JSON body of each request, masked as it would be sent. For the
        embedded model it is given what is read of each thread, with `"sent": False`.
        """
        from coquina.labelling.labeller import dry_run

        return dry_run(self, path, classifier, batch_api, on_request, options)

    def evaluate(
        self,
        path: FilePath,
        classifier: Classifier[Any],
        *,
        label_column: str,
        against: Classifier[Any] | None = None,
        renamed: Mapping[str, str] | None = None,
        output: FilePath | None = None,
        report: FilePath | None = None,
        **options: Unpack[LabelOptions],
    ) -> ScoreReport:
        """Score a classifier against the true labels in a file, and compare it with `against`.

        People's decisions are not used, nor examples that are among the rows. Rows with a blank
        text or label are skipped. `output` gets the scored rows, labelled, and `report` is an
        HTML page. One budget covers both sides. `renamed` maps labels of `against` to their new
        names. Exported decisions are no random sample, so check `evaluation.caveat`.
        """
        from coquina.labelling.labeller import masker_of
        from coquina.labelling.scoring import ScoredFile

        masker = masker_of(classifier)
        file = ScoredFile(
            self, path, label_column, masker=masker, multi=classifier.multi, **options
        )
        return file.evaluate(classifier, against, renamed=renamed, output=output, report=report)

    def audit(
        self, path: FilePath, *, report: FilePath | None = None, **options: Unpack[AuditOptions]
    ) -> AuditReport:
        """Tell each client's true accuracy, from a reviewed output or exported decisions.

        It goes by the random sample that a review with `audit_share` offered, and asks no model.
        `report` is an HTML page. If nobody has decided such a row, the result `is_empty` and no
        page is written.
        """
        from coquina.labelling.audit_report import audit

        return audit(self, os.fspath(path), report, options)

    def correct(self, path: FilePath, **options: Unpack[CorrectOptions]) -> CorrectionReport:
        """Keep the labels that a person changed in an output, or approved by setting `ok`.

        They win over the model in every later labelling. If an edit is not a label, it raises
        `ConfigurationError` and takes nothing. Check the report's `not_kept` and `conflicts`.
        Where nothing would be lost, the file is then rewritten to show the decisions.
        """
        from coquina.labelling.corrections import correct

        return correct(self, os.fspath(path), options)

    def review(
        self, path: FilePath, **options: Unpack[ReviewOptions]
    ) -> AbstractContextManager[Review]:
        """Open an output for deciding its rows, doubtful ones first. Use it in a `with` block.

        Several people may review it at once, here through `Review.as_reviewer` or in other
        processes. The file is up to date when the block ends, or else `FileBehind` is raised. A
        file with edits that `correct` has not taken, or with more than a table in it, is refused.
        """
        from coquina.labelling.review_file import open_review

        return open_review(self, os.fspath(path), options)

    def decisions(
        self,
        *,
        labels: Iterable[str] | None = None,
        key: str | None = None,
        client: str | None = None,
        instructions: str | None = None,
        multi: bool | None = None,
        output: FilePath | None = None,
    ) -> list[Decision]:
        """Return one client's decisions on a task, oldest first, and write any `output` table.

        The task is a prompt's `key`, or else a set of `labels`. If several jobs had those, add the
        job's `instructions` and `multi`. The texts are the real ones, so an erasure lists `output`
        among the files to check. It replaces an earlier export, and refuses any other file.
        """
        from coquina.batch.decisions import Decisions
        from coquina.labelling.corrections import export

        if not labels and not key:
            raise ConfigurationError("Name the task: `key`, or else the job's `labels`.")
        found = Decisions(
            self.existing_vault(),
            labels=labels,
            key=key,
            client=client,
            instructions=instructions,
            multi=multi,
        ).export()
        if output is not None:
            export(self.vault, found, os.fspath(output), client)
        return found

    def reveal(
        self,
        path: FilePath,
        *,
        output: FilePath,
        client: str | None = None,
        **options: Unpack[FileOptions],
    ) -> int:
        """Copy a table with real values for its tokens, and return how many were not found.

        Those were erased or are another client's, and stay tokens. The reveal is recorded, and
        an erasure lists `output` among the files to check.
        """
        from coquina.masking import reveal_file

        return reveal_file(self, os.fspath(path), os.fspath(output), client, options)

    def forget(
        self,
        values: Iterable[str],
        *,
        client: str | None = None,
        all_clients: bool = False,
        kind: str | None = None,
        columns: Iterable[str] | None = None,
        ask: Callable[[Doubt], bool] | None = None,
        confirm: Callable[[], None] = lambda: None,
    ) -> Erasure:
        """Erase one person's values from every store. Give each of them: name, email, phone.

        It is `Vault.forget`, but refuses no values, a missing vault, and a client that has stored
        nothing. `confirm` is called after those checks, and may raise to stop it. If it raises
        `AmbiguousNumber` all else is erased, and `files` lists what is left to check.
        """
        if client and all_clients:
            raise ConfigurationError("Give `client` or `all_clients`, not both.")
        vault = self.existing_vault()
        if not (given := [value for value in checked_strings(values, "values") if value.strip()]):
            raise ConfigurationError("No value was given, so nothing was erased.")
        if not all_clients:
            try:
                vault.check_client(client)
            except ClientError as error:
                raise ClientError(f"{error} Check `client`, or try `all_clients`.") from None
        confirm()
        counts = vault.forget(
            given, kind=kind, client=client, all_clients=all_clients, columns=columns, ask=ask
        )
        outdate_all()  # A prompt's known values may be among them.
        return Erasure(counts, self.files(client=client, all_clients=all_clients))

    def erase(self, *, client: str | None, confirm: Callable[[], None] = lambda: None) -> Erasure:
        """Destroy a client's key and all that is stored under it, its usage included.

        None stands for what was stored with no client. A client that has stored nothing raises
        `ClientError`; `confirm` is called after that check, and may raise to stop it. Files and
        prompts stay, as the result says. So do backups, which still hold the key.
        """
        from coquina.labelling.ledger import EXPORTS

        vault = self.existing_vault()
        has_prompts = bool(client) and any(
            prompt.client == client_name(client) for prompt in self.prompts.current()
        )
        if client and not has_prompts:
            vault.check_client(client)
        files = self.files(client=client)
        confirm()
        counts = vault.erase(client=client)
        outdate_all()
        counts.pop(EXPORTS, None)  # Only their paths were kept, and those are the files.
        return Erasure(counts, files, has_prompts)

    def files(self, *, client: str | None = None, all_clients: bool = False) -> list[str]:
        """List a client's outputs and exports that are still there. No erasure changes them."""
        from coquina.labelling.ledger import Ledger

        vault = self.existing_vault()
        return Ledger(vault).paths(vault.clients() if all_clients else [client])

    def has_vault(self) -> bool:
        """Say whether the vault exists, without creating it."""
        from coquina_privacy import Vault

        return Vault.exists(self._database_url(create=False))

    def existing_vault(self) -> Vault:
        """Return the vault, or raise `VaultError`: a wrong place must not pass as empty."""
        if not self.has_vault():
            place = "COQUINA_DATABASE_URL" if self._url else self.folder
            doubt = "COQUINA_HOME" if self._is_default else "the folder"
            raise VaultError(f"There is no vault in {place} yet. Is {doubt} right?")
        return self.vault

    def open_prompts(
        self, place: FilePath | None = None, *, cache_seconds: float = 10
    ) -> CachedSource:
        """Open the prompts in a folder or at a URL, or by default the workspace's own.

        The last good copies of remote prompts are kept in the vault, and used in an outage. So are
        the `known` values of a database's prompts.
        """
        import coquina_prompts
        from coquina.settings import Settings

        copies, seal = SealedCopies(lambda: self.vault), SealedKnown(lambda: self.vault)
        database = partial(coquina_prompts.SqlPrompts, cache_seconds=cache_seconds, seal=seal)
        if place is None:
            return database(self._database_url())
        place = os.fspath(place)
        if "://" not in place:
            return coquina_prompts.FolderPrompts(place)
        if not place.lower().startswith("http"):
            return database(place, copies=copies)
        secret = Settings().coquina_prompts_token
        token = secret.get_secret_value() if secret else None
        return coquina_prompts.HttpPrompts(
            place, token=token, cache_seconds=cache_seconds, copies=copies
        )

    @property
    def key_is_in_environment(self) -> bool:
        """Whether the master key comes from COQUINA_KEY, and not from `key_file`."""
        return self._master_key is not None

    def rotate_key_file(self) -> None:
        """Change the master key in `key_file`. The old one is left beside it as key.retired-*.

        The key that opens the vault is on disk at every moment, so this is safe to interrupt.
        """
        if self.key_is_in_environment:
            raise VaultError("The master key is in COQUINA_KEY, so there is no key file to rotate.")
        vault = self.existing_vault()
        with self._file_errors():
            # A key left by a killed rotation is reused, never overwritten.
            _publish(self._next_key_file, vault.new_key())
            vault.rotate(_read_key(self._next_key_file))
            self._adopt_next_key()

    def _database_url(self, *, create: bool = True) -> str:
        if self._url:
            return self._url.get_secret_value()
        from sqlalchemy import URL

        file = self.folder / "coquina.db"
        if create:
            with self._file_errors():
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not file.exists():
                    file.touch(mode=0o600)
        return URL.create("sqlite", database=str(file)).render_as_string()

    def _adopt_next_key(self) -> None:
        # No key is ever destroyed here, since we cannot know what else it opens.
        retired = _read_key(self.key_file)
        _publish(self.key_file.with_name(f"key.retired-{sha256(retired).hexdigest()[:8]}"), retired)
        with suppress(FileNotFoundError):
            self._next_key_file.replace(self.key_file)

    def _create_key(self, key: bytes) -> None:
        if not self.key_file.exists() and _publish(self.key_file, key):
            log.warning(
                "Created the key %s. Back it up: nothing stored opens without it.", self.key_file
            )

    @contextmanager
    def _file_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            advice = " COQUINA_HOME names another folder." if self._is_default else ""
            raise VaultError(
                f"Cannot use {error.filename or 'the state folder'}: {error.strerror}.{advice}"
            ) from None


def decode_key(text: str, origin: str) -> bytes:
    """Read a master key in hex or base64. `origin` names its place in the error."""
    text = text.strip()
    with suppress(ValueError):
        is_hex = len(text) == _KEY_BYTES * 2
        key = bytes.fromhex(text) if is_hex else base64.urlsafe_b64decode(text + "=")
        if len(key) == _KEY_BYTES:
            return key
    raise VaultError(f"{origin} must hold a {_KEY_BYTES}-byte key, in hex or base64.")


def _read_key(path: Path) -> bytes:
    return decode_key(path.read_text(encoding="ascii", errors="replace"), str(path))


def _publish(path: Path, key: bytes) -> bool:
    """Write a key file whole and readable by its owner alone, unless it exists."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        write_atomically(path, f"{key.hex()}\n".encode(), overwrite=False)
    except FileExistsError:
        return False
    return True
