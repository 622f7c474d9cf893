"""`coquina credentials`: a client's own keys and endpoints."""

import sys
from getpass import getpass
from typing import Annotated

import typer
from typer import Argument, Option

from coquina.cli import options
from coquina.cli.terminal import say, show
from coquina.credentials import PROVIDERS, Credential, Credentials, checked_provider
from coquina.errors import ConfigurationError
from coquina.loop.prompts import checked_client
from coquina.workspace import Workspace

app = typer.Typer(help="Give a client its own key or endpoint for a provider.")

Provider = Annotated[str, Argument(help=f"{', '.join(PROVIDERS)}.", callback=checked_provider)]
Owner = Annotated[str, Option(metavar="NAME", help="Whose they are.", callback=checked_client)]


# Extra words are refused here, since the usual message would repeat a key typed by mistake.
@app.command("set", context_settings={"allow_extra_args": True})
def set_(
    context: typer.Context,
    provider: Provider,
    client: Owner,
    base_url: Annotated[str | None, Option(metavar="URL", help="The client's endpoint.")] = None,
    no_key: Annotated[bool, Option("--no-key", help="That endpoint needs no key.")] = False,
) -> None:
    """Store a key, read from a hidden prompt or standard input."""
    if context.args:
        raise ConfigurationError("Type the key at the prompt, or pipe it in. Nothing was stored.")
    key = None if no_key else _read_key()
    saved = Credentials(Workspace().vault).set(
        provider, client=client, api_key=key, base_url=base_url
    )
    say(f"Stored: {_line(saved)}")


@app.command("list")
def list_(client: options.Client = None) -> None:
    """List the client, provider, masked key and host of each."""
    workspace = Workspace()
    found = Credentials(workspace.vault).list(client=client) if workspace.has_vault() else ()
    for credential in found:
        show(_line(credential))
    if not found:
        say("No credentials are stored" + (f" for {client}." if client else "."))


@app.command()
def remove(provider: Provider, client: Owner) -> None:
    """Put a client back on the shared key and endpoint."""
    if not Credentials(Workspace().existing_vault()).remove(provider, client=client):
        raise ConfigurationError(f"{client} has no credentials for {provider}.")
    say(f"Removed. {client} now uses the shared key and endpoint for {provider}.")


def _read_key() -> str:
    try:
        key = getpass("API key (hidden): ") if sys.stdin.isatty() else sys.stdin.read()
    except (EOFError, UnicodeError):
        key = ""
    if not key.strip():
        raise ConfigurationError("No key was given. For an endpoint that needs none, add --no-key.")
    return key


def _line(credential: Credential) -> str:
    key, url = credential.masked_key or "(no key)", credential.masked_url or "(shared endpoint)"
    return "\t".join((credential.client, credential.provider, key, url))
