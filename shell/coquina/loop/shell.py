"""What `Agent` and `BatchAgent` share: their settings, their hooks, and the start of a run."""

from __future__ import annotations

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from inspect import iscoroutinefunction
from typing import Any, Generic, TypedDict, TypeVar, Unpack

from coquina.cost import Budget, Meter
from coquina.credentials import Credentials
from coquina.errors import ConfigurationError, Failure
from coquina.listeners import Listener
from coquina.loop.checks import Check
from coquina.loop.context import RunContext, masking_failure
from coquina.loop.generics import item_annotation, result_annotation
from coquina.loop.items import as_text
from coquina.loop.prompting import (
    STORE_DOWN,
    STORE_NEEDED,
    NoModel,
    checked_client,
    filled_text,
    look_up,
)
from coquina.loop.questions import Answerer, Layer
from coquina.loop.spending import as_budget, spending_wrappers
from coquina.models import LocalModel
from coquina.models.protocol import is_deferred
from coquina.models.specs import (
    CHOICES,
    AnyModel,
    refuse_settings,
    resolve_model,
    spec_from_environment,
)
from coquina.results.choosing import choose_answer
from coquina.results.result_type import ResultType, result_type_for
from coquina_privacy import Masked, Masker, Session
from coquina_prompts import Prompt, PromptSource, PromptsUnavailable

Item = TypeVar("Item")
Result = TypeVar("Result")


class AgentOptions(TypedDict, total=False):
    """Constructor keywords of every agent."""

    prompts: PromptSource | None
    masker: Masker | None
    journal: Layer | None
    credentials: Credentials | None
    meter: Meter | None
    budget: Budget | float | None
    temperature: float | None
    max_output_tokens: int | None
    retries: int | None
    input_checks: Sequence[Check] | None
    output_checks: Sequence[Check] | None
    listeners: Sequence[Listener] | None


class RunOptions(TypedDict, total=False):
    """Keywords of `run` and its variants. `system` replaces the prompt, and is masked."""

    client: str | None
    model: AnyModel | str | None
    variables: Mapping[str, object] | None
    meter: Meter | None
    budget: Budget | float | None
    system: str | None
    max_output_tokens: int | None
    retries: int | None
    user: str | None
    request_id: str | None


class Shell(ABC, Generic[Item, Result]):
    key: str = ""
    description: str = ""
    # For a router: requests that it can handle, and words that settle the matter.
    capabilities: Sequence[str] = ()
    keywords: Sequence[str] = ()
    fallback_prompt: str = ""
    temperature: float | None = None
    max_output_tokens: int | None = None
    retries: int = 3
    model: AnyModel | str | None = None
    prompts: PromptSource | None = None
    masker: Masker | None = None
    journal: Layer | None = None
    credentials: Credentials | None = None
    meter: Meter | None = None
    budget: Budget | float | None = None
    input_checks: Sequence[Check] = ()
    output_checks: Sequence[Check] = ()
    listeners: Sequence[Listener] = ()

    def __init__(
        self,
        model: AnyModel | str | None = None,
        *,
        prompts: PromptSource | None = None,
        masker: Masker | None = None,
        journal: Layer | None = None,
        credentials: Credentials | None = None,
        meter: Meter | None = None,
        budget: Budget | float | None = None,
        temperature: float | None = None,
        max_output_tokens: int | None = None,
        retries: int | None = None,
        input_checks: Sequence[Check] | None = None,
        output_checks: Sequence[Check] | None = None,
        listeners: Sequence[Listener] | None = None,
    ) -> None:
        self.input_checks = self.input_checks if input_checks is None else input_checks
        self.output_checks = self.output_checks if output_checks is None else output_checks
        self.listeners = self.listeners if listeners is None else listeners
        model = self.model if model is None else model
        masker = self.masker if masker is None else masker
        self._prompts = self.prompts if prompts is None else prompts
        self._journal = self.journal if journal is None else journal
        self._credentials = self.credentials if credentials is None else credentials
        self._meter = self.meter if meter is None else meter
        self._budget = self.budget if budget is None else budget
        self._masker = Masker() if masker is None else masker
        self._set_number("temperature", temperature, least=0, kind=int | float)
        self._set_number("max_output_tokens", max_output_tokens, least=1)
        self._set_number("retries", retries, least=0)
        given = {"temperature": temperature, "max_output_tokens": max_output_tokens}
        self._given_sampling = {name: v for name, v in given.items() if v is not None}
        self._models: dict[str, AnyModel] = {}
        self._model = None if model is None else self._usable(model)
        self._check_definition()
        if self._prompts is None:
            self._model = self._choose_model(None)

    def shape_input(self, item: Item) -> str:
        """Return the text that the model sees, before masking: the item, or the item as JSON."""
        return as_text(item)

    def parse(self, raw: str) -> Result:
        """Turn a reply's text, with real values restored, into a result.

        Override it for a format of your own: no schema is then sent, so the prompt must
        describe the format. If it raises, the model is asked again.
        """
        result = result_type_for(self._annotation())
        value: Result = result.validate(raw if result.is_text else choose_answer(raw, result), str)
        return value

    @abstractmethod
    def on_failure(self, item: Item) -> Result:
        """Return the value of a failed outcome."""

    def model_for(self, client: str | None = None) -> AnyModel:
        """Return the model that a run for this client would use."""
        client, stored = checked_client(client), None
        if self._model is None and self._prompts is not None:
            stored = self._prompts.get(self.key, client=client)
        model = self._choose_model(stored)
        return self._credentials.apply(model, client) if self._credentials else model

    def _set_number(self, name: str, given: object, least: int, kind: Any = int) -> None:
        value = getattr(self, name) if given is None else given
        setattr(self, name, checked_number(name, value, least, kind))

    def _check_definition(self) -> None:
        name = type(self).__name__
        if not isinstance(self._masker, Masker):
            raise ConfigurationError("`masker` must be a Masker. For none, pass Masker.off().")
        if self._journal is not None and not hasattr(self._journal, "around"):
            raise ConfigurationError("`journal` must be a Journal, as in Journal(vault).")
        if not isinstance(self._credentials, Credentials | None):
            raise ConfigurationError("`credentials` must be Credentials(vault).")
        if not isinstance(self._meter, Meter | None):
            raise ConfigurationError("`meter` must be a Meter.")
        if self._budget is not None:
            as_budget(self._budget)
        for checks in (self.input_checks, self.output_checks):
            if not isinstance(checks, Sequence) or not all(map(_is_plain_function, checks)):
                raise ConfigurationError("Guardrails come as a list of plain functions, not async.")
        listeners: object = self.listeners
        if not (
            isinstance(listeners, Sequence) and all(isinstance(x, Listener) for x in listeners)
        ):
            raise ConfigurationError("`listeners` is a list, as in [on_outcome(f), on_tool(g)].")
        if self._prompts is not None and not self.key:
            raise ConfigurationError(f"{name} needs a `key` to look up in `prompts`.")
        if self._prompts is None:
            self._result_type(self._complete(None))

    def _annotation(self) -> Any:
        cls: type = type(self)
        return result_annotation(cls, Shell)

    def _overrides_parse(self) -> bool:
        return type(self).parse is not Shell.parse

    def _fallback(self) -> Prompt:
        return Prompt(self.key, self.fallback_prompt)

    def _complete(self, stored: Prompt | None) -> Prompt:
        """Fill in from the agent what the stored prompt leaves out."""
        fallback = self._fallback()
        if stored is None:
            return fallback
        text, labels = stored.text or fallback.text, stored.labels or fallback.labels
        return replace(stored, text=text, labels=labels)

    def _result_type(self, prompt: Prompt) -> ResultType:
        """Check that the prompt is enough to work with, and return the type of its answers."""
        if not prompt.text.strip():
            stored = f", or a stored prompt for {self.key}" if self._prompts else ""
            raise ConfigurationError(f"{type(self).__name__} needs a `fallback_prompt`{stored}.")
        annotation = self._annotation()
        return result_type_for(str if self._overrides_parse() else annotation)

    def _instructions(self, prompt: Prompt, text: str) -> str:
        """Return the system message, given the prompt's text with its variables filled in."""
        return text

    def _can_do_without_store(self) -> bool:
        return bool(self.fallback_prompt.strip())

    def _usable(self, model: AnyModel | str) -> AnyModel:
        # One object for each spec, because a model remembers what its server accepts.
        if isinstance(model, str):
            return self._models.get(model) or self._models.setdefault(model, self._accept(model))
        return self._accept(model)

    def _accept(self, model: AnyModel | str) -> AnyModel:
        resolved = resolve_model(model)
        if isinstance(resolved, LocalModel):
            self._check_local()
        return resolved

    def _check_local(self) -> None:
        raise ConfigurationError(
            f'"local" can only classify, so it cannot run {type(self).__name__}. '
            'Use it with Classifier, or pass a model such as "openai:NAME".'
        )

    def _choose_model(self, prompt: Prompt | None) -> AnyModel:
        if self._model is not None:
            return self._model
        spec = (prompt and prompt.model) or spec_from_environment()
        return self._usable(spec or self._last_resort_model(prompt))

    def _last_resort_model(self, prompt: Prompt | None) -> str:
        raise ConfigurationError(self._no_model_message())

    def _no_model_message(self) -> str:
        return (
            f"No model is set for {type(self).__name__}. Tried the `model` argument, the prompt, "
            f"COQUINA_MODEL and OPENAI_MODEL. Name one: {CHOICES}."
        )

    async def _start(
        self,
        session: Session | None = None,
        within: tuple[Budget, ...] = (),
        /,
        **options: Unpack[RunOptions],
    ) -> RunContext:
        """`session` is that of the run's only item. Without it, each item gets its own.

        `within` are the budgets of the larger runs that this one is part of.
        """
        _check_options(options)
        context = await self._resolved(options, within)
        context = replace(
            context,
            session=session,
            listeners=self.listeners,
            agent=self.key or type(self).__name__,
            request_id=options.get("request_id") or os.urandom(8).hex(),
            user=options.get("user"),
        )
        return context if context.blocked else self._instructed(context, options)

    async def _resolved(self, options: RunOptions, within: tuple[Budget, ...]) -> RunContext:
        """Find the client's prompt and model."""
        client, model = checked_client(options.get("client")), options.get("model")
        stored, doubt = None, ""
        try:
            if self._prompts is not None:
                stored = await look_up(self._prompts, self.key, client)
        except PromptsUnavailable:
            # The store may name a model for this client, and no other may see its data.
            if (model is None and self._model is None) or not self._can_do_without_store():
                return self._blocked(client, STORE_NEEDED)
            doubt = STORE_DOWN
        prompt = self._complete(stored)
        result = self._result_type(prompt)
        chosen = self._choose_model(stored) if model is None else self._usable(model)
        if is_deferred(chosen) and checked_client(vars(chosen)["client"]) != client:
            raise ConfigurationError(
                "This model keeps one client's records. Run it for that client."
            )
        if self._credentials and client:
            chosen = await asyncio.to_thread(self._credentials.apply, chosen, client)
        sampling: dict[str, Any] = {
            name: self._given_sampling.get(name, prompt.settings.get(name, getattr(self, name)))
            for name in ("temperature", "max_output_tokens")
        }
        sampling["max_output_tokens"] = (
            options.get("max_output_tokens") or sampling["max_output_tokens"]
        )
        refuse_settings(chosen, (name for name, value in sampling.items() if value is not None))
        if check := getattr(chosen, "check", None):
            check()
        meter, budget = options.get("meter") or self._meter, options.get("budget")
        budget = self._budget if budget is None else budget
        budgets = within if budget is None else (*within, as_budget(budget))
        retries = options.get("retries")
        cls: type = type(self)
        return RunContext(
            client=client,
            model=chosen,
            masker=self._masker,
            result=result,
            shape_input=self.shape_input,
            on_failure=self.on_failure,
            prompt=prompt,
            prompt_version=stored.version_label if stored else "fallback",
            item_type=item_annotation(cls, Shell),
            parse=self._checked_parse if self._overrides_parse() else None,
            retries=self.retries if retries is None else retries,
            wrappers=spending_wrappers(chosen, client, meter, budgets) if meter or budgets else (),
            meter=meter,
            budgets=budgets,
            doubt=doubt,
            input_checks=self.input_checks,
            output_checks=self.output_checks,
            **sampling,
        )

    def _instructed(self, context: RunContext, options: RunOptions) -> RunContext:
        """Write the system message. Stored and built-in text is all that is sent as written."""
        prompt, system = context.prompt, options.get("system")
        has_values = system is not None or "{{" in prompt.text
        # What a whole pack shares has placeholders that no item can have.
        session = context.session or self._masker.session(prefix="VAR") if has_values else None

        def instruct() -> Masked:
            text = prompt.text
            if session and system is not None:
                text = session.mask(system)
            elif session:
                text = filled_text(text, options.get("variables") or {}, session)
            return Masked(self._instructions(prompt, text))

        try:
            instructions = instruct()
        except ConfigurationError:
            raise
        except Exception as error:
            return replace(context, blocked=masking_failure(error))
        return replace(
            context,
            instructions=instructions,
            instruct=instruct if has_values else None,
            variables=session if session and session.values() else None,
            prompt_version=context.prompt_version if system is None else "override",
        )

    def _blocked(self, client: str | None, failure: Failure) -> RunContext:
        """Return a run in which every item fails, unsent."""
        hooks = self.shape_input, self.on_failure
        model, result = NoModel(failure), result_type_for(str)
        return RunContext(client, model, self._masker, result, *hooks, blocked=failure)

    def _remembering(self, context: RunContext, answerer: Answerer) -> Answerer:
        return self._journal.around(context, answerer) if self._journal else answerer

    def _checked_parse(self, raw: str) -> Any:
        return _validator(self._annotation())((self.parse(raw),))[0]


def checked_number(name: str, value: Any, least: float, kind: Any = int) -> Any:
    if value is not None and not (isinstance(value, kind) and value >= least):
        whole = "whole " if kind is int else ""
        raise ConfigurationError(f"`{name}` must be a {whole}number, at least {least}.")
    return value


def _check_options(options: Mapping[str, Any]) -> None:
    """An override that cannot be applied is an error, so that it is never dropped in silence."""
    for name, value in options.items():
        if name not in RunOptions.__optional_keys__:
            raise ConfigurationError(f"This agent cannot apply `{name}` to a run.")
        is_text = isinstance(value, str) and value.strip()
        if name in ("system", "user", "request_id") and not (value is None or is_text):
            raise ConfigurationError(f"`{name}` must be text, and not blank.")
    checked_number("max_output_tokens", options.get("max_output_tokens"), least=1)
    checked_number("retries", options.get("retries"), least=0)


def _is_plain_function(check: object) -> bool:
    return callable(check) and not iscoroutinefunction(check)


@lru_cache(maxsize=512)
def _validator(annotation: Any) -> Callable[[Any], Any]:
    from pydantic import ConfigDict, TypeAdapter

    # Inside a tuple, because pydantic takes no config beside a model or dataclass.
    wrapped: Any = tuple.__class_getitem__(annotation)
    return TypeAdapter(wrapped, config=ConfigDict(arbitrary_types_allowed=True)).validate_python
