"""What a tool returned or raised, as masked text for the model."""

import json
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from coquina.loop.exact_json import is_json, json_data, masked_json
from coquina.tools.plain_data import plain
from coquina.tools.protocol import ToolError
from coquina_privacy import Masked, Session
from coquina_privacy.annotations import holds_marker

MAX_RESULT_CHARACTERS = 100_000

# Masked with the rest and then dropped, so that the cut leaves no half of a value.
_OVERHANG = 5_000
_CUT = "\n[The rest was left out. Ask for less.]"
_PART_OF_A_PLACEHOLDER = re.compile(r"\[\w{0,80}\Z")
# pydantic and SQLAlchemy quote their input with its middle left out, and half a value is not found.
_SHORTENED = re.compile(r", input_value=.*, input_type=|\[parameters: .*")


@dataclass(frozen=True, repr=False)
class Written:
    """A result as text, or as JSON data, which is masked value by value with its keys as cues."""

    content: Any
    is_text: bool

    def masked(self, session: Session) -> Masked:
        if not self.is_text:
            return masked_json(self.content, session)
        masked = session.mask(self.content)
        if len(self.content) <= MAX_RESULT_CHARACTERS + _OVERHANG:
            return masked
        return Masked(_PART_OF_A_PLACEHOLDER.sub("", masked[:-_OVERHANG]) + _CUT)


def written(result: object, annotation: Any, session: Session) -> Written:
    """Also declares its `Private` values. Raises `ToolError` if it cannot go to a model."""
    from pydantic_core import to_json

    session.declare(result, annotation)
    met: list[object] = []
    simplify = partial(plain, meet=met.append)

    def fallback(value: object) -> object:
        return str(value) if (simple := simplify(value)) is value else simple

    try:
        result = simplify(result)
        text = (
            b""
            if isinstance(result, str)
            else to_json(result, fallback=fallback, inf_nan_mode="null")
        )
    except Exception as error:
        problem = f"The tool ran, but reading its result raised {type(error).__name__}."
        raise ToolError(problem) from None
    if met:
        session.declare(met)
        session.declare(result, annotation)
    if isinstance(result, str):
        # A text that is private as a whole would not be found once it was taken apart.
        is_divisible = len(result) <= MAX_RESULT_CHARACTERS and not holds_marker(annotation)
        if is_divisible and (data := json_data(result)):
            return Written(data, is_text=False)
        return Written(result[: MAX_RESULT_CHARACTERS + _OVERHANG + 1], is_text=True)
    if len(text.decode()) > MAX_RESULT_CHARACTERS:
        raise ToolError(f"The result is over {MAX_RESULT_CHARACTERS:,} characters. Ask for less.")
    return Written(result if is_json(result) else json.loads(text), is_text=False)


def error_text(error: BaseException) -> str:
    kind = "" if isinstance(error, ToolError) else f"{type(error).__name__}: "
    try:
        return kind + _SHORTENED.sub(" ", str(error))
    except Exception:
        return type(error).__name__
