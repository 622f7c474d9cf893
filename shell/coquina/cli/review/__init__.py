"""`coquina review`: a local page on which a person decides the doubtful rows of an output."""

from contextlib import ExitStack
from typing import Annotated

import typer
from typer import Argument, Option

from coquina.cli import options
from coquina.cli.terminal import announcing, complain, counted, say
from coquina.errors import ConfigurationError
from coquina.workspace import Workspace


def review(
    file: Annotated[str, Argument(metavar="OUT", help="An output of classify.")],
    column: options.Columns = None,
    client: options.Client = None,
    key: options.Key = None,
    prompts: options.Prompts = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Decide the doubtful rows of an output file, on a page in your browser."""
    try:
        from coquina.cli.review.serving import listen, serve
    except ImportError:
        raise ConfigurationError("Reviewing needs an extra: pip install 'coquina[web]'") from None
    from coquina.cli.review.opening import open_review

    vault = Workspace().existing_vault()
    with listen(port) as listener, ExitStack() as opened:
        with announcing(f"Reading {file}"):
            session = opened.enter_context(
                open_review(
                    vault, file, client=client, key=key, prompts=prompts, columns=column or ()
                )
            )
        serve(session, listener, browser=not no_browser)
        with announcing(f"Your decisions are saved. Writing them into {file}"):
            opened.close()
    say(f"Kept {counted(session.decisions_made, 'decision')}.")
    if session.saver.problem:
        complain(session.saver.problem)
        raise typer.Exit(1)
