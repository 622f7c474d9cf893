"""`coquina review`: deciding an output's rows on a page in the browser."""

import signal
import threading
from contextlib import ExitStack, suppress
from typing import Annotated

import typer
from typer import Argument, Option

from coquina.cli import options
from coquina.cli.terminal import announcing, complain, say
from coquina.errors import ConfigurationError, counted
from coquina.workspace import Workspace


def review(
    file: Annotated[str, Argument(metavar="OUT", help="An output of classify.")],
    column: options.Columns = None,
    client: options.Client = None,
    key: options.Key = None,
    prompts: options.Prompts = None,
    reviewer: options.Reviewer = None,
    show: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column to show with each row. Repeat it for more."),
    ] = None,
    audit_share: Annotated[
        float | None,
        Option(
            metavar="SHARE", help="Also offer a random 0.01, say, of the ok rows, for accuracy."
        ),
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Decide the doubtful rows of an output file, on a page in your browser."""
    try:
        from coquina.web.review import ReviewPage, listen
    except ImportError:
        raise ConfigurationError("Reviewing needs an extra: pip install 'coquina[web]'") from None
    import webbrowser

    from coquina.labelling import FileBehind

    workspace = Workspace()
    store = workspace.open_prompts(prompts) if prompts else None
    opening = workspace.review(
        file,
        reviewer=reviewer,
        column=column,
        client=client,
        key=key,
        prompts=store,
        show=show,
        audit_share=audit_share,
    )
    with listen(port) as listener, ExitStack() as opened:
        with announcing(f"Reading {file}"):
            sitting = opened.enter_context(opening)
        for notice in sitting.notices:
            say(notice)
        page = ReviewPage(sitting, listener)
        # These stay in place afterwards, so that a second Ctrl-C cannot cut the last write short.
        for number in signal.Signals:
            if number.name in ("SIGINT", "SIGTERM", "SIGHUP"):
                signal.signal(number, lambda *_: page.stop())
        say("Review at this link. Each decision is saved at once; Ctrl-C stops.")
        print(page.link, flush=True)
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[page.link], daemon=True).start()
        page.serve()
        with (
            announcing(f"Your decisions are saved. Writing them into {file}"),
            suppress(FileBehind),
        ):
            opened.close()
    say(f"Kept {counted(page.decisions_made, 'decision')}.")
    if sitting.problem:
        complain(sitting.problem)
        raise typer.Exit(1)
