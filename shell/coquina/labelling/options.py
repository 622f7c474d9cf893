"""What a caller gives to label, correct, review or score a file."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypedDict

if TYPE_CHECKING:
    from coquina.batch.journal import Journal
    from coquina.cost import Budget, Charge, Meter
    from coquina.credentials import Credentials
    from coquina.tables.documents import Ocr
    from coquina_privacy import Vault
    from coquina_prompts import PromptSource

FilePath = str | os.PathLike[str]


class Observer:
    """Is told what a labelling does, as it happens. Override what you want to show."""

    def notice(self, text: str) -> None:
        """Take something that a person should know. The report lists it too."""

    def reworded(self, failure: str) -> str:
        """Return what a failed row's note is to say. The message names Python keywords."""
        return failure

    def waiting(self, what: str) -> AbstractContextManager[object]:
        """Return a context for a step that may take long, such as "Reading tickets.csv"."""
        return nullcontext()

    def progress(
        self, title: str, total: int, *, is_steady: bool = True
    ) -> AbstractContextManager[Callable[[int], None]]:
        """Return a context whose value is called, from any thread, with the rows done so far.

        Unless the work `is_steady`, the time left cannot be told from it.
        """
        return nullcontext(lambda done: None)

    def interrupted(self, charges: Sequence[Charge]) -> None:
        """Take what was spent before Ctrl-C. The answers so far are in the journal."""


class ReadOptions(TypedDict, total=False):
    """How to read a file, where that cannot be told from it. They are those of `read_table`."""

    encoding: str | None
    separator: str | None
    sheet: str | None


class LabelOptions(ReadOptions, total=False):
    """Keywords of `Workspace.dry_run` and `Workspace.evaluate`, and most of `Workspace.label`."""

    column: str | Sequence[str] | None
    """The column with the text, or several to join. Default: the one that plainly holds it."""
    client: str | None
    """Whose rows they all are."""
    client_column: str | None
    """The column that names each row's client. A row with a blank cell there fails."""
    id_column: str | None
    """The column with each ticket's id. A decision then follows the ticket, and not its text."""
    variables: Mapping[str, object] | None
    """Values for the prompt's `{{NAME}}`s."""
    tokenise: str | Sequence[str] | None
    """The columns that get tokens in place of their personal data in the output."""
    ocr: Ocr | str | None
    """Reads scans: "local", an engine, or "azure", which sees them unmasked."""
    fresh: bool
    """Ask again, whatever the journal holds."""
    budget: Budget | float | None
    """The most US dollars for the whole file. Default: the classifier's."""
    decided_examples: bool
    """Also use decisions as examples. Each client gets only its own."""
    requests_per_minute: float | None
    """Set on each client's model, where it stays. So are the next two."""
    tokens_per_minute: float | None
    timeout: float | None
    inputs: Sequence[FilePath | None]
    """Other files that no output may replace, such as those with the labels and examples."""
    observer: Observer | None
    """Is told of notices and progress as they come."""


class BatchApiOptions(LabelOptions, total=False):
    """Keywords of `Workspace.label`."""

    id: str | None
    """Another name for `id_column`."""
    batch_api: bool | None
    """Use OpenAI's Batch API: half price, within a day. False gives up one that is under way."""
    wait: bool
    """Stay until that batch is finished, in place of raising `BatchPending`."""
    former_name: bytes | None
    """The command line's earlier name for this labelling, under which a batch may be waiting."""


class OutputOptions(TypedDict, total=False):
    """Keywords of `Workspace.correct` and `Workspace.review`."""

    reviewer: str | None
    """Who decides. Default: the login name."""
    column: str | Sequence[str] | None
    """The text columns, if they were renamed since the labelling."""
    client: str | None
    """Whose rows to take. A file that was moved or copied needs it, if its labelling had one."""
    key: str | None
    """The prompt's key, for decisions that are to hold under one that the labelling lacked."""
    prompts: PromptSource | None
    """Where that prompt's labels are. Default: the workspace's prompts."""


class ReviewOptions(OutputOptions, total=False):
    """Keywords of `Workspace.review`."""

    show: str | Sequence[str] | None
    """Other columns, whose cells each item then has in `cells`, and `find` searches."""
    audit_share: float | None
    """The share of `ok` rows, drawn at random, that join the queue to measure the accuracy."""
    lease_seconds: float | None
    """How long an item stays with somebody who has gone without leaving. Default: 30."""


class CorrectOptions(OutputOptions, ReadOptions, total=False):
    """Keywords of `Workspace.correct`."""

    labels: Sequence[str] | Mapping[str, str] | None
    """The labels of the labellings to come, if a person has typed a new one."""


class AuditOptions(ReadOptions, total=False):
    """Keywords of `Workspace.audit`."""

    client: str | None
    """Whose rows to take. An output that was moved or copied needs it, if its labelling had one."""
    client_column: str | None
    """The column that names each row's client, if you have joined several clients' exports."""
    column: str | Sequence[str] | None
    """An output's text columns, if they were renamed since the labelling."""
    key: str | None
    """The prompt's key, if the review was given one that the labelling lacked."""
    prompts: PromptSource | None
    """Where that prompt's labels are. Default: the workspace's prompts."""


class Storage(Protocol):
    """What this package needs of a `Workspace`."""

    folder: Path

    @property
    def vault(self) -> Vault: ...
    @property
    def prompts(self) -> PromptSource: ...
    @property
    def journal(self) -> Journal: ...
    @property
    def credentials(self) -> Credentials: ...
    @property
    def meter(self) -> Meter: ...
    def has_vault(self) -> bool: ...
    def existing_vault(self) -> Vault: ...


def refuse_unknown(options: Mapping[str, object], known: Any) -> None:
    """`known` is a TypedDict. Without this, a misspelt keyword would be dropped in silence."""
    if unknown := options.keys() - known.__optional_keys__:
        raise TypeError(f"There is no keyword `{min(unknown)}` here.")


def listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def read_options(options: ReadOptions) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in ReadOptions.__optional_keys__}
