"""What `classify` and `eval` share: their options, and how a labelling is shown."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from coquina.batch.cascade import CascadeReport
from coquina.batch.classifier import Classifier
from coquina.cli import options
from coquina.cli.terminal import announcing, progress_bar, say, say_table, with_flags
from coquina.cost import Budget, Charge
from coquina.cost.meter import cost_in_words
from coquina.errors import ConfigurationError, counted
from coquina.labelling.options import LabelOptions, Observer
from coquina.masking import make_masker
from coquina.tables import printable, read_examples, read_labels
from coquina.workspace import Workspace
from coquina_privacy import Masker
from coquina_prompts import PromptSource

_WEAKEST_LABELS = 5


@dataclass(frozen=True)
class LabellingSettings:
    source: options.Input
    labels: options.Labels = None
    column: options.Columns = None
    model: options.Model = None
    client: options.Client = None
    client_column: Annotated[
        str | None, Option(metavar="NAME", help="The column that names each row's client.")
    ] = None
    id_column: Annotated[
        str | None, Option(metavar="NAME", help="The column of ids, which decisions then follow.")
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
    whole_text: Annotated[
        bool, Option("--whole-text", help="Also read quoted history, signatures and markup.")
    ] = False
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
    audit_share: options.MisplacedAuditShare = None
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

    def masker(self) -> Masker:
        return make_masker(self.keep, self.allow, self.ner)

    def store(self, workspace: Workspace) -> PromptSource | None:
        if self.prompts and not self.key:
            raise ConfigurationError("--prompts needs --key, the name of the prompt to use.")
        return workspace.open_prompts(self.prompts) if self.key else None

    def classifier(
        self, masker: Masker, store: PromptSource | None, labels: dict[str, str] | None = None
    ) -> Classifier[Any]:
        """`labels` are used if the options name none."""
        return Classifier(
            labels if self.labels is None else read_labels(self.labels),
            self.model,
            instructions=self.instructions,
            examples=read_examples(self.examples, multi=self.multi) if self.examples else [],
            key=self.key,
            prompts=store,
            masker=masker,
            pack_size=self.pack_size,
            concurrency=self.concurrency,
            max_output_tokens=self.max_output_tokens,
            cascade=self.cascade,
            review_share=self.review_share,
            review_below=self.review_below,
            max_outage=self.max_outage,
            whole_text=self.whole_text,
            **dict[str, Any](multi=self.multi),
        )

    def keywords(self, tokenise: list[str] | None) -> LabelOptions:
        return LabelOptions(
            column=self.column,
            client=self.client,
            client_column=self.client_column,
            id_column=self.id_column,
            variables=options.assignments(self.var, "--var"),
            tokenise=tokenise,
            fresh=self.fresh,
            budget=None if self.budget is None else Budget(self.budget),
            decided_examples=self.decided_examples,
            requests_per_minute=self.requests_per_minute,
            tokens_per_minute=self.tokens_per_minute,
            timeout=self.timeout,
            encoding=self.encoding,
            separator=self.separator,
            sheet=self.sheet,
            ocr=self.ocr,
            inputs=[self.labels, self.examples],
            # On a terminal, a dry run's requests show that it is at work.
            observer=_Terminal(has_bar=not (self.dry_run and sys.stdout.isatty())),
        )


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of `LabellingSettings` in place of the command's first parameter."""
    shared = signature(LabellingSettings).parameters
    _, *own = signature(command).parameters.values()
    parameters = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in (*own, *shared.values())]

    def expanded(**given: Any) -> None:
        command(LabellingSettings(**{name: given.pop(name) for name in shared}), **given)

    expanded.__name__, expanded.__doc__ = command.__name__, command.__doc__
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(expanded)["__signature__"] = Signature(parameters)
    return expanded


class _Terminal(Observer):
    def __init__(self, *, has_bar: bool) -> None:
        self._has_bar = has_bar

    def notice(self, text: str) -> None:
        say(text)

    def reworded(self, failure: str) -> str:
        return with_flags(failure)

    def waiting(self, what: str) -> AbstractContextManager[object]:
        return announcing(what)

    def progress(
        self, title: str, total: int, *, is_steady: bool = True
    ) -> AbstractContextManager[Callable[[int], None]]:
        bar = progress_bar if self._has_bar else super().progress
        return bar(title, total, is_steady=is_steady)

    def interrupted(self, charges: Sequence[Charge]) -> None:
        say("Interrupted. The answers so far are in the journal: run it again to go on.")
        say(f"Cost so far: {cost_in_words(charges)}.")


def print_request(body: dict[str, Any]) -> None:
    print(printable(json.dumps(body, ensure_ascii=False)))


def show_cascade(reports: list[CascadeReport]) -> None:
    for report in reports:
        title = f"Cascade for {report.client}" if report.client else "Cascade"
        if not report.local:
            what = (
                "no row was answered locally"
                if report.failed
                else "the large model answered every row"
            )
            say(f"{title}: {what}. {report.reason}".strip())
            continue
        say(
            f"{title}: {report.local:,} of {counted(report.rows, 'row')} answered locally, saving "
            f"{report.local / report.rows:.0%}. Agreement with the large model: about "
            f"{report.agreement:.1%}, and at least {report.promised * 100:g}% with 95% confidence."
        )
        if report.failed:
            say(f"That holds only once the {counted(report.failed, 'failed row')} can be answered.")
        labels = list(report.labels.items())
        if len(reports) > 1:
            labels = sorted(labels, key=lambda label: label[1].agreement)[:_WEAKEST_LABELS]
        rows = [
            [name, f"{own.rows:,}", f"{own.local:,}", f"{own.checked:,}", f"{own.agreement:.1%}"]
            for name, own in labels
        ]
        which = "label" if len(labels) == len(report.labels) else "weakest labels"
        say_table([which, "rows", "local", "checked", "estimated agreement"], rows)
