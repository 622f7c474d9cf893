"""What a team needs to know of the agents, teams and functions that do its work."""

from functools import lru_cache
from typing import Any

from coquina.loop.items import as_text
from coquina.loop.performer import performer_of
from coquina.results.result_type import ResultType


def is_agent(work: object) -> bool:
    """Say whether it runs as an agent does, as a team does too, and not as a function."""
    return performer_of(work) is not None


def item_type(work: object) -> Any:
    return found.item_type if (found := performer_of(work)) else None


def result_types(work: object) -> dict[str | None, ResultType]:
    """By client, with None for all the others. It is empty if only a run can tell."""
    return found.result_types() if (found := performer_of(work)) else {}


def prompt_variables(work: object, client: str | None) -> list[str]:
    return found.variables(client) if (found := performer_of(work)) else []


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
    return found.output_type if (found := performer_of(work)) else None


def described(work: object) -> str:
    own = getattr(work, "description", None)
    return own if isinstance(own, str) else (getattr(work, "__doc__", None) or "").strip()


@lru_cache(maxsize=512)
def adapter(annotation: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(annotation)
