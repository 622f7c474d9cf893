"""A step's input from a template: `{{input}}`, `{{previous}}`, `{{step.field}}` or a variable."""

import re
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

from coquina.loop.items import as_text
from coquina.teams.steps import Source, State

BUILT_IN = ("input", "previous")

_REFERENCE = re.compile(r"\{\{\s*([\w-]+(?:\.[\w-]+)*)\s*\}\}")


def references(source: Source | None) -> list[list[str]]:
    """List each reference as its name and the fields after it."""
    found = _REFERENCE.findall(source) if isinstance(source, str) else ()
    return [reference.split(".") for reference in found]


def rendered(source: Source, state: State) -> Any:
    """A template that is one reference gives the value itself. Values are never templates."""
    if not isinstance(source, str):
        return source(state)
    if whole := _REFERENCE.fullmatch(source.strip()):
        return _look_up(whole[1], state)

    def written(reference: re.Match[str]) -> str:
        value = _look_up(reference[1], state)
        return "" if value is None else as_text(value)

    return _REFERENCE.sub(written, source)


def field_of(value: Any, path: Iterable[str]) -> Any:
    """Follow keys or public attributes. A field that is absent is None."""
    for name in path:
        if isinstance(value, Mapping):
            value = value.get(name)
        else:
            value = None if name.startswith("_") else getattr(value, name, None)
    return value.value if isinstance(value, Enum) else value


def _look_up(reference: str, state: State) -> Any:
    name, *path = reference.split(".")
    if name in BUILT_IN:
        return field_of(getattr(state, name), path)
    return field_of(
        state.outputs[name] if name in state.outputs else state.variables.get(name), path
    )
