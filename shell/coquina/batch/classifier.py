"""A ready `BatchAgent` whose labels are data."""

from dataclasses import replace
from typing import Any, Literal, Unpack

from coquina.batch.agent import BatchAgent, BatchOptions
from coquina.batch.job import Feed, Progress
from coquina.batch.labels import (
    Examples,
    describe,
    example_pairs,
    matched_examples,
)
from coquina.batch.local import LOCAL_FEED, LocalAnswerer
from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.loop.context import RunContext
from coquina.loop.gateway import log
from coquina.loop.items import to_question
from coquina.loop.prompting import as_configuration_error
from coquina.loop.questions import Answerer, Question
from coquina.models import LocalModel
from coquina.models.specs import AnyModel
from coquina.results.result_type import ResultType, result_type_for
from coquina_prompts import Prompt
from coquina_prompts.prompt import Labels, described_labels

_TASK = "Give each item its best label."
_EMPTY = Failure(FailureKind.EMPTY_INPUT, "There is no text to classify.")


class Classifier(BatchAgent[Any, str | None]):
    """Gives each item one of `labels`: a list, or a mapping of label to description.

    A stored prompt's labels take their place; if every prompt has some, `labels` may be None.
    `examples` are (text, label) pairs. A failed outcome's value is None.
    """

    _value_column = "label"

    def __init__(
        self,
        labels: Labels | None = None,
        model: AnyModel | str | None = None,
        *,
        instructions: str | None = None,
        examples: Examples | None = None,
        key: str | None = None,
        **options: Unpack[BatchOptions],
    ) -> None:
        with as_configuration_error():
            self.labels = None if labels is None else described_labels(labels)
        self._examples = example_pairs(() if examples is None else examples)
        if self.labels:
            self._examples = matched_examples(self._examples, self.labels)
        self.fallback_prompt = instructions or self.fallback_prompt
        self.key = key or self.key
        super().__init__(model, **options)

    def on_failure(self, item: Any) -> str | None:
        return None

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
        return matched_examples(self._examples, labels, skip_others=True)

    def _result_type(self, prompt: Prompt) -> ResultType:
        choice: Any = Literal.__getitem__(tuple(self._labels_of(prompt)))
        return result_type_for(choice, "label")

    def _instructions(self, prompt: Prompt, text: str) -> str:
        labels = self._labels_of(prompt)
        guide = describe(labels, self._examples_for(labels), self._masker)
        return "\n\n".join(part for part in (text.strip(), _TASK, guide) if part)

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

    async def _start(self, **options: Any) -> RunContext:
        context = await super()._start(**options)
        if isinstance(context.model, LocalModel):
            if context.prompt.text:
                log.warning(
                    '"local" reads only the labels of %s, not its text.', context.prompt_version
                )
            # Nothing leaves the process, so the embedded model reads the real text.
            return replace(context, masker=context.masker.switched_off())
        return context

    def _prepare(self, context: RunContext, item: Any) -> Question | Failure:
        # A data frame marks a missing text with NaN, which differs from itself.
        if item is None or (isinstance(item, float) and item != item):
            return _EMPTY
        question = to_question(context, item)
        if isinstance(question, Failure):
            return question
        if not question.plain.strip():
            return _EMPTY
        if question.session.only_placeholders(question.masked):
            kinds = ", ".join(sorted({kind for kind, _ in question.session.values()}))
            return Failure(
                FailureKind.MASKING,
                f"Masking left nothing to classify. To send such values, `allow` them: {kinds}.",
            )
        return question

    def _answerer(self, context: RunContext, progress: Progress) -> tuple[Answerer, Feed]:
        if not isinstance(context.model, LocalModel):
            return super()._answerer(context, progress)
        labels = self._labels_of(context.prompt)
        examples = self._examples_for(labels)
        return LocalAnswerer(context.model, labels, examples, progress), LOCAL_FEED
