"""`coquina prompts`: see, change and serve stored prompts."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import coquina_prompts
from coquina.cli import options
from coquina.cli.prompt_serving import serve
from coquina.cli.terminal import confirm, say, show
from coquina.errors import ConfigurationError
from coquina.models.specs import resolve_model
from coquina.tables import read_labels, read_text
from coquina.workspace import Workspace
from coquina_prompts import Prompt

if TYPE_CHECKING:
    from coquina_prompts import SqlPrompts

app = typer.Typer(help="See, change and serve stored prompts.")

Key = Annotated[str, Argument(help="The prompt's key, such as ticket.triage.")]
_FIELDS = ("text", "labels", "model")


def _database(place: str | None) -> SqlPrompts:
    store = Workspace().open_prompts(place)
    if not isinstance(store, coquina_prompts.SqlPrompts):
        raise ConfigurationError(f"Only a database keeps versions. Change {place} at its source.")
    return store


def _line(prompt: Prompt) -> str:
    saved = f"{prompt.saved_at:%Y-%m-%d %H:%M} UTC" if prompt.saved_at else ""
    return f"{prompt.key}\t{prompt.version_label}\t{saved}\t{prompt.note}".rstrip()


def _history(store: SqlPrompts, key: str, client: str | None) -> list[Prompt]:
    store.version(key, 1, client=client)  # Raises, with advice, if there is none.
    return store.history(key, client=client)


def _version_before(history: list[Prompt]) -> int:
    *earlier, newest = [[getattr(prompt, name) for name in _FIELDS] for prompt in history]
    if not earlier:
        raise ConfigurationError("There is only one version, so there is none to go back to.")
    # After a rollback, the version before the newest is the very one that was abandoned.
    if newest in earlier[:-1]:
        raise ConfigurationError(
            f"Version {len(history)} already goes back to version {earlier.index(newest) + 1}, so "
            f"this would bring back version {len(earlier)}. Name the version that you want; "
            "`coquina prompts history` lists them."
        )
    return len(earlier)


@app.command("list")
def list_prompts(client: options.Client = None, prompts: options.Prompts = None) -> None:
    """List the current version for each key and client."""
    current = getattr(Workspace().open_prompts(prompts), "current", None)
    if current is None:
        raise ConfigurationError("A prompt server gives prompts by key; it lists none.")
    listed = [prompt for prompt in current() if not client or prompt.client in (None, client)]
    if listed:
        show("\n".join(map(_line, listed)))
    else:
        say("There are no prompts. Add one with `coquina prompts set`.")


@app.command("show")
def show_prompt(
    key: Key,
    client: options.Client = None,
    version: Annotated[int | None, Option(help="An earlier version, as it was saved.")] = None,
    prompts: options.Prompts = None,
) -> None:
    """Print the text that a client gets; its version, model and labels go to standard error."""
    if version is None:
        prompt = Workspace().open_prompts(prompts).get(key, client=client)
    else:
        prompt = _database(prompts).version(key, version, client=client)
    if prompt is None:
        raise ConfigurationError(f"There is no prompt {key}. `coquina prompts list` has the keys.")
    say(_line(prompt).replace("\t", "  "))
    if prompt.model:
        say(f"Model: {prompt.model}")
    if prompt.labels:
        say(f"Labels: {', '.join(prompt.labels)}")
    show(prompt.text)


@app.command("set")
def set_prompt(
    key: Key,
    text: Annotated[str | None, Argument(help="The text, or - for standard input.")] = None,
    file: Annotated[Path | None, Option(help="Read the text from this file.")] = None,
    client: options.Client = None,
    labels: Annotated[str | None, Option(metavar="A,B|FILE", help="As for classify.")] = None,
    model: options.Model = None,
    inherit: Annotated[
        list[str] | None, Option(metavar="FIELD", help="Drop its own text, labels or model.")
    ] = None,
    note: Annotated[str, Option(help="Why it changed.")] = "",
    prompts: options.Prompts = None,
) -> None:
    """Save a new version. What you leave out stays as it was."""
    if unknown := set(inherit or ()) - set(_FIELDS):
        raise ConfigurationError(f"--inherit takes text, labels or model, not {unknown.pop()}.")
    if file and text:
        raise ConfigurationError("Give the text or --file, not both.")
    # `Path.is_file` would raise at a text that is too long for a name.
    if text and len(text.split()) == 1 and os.path.isfile(text):  # noqa: PTH113
        raise ConfigurationError(f"{text} is a file. To save what it holds, use --file {text}.")
    if file or text == "-":
        text = read_text(file or "-").strip()
    if text is not None and not text.strip():
        raise ConfigurationError("The text is empty. To drop it, use --inherit text.")
    if not (text or labels or model or inherit):
        raise ConfigurationError("Give the new text, --file, --labels, --model or --inherit.")
    if model:
        resolve_model(model)
    store = _database(prompts)
    last = (store.history(key, client=client) or [Prompt(key, "")])[-1]
    kept = {name: getattr(last, name) for name in _FIELDS if name not in (inherit or ())}
    given = {"text": text, "labels": labels and read_labels(labels), "model": model}
    fields: dict[str, Any] = kept | {name: value for name, value in given.items() if value}
    show(_line(store.save(key, client=client, note=note, **fields)))


@app.command()
def history(key: Key, client: options.Client = None, prompts: options.Prompts = None) -> None:
    """List a prompt's versions, oldest first."""
    show("\n".join(map(_line, _history(_database(prompts), key, client))))


@app.command()
def diff(
    key: Key,
    old: Annotated[int | None, Argument(help="Default: the one before NEW.")] = None,
    new: Annotated[int | None, Argument(help="Default: the newest.")] = None,
    client: options.Client = None,
    prompts: options.Prompts = None,
) -> None:
    """Compare two versions."""
    show(_database(prompts).diff(key, old, new, client=client))


@app.command()
def rollback(
    key: Key,
    version: Annotated[int | None, Argument(help="Default: the one before the newest.")] = None,
    client: options.Client = None,
    prompts: options.Prompts = None,
) -> None:
    """Save an earlier version again, as the newest."""
    store = _database(prompts)
    if version is None:
        version = _version_before(_history(store, key, client))
    show(_line(store.rollback(key, version, client=client)))


@app.command()
def reset(key: Key, client: options.Client = None, prompts: options.Prompts = None) -> None:
    """Send a client back to the shared prompt. Its history stays."""
    store = _database(prompts)
    _history(store, key, client)
    show(_line(store.reset(key, client=client)))


@app.command()
def erase(
    client: Annotated[str, Option(metavar="NAME", help="Whose prompts.")],
    prompts: options.Prompts = None,
    yes: options.Yes = False,
) -> None:
    """Delete all of a client's prompts, with their history."""
    store = _database(prompts)
    confirm(f"Erase every prompt of client {client}, for good?", yes)
    show(f"versions: {store.erase(client=client)}")


app.command()(serve)
