"""The options that `classify` and `eval` share."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from coquina.cli import options


@dataclass(frozen=True)
class JobSettings:
    source: options.Input
    labels: options.Labels = None
    column: options.Columns = None
    model: options.Model = None
    client: options.Client = None
    client_column: Annotated[
        str | None, Option(metavar="NAME", help="The column that names each row's client.")
    ] = None
    key: options.Key = None
    prompts: options.Prompts = None
    var: options.Variables = None
    instructions: Annotated[
        str | None, Option(metavar="TEXT", help="What the model should know. Sent as written.")
    ] = None
    examples: Annotated[
        Path | None, Option(metavar="FILE", help="A table with `text` and `label` columns.")
    ] = None
    decided_examples: Annotated[
        bool, Option("--decided-examples", help="Also use people's decisions as examples.")
    ] = False
    multi: Annotated[bool, Option("--multi", help="Give each row every label that fits.")] = False
    cascade: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="Answer easy rows locally, keeping this agreement with the model, such as 0.98.",
        ),
    ] = None
    review_share: Annotated[
        float | None, Option(metavar="SHARE", help="Send the most doubtful 0.05, say, to review.")
    ] = None
    review_below: Annotated[
        float | None,
        Option(metavar="CONFIDENCE", help="Review a chat model's rows under this. Default: 0.5."),
    ] = None
    keep: options.Keep = None
    allow: options.Allow = None
    ner: options.Ner = False
    fresh: options.Fresh = False
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print each request and the cost, and send nothing.")
    ] = False
    pack_size: Annotated[int | None, Option(min=1, help="Most rows in a call.")] = None
    concurrency: Annotated[int | None, Option(min=1, help="Most calls at once.")] = None
    requests_per_minute: options.Pace = None
    tokens_per_minute: options.Pace = None
    timeout: options.Timeout = None
    max_outage: Annotated[
        float | None,
        Option(metavar="SECONDS", min=0, help="How long to wait out an outage. Default: 600."),
    ] = None
    max_output_tokens: Annotated[
        int | None, Option(metavar="N", min=1, help="The longest reply. Default: the model's own.")
    ] = None
    budget: options.Dollars = None
    encoding: options.Encoding = None
    separator: options.Separator = None
    sheet: options.Sheet = None
    ocr: options.Ocr = None


def with_job_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of `JobSettings` in place of the command's first parameter."""
    shared = signature(JobSettings).parameters
    _, *own = signature(command).parameters.values()
    parameters = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in (*own, *shared.values())]

    def expanded(**given: Any) -> None:
        command(JobSettings(**{name: given.pop(name) for name in shared}), **given)

    expanded.__name__, expanded.__doc__ = command.__name__, command.__doc__
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(expanded)["__signature__"] = Signature(parameters)
    return expanded
