"""A ready `BatchAgent` whose labels are data."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial, reduce
from types import MethodType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack, cast, overload

from typing_extensions import TypeVar

from coquina.batch.agent import BatchAgent, BatchDefinition, BatchOptions, JobState
from coquina.batch.cascade import CascadeReport
from coquina.batch.columns import LABEL_SEPARATOR
from coquina.batch.decisions import Decided, Decisions
from coquina.batch.job import Feed
from coquina.batch.labels import Examples, describe, example_pairs, matched_examples
from coquina.batch.local import LOCAL_FEED, LocalAnswerer, Teaching, Worker, agreed, taught_by
from coquina.batch.overmasking import RejectFullyMasked
from coquina.batch.pack_check import PackSizeCheck
from coquina.batch.reading import newest_of, newest_of_pairs
from coquina.batch.review_share import ReviewShare
from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.loop.context import Guide, RunContext
from coquina.loop.definition import OpenSession
from coquina.loop.items import (
    Answerer,
    Question,
    as_text,
    is_missing,
    to_question,
)
from coquina.loop.options import RunOptions
from coquina.loop.performer import NOBODY, Caller
from coquina.loop.prompts import as_configuration_error
from coquina.models import LocalModel
from coquina.models.protocol import info_of
from coquina.models.specs import AnyModel, api_key_variable
from coquina.results.result_type import ResultType, result_type_for
from coquina.telemetry import log
from coquina_prompts import Prompt
from coquina_prompts.prompt import Labels, described_labels

if TYPE_CHECKING:
    from coquina_privacy import Vault

Value = TypeVar("Value", default=str | None)

_ROWS_RANKED = 100_000
_EMPTY = Failure(FailureKind.EMPTY_INPUT, "There is no text to classify.")


class ClassifierOptions(BatchOptions, total=False):
    instructions: str | None
    examples: Examples | None
    key: str | None
    cascade: float | None
    on_cascade: Callable[[CascadeReport], object] | None
    review_share: float | None
    review_below: float | None
    whole_text: bool | None


class Classifier(BatchAgent[Any, Value]):
    """Gives each item one of `labels`: a list, or a mapping of label to description.

    A stored prompt's labels take their place; if every prompt has some, `labels` may be None.
    `instructions` are added to the prompt, and `examples` are (text, label) pairs. With `multi`,
    the value is a list of labels. A failed outcome's value is None.

    Of a mail thread it reads the newest message, and of HTML the text, unless `whole_text` is set.

    `review_share` sends at least that share of a job's rows to review, the most doubtful first.
    With `cascade`, such as 0.98, the embedded model learns from the large one, and takes the rows
    on which they should agree that often. `on_cascade` is given the report of that.

    With a journal, a label that a person decided comes before any model's, and the embedded
    model learns from those decisions, unless the classifier is `multi`.
    """

    coquina_definition: ClassifierDefinition

    review_below: float = 0.5
    """A chat model's label with a lower confidence needs review. 0 turns that off."""
    whole_text: bool = False
    """Read each text exactly as it came, with any quoted history, signature and markup."""

    @overload
    def __init__(
        self: Classifier[str | None],
        labels: Labels | None = None,
        model: AnyModel | str | None = None,
        *,
        multi: Literal[False] = False,
        **options: Unpack[ClassifierOptions],
    ) -> None: ...

    @overload
    def __init__(
        self: Classifier[list[str] | None],
        labels: Labels | None = None,
        model: AnyModel | str | None = None,
        *,
        multi: Literal[True],
        **options: Unpack[ClassifierOptions],
    ) -> None: ...

    def __init__(
        self,
        labels: Labels | None = None,
        model: AnyModel | str | None = None,
        *,
        multi: bool = False,
        **options: Unpack[ClassifierOptions],
    ) -> None:
        if key := options.pop("key", None):
            self.key = key
        if instructions := options.pop("instructions", None):
            self.fallback_prompt = instructions
        self.cascade = options.pop("cascade", None)
        self.review_share = options.pop("review_share", None)
        with as_configuration_error():
            self.multi, self.labels = multi, None if labels is None else described_labels(labels)
        if (examples := options.get("examples")) is not None:
            pairs = example_pairs(examples)
            if self.labels:
                pairs = matched_examples(pairs, self.labels, multi=multi)
            options["examples"] = pairs
        ClassifierDefinition.define(self, ClassifierOptions, {"model": model, **options})

    def shape_input(self, item: Any) -> str:
        """Return the item's newest message, or the item as JSON with that of each field.

        What a subclass returns here is read as it is.
        """
        return as_text(item) if self.coquina_definition.whole_text else newest_of(as_text(item))

    def on_failure(self, item: Any) -> Value:
        """Return None, so that a failure cannot pass for a label."""
        return cast(Value, None)

    def labels_for(self, client: str | None = None) -> dict[str, str]:
        """Return the labels, with their descriptions, that a run for this client would use."""
        definition = self.coquina_definition
        return definition.labels_of(definition.completed(definition.stored_prompt(client)))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ClassifierDefinition(BatchDefinition):
    classifies = True
    value_column = "label"
    constructor_only = ("workspace", "multi", "instructions", "examples", "cascade", "review_share")

    labels: dict[str, str] | None
    multi: bool
    cascade: float | None
    review_share: float | None
    review_below: float
    whole_text: bool
    examples: Sequence[tuple[str, str]] = ()
    on_cascade: Callable[[CascadeReport], object] | None = None
    # A classifier that is being scored must not know what people decided.
    heeds_decisions: bool = True
    # Decisions made in this vault hold too, and first, even if the journal is in another.
    decided_in: Vault | None = None

    def chain(self, job: JobState) -> tuple[Answerer, Feed]:
        """A question passes the links from the top down, and its answer comes back up."""
        context, journal = job.context, self.vault_journal
        if context.blocked:
            return super().chain(job)
        labels = self.labels_of(context.prompt)
        # The embedded model cannot learn from a text that has no label.
        examples = [pair for pair in self.examples_for(labels) if pair[1]]
        asker: Answerer
        if isinstance(model := context.model, LocalModel):
            asker = LocalAnswerer(model, labels, examples, job.progress, multi=self.multi)
            feed, ranking = LOCAL_FEED, Worker()
        else:
            (asker, feed), ranking = self.packing(job), Worker(job.progress.worked)
            if self.cascade or self.review_share is not None:
                # These rank rows, so they take as many at once as memory allows.
                rows = max(feed.held, _ROWS_RANKED)
                feed = Feed(rows, ahead=lambda: 1, patience=math.inf, held=rows, overlaps=False)

        links: list[Callable[[Answerer], Answerer]] = []
        if (share := self.review_share) is not None:
            links.append(lambda rest: ReviewShare(rest, share, labels, ranking))
        vaults = dict.fromkeys(filter(None, [self.decided_in, journal.vault if journal else None]))
        heeded = [self.decisions(v, labels, context.client) for v in vaults if self.heeds_decisions]
        for decisions in heeded:
            links.append(partial(Decided, decisions=decisions, labels=labels, multi=self.multi))
        if heeded and isinstance(asker, LocalAnswerer) and not self.multi:
            links.append(partial(Teaching, pupil=asker, read=partial(self._taught, heeded, labels)))
        links.append(RejectFullyMasked)
        if self.cascade:
            from coquina.batch.cascade.answerer import Cascade, Terms

            foresee = asker.foresee if isinstance(asker, PackSizeCheck) else lambda count: None
            terms = Terms(self.cascade, labels, examples, journal, self.on_cascade, foresee)
            links.append(lambda rest: Cascade(context, rest, terms))
        links.append(lambda rest: self.asking_once(job, rest))
        return reduce(lambda rest, link: link(rest), reversed(links), asker), feed

    def _taught(self, heeded: list[Decisions], labels: Iterable[str]) -> dict[str, str]:
        return agreed(self.as_read(taught_by(heeded, labels).items()))

    @property
    def reads_newest(self) -> bool:
        """A subclass that shapes its own input has said what the model is to see."""
        is_ours = self.agent.shape_input == MethodType(Classifier.shape_input, self.agent)
        return is_ours and not self.whole_text

    def as_read(self, pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        """Return (text, label) pairs, with each text as an item's would be read."""
        return newest_of_pairs(pairs) if self.reads_newest else list(pairs)

    def decisions(self, vault: Vault, labels: Iterable[str], client: str | None) -> Decisions:
        """Return a client's decisions on this classifier's task."""
        key, told = self.agent.key, self.agent.fallback_prompt
        return Decisions(
            vault, labels=labels, key=key, client=client, instructions=told, multi=self.multi
        )

    def check(self) -> None:
        _check_share("cascade", self.cascade, least=0.5, example=0.98)
        _check_share("review_share", self.review_share, least=0, example=0.05)
        _check_share("review_below", self.review_below, least=0, example=0.5)
        if not isinstance(self.whole_text, bool):
            raise ConfigurationError("`whole_text` is True or False.")
        if self.multi and self.cascade:
            raise ConfigurationError("`cascade` gives one label a row. Drop it, or `multi`.")
        super().check()

    async def start(
        self, options: RunOptions, caller: Caller = NOBODY, open_session: OpenSession | None = None
    ) -> RunContext:
        context = await super().start(options, caller, open_session)
        if self.reads_newest:
            # Apart from `shape_input`, so that a long text is read off the event loop.
            context.shape_input, context.excerpt = as_text, newest_of
        is_deferred = info_of(context.model).is_deferred
        if self.cascade and (is_deferred or isinstance(context.model, LocalModel)):
            raise ConfigurationError(
                "The cascade learns in rounds from a large model that answers at once. Name one, "
                'such as "openai:NAME", without the Batch API; or drop the cascade.'
            )
        if isinstance(context.model, LocalModel):
            if options.get("system") is not None:
                raise ConfigurationError('"local" cannot read `system`. Leave it out.')
            if context.prompt.text:
                log.warning(
                    '"local" reads only the labels of %s, not its text.', context.prompt_version
                )
            # Nothing leaves the process, so the embedded model reads the real text.
            return replace(context, masker=context.masker.switched_off(), session=None)
        # The Batch API cannot be asked again in another way if its model refuses them.
        return replace(context, wants_logprobs=not is_deferred, review_below=self.review_below)

    async def prepare(self, context: RunContext, item: Any) -> Question | Failure:
        if is_missing(item):
            return _EMPTY
        question = await to_question(context, item)
        return question if isinstance(question, Failure) or question.plain.strip() else _EMPTY

    @property
    def output_type(self) -> Any:
        return (list[str] if self.multi else str) | None

    def result_type(self, prompt: Prompt) -> ResultType:
        labels = tuple(self.labels_of(prompt))
        if self.multi:
            return result_type_for(_several_of(labels), "labels")
        return result_type_for(Literal.__getitem__(labels), "label")

    @property
    def fallback(self) -> Prompt:
        return Prompt(self.agent.key, self.agent.fallback_prompt, labels=self.labels)

    @property
    def can_do_without_store(self) -> bool:
        return self.labels is not None

    def labels_of(self, prompt: Prompt) -> dict[str, str]:
        if not prompt.labels:
            stored = f", or store some with the prompt {self.agent.key}" if self.prompts else ""
            raise ConfigurationError(f"There are no labels. Give them as `labels`{stored}.")
        with as_configuration_error():
            return described_labels(prompt.labels)

    def guide(self, prompt: Prompt) -> Guide:
        labels = self.labels_of(prompt)
        return describe(
            labels, self.examples_for(labels), self.masker_for(prompt), multi=self.multi
        )

    def examples_for(self, labels: dict[str, str]) -> list[tuple[str, str]]:
        # A client with labels of its own is shown only the examples that fit them.
        return matched_examples(self._read_examples, labels, multi=self.multi, skip_others=True)

    @cached_property
    def _read_examples(self) -> list[tuple[str, str]]:
        return self.as_read(self.examples)

    def check_local(self) -> None:
        if self.agent.fallback_prompt.strip():
            raise ConfigurationError(
                '"local" cannot read instructions. Put them in the labels\' descriptions or in '
                'examples, or name a model such as "openai:NAME".'
            )

    def last_resort_model(self, stored: Prompt | None) -> str:
        if self.completed(stored).text.strip():
            raise self.no_model('It has instructions, which "local" cannot read.')
        if variable := api_key_variable():
            raise self.no_model(f'{variable} is set, so "local" is not assumed.')
        return "local"


def _check_share(name: str, share: float | None, *, least: float, example: float) -> None:
    is_number = isinstance(share, int | float) and not isinstance(share, bool)
    if share is not None and not (is_number and least <= share <= 1):
        raise ConfigurationError(f"`{name}` is a share from {least} to 1, such as {example}.")


@lru_cache(maxsize=128)
def _several_of(labels: tuple[str, ...]) -> Any:
    from pydantic import AfterValidator

    if any(LABEL_SEPARATOR in label for label in labels):
        raise ConfigurationError(
            f'"{LABEL_SEPARATOR}" divides several labels, so none may hold it.'
        )
    chosen: Any = list.__class_getitem__(Literal.__getitem__(labels))
    return Annotated[chosen, AfterValidator(lambda given: [x for x in labels if x in given])]
