"""What a tool returned, as masked text for the model."""

import json
from typing import Any

from coquina.tools.protocol import ToolError
from coquina_privacy import Masked, Session

MAX_RESULT_CHARACTERS = 100_000

# Masked with the rest and then dropped, so that the cut leaves no half of a value.
_OVERHANG = 5_000
_CUT = "\n[The rest was left out. Ask for less.]"


def masked_result(result: object, annotation: Any, session: Session, *, echoes: bool) -> Masked:
    """With `echoes`, the tool was given pseudonyms, and those in its result stay as they are."""
    from pydantic_core import to_json

    session.declare(result, annotation)
    if isinstance(result, str):
        text, data = result, _as_json(result)
    else:
        text = to_json(result, fallback=str, inf_nan_mode="null").decode()
        if len(text) > MAX_RESULT_CHARACTERS:
            raise ToolError(
                f"The result is over {MAX_RESULT_CHARACTERS:,} characters. Ask for less."
            )
        data = json.loads(text)
    masking = session.echoing() if echoes else session
    if isinstance(data, dict | list) or not isinstance(result, str):
        # Value by value, so that a field's name is a cue.
        hidden = masking.mask_data(data)
        return Masked(json.dumps(hidden, ensure_ascii=False, separators=(",", ":")))
    masked = masking.mask(text[: MAX_RESULT_CHARACTERS + _OVERHANG])
    if len(text) <= MAX_RESULT_CHARACTERS + _OVERHANG:
        return masked
    return Masked(masked[: masked.rfind(" ", 0, max(len(masked) - _OVERHANG, 0)) + 1] + _CUT)


def _as_json(text: str) -> object:
    if len(text) > MAX_RESULT_CHARACTERS or not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
