"""The library's messages name Python keywords. At the command line they name flags."""

import re
from collections.abc import Iterable
from typing import Any

# The keywords that are not spelled as their flags are.
_KEYWORDS = {
    "--column": "columns",
    "--id-column": "id",
    "--tools": "tool_pool",
    "--var": "variables",
}
# Double quotes hold somebody's own text, such as a column's name, which is passed over.
_MENTION = re.compile(r'"[^"\n]*"|`(?P<keyword>[a-z_]+)(?:=(?P<value>[^`\n]+))?`')
_running: dict[str, Any] = {}


def use_flags(parameters: Iterable[Any]) -> None:
    """Take the flags from the parameters of the command that is about to run."""
    _running.clear()
    for option in parameters:
        if (flag := max(option.opts, key=len)).startswith("--"):
            _running[flag[2:].replace("-", "_")] = option
            if flag in _KEYWORDS:
                _running[_KEYWORDS[flag]] = option


def with_flags(message: str) -> str:
    """Turn `sheet` into --sheet, `ocr="local"` into --ocr local and `fresh=True` into --fresh.

    A keyword for which the running command has no flag stays as it is.
    """
    return _MENTION.sub(_as_flag, message)


def _as_flag(mention: re.Match[str]) -> str:
    option, value = _running.get(mention["keyword"]), mention["value"]
    if option is None:
        return mention[0]
    flag: str = max(option.opts, key=len)
    if value == "False":
        return next(iter(option.secondary_opts), mention[0])
    return flag if value in (None, "True") else flag + " " + value.strip('"')
