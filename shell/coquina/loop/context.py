"""Everything that one run needs, fixed when it starts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from coquina.errors import Failure
from coquina.models import Model
from coquina.models.specs import AnyModel
from coquina.results.result_type import ResultType
from coquina_privacy import Masked, Masker, Session
from coquina_prompts import Prompt


@dataclass(frozen=True)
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
    item_type: Any = None
    parse: Callable[[str], Any] | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None
    retries: int = 0
    wants_logprobs: bool = False
    # The pseudonyms of the prompt's variables, which every item's session can restore.
    variables: Session | None = None
    # Each wraps the calls of this run, outside pacing, as a budget does.
    wrappers: tuple[Callable[[Model], Model], ...] = ()
    # Why every answer needs review, or why nothing may be sent at all.
    doubt: str = ""
    blocked: Failure | None = None

    def request_basis(self, system: str) -> object:
        """Return what bears on a chat model's answer. The output limit only bears on failures."""
        endpoint = getattr(self.model, "endpoint", type(self.model).__qualname__)
        schema = self.result.schema, self.result.definitions
        return [endpoint, self.model.name, system, schema, self.parse is None, self.temperature]
