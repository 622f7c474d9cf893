"""What `Agent` and `BatchAgent` share: their settings, their hooks, and the choice of a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Unpack

import coquina_prompts
from coquina.cost import Budget, Meter
from coquina.credentials import Credentials
from coquina.errors import ConfigurationError
from coquina.listeners import Listener
from coquina.loop.checks import Check
from coquina.loop.context import Guide, RunContext
from coquina.loop.items import Answerer, Layer, as_text
from coquina.loop.options import (
    SAMPLING,
    AgentOptions,
    RunOptions,
    check_agent_options,
    checked_number,
)
from coquina.loop.prompts import checked_client
from coquina.loop.starting import start
from coquina.loop.subclasses import check_attributes, item_annotation, result_annotation
from coquina.models import LocalModel
from coquina.models.specs import CHOICES, AnyModel, resolve_model, spec_from_environment
from coquina.results.result_type import ResultType, choose_answer, result_type_for
from coquina_privacy import Masker, Session
from coquina_prompts import Prompt, PromptError, PromptSource, PromptsUnavailable
from coquina_prompts.prompt import Spellings

Item = TypeVar("Item")
Result = TypeVar("Result")

_HOOKS = ("shape_input", "parse", "on_failure")
_READ_ONCE = ("model", "prompts", "masker", "journal", "credentials", "meter", "budget", "tools")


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
    # Settings that a class attribute cannot give.
    _constructor_only: tuple[str, ...] = ()

    def __init__(self, model: AnyModel | str | None = None, **given: Unpack[AgentOptions]) -> None:
        if unknown := given.keys() - AgentOptions.__optional_keys__:
            raise TypeError(f"{type(self).__name__}() takes no keyword `{min(unknown)}`.")
        cls: type = type(self)
        check_attributes(cls, self._constructor_only)
        chosen: dict[str, Any] = {name: v for name, v in given.items() if v is not None}
        options = {name: getattr(self, name) for name in AgentOptions.__optional_keys__} | chosen
        check_agent_options(options)
        for hook in _HOOKS:
            if iscoroutinefunction(getattr(self, hook)):
                raise ConfigurationError(f"`{hook}` must be a plain method, not async.")
        self._prompts: PromptSource | None = options["prompts"]
        self._masker: Masker = options["masker"] or Masker()
        self._journal: Layer | None = options["journal"]
        self._credentials: Credentials | None = options["credentials"]
        self._meter: Meter | None = options["meter"]
        self._budget: Budget | float | None = options["budget"]
        self._given_sampling = {name: chosen[name] for name in SAMPLING if name in chosen}
        for name in (*SAMPLING, "retries", "input_checks", "output_checks", "listeners"):
            setattr(self, name, options[name])
        self._models: dict[str, AnyModel] = {}
        self._spellings = Spellings()
        model = self.model if model is None else model
        self._model = None if model is None else self._usable(model)
        if self._prompts is None:
            self._result_type(self._complete(None))
            self._model = self._choose_model(None)
        elif not self.key:
            raise ConfigurationError(
                f"{type(self).__name__} needs a `key` to look up in `prompts`."
            )

    # Hidden from type checkers, which would otherwise allow any attribute.
    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: object) -> None:
            if name in _READ_ONCE and hasattr(self, "_model"):
                raise ConfigurationError(
                    f"Setting `{name}` on an agent that is already made would have no effect. "
                    f"Pass {name}= to the constructor."
                )
            super().__setattr__(name, value)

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

    def _set_number(self, name: str, given: object, least: int) -> None:
        value = getattr(self, name) if given is None else given
        setattr(self, name, checked_number(name, value, least))

    def _item_type(self) -> Any:
        cls: type = type(self)
        return item_annotation(cls, Shell)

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

    def _foreseen_prompt(self, client: str | None) -> Prompt | None:
        """The prompt of this client's runs, or None if only a run can tell."""
        if self._prompts is None:
            return self._fallback()
        # Any other store may be slow or down.
        if isinstance(self._prompts, coquina_prompts.FolderPrompts):
            with suppress(PromptError, PromptsUnavailable):
                return self._complete(self._prompts.get(self.key, client=client))
        return None

    def _foreseen_result_types(self) -> dict[str | None, ResultType]:
        """The type of its answers under the shared prompt and each client's, where it is known."""
        clients: list[str | None] = [None]
        if self._prompts and isinstance(self._prompts, coquina_prompts.FolderPrompts):
            with suppress(PromptError, PromptsUnavailable):
                clients += (prompt.client for prompt in self._prompts.current(self.key))
        types = {}
        for client in () if self._overrides_parse() else clients:
            if prompt := self._foreseen_prompt(client):
                with suppress(ConfigurationError):  # It may be for some clients alone.
                    types[client] = self._result_type(prompt)
        return types

    def _guide(self, prompt: Prompt) -> Guide | None:
        return None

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
            f"No model is set for {type(self).__name__}. Tried `model` (--model), the prompt, "
            f"COQUINA_MODEL and OPENAI_MODEL. Name one: {CHOICES}."
        )

    async def _start(
        self,
        session: Session | None = None,
        within: tuple[Budget, ...] = (),
        /,
        *,
        is_repeat: bool = False,
        **options: Unpack[RunOptions],
    ) -> RunContext:
        """`session` is that of the run's only item. Without it, each item gets its own.

        `within` are the budgets of the larger runs that this one is part of.
        """
        context = await start(self, session, within, options)
        return replace(context, is_repeat=True) if is_repeat else context

    def _remembering(self, context: RunContext, answerer: Answerer) -> Answerer:
        if self._journal and not context.is_repeat:
            return self._journal.around(context, answerer)
        return answerer

    def _checked_parse(self, raw: str) -> Any:
        return _validator(self._annotation())((self.parse(raw),))[0]


@lru_cache(maxsize=512)
def _validator(annotation: Any) -> Callable[[Any], Any]:
    from pydantic import ConfigDict, TypeAdapter

    # Inside a tuple, because pydantic takes no config beside a model or dataclass.
    wrapped: Any = tuple.__class_getitem__(annotation)
    return TypeAdapter(wrapped, config=ConfigDict(arbitrary_types_allowed=True)).validate_python
