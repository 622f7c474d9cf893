"""`coquina correct` and `decisions`: what people decide about an output's rows."""

from typing import Annotated

import typer
from typer import Argument, Option

from coquina.cli import options
from coquina.cli.terminal import announcing, say
from coquina.errors import counted
from coquina.tables import read_labels
from coquina.workspace import Workspace


def correct(
    file: Annotated[str, Argument(metavar="FILE", help="An output of classify, edited.")],
    labels: options.Labels = None,
    column: options.Columns = None,
    client: options.Client = None,
    key: options.Key = None,
    prompts: options.Prompts = None,
    reviewer: options.Reviewer = None,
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
    if report.not_kept or report.conflicts:
        raise typer.Exit(1)


def decisions(
    labels: options.Labels = None,
    key: options.Key = None,
    client: options.Client = None,
    instructions: Annotated[
        str | None, Option(metavar="TEXT", help="The job's, if several jobs have these labels.")
    ] = None,
    multi: Annotated[bool, Option("--multi", help="Those of a job with --multi.")] = False,
    output: Annotated[str, Option("--output", "-o", metavar="OUT", help="A table.")] = "-",
) -> None:
    """Export people's decisions, with their real text, for `eval` or --examples."""
    named = read_labels(labels) if labels else None
    found = Workspace().decisions(
        labels=named,
        key=key,
        client=client,
        instructions=instructions,
        multi=multi or None,
        output=output,
    )
    advice = "" if found or client else " Those of a client need --client."
    say(f"{counted(len(found), 'decision')}.{advice}")
