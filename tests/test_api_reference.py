"""The API reference is made from docstrings, so whatever it lists needs one."""

import inspect
import runpy
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pytest

from test_documented_names import MODULES as DOCUMENTED

REFERENCE = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "generated.py"))
METHODS = (classmethod, staticmethod, property, cached_property)


def has_docstring(found):
    # Dataclasses and named tuples make one up from their signature.
    return bool(found.__doc__) and not found.__doc__.startswith(f"{found.__name__}(")


def is_described(cls, method):
    """An override that keeps its base's contract may leave the docstring to the base."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("coquina")]
    return any(vars(base)[method].__doc__ for base in ours if method in vars(base))


@pytest.mark.parametrize("module", REFERENCE["MODULES"])
def test_every_class_function_and_method_has_a_docstring(module):
    missing = []
    for name, found in REFERENCE["exports"](module).items():
        if (inspect.isclass(found) or inspect.isfunction(found)) and not has_docstring(found):
            missing.append(name)
        if inspect.isclass(found):
            missing += [
                f"{name}.{method}"
                for method, member in REFERENCE["members"](found).items()
                if inspect.isfunction(member) or isinstance(member, METHODS)
                if not is_described(found, method)
            ]
    assert not missing, " ".join(missing)


def test_every_documented_name_is_in_the_reference():
    listed = [
        found for module in REFERENCE["MODULES"] for found in REFERENCE["exports"](module).values()
    ]
    missing = [
        f"{module}.{name}"
        for module, lines in DOCUMENTED.items()
        for name, *_ in map(str.split, lines.splitlines())
        if getattr(import_module(module), name) not in listed
    ]
    assert not missing, " ".join(missing)
