"""Visit the strings and numbers of a JSON value."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

Scalar = str | int | float

_VALUE_KEYS = ("value", "Value", "values", "answer")
_LABEL_KEYS = ("name", "Name", "key", "Key", "label", "title", "field", "question")


def _refuse(value: object) -> NoReturn:
    # Passing it on unread could let personal data through.
    raise TypeError(
        f"Only JSON values can be masked, not {type(value).__name__}. "
        'Convert it first, for example with model_dump(mode="json").'
    )


def scalars(data: object) -> Iterator[Scalar]:
    """Every string and number, keys included."""
    if data is None or isinstance(data, bool):
        return
    if isinstance(data, Scalar):
        yield data
    elif isinstance(data, Mapping):
        for key, value in data.items():
            yield from scalars(key)
            yield from scalars(value)
    elif isinstance(data, list | tuple):
        for value in data:
            yield from scalars(value)
    else:
        _refuse(data)


def texts_in(data: object) -> list[str]:
    """Every string, keys included."""
    return [scalar for scalar in scalars(data) if isinstance(scalar, str)]


def fields(data: object, key: str = "", parent: str = "") -> Iterator[tuple[str, str, Scalar]]:
    """Every string and number that has a key, after that key and the one that encloses it."""
    if isinstance(data, Mapping):
        for name, value in data.items():
            yield from fields(value, str(name), key)
            if name in _VALUE_KEYS:
                # Helpdesks give custom fields as {"label": "Date of birth", "value": ...}.
                for label in filter(None, map(data.get, _LABEL_KEYS)):
                    yield from fields(value, label) if isinstance(label, str) else ()
    elif isinstance(data, list | tuple):
        for value in data:
            yield from fields(value, key, parent)
    elif key and isinstance(data, Scalar) and not isinstance(data, bool):
        yield key, parent, data


def map_scalars(
    data: object,
    *,
    value: Callable[[Scalar], Scalar],
    key: Callable[[Scalar], Scalar],
    clashing_key: Callable[[Scalar], Scalar],
) -> Any:
    """A copy with strings and numbers converted; `clashing_key` converts a key that would clash."""

    def convert(node: object, scalar: Callable[[Scalar], Scalar]) -> Any:
        if isinstance(node, Scalar):
            return node if isinstance(node, bool) else scalar(node)
        if isinstance(node, list):
            return [convert(child, scalar) for child in node]
        if isinstance(node, tuple):
            return tuple(convert(child, scalar) for child in node)
        if not isinstance(node, Mapping):
            return node
        converted = {}
        for name, child in node.items():
            new_name = convert(name, key)
            if new_name in converted or (new_name != name and stays(new_name, node)):
                new_name = convert(name, clashing_key)
            converted[new_name] = convert(child, value)
        return converted

    def stays(name: object, node: Mapping[object, object]) -> bool:
        return name in node and convert(name, key) == name

    return convert(data, value)
