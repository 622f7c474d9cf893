"""A prompt, how a client's inherits from the shared one, and what an agent needs from a source."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Protocol

from coquina_prompts.clients import spelling_of, stored_name
from coquina_prompts.errors import PromptError

Labels = Iterable[str] | Mapping[str, str | None]


@dataclass(frozen=True)
class Prompt:
    """One version of what is stored for a key. With no client it is shared by all.

    `labels` maps each label to its description. `settings` are the other fields of an
    agent.yaml. `inherits` is the version of the shared prompt that filled in what this left out.
    """

    key: str
    text: str
    version: int | str = 1
    client: str | None = None
    labels: Mapping[str, str] | None = None
    model: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    inherits: int | str | None = None
    note: str = ""
    saved_at: datetime | None = None

    @property
    def version_label(self) -> str:
        own = f"{self.client or 'shared'}@{self.version}"
        return own if self.inherits is None else f"{own}+shared@{self.inherits}"

    @property
    def is_empty(self) -> bool:
        """True of a reset, which leaves everything to the next prompt in line."""
        return not (self.text or self.labels or self.model or self.settings)

    def to_json(self) -> dict[str, Any]:
        data = {**vars(self), "saved_at": self.saved_at and self.saved_at.isoformat()}
        spelling = spelling_of(self.client or None)
        return data | {"spelling": spelling} if spelling else data

    @classmethod
    def from_json(cls, data: Any) -> "Prompt":
        from pydantic import TypeAdapter

        prompt = TypeAdapter(cls).validate_python(data)
        return replace(prompt, client=stored_name(prompt.client, data.get("spelling")))


class PromptSource(Protocol):
    def get(self, key: str, *, client: str | None = None) -> Prompt | None:
        """Return the client's prompt, else the shared one, else None.

        Raise `PromptsUnavailable` if it cannot be known.
        """
        ...


def inherit(own: Prompt | None, shared: Prompt | None) -> Prompt | None:
    own, shared = (None if each is None or each.is_empty else each for each in (own, shared))
    if own is None or shared is None:
        return own or shared
    filled = replace(
        own,
        text=own.text or shared.text,
        labels=own.labels or shared.labels,
        model=own.model or shared.model,
        settings={**shared.settings, **own.settings},
    )
    return own if filled == own else replace(filled, inherits=shared.version)


def described_labels(labels: Labels) -> dict[str, str]:
    """Check a list of labels, or a mapping of label to description, and return the mapping."""
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise PromptError('Give the labels as a list, such as ["billing", "technical"].')
    described = labels.items() if isinstance(labels, Mapping) else [(name, "") for name in labels]
    checked: dict[str, str] = {}
    seen: set[str] = set()
    for name, description in described:
        if not isinstance(name, str) or not name.strip():
            raise PromptError(f"A label must be text, and not blank; got {name!r}.")
        if name.strip().casefold() in seen:
            raise PromptError(f"The label {name!r} is given twice.")
        seen.add(name.strip().casefold())
        checked[name] = str(description or "").strip()
    if len(checked) < 2:
        raise PromptError("A classifier needs at least two labels.")
    return checked
