"""Masks JSON text that somebody else wrote, leaving its numbers as they were spelt."""

import json
from math import isfinite
from typing import Any, Self

from coquina_privacy import Masked, Session

_scalar = json.JSONEncoder(ensure_ascii=False).encode


class _Spelt(float):
    """A number that Python would write otherwise, such as 1.10."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


class _AsSpelt(_Spelt):
    def __str__(self) -> str:
        return self.text


def json_data(text: str) -> dict[str, Any] | list[Any] | None:
    """Return the object or array that the text is, if it is one."""
    try:
        data = json.loads(text, parse_float=_number)
    except (ValueError, RecursionError):
        return None
    return data if isinstance(data, dict | list) else None


def is_json(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and is_json(each) for key, each in value.items())
    if type(value) is list:
        return all(map(is_json, value))
    is_number = type(value) is float and isfinite(value)
    return is_number or value is None or type(value) in (str, int, bool, _Spelt)


def masked_json(data: Any, session: Session) -> Masked:
    return Masked(_text(session.mask_data(data), session))


def _number(text: str) -> float:
    return number if repr(number := float(text)) == text else _Spelt(text)


def _text(value: Any, session: Session) -> str:
    if isinstance(value, dict):
        pairs = (f"{_text(key, session)}:{_text(each, session)}" for key, each in value.items())
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{','.join(_text(each, session) for each in value)}]"
    if isinstance(value, _Spelt):
        # Masking has seen its value, but it may be private by its spelling.
        value = session.mask_data(_AsSpelt(value.text))
    return value.text if isinstance(value, _Spelt) else _scalar(value)
