"""What a team needs to know of the agents, teams and functions that do its work."""

from functools import lru_cache
from typing import Any

import coquina_prompts
from coquina.loop.generics import item_annotation
from coquina.loop.items import as_text
from coquina.loop.shell import Shell
from coquina.results.result_type import ResultType


def item_type(work: object) -> Any:
    cls: type = type(work)
    return item_annotation(cls, Shell) if isinstance(work, Shell) else None


def result_type(work: object) -> ResultType | None:
    """The type of its output under its shared prompt, or None if that cannot be known yet."""
    if not isinstance(work, Shell) or work._overrides_parse():
        return None
    if work._prompts is None:
        return work._result_type(work._complete(None))
    # Any other store may be slow or down, and a client's own file may give another type.
    if not isinstance(work._prompts, coquina_prompts.FolderPrompts):
        return None
    own = (prompt for prompt in work._prompts.current(work.key) if prompt.client)
    if any(prompt.labels or "output_schema" in prompt.settings for prompt in own):
        return None
    return work._result_type(work._complete(work._prompts.get(work.key)))


def as_item(value: Any, work: object) -> Any:
    """Give an agent the type of item that it declares. Raises ValueError if the value is none."""
    wanted = item_type(work)
    if wanted is None or type(value) is wanted:
        return value
    if wanted is str:
        return as_text(value)
    if isinstance(wanted, type) and type(value) is not dict and isinstance(value, wanted):
        return value
    return adapter(wanted).validate_python(value, from_attributes=True)


def output_type(work: object) -> Any:
    return work._annotation() if isinstance(work, Shell) else None


def described(work: object) -> str:
    own = getattr(work, "description", None)
    return own if isinstance(own, str) else (getattr(work, "__doc__", None) or "").strip()


@lru_cache(maxsize=512)
def adapter(annotation: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(annotation)
