"""A ready `BatchAgent` whose labels are data."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, Literal, Self, Unpack, cast, overload

from typing_extensions import TypeVar

from coquina.batch.agent import BatchAgent, BatchOptions
from coquina.batch.cascade import CascadeReport
from coquina.batch.columns import LABEL_SEPARATOR
from coquina.batch.decisions import Decided, Decisions, text_digest
from coquina.batch.job import Feed, Progress
from coquina.batch.labels import Examples, describe, example_pairs, matched_examples
from coquina.batch.local import LOCAL_FEED, LocalAnswerer, Worker
from coquina.batch.pack_check import SelfCheck
from coquina.batch.review_share import ReviewShare
from coquina.batch.stoppages import Stoppages
from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.loop.context import Guide, RunContext
from coquina.loop.items import Answer, Answerer, Deliver, Question, as_text, is_missing, to_question
from coquina.loop.prompts import as_configuration_error
from coquina.models import LocalModel
from coquina.models.breaker import Traffic
from coquina.models.protocol import is_deferred
from coquina.models.specs import AnyModel
from coquina.results.result_type import ResultType, result_type_for
from coquina.telemetry import log
from coquina_prompts import Prompt
from coquina_prompts.prompt import Labels, described_labels


class Screen:
    def __init__(self, inner: Answerer) -> None:
        self._inner = inner

    def bases(self, questions: Sequence[Question]) -> list[object]:
        return self._inner.bases(questions)

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        bare = {q: _refusal(q) for q in questions if q.session.only_placeholders(q.masked)}
        await deliver(list(bare.items()))
        await self._inner.answer([q for q in questions if q not in bare], deliver)


def _refusal(question: Question) -> Answer:
    kinds = ", ".join(sorted({kind for kind, _ in question.session.values()}))
    message = (
        f"Masking left nothing to classify. To send such values, `allow` (--allow) them: {kinds}."
    )
    return Answer(failure=Failure(FailureKind.MASKING, message))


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


class Classifier(BatchAgent[Any, Value]):
    """Gives each item one of `labels`: a list, or a mapping of label to description.

    A stored prompt's labels take their place; if every prompt has some, `labels` may be None.
    `examples` are (text, label) pairs. With `multi`, the value is a list of labels. A failed
    outcome's value is None. A chat model's label with a confidence under `review_below` needs
    review. docs/cascade.md covers `cascade`, and docs/review.md `review_share`.
    """

    review_below: float = 0.5
    _value_column = "label"
    _constructor_only = ("multi", "instructions", "examples", "cascade", "review_share")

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
        instructions: str | None = None,
        examples: Examples | None = None,
        key: str | None = None,
        cascade: float | None = None,
        on_cascade: Callable[[CascadeReport], object] | None = None,
        review_share: float | None = None,
        review_below: float | None = None,
        **options: Unpack[BatchOptions],
    ) -> None:
        self.multi, self._on_cascade, self._heeds_people = multi, on_cascade, True
        self.cascade = _checked_share("cascade", cascade, least=0.5, example=0.98)
        self.review_share = _checked_share("review_share", review_share, least=0, example=0.05)
        self.review_below = self.review_below if review_below is None else review_below
        _checked_share("review_below", self.review_below, least=0, example=0.5)
        if multi and cascade:
            raise ConfigurationError(
                "`cascade` (--cascade) gives one label a row. Drop it, or `multi` (--multi)."
            )
        with as_configuration_error():
            self.labels = None if labels is None else described_labels(labels)
        self._examples = example_pairs(() if examples is None else examples)
        if self.labels:
            self._examples = matched_examples(self._examples, self.labels, multi=multi)
        self.fallback_prompt = instructions or self.fallback_prompt
        self.key = key or self.key
        super().__init__(model, **options)

    def on_failure(self, item: Any) -> Value:
        return cast(Value, None)

    def labels_for(self, client: str | None = None) -> dict[str, str]:
        """Return the labels, with their descriptions, that a run for this client would use."""
        stored = self._prompts.get(self.key, client=client) if self._prompts else None
        return self._labels_of(self._complete(stored))

    def for_scoring(self, items: Iterable[Any]) -> Self:
        """Return a copy that knows neither people's decisions nor any of these items' labels."""
        blind, scored = copy(self), {text_digest(as_text(item)) for item in items}
        blind._examples = [pair for pair in self._examples if text_digest(pair[0]) not in scored]
        blind._heeds_people = False
        return blind

    def _annotation(self) -> Any:
        return (list[str] if self.multi else str) | None

    def _fallback(self) -> Prompt:
        return Prompt(self.key, self.fallback_prompt, labels=self.labels)

    def _can_do_without_store(self) -> bool:
        return self.labels is not None

    def _labels_of(self, prompt: Prompt) -> dict[str, str]:
        if not prompt.labels:
            stored = f", or store some with the prompt {self.key}" if self._prompts else ""
            raise ConfigurationError(
                f"There are no labels. Give them as `labels` or --labels{stored}."
            )
        with as_configuration_error():
            return described_labels(prompt.labels)

    def _examples_for(self, labels: dict[str, str]) -> list[tuple[str, str]]:
        # A client with labels of its own is shown only the examples that fit them.
        return matched_examples(self._examples, labels, multi=self.multi, skip_others=True)

    def _result_type(self, prompt: Prompt) -> ResultType:
        labels = tuple(self._labels_of(prompt))
        if self.multi:
            return result_type_for(_several_of(labels), "labels")
        return result_type_for(Literal.__getitem__(labels), "label")

    def _guide(self, prompt: Prompt) -> Guide:
        labels = self._labels_of(prompt)
        return describe(labels, self._examples_for(labels), self._masker, multi=self.multi)

    def _check_local(self) -> None:
        if self.fallback_prompt.strip():
            raise ConfigurationError(
                '"local" cannot read instructions. Put them in the labels\' descriptions or in '
                'examples, or name a model such as "openai:NAME".'
            )

    def _last_resort_model(self, prompt: Prompt | None) -> str:
        from coquina.settings import Settings

        if self._complete(prompt).text.strip():
            reason = 'It has instructions, which "local" cannot read.'
        elif keys := Settings().provider_keys():
            reason = f'{keys[0]} is set, so "local" is not assumed.'
        else:
            return "local"
        raise ConfigurationError(f"{self._no_model_message()} {reason}")

    async def _start(self, *shared: Any, **options: Any) -> RunContext:
        context = await super()._start(*shared, **options)
        if self.cascade and (is_deferred(context.model) or isinstance(context.model, LocalModel)):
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
        # A batch cannot be asked again in another way if its model refuses them.
        wants_logprobs = not is_deferred(context.model)
        return replace(context, wants_logprobs=wants_logprobs, review_below=self.review_below)

    async def _prepare(self, context: RunContext, item: Any) -> Question | Failure:
        if is_missing(item):
            return _EMPTY
        question = await to_question(context, item)
        return question if isinstance(question, Failure) or question.plain.strip() else _EMPTY

    def _answerer(
        self, context: RunContext, progress: Progress, traffic: Traffic, stoppages: Stoppages
    ) -> tuple[Answerer, Feed]:
        if not isinstance(context.model, LocalModel):
            return super()._answerer(context, progress, traffic, stoppages)
        labels = self._labels_of(context.prompt)
        examples = self._examples_for(labels)
        local = LocalAnswerer(context.model, labels, examples, progress, multi=self.multi)
        return local, LOCAL_FEED

    def _in_front(
        self, context: RunContext, chain: Answerer, asker: Answerer, feed: Feed, progress: Progress
    ) -> tuple[Answerer, Feed]:
        if context.blocked:
            return chain, feed
        labels = self._labels_of(context.prompt)
        journal = self._vault_journal
        is_local = isinstance(asker, LocalAnswerer)
        if self.cascade:
            from coquina.batch.cascade.answerer import Cascade, Terms

            foresee = asker.foresee if isinstance(asker, SelfCheck) else lambda count: None
            examples = self._examples_for(labels)
            terms = Terms(self.cascade, labels, examples, journal, self._on_cascade, foresee)
            chain = Cascade(context, chain, terms)
        if self.review_share is not None:
            worker = Worker() if is_local else Worker(progress.worked)
            chain = ReviewShare(chain, self.review_share, labels, worker)
        if (self.cascade or self.review_share is not None) and not is_local:
            # These rank rows, so they take as many at once as memory allows.
            rows = max(feed.held, _ROWS_RANKED)
            feed = Feed(block=rows, ahead=lambda: 1, patience=math.inf, held=rows, overlaps=False)
        chain = Screen(chain)
        if journal and self._heeds_people:
            decisions = Decisions(journal.vault, labels=labels, key=self.key, client=context.client)
            chain = Decided(chain, decisions, labels, multi=self.multi)
        return chain, feed


def _checked_share(name: str, share: float | None, *, least: float, example: float) -> float | None:
    is_number = isinstance(share, int | float) and not isinstance(share, bool)
    if share is not None and not (is_number and least <= share <= 1):
        flag = name.replace("_", "-")
        raise ConfigurationError(
            f"`{name}` (--{flag}) is a share from {least} to 1, such as {example}."
        )
    return share


@lru_cache(maxsize=128)
def _several_of(labels: tuple[str, ...]) -> Any:
    from pydantic import AfterValidator

    if any(LABEL_SEPARATOR in label for label in labels):
        raise ConfigurationError(
            f'"{LABEL_SEPARATOR}" divides several labels, so none may hold it.'
        )
    chosen: Any = list.__class_getitem__(Literal.__getitem__(labels))
    return Annotated[chosen, AfterValidator(lambda given: [x for x in labels if x in given])]
