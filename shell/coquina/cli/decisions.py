"""`coquina review`, `correct` and `decisions`: what people decide about an output's rows."""

import signal
import threading
from contextlib import ExitStack, suppress
from typing import Annotated

import typer
from typer import Argument, Option

from coquina.cli import options
from coquina.cli.terminal import announcing, complain, say
from coquina.errors import ConfigurationError, counted
from coquina.tables import read_labels
from coquina.workspace import Workspace

Reviewer = Annotated[
    str | None, Option(metavar="NAME", help="Who decides. Default: your login name.")
]


def review(
    file: Annotated[str, Argument(metavar="OUT", help="An output of classify.")],
    column: options.Columns = None,
    client: options.Client = None,
    key: options.Key = None,
    prompts: options.Prompts = None,
    reviewer: Reviewer = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Decide the doubtful rows of an output file, on a page in your browser."""
    try:
        from coquina.web.review import ReviewPage, listen
    except ImportError:
        raise ConfigurationError("Reviewing needs an extra: pip install 'coquina[web]'") from None
    import webbrowser

    from coquina.labelling.review import FileBehind

    workspace = Workspace()
    store = workspace.open_prompts(prompts) if prompts else None
    opening = workspace.review(
        file, reviewer=reviewer, column=column, client=client, key=key, prompts=store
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
    say(f"Kept {counted(sitting.decisions_made, 'decision')}.")
    if sitting.problem:
        complain(sitting.problem)
        raise typer.Exit(1)


def correct(
    file: Annotated[str, Argument(metavar="FILE", help="An output of classify, edited.")],
    labels: options.Labels = None,
    column: options.Columns = None,
    client: options.Client = None,
    key: options.Key = None,
    prompts: options.Prompts = None,
    reviewer: Reviewer = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
) -> None:
    """Keep the labels that a person changed, or approved by setting `review` to `ok`."""
    workspace = Workspace()
    with announcing(f"Reading {file}"):
        report = workspace.correct(
            file,
            reviewer=reviewer,
            labels=read_labels(labels) if labels else None,
            column=column,
            client=client,
            key=key,
            prompts=workspace.open_prompts(prompts) if prompts else None,
            encoding=encoding,
            separator=separator,
            sheet=sheet,
        )
    kept = counted(report.changed + report.approved, "decision")
    say(f"Kept {kept}: {report.changed:,} changed, {report.approved:,} approved.")
    for notice in report.notices:
        say(notice)
    if report.not_kept:
        raise typer.Exit(1)


def decisions(
    labels: options.Labels = None,
    key: options.Key = None,
    client: options.Client = None,
    output: Annotated[str, Option("--output", "-o", metavar="OUT", help="A table.")] = "-",
) -> None:
    """Export people's decisions, with their real text, for `eval` or --examples."""
    named = read_labels(labels) if labels else None
    found = Workspace().decisions(labels=named, key=key, client=client, output=output)
    advice = "" if found or client else " Those of a client need --client."
    say(f"{counted(len(found), 'decision')}.{advice}")
