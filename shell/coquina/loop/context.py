"""Everything that one run needs, fixed when it starts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from coquina import telemetry
from coquina.cost import Budget, Meter
from coquina.errors import Failure, FailureKind
from coquina.listeners import Listener
from coquina.loop.checks import Check
from coquina.loop.performer import NOBODY, Caller
from coquina.models import Message, Model, ReplySchema, Request
from coquina.models.protocol import identities_of
from coquina.models.specs import AnyModel
from coquina.results.result_type import ResultType
from coquina_privacy import Masked, Masker, Session
from coquina_prompts import Prompt


class Guide(NamedTuple):
    """A classifier's labels and its masked examples, a line for each."""

    labels: Sequence[str]
    examples: Sequence[str]
    multi: bool


# Never changed once made. Freezing so many fields would cost a tenth of a single call.
@dataclass(eq=False, slots=True)
class RunContext:
    """Agents hold no run state; this does, so one agent can serve many clients at once."""

    client: str | None
    model: AnyModel
    masker: Masker
    result: ResultType
    shape_input: Callable[[Any], object]
    on_failure: Callable[[Any], Any]
    prompt: Prompt = field(default_factory=lambda: Prompt("", ""))
    prompt_version: str = ""
    instructions: Masked = field(default_factory=Masked, repr=False)
    guide: Guide | None = field(default=None, repr=False)
    item_type: Any = None
    # Takes from a shaped item the part that is read.
    excerpt: Callable[[str], str] | None = None
    parse: Callable[[str], Any] | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None
    retries: int = 0
    wants_logprobs: bool = False
    review_below: float = 0
    caller: Caller = NOBODY
    # The pseudonyms of the prompt's variables, which every item's session can restore.
    variables: Session | None = None
    # Each wraps the calls of this run, outside pacing, as a budget does.
    wrappers: tuple[Callable[[Model], Model], ...] = ()
    meter: Meter | None = None
    budgets: tuple[Budget, ...] = ()
    # Why every answer needs review, or why nothing may be sent at all.
    doubt: str = ""
    blocked: Failure | None = None
    # The one session of a run that has a single item, and how to mask the instructions in it.
    session: Session | None = None
    instruct: Callable[[], Masked] | None = None
    input_checks: Sequence[Check] = ()
    output_checks: Sequence[Check] = ()
    listeners: Sequence[Listener] = ()
    agent: str = ""
    request_id: str = ""
    user: str | None = field(default=None, repr=False)

    def settled(self) -> "RunContext":
        """Mask the instructions again, now that the session has met the item's values."""
        if self.instruct is None:
            return self
        try:
            return replace(self, instructions=self.instruct(), instruct=None)
        except Exception as error:
            return replace(self, blocked=masking_failure(error))

    def request(
        self, messages: Iterable[Message], schema: ReplySchema | None, **more: Any
    ) -> Request:
        sampling = self.temperature, self.max_output_tokens
        return Request(tuple(messages), schema, *sampling, self.wants_logprobs, **more)

    def traced(self) -> telemetry.Operation:
        if not telemetry.is_on():
            return telemetry.UNTRACED
        about = {
            "gen_ai.agent.name": self.agent,
            "gen_ai.request.model": self.model.name,
            "coquina.client": self.client,
            "coquina.prompt_version": self.prompt_version,
            "coquina.request.id": self.request_id,
            "user.hash": telemetry.fingerprint(self.user, self.client),
        }
        return telemetry.operation("invoke_agent", self.agent, about)

    def request_bases(self, system: str) -> list[object]:
        """Return what bears on a chat model's answer. The output limit only bears on failures."""
        schema = self.result.schema, self.result.definitions
        asked = system, schema, self.parse is None, self.temperature
        return [[*model, *asked] for model in identities_of(self.model)]


def masking_failure(error: Exception) -> Failure:
    return Failure(FailureKind.MASKING, f"Masking raised {type(error).__name__}; nothing was sent.")
