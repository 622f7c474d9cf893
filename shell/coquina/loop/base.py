"""What a user's subclass of `Agent` or `BatchAgent` declares: its settings and its hooks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Generic, Self, TypeVar

from coquina.cost import Budget, Meter
from coquina.credentials import Credentials
from coquina.listeners import Listener
from coquina.loop.checks import Check
from coquina.loop.items import Layer, as_text
from coquina.loop.performer import Defined
from coquina.models.specs import AnyModel
from coquina.results.result_type import choose_answer, result_type_for
from coquina_privacy import Masker
from coquina_prompts import PromptSource

Item = TypeVar("Item")
Result = TypeVar("Result")


class Shell(Defined, ABC, Generic[Item, Result]):
    """The settings and hooks that every agent has.

    A subclass may use any other name, with or without an underscore, but `coquina_definition`.
    """

    key: str = ""
    """Finds the agent's prompt in `prompts`."""
    fallback_prompt: str = ""
    """The prompt that is used when none is stored."""
    description: str = ""
    """What the agent does, for a router or for a model that may call it as a tool."""
    capabilities: Sequence[str] = ()
    """Examples of requests that a router should send here."""
    keywords: Sequence[str] = ()
    """Words that make a router send a request here without weighing it."""
    model: AnyModel | str | None = None
    """A model or a spec such as "openai:NAME". With None, the prompt or the environment chooses."""
    prompts: PromptSource | None = None
    """Where stored prompts are looked up, by `key` and client."""
    masker: Masker | None = None
    """Hides personal data from the model. None means the default masker, not no masking."""
    journal: Layer | None = None
    """A `Journal`, which saves answers so that none is paid for twice."""
    credentials: Credentials | None = None
    """Clients' own API keys and endpoints."""
    meter: Meter | None = None
    """Counts tokens and money."""
    budget: Budget | float | None = None
    """A ceiling in US dollars. A number holds for each run, and a `Budget` for all together."""
    temperature: float | None = None
    """Sent only if set. A stored prompt's replaces the class's, but not the constructor's."""
    max_output_tokens: int | None = None
    """Sent only if set. A reply that is cut off at this limit is a failure."""
    retries: int = 3
    """Further attempts after a fault or an invalid reply."""
    input_checks: Sequence[Check] = ()
    """Guardrails that see each input before it is masked."""
    output_checks: Sequence[Check] = ()
    """Guardrails that see each result, with its real values restored."""
    listeners: Sequence[Listener] = ()
    """Functions that are told of outcomes and tool results."""

    # Hidden from type checkers, which would otherwise allow any attribute.
    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: object) -> None:
            definition = self.coquina_definition
            if definition and name in definition.settings():
                definition.resolve(self, {**definition.given, name: value})
            super().__setattr__(name, value)
            if definition and definition.workspace and name == "key":
                # Only an agent with a key is given the workspace's prompts.
                definition.resolve(self, definition.given)

        def __delattr__(self, name: str) -> None:
            # This is how `mock.patch.object` puts a setting back.
            super().__delattr__(name)
            if (definition := self.coquina_definition) and name in definition.given:
                rest = {other: value for other, value in definition.given.items() if other != name}
                definition.resolve(self, rest)

        coquina_definition = None

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        if isinstance(state := object.__getstate__(self), tuple):  # A subclass has slots.
            for name, value in state[1].items():
                object.__setattr__(twin, name, value)
        twin.coquina_definition = replace(self.coquina_definition, agent=twin)
        return twin

    def shape_input(self, item: Item) -> str:
        """Return the text that the model sees, before masking: the item, or the item as JSON.

        If it raises, that item fails as `input_error` and is not sent.
        """
        return as_text(item)

    def parse(self, raw: str) -> Result:
        """Turn a reply's text, with real values restored, into a result.

        Override it for a format of your own: no schema is then sent, so the prompt must
        describe the format. If it raises, the model is asked again.
        """
        result = result_type_for(self.coquina_definition.output_type)
        value: Result = result.validate(raw if result.is_text else choose_answer(raw, result), str)
        return value

    @abstractmethod
    def on_failure(self, item: Item) -> Result:
        """Return the value of a failed outcome. The outcome still says that it failed."""

    def model_for(self, client: str | None = None) -> AnyModel:
        """Return the model that a run for this client would use. It may ask the prompt store."""
        model: AnyModel = self.coquina_definition.model_for(client)
        return model
