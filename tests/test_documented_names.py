"""Every name that the released docs and samples show is still there.

documented_names.txt lists each module, and under it each name with its `keywords=` and `.members`.
"""

import dataclasses
import inspect
import re
import typing
from importlib import import_module
from pathlib import Path

import pytest

LISTED = re.sub(r"\n {6}", " ", Path(__file__).with_name("documented_names.txt").read_text())
MODULES = dict(block.split("\n", 1) for block in re.split(r"\n(?=\S)", LISTED.strip()))


def keywords_of(found):
    """Its named parameters, and the keys of the TypedDict that its `**options` unpack."""
    names = set()
    for parameter in inspect.signature(found, eval_str=False).parameters.values():
        names.add(parameter.name)
        if parameter.kind is parameter.VAR_KEYWORD:
            function = found.__init__ if inspect.isclass(found) else found
            options = parameter.annotation
            options = eval(options, function.__globals__) if isinstance(options, str) else options
            names.update(key for each in typing.get_args(options) for key in each.__annotations__)
    return names


def members_of(found):
    fields = dataclasses.fields(found) if dataclasses.is_dataclass(found) else ()
    return {*dir(found), *(field.name for field in fields)}


@pytest.mark.parametrize("module", MODULES)
def test_documented_names_are_still_there(module):
    missing = []
    for name, *parts in map(str.split, MODULES[module].splitlines()):
        found = getattr(import_module(module), name)
        for part in parts:
            has = members_of(found) if part.startswith(".") else keywords_of(found)
            if part.strip(".=") not in has:
                missing.append(f"{name} {part}")
    assert missing == []
