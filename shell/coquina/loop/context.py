"""Everything that one run needs, fixed when it starts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from coquina.models.specs import AnyModel
from coquina.results.result_type import ResultType
from coquina_privacy import Masked, Masker
from coquina_prompts import Prompt


@dataclass(frozen=True)
class RunContext:
    """Agents hold no run state; this does, so one agent can serve many clients at once."""

    client: str | None
    prompt: Prompt
    prompt_version: str
    instructions: Masked = field(repr=False)
    model: AnyModel
    masker: Masker
    item_type: Any
    result: ResultType
    shape_input: Callable[[Any], object]
    parse: Callable[[str], Any] | None
    on_failure: Callable[[Any], Any]
    temperature: float | None
    max_output_tokens: int | None
    retries: int

    def request_basis(self, system: str) -> object:
        """Return what bears on a chat model's answer. The output limit only bears on failures."""
        endpoint = getattr(self.model, "endpoint", type(self.model).__qualname__)
        schema = self.result.schema, self.result.definitions
        return [endpoint, self.model.name, system, schema, self.parse is None, self.temperature]
