"""A ready `BatchAgent` whose labels are data."""

from dataclasses import replace
from typing import Any, Literal, Unpack

from coquina.batch.agent import BatchAgent, BatchOptions
from coquina.batch.job import Feed, Progress
from coquina.batch.labels import (
    Examples,
    Labels,
    checked_labels,
    describe,
    example_pairs,
    matched_examples,
)
from coquina.batch.local import LOCAL_FEED, LocalAnswerer
from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.loop.context import RunContext
from coquina.loop.items import to_question
from coquina.loop.questions import Answerer, Question
from coquina.models import LocalModel
from coquina.models.specs import AnyModel
from coquina.results.result_type import ResultType, result_type_for
from coquina_privacy import Masked
from coquina_prompts import Prompt

_TASK = "Give each item the one label that fits it best."
_EMPTY = Failure(FailureKind.EMPTY_INPUT, "There is no text to classify.")


class Classifier(BatchAgent[Any, str | None]):
    """Gives each item one of `labels`: a list, or a mapping of label to description.

    `examples` are (text, label) pairs. A failed outcome's value is None.
    """

    def __init__(
        self,
        labels: Labels,
        model: AnyModel | str | None = None,
        *,
        instructions: str | None = None,
        examples: Examples | None = None,
        key: str | None = None,
        **options: Unpack[BatchOptions],
    ) -> None:
        self.labels = checked_labels(labels)
        self._examples = example_pairs(() if examples is None else examples)
        self.fallback_prompt = instructions or self.fallback_prompt
        self.key = key or self.key
        super().__init__(model, **options)

    def on_failure(self, item: Any) -> str | None:
        return None

    def _labels_of(self, prompt: Prompt) -> dict[str, str]:
        return checked_labels(prompt.labels) if prompt.labels else self.labels

    def _read_prompt(self, prompt: Prompt) -> tuple[Masked, ResultType]:
        labels = self._labels_of(prompt)
        guide = describe(labels, matched_examples(self._examples, labels), self._masker)
        instructions = "\n\n".join(part for part in (prompt.text.strip(), _TASK, guide) if part)
        choice: Any = Literal.__getitem__(tuple(labels))
        return Masked(instructions), result_type_for(choice, "label")

    def _check_local(self) -> None:
        if self.fallback_prompt.strip():
            raise ConfigurationError(
                '"local" cannot read instructions. Put them in the labels\' descriptions or in '
                'examples, or name a model such as "openai:NAME".'
            )

    def _last_resort_model(self, prompt: Prompt | None) -> str:
        from coquina.settings import Settings

        if (prompt or self._fallback()).text.strip():
            reason = 'It has instructions, which "local" cannot read.'
        elif keys := Settings().provider_keys():
            reason = f'{keys[0]} is set, so "local" is not assumed.'
        else:
            return "local"
        raise ConfigurationError(f"{self._no_model_message()} {reason}")

    async def _start(self, **options: Any) -> RunContext:
        context = await super()._start(**options)
        if isinstance(context.model, LocalModel):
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
        examples = matched_examples(self._examples, labels)
        return LocalAnswerer(context.model, labels, examples, progress), LOCAL_FEED
