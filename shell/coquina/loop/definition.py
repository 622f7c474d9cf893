"""An agent's resolved settings, and how a run's context is made from them."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property, lru_cache, partial
from inspect import iscoroutinefunction
from operator import attrgetter
from typing import Any, ClassVar, TypeVar

import coquina_prompts
from coquina.concurrency import sharing_the_loop
from coquina.cost import Budget, Meter
from coquina.cost.budget import as_budget, spending_wrappers
from coquina.credentials import Credentials
from coquina.errors import ConfigurationError
from coquina.listeners import Listener
from coquina.loop.base import Shell
from coquina.loop.checks import Check
from coquina.loop.context import Guide, RunContext, masking_failure
from coquina.loop.items import Layer
from coquina.loop.options import SAMPLING, RunOptions, Stores, check_run_options, check_settings
from coquina.loop.performer import NOBODY, Caller, Performer, Profile
from coquina.loop.prompts import (
    STORE_DOWN,
    STORE_NEEDED,
    Maskers,
    NoModel,
    as_configuration_error,
    checked_client,
    filled_text,
    look_up,
)
from coquina.loop.subclasses import check_attributes, item_annotation, result_annotation
from coquina.models import LocalModel, Model
from coquina.models.protocol import check_model, info_of
from coquina.models.specs import (
    CHOICES,
    AnyModel,
    refuse_settings,
    resolve_model,
    set_limits,
    spec_from_environment,
)
from coquina.results.result_type import ResultType, result_type_for
from coquina_privacy import Masked, Masker, Session
from coquina_prompts import Prompt, PromptError, PromptSource, PromptsUnavailable
from coquina_prompts.prompt import Spellings, variable_names

AnyAgent = TypeVar("AnyAgent", bound=Shell[Any, Any])

# Gives the session of a run's only item, once the client's masker is known.
OpenSession = Callable[[Masker], Awaitable[Session]]

_HOOKS = ("shape_input", "parse", "on_failure")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Definition(Performer):
    """Each kind of agent has a subclass, so that the agent's own class needs no helper methods.

    A field without a default is a setting: a keyword of the constructor, or else the agent's
    attribute of that name. Hooks, `key` and `fallback_prompt` are read from the agent as needed.
    """

    # Keywords that a class attribute cannot give.
    constructor_only: ClassVar[tuple[str, ...]] = ("workspace",)

    agent: Shell[Any, Any]
    given: Mapping[str, Any]
    model: AnyModel | str | None
    prompts: PromptSource | None
    masker: Masker = field()
    journal: Layer | None
    credentials: Credentials | None
    meter: Meter | None
    budget: Budget | float | None
    temperature: float | None
    max_output_tokens: int | None
    retries: int
    input_checks: Sequence[Check]
    output_checks: Sequence[Check]
    listeners: Sequence[Listener]
    workspace: Stores | None = None
    # Each wraps the paced model of every run, inside any meter and budget.
    wrappers: tuple[Callable[[Model], Model], ...] = ()
    # One object for each spec, because a model remembers what its server accepts.
    models: dict[str, AnyModel] = field(default_factory=dict)
    spellings: Spellings = field(default_factory=Spellings)
    maskers: Maskers = field(default_factory=Maskers)

    @classmethod
    @cache
    def settings(cls) -> tuple[str, ...]:
        names = (each.name for each in fields(cls) if each.default is each.default_factory)
        return tuple(name for name in names if name not in ("agent", "given"))

    @classmethod
    def define(cls, agent: Shell[Any, Any], keywords: Any, given: Mapping[str, Any]) -> None:
        """Do a constructor's work. `keywords` is the TypedDict of what it takes."""
        kind: type = type(agent)
        if unknown := given.keys() - keywords.__optional_keys__ - {"model"}:
            raise TypeError(f"{kind.__name__}() takes no keyword `{min(unknown)}`.")
        check_attributes(kind, cls.constructor_only)
        cls.resolve(agent, {name: value for name, value in given.items() if value is not None})

    @classmethod
    def resolve(cls, agent: Shell[Any, Any], given: Mapping[str, Any]) -> None:
        """Check the settings, and give the agent its definition. A mistake changes nothing."""
        names = cls.settings()
        values = dict(zip(names, attrgetter(*names)(agent), strict=True)) | dict(given)
        check_settings(values)
        values["masker"] = values["masker"] or Masker()
        if workspace := values.get("workspace"):
            values["journal"] = values["journal"] or workspace.journal
            values["credentials"] = values["credentials"] or workspace.credentials
            values["meter"] = values["meter"] or workspace.meter
            if agent.key and values["prompts"] is None:
                values["prompts"] = workspace.prompts
        if earlier := agent.coquina_definition:
            values["models"] = earlier.models
        definition = cls(agent=agent, given=given, **values)
        definition.check()
        passed = {name: value for name, value in given.items() if name in names}
        agent.__dict__.update(passed, coquina_definition=definition)

    def check(self) -> None:
        """Raise `ConfigurationError` for whatever mistake can be seen before a run."""
        for name, hook in zip(_HOOKS, attrgetter(*_HOOKS)(self.agent), strict=True):
            if iscoroutinefunction(hook):
                raise ConfigurationError(f"`{name}` must be a plain method, not async.")
        if self.prompts is None:
            self.result_type(self.completed(None))
        elif not self.agent.key:
            raise ConfigurationError(f"{self.class_name} needs a `key` to look up in `prompts`.")
        _ = self.fixed_model

    @property
    def class_name(self) -> str:
        return type(self.agent).__name__

    @property
    def profile(self) -> Profile:
        agent = self.agent
        name = agent.key or self.class_name.lower()
        return Profile(name, agent.description, agent.capabilities, agent.keywords)

    # Types

    @property
    def item_type(self) -> Any:
        kind: type = type(self.agent)
        return item_annotation(kind, Shell)

    @property
    def output_type(self) -> Any:
        kind: type = type(self.agent)
        return result_annotation(kind, Shell)

    @property
    def has_own_parse(self) -> bool:
        return type(self.agent).parse is not Shell.parse

    def result_type(self, prompt: Prompt) -> ResultType:
        """Check that the prompt is enough to work with, and return the type of its answers."""
        if not prompt.text.strip():
            stored = f", or a stored prompt for {self.agent.key}" if self.prompts else ""
            raise ConfigurationError(f"{self.class_name} needs a `fallback_prompt`{stored}.")
        annotation = self.output_type
        return result_type_for(str if self.has_own_parse else annotation)

    def result_types(self) -> dict[str | None, ResultType]:
        clients: list[str | None] = [None]
        if self.prompts and isinstance(self.prompts, coquina_prompts.FolderPrompts):
            with suppress(PromptError, PromptsUnavailable):
                clients += (prompt.client for prompt in self.prompts.current(self.agent.key))
        types = {}
        for client in () if self.has_own_parse else clients:
            if prompt := self._foreseen_prompt(client):
                with suppress(ConfigurationError):  # It may be for some clients alone.
                    types[client] = self.result_type(prompt)
        return types

    def _checked_parse(self, raw: str) -> Any:
        return _validator(self.output_type)((self.agent.parse(raw),))[0]

    # Prompts

    @property
    def fallback(self) -> Prompt:
        return Prompt(self.agent.key, self.agent.fallback_prompt)

    @property
    def can_do_without_store(self) -> bool:
        return bool(self.agent.fallback_prompt.strip())

    def stored_prompt(self, client: str | None) -> Prompt | None:
        return None if self.prompts is None else self.prompts.get(self.agent.key, client=client)

    def completed(self, stored: Prompt | None) -> Prompt:
        """Fill in from the agent what the stored prompt leaves out."""
        fallback = self.fallback
        if stored is None:
            return fallback
        text, labels = stored.text or fallback.text, stored.labels or fallback.labels
        return replace(stored, text=text, labels=labels)

    def masker_for(self, prompt: Prompt | None) -> Masker:
        return self.maskers.of(self.masker, prompt)

    def guide(self, prompt: Prompt) -> Guide | None:
        return None

    def variables(self, client: str | None) -> list[str]:
        prompt = self._foreseen_prompt(client)
        return variable_names(prompt.text) if prompt and "{{" in prompt.text else []

    def _foreseen_prompt(self, client: str | None) -> Prompt | None:
        # Any store but a folder may be slow or down.
        if self.prompts is None or isinstance(self.prompts, coquina_prompts.FolderPrompts):
            with suppress(PromptError, PromptsUnavailable):
                return self.completed(self.stored_prompt(client))
        return None

    # Models

    @cached_property
    def fixed_model(self) -> AnyModel | None:
        """The model of every client, or None if their stored prompts may choose."""
        if self.model is not None:
            return self._usable(self.model)
        return self._model_named_by(None) if self.prompts is None else None

    @cached_property
    def _defers(self) -> bool:
        return info_of(self.fixed_model).is_deferred

    def model_for(self, client: str | None) -> AnyModel:
        client = checked_client(client)
        model = self.fixed_model or self._model_named_by(self.stored_prompt(client))
        return self.credentials.apply(model, client) if self.credentials else model

    def make_ready(self, client: str | None, timeout: float | None) -> None:
        set_limits(model := self.model_for(client), timeout=timeout)
        check_model(model)

    def check_local(self) -> None:
        raise ConfigurationError(
            f'"local" can only classify, so it cannot run {self.class_name}. '
            'Use it with Classifier, or pass a model such as "openai:NAME".'
        )

    def last_resort_model(self, stored: Prompt | None) -> str:
        raise self.no_model()

    def no_model(self, reason: str = "") -> ConfigurationError:
        return ConfigurationError(
            f"No model is set for {self.class_name}. Tried `model`, the prompt, COQUINA_MODEL "
            f"and OPENAI_MODEL. Name one: {CHOICES}. {reason}".strip()
        )

    def _model_named_by(self, stored: Prompt | None) -> AnyModel:
        spec = (stored and stored.model) or spec_from_environment()
        return self._usable(spec or self.last_resort_model(stored))

    def _usable(self, model: AnyModel | str) -> AnyModel:
        if isinstance(model, str):
            model = self.models.get(model) or self.models.setdefault(model, resolve_model(model))
        else:
            model = resolve_model(model)
        if isinstance(model, LocalModel):
            self.check_local()
        return model

    # Runs

    async def start(
        self, options: RunOptions, caller: Caller = NOBODY, open_session: OpenSession | None = None
    ) -> RunContext:
        """Find the client's prompt and model, and fix all that one run needs.

        Without `open_session`, each item gets a session of its own.
        """
        check_run_options(options)
        agent, client, stored, doubt = self.agent, checked_client(options.get("client")), None, ""
        context_of = partial(
            RunContext,
            client=client,
            shape_input=agent.shape_input,
            on_failure=agent.on_failure,
            caller=caller,
            listeners=self.listeners,
            agent=agent.key or self.class_name,
            request_id=options.get("request_id") or os.urandom(8).hex(),
            user=options.get("user"),
        )
        try:
            if self.prompts is not None:
                stored = await look_up(self.prompts, agent.key, client)
        except PromptsUnavailable:
            # The store may name a model for this client, and no other may see its data.
            has_model = options.get("model") is not None or self.model is not None
            if not (has_model and self.can_do_without_store):
                nothing = NoModel(STORE_NEEDED)
                return context_of(
                    model=nothing,
                    masker=self.masker,
                    result=result_type_for(str),
                    blocked=STORE_NEEDED,
                )
            doubt = STORE_DOWN
        prompt = self.completed(stored)
        result, masker = self.result_type(prompt), self.masker_for(prompt)
        session = await open_session(masker) if open_session else None
        with as_configuration_error():
            model = await self._model_of_run(stored, client, options.get("model"))
            if self.spellings.is_new(client):
                # The stores are asked first, so that a slip cannot lock the right spelling out.
                if self.journal:
                    await asyncio.to_thread(self.journal.check_spelling, client)
                self.spellings.add(client)
        sampling = self._sampling(prompt, options)
        refuse_settings(model, (name for name, value in sampling.items() if value is not None))
        meter, budget = options.get("meter") or self.meter, options.get("budget")
        budget = self.budget if budget is None else budget
        budgets = caller.budgets if budget is None else (*caller.budgets, as_budget(budget))
        spending = spending_wrappers(model, client, meter, budgets) if meter or budgets else ()
        retries = options.get("retries")
        system = options.get("system")
        values = system, *(options.get("variables") or {}).values()
        size = sum(len(value) for value in values if isinstance(value, str))
        told = await sharing_the_loop(size, partial(self._instructions, prompt, options, session))
        version = stored.version_label if stored else "fallback"
        return context_of(
            model=model,
            masker=masker,
            session=session,
            result=result,
            prompt=prompt,
            prompt_version=version if system is None else "override",
            item_type=self.item_type,
            parse=self._checked_parse if self.has_own_parse else None,
            retries=self.retries if retries is None else retries,
            wrappers=self.wrappers + spending,
            meter=meter,
            budgets=budgets,
            doubt=doubt,
            input_checks=self.input_checks,
            output_checks=self.output_checks,
            **sampling,
            **told,
        )

    async def _model_of_run(
        self, stored: Prompt | None, client: str | None, given: AnyModel | str | None
    ) -> AnyModel:
        model = self.fixed_model if given is None else self._usable(given)
        model = self._model_named_by(stored) if model is None else model
        defers = self._defers if model is self.fixed_model else info_of(model).is_deferred
        if defers and checked_client(info_of(model).client) != client:
            raise ConfigurationError(
                "This model keeps one client's records. Run it for that client."
            )
        if self.credentials and client:
            model = await asyncio.to_thread(self.credentials.apply, model, client)
        check_model(model)
        return model

    def _sampling(self, prompt: Prompt, options: RunOptions) -> dict[str, Any]:
        """The run's, else the constructor's, else the stored prompt's, else the class's."""
        sampling = {"temperature": self.temperature, "max_output_tokens": self.max_output_tokens}
        for name in SAMPLING:
            if name in prompt.settings and name not in self.given:
                sampling[name] = prompt.settings[name]
        limit = options.get("max_output_tokens")
        return sampling | {"max_output_tokens": limit} if limit else sampling

    def _instructions(
        self, prompt: Prompt, options: RunOptions, own: Session | None
    ) -> dict[str, Any]:
        """Write the system message. Stored and built-in text is all that is sent as written."""
        system = options.get("system")
        has_values = system is not None or "{{" in prompt.text
        # What a whole pack shares has placeholders that no item can have.
        session = own or self.masker_for(prompt).session(prefix="VAR") if has_values else None

        def instruct() -> Masked:
            text = prompt.text
            if session and system is not None:
                text = session.mask(system)
            elif session:
                text = filled_text(text, options.get("variables") or {}, session)
            return Masked(text)

        try:
            instructions, guide = instruct(), self.guide(prompt)
        except ConfigurationError:
            raise
        except Exception as error:
            return {"blocked": masking_failure(error)}
        return {
            "instructions": instructions,
            "guide": guide,
            "instruct": instruct if has_values else None,
            "variables": session if session and session.values() else None,
        }


def definition_of(agent: Shell[Any, Any]) -> Definition:
    """Return an agent's resolved settings."""
    definition: Definition = agent.coquina_definition
    return definition


def with_options(agent: AnyAgent, **options: Any) -> AnyAgent:
    """Return a copy of an agent, with other values for some fields of its definition."""
    definition, twin = definition_of(agent), copy(agent)
    definition.resolve(twin, {**definition.given, **options})
    return twin


@lru_cache(maxsize=512)
def _validator(annotation: Any) -> Callable[[Any], Any]:
    from pydantic import ConfigDict, TypeAdapter

    # Inside a tuple, because pydantic takes no config beside a model or dataclass.
    wrapped: Any = tuple.__class_getitem__(annotation)
    return TypeAdapter(wrapped, config=ConfigDict(arbitrary_types_allowed=True)).validate_python
