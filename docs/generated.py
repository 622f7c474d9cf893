"""The parts of the reference that are made from the code: the Python API and the commands."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import is_typeddict

import typer
from typer.core import TyperGroup

from coquina.cli.commands import app

# The table on that page is the one list of the modules that are public.
_API_PAGE = Path(__file__).parent / "reference" / "api.md"
MODULES = re.findall(r"^\| `([\w.]+)` \|", _API_PAGE.read_text(encoding="utf-8"), re.MULTILINE)


def exports(module: str) -> dict[str, object]:
    found = import_module(module)
    return {name: getattr(found, name) for name in found.__all__}


def members(cls: type) -> dict[str, object]:
    """Its public attributes, with those that it inherits from Coquina's own classes."""
    return {
        name: member
        for base in reversed(cls.__mro__)
        if base.__module__.startswith("coquina")
        for name, member in {**inspect.get_annotations(base), **vars(base)}.items()
        if not name.startswith(("_", "model_config"))
    }


def api_pages() -> dict[str, str]:
    """A page of reStructuredText for each module. A name is described where it first appears."""
    pages, homes = {}, {}
    for module in MODULES:
        parts = [f"{module}\n{'=' * len(module)}", f".. automodule:: {module}"]
        for name, found in exports(module).items():
            home = homes.setdefault((name, id(found)), module)
            if home != module:
                parts.append(f"``{name}`` is :py:obj:`{home}.{name}`.")
            elif is_typeddict(found):
                parts.append(f"``{name}`` is among the :doc:`keyword options <options>`.")
            elif inspect.isclass(found):
                parts.append(_class_entry(name, found))
            elif inspect.isfunction(found):
                parts.append(f".. autofunction:: {name}")
            else:
                parts.append(f".. py:data:: {name}")
        pages[module] = "\n\n".join(parts) + "\n"
    return pages | {"options": _options_page()}


def _options_page() -> str:
    """The keywords behind each `**options: Unpack[...]` of the modules that are loaded."""
    parts = [
        "Keyword options\n===============",
        "Where a signature ends in ``**options``, pass these as ordinary keywords.",
    ]
    found = {
        name: member
        for module_name, module in list(sys.modules.items())
        if module_name.startswith("coquina")
        for name, member in vars(module).items()
        if is_typeddict(member) and name.endswith("Options") and member.__module__ == module_name
    }
    for name, options in sorted(found.items()):
        # At run time a TypedDict has forgotten its bases, and which of its keys came from them.
        (node,) = ast.parse(inspect.getsource(options)).body
        own = [line.target.id for line in node.body if isinstance(line, ast.AnnAssign)]
        bases = [f":py:class:`.{base}`" for base in map(ast.unparse, node.bases) if base in found]
        parts.append(f".. currentmodule:: {options.__module__}")
        parts.append(f".. autoclass:: {name}()\n   :members: {', '.join(own)}\n   :undoc-members:")
        if bases:
            parts.append(f"   It also has the keywords of {' and '.join(bases)}.")
    return "\n\n".join(parts) + "\n"


def _class_entry(name: str, cls: type) -> str:
    entry = f".. autoclass:: {name}"
    if names := members(cls):
        entry += f"\n   :members: {', '.join(names)}\n   :undoc-members:\n   :inherited-members:"
    return entry


def command_reference() -> str:
    """Markdown with a section for each command: what its `--help` says."""
    root = typer.main.get_command(app)
    return "\n".join(_subcommands(typer.Context(root, info_name="coquina"), level=2))


def _subcommands(parent: typer.Context, level: int) -> Iterator[str]:
    for name in parent.command.list_commands(parent):
        # Until a command is resolved, the group holds only its name and summary.
        _, command, _ = parent.command.resolve_command(parent, [name])
        context = typer.Context(command, info_name=name, parent=parent)
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        yield f"\n{'#' * level} {context.command_path}\n"
        yield f"{command.help or ''}\n\n```text\n{usage}\n```\n"
        arguments_first = sorted(command.params, key=lambda each: each.param_type_name == "option")
        if records := [each.get_help_record(context) for each in arguments_first]:
            yield "| Argument or option | Meaning |\n|---|---|"
            for spelling, meaning in filter(None, records):
                yield f"| `{_cell(spelling)}` | {_cell(meaning)} |"
        if isinstance(command, TyperGroup):
            yield from _subcommands(context, level + 1)


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")
