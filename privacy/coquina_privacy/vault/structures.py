"""Walking the models and JSON data that are tokenised whole."""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import fields, is_dataclass
from typing import Any

from coquina_privacy.json_values import Scalar, map_scalars

Convert = Callable[[str], str]


def map_strings(data: Any, value: Convert, key: Convert | None = None) -> Any:
    def of_strings(convert: Convert) -> Callable[[Scalar], Scalar]:
        return lambda scalar: convert(scalar) if isinstance(scalar, str) else scalar

    def refuse(key: Scalar) -> Scalar:
        raise ValueError("Two keys differ only in letter case or spaces, and would share a token.")

    return map_scalars(
        data, value=of_strings(value), key=of_strings(key or value), clashing_key=refuse
    )


def field_names(model: object) -> Iterator[str]:
    """Yield the declared names, at any depth. A mapping's keys are data, and not among them."""
    pending, seen = [model], set[int]()
    while pending:
        if id(each := pending.pop()) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, Mapping):
            pending += each.values()
        elif isinstance(each, list | tuple | Set):
            pending += each
        elif is_dataclass(each) or hasattr(type(each), "model_fields"):
            declared: Any = type(each)
            names = [f.name for f in fields(each)] if is_dataclass(each) else declared.model_fields
            pending += (getattr(each, name, None) for name in names)
            yield from names
