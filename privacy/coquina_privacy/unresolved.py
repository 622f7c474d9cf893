"""Find out from a module's source what a name means that the module does not have at run time."""

import ast
import inspect
import sys
from functools import lru_cache
from importlib import import_module

from coquina_privacy.annotations import holds_marker
from coquina_privacy.marker import Private


@lru_cache(maxsize=8)
def _nodes(module: str) -> list[ast.AST] | None:
    try:
        return list(ast.walk(ast.parse(inspect.getsource(sys.modules[module]))))
    except (KeyError, OSError, TypeError, SyntaxError):
        return None


def imported(name: str, module: str) -> object:
    """What an import under `TYPE_CHECKING`, or in a function, gives the name; else None."""
    for node in _nodes(module) or ():
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            if (alias.asname or alias.name.partition(".")[0]) != name:
                continue
            try:
                if isinstance(node, ast.Import):
                    loaded = import_module(alias.name)
                    return loaded if alias.asname else sys.modules[name]
                source = "." * node.level + (node.module or "")
                loaded = import_module(source, sys.modules[module].__package__)
                if hasattr(loaded, alias.name):
                    return getattr(loaded, alias.name)
                return import_module(f"{loaded.__name__}.{alias.name}")
            except ImportError:
                continue
    return None


def may_hide_marker(name: str, module: str, seen: frozenset[str] = frozenset()) -> bool:
    """Whether the name may be an alias, or a typed dict, with `Private` in it."""
    scope = getattr(sys.modules.get(module), "__dict__", {})
    nodes = _nodes(module)
    if nodes is None:
        return any(value is Private for value in list(scope.values()))
    mentions_marker = any(_is_marker(node) for node in nodes)
    for node in nodes:
        if isinstance(node, ast.arg) and node.arg == name and mentions_marker:
            return True
        if isinstance(node, ast.ImportFrom) and (origin := _origin_of(name, node)):
            if node.module in sys.modules and may_hide_marker(origin, node.module, seen | {name}):
                return name not in seen
        elif _defines(node, name):
            for part in ast.walk(node):
                if _is_marker(part):
                    return True
                if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load):
                    if part.id in scope:
                        if holds_marker(scope[part.id]):
                            return True
                    elif part.id not in seen and may_hide_marker(part.id, module, seen | {part.id}):
                        return True
    return False


def _origin_of(name: str, node: ast.ImportFrom) -> str | None:
    return next((alias.name for alias in node.names if (alias.asname or alias.name) == name), None)


def _is_marker(node: ast.AST) -> bool:
    return "Private" in (getattr(node, "id", None), getattr(node, "attr", None))


def _defines(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.ClassDef):
        # Instances of other classes carry their markers with them.
        return node.name == name and "TypedDict" in "".join(map(ast.unparse, node.bases))
    if isinstance(node, ast.Assign):
        targets: list[object] = [*node.targets]
    else:  # An annotated assignment or a `type` statement.
        targets = [getattr(node, "target", None), getattr(node, "name", None)]
    return any(isinstance(target, ast.Name) and target.id == name for target in targets)
