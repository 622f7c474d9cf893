"""Finds our record of the job that wrote a file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from coquina.cli.outputs.labelled_file import LabelledFile
from coquina.cli.outputs.ledger import Ledger, Output, full_path
from coquina.errors import ConfigurationError
from coquina.tables import Table, TableError
from coquina.workspace import Workspace

Parts = Mapping[str | None, Output]


def written_at(ledger: Ledger, path: str) -> Parts | None:
    """Return our record of the latest file at this path."""
    place = full_path(path)
    return next((f for f in ledger.files() if place and next(iter(f.values())).path == place), None)


def identify(
    ledger: Ledger,
    table: Table,
    path: str,
    *,
    client: str | None = None,
    key: str | None = None,
    columns: Sequence[str] = (),
) -> LabelledFile:
    """Find which writing a file comes from, even if it was renamed, sorted or cut down."""
    for name in columns:
        table.column(name)
    ledger.check_spelling(client)
    here = written_at(ledger, path)
    if client is None and here and not next(iter(here.values())).client_column:
        client = next(iter(here))
    candidates = []
    for parts in ledger.files():
        written = next(iter(parts.values()))
        is_theirs = client in parts or (client is None and written.client_column)
        if not is_theirs or (key and written.key not in (key, None)):
            continue
        own = {name: part for name, part in parts.items() if client in (name, None)}
        if columns:
            own = {name: replace(part, text_columns=list(columns)) for name, part in own.items()}
        candidates.append(own)
    if (file := best_match(ledger, table, candidates, here)) is None:
        whose = f"client {client}" if client else "a job without --client"
        raise ConfigurationError(
            f"There is no record that `coquina classify` wrote the rows of {table.name} for "
            f"{whose}. Check --client, --key, --column and COQUINA_HOME, and that the file still "
            "has its text and label columns."
        )
    return file


def best_match(
    ledger: Ledger, table: Table, candidates: Iterable[Parts], here: Parts | None = None
) -> LabelledFile | None:
    """`here` is the latest writing at the file's own path, which is the likeliest."""
    latest = here and next(iter(here.values())).at
    best, best_fit = None, (0, 0, 0, False, 0)
    for parts in sorted(candidates, key=lambda parts: next(iter(parts.values())).at != latest):
        try:
            file = LabelledFile(ledger, table, parts)
        except TableError:
            continue
        found, is_here = file.comparison, file.written.at == latest
        if is_here and found.of_this_run == len(file.lines) > 0:
            return file
        # An output that was labelled again also fits its first job, whose columns have no
        # prefix. Against another run's record, that run's other answers would look like edits.
        depth = len(file.written.results["label"])
        fit = found.known, depth, found.of_this_run, is_here, -len(found.edits)
        if found.known and fit > best_fit:
            best, best_fit = file, fit
    return best


def under_key(parts: Parts, key: str | None, prompts: str | None) -> dict[str | None, Output]:
    """Give the parts their key, and any labels that its prompt has gained since the job."""
    if not (key := key or next(iter(parts.values())).key):
        if prompts:
            raise ConfigurationError("--prompts needs --key, since this file's job had none.")
        return dict(parts)
    store, keyed = Workspace().open_prompts(prompts), {}
    for client, part in parts.items():
        prompt = store.get(key, client=client)
        stored = prompt.labels if prompt else None
        keyed[client] = replace(part, key=key, labels={**part.labels, **(stored or {})})
    return keyed
