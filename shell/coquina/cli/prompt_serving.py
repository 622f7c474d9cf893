"""`coquina prompts serve`: the store over HTTP."""

import socket
from typing import Annotated

from typer import Option

from coquina.cli import options
from coquina.cli.terminal import say
from coquina.errors import ConfigurationError
from coquina.loop.prompts import checked_client
from coquina.workspace import Workspace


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
