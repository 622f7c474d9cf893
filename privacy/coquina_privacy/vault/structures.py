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


def with_secrets(data: Any, objects: Any, convert: Convert) -> Any:
    """Put each converted secret where pydantic wrote asterisks for it.

    `data` is a model's dump as JSON, and `objects` its dump as Python objects.
    """
    from pydantic import Secret, SecretBytes, SecretStr

    if isinstance(objects, SecretStr | SecretBytes | Secret):
        secret = objects.get_secret_value()
        return convert(secret.decode() if isinstance(secret, bytes) else str(secret))
    if isinstance(data, dict) and isinstance(objects, Mapping) and len(data) == len(objects):
        return dict(
            zip(data, with_secrets([*data.values()], [*objects.values()], convert), strict=True)
        )
    if (
        isinstance(data, list)
        and isinstance(objects, list | tuple | Set)
        and len(data) == len(objects)
    ):
        return [with_secrets(one, other, convert) for one, other in zip(data, objects, strict=True)]
    return data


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
