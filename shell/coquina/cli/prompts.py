"""`coquina prompts`: see, change and serve stored prompts."""

from __future__ import annotations

import os
import socket
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import coquina_prompts
from coquina.cli import options
from coquina.cli.terminal import confirm, quote, say, show
from coquina.errors import ConfigurationError, counted
from coquina.loop.prompts import checked_client
from coquina.masking import comma_separated
from coquina.models.specs import resolve_model
from coquina.tables import read_labels, read_text
from coquina.workspace import Workspace
from coquina_prompts import Prompt

if TYPE_CHECKING:
    from coquina_prompts import SqlPrompts

app = typer.Typer(help="See, change and serve stored prompts.")

Key = Annotated[str, Argument(help="The prompt's key, such as ticket.triage.")]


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


def _known(listed: list[str], files: list[str]) -> dict[str, list[str]]:
    known: dict[str, list[str]] = {}
    for number, entry in enumerate([*listed, *files]):
        kind, _, given = entry.partition("=")
        is_file = number >= len(listed)
        values = read_text(given).splitlines() if is_file and given else comma_separated([given])
        if not any(map(str.strip, values)):
            raise ConfigurationError(
                "--known takes KIND=A,B and --known-file KIND=FILE, each with at least one value."
            )
        known.setdefault(kind, []).extend(values)
    return known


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
    """Print the text that a client gets; the rest of its prompt goes to standard error."""
    if version is None:
        prompt = Workspace().open_prompts(prompts).get(key, client=client)
    else:
        prompt = _database(prompts).version(key, version, client=client)
    if prompt is None:
        raise ConfigurationError(f"There is no prompt {key}. `coquina prompts list` has the keys.")
    quote(_line(prompt).replace("\t", "  "))
    if prompt.model:
        say(f"Model: {prompt.model}")
    if prompt.labels:
        quote(f"Labels: {', '.join(prompt.labels)}")
    if prompt.keep:
        quote(f"Keep: {', '.join(prompt.keep)}")
    for kind, values in prompt.known.items():
        quote(f"Known: {kind}, {counted(len(values), 'value')}")
    show(prompt.text)


@app.command("set")
def set_prompt(
    key: Key,
    text: Annotated[str | None, Argument(help="The text, or - for standard input.")] = None,
    file: Annotated[Path | None, Option(help="Read the text from this file.")] = None,
    client: options.Client = None,
    labels: Annotated[str | None, Option(metavar="A,B|FILE", help="As for classify.")] = None,
    model: options.Model = None,
    keep: options.Keep = None,
    known: Annotated[
        list[str] | None, Option(metavar="KIND=A,B", help="Values that are always masked.")
    ] = None,
    known_file: Annotated[
        list[str] | None, Option(metavar="KIND=FILE", help="The same, with one value on a line.")
    ] = None,
    inherit: Annotated[
        list[str] | None,
        Option(metavar="FIELD", help="Drop its own text, labels, model, keep or known."),
    ] = None,
    note: Annotated[str, Option(help="Why it changed.")] = "",
    prompts: options.Prompts = None,
) -> None:
    """Save a new version. What you leave out stays as it was."""
    if file and text:
        raise ConfigurationError("Give the text or --file, not both.")
    # `Path.is_file` would raise at a text that is too long for a name.
    if text and len(text.split()) == 1 and os.path.isfile(text):  # noqa: PTH113
        raise ConfigurationError(f"{text} is a file. To save what it holds, use --file {text}.")
    if file or text == "-":
        text = read_text(file or "-").strip()
    if model:
        resolve_model(model)
    described = read_labels(labels) if labels else None
    saved = _database(prompts).edit(
        key,
        text,
        client=client,
        labels=described,
        model=model,
        keep=comma_separated(keep),
        known=_known(known or [], known_file or []),
        inherit=inherit or (),
        note=note,
    )
    show(_line(saved))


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
    show(_line(_database(prompts).rollback(key, version, client=client)))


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


@app.command()
def serve(
    prompts: options.Prompts = None,
    host: Annotated[str, Option(help="Put TLS in front of any other than loopback.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8765,
    token: Annotated[
        str | None, Option(envvar="COQUINA_PROMPTS_TOKEN", help="Reads every client's prompts.")
    ] = None,
    client_token: Annotated[
        list[str] | None,
        Option(metavar="CLIENT=TOKEN", envvar="COQUINA_CLIENT_TOKENS", help="Reads one client's."),
    ] = None,
) -> None:
    """Serve prompts over HTTP, read-only, to holders of a token."""
    try:
        import uvicorn

        from coquina_prompts.server import prompt_app
    except ImportError:
        raise ConfigurationError("Serving needs an extra: pip install 'coquina[web]'") from None
    limited = options.assignments(client_token, "--client-token")
    grants = {secret: checked_client(name) for name, secret in limited.items()}
    grants |= {token: None} if token else {}
    if not grants or len(grants) < len(limited) + bool(token):
        raise ConfigurationError(
            "Set COQUINA_PROMPTS_TOKEN or --client-token, each to its own secret."
        )
    application = prompt_app(Workspace().open_prompts(prompts, cache_seconds=1), grants)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigurationError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    say(f"Serving prompts at http://{host}:{listener.getsockname()[1]}")
    uvicorn.Server(uvicorn.Config(application, log_level="warning")).run([listener])
