"""{{name}} in a prompt's text. There is no template language: a value is only ever text."""

import re
from collections.abc import Mapping

from coquina_prompts.errors import PromptError

_VARIABLE = re.compile(r"(\\?)(\{\{ *([^\W\d]\w*) *\}\})")


def variable_names(text: str) -> list[str]:
    return list(dict.fromkeys(name for escape, _, name in _VARIABLE.findall(text) if not escape))


def fill(text: str, values: Mapping[str, str]) -> str:
    """Put the values in, in one pass. A backslash before the braces keeps them as written."""
    if missing := [name for name in variable_names(text) if name not in values]:
        raise PromptError(
            f"The prompt needs a value for {', '.join(missing)}. Pass "
            f'variables={{"{missing[0]}": ...}}, or --var {missing[0]}=VALUE.'
        )
    return _VARIABLE.sub(lambda match: match[2] if match[1] else values[match[3]], text)
