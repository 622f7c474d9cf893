"""A package's names, each imported when it is first used, so that programs start quickly."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module


def lazy_names(
    package: str, names_by_module: Mapping[str, str]
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """Return the package's `__getattr__` and `__dir__`. A module's names are divided by spaces."""
    homes = {name: module for module, names in names_by_module.items() for name in names.split()}
    members = vars(sys.modules[package])

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        members[name] = getattr(import_module(f"{package}.{homes[name]}"), name)
        return members[name]

    return find, lambda: sorted({*members, *homes})
