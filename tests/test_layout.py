"""The rules of the source's layout that the import linter does not cover."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join(path.relative_to(ROOT / top).with_suffix("").parts).removesuffix(".__init__"): path
    for top in ("shell", "privacy", "prompts")
    for path in (ROOT / top).rglob("*.py")
}
NODES = {name: list(ast.walk(ast.parse(path.read_text()))) for name, path in FILES.items()}
# Members of the standard library that only look private.
NOT_OURS = {"_asdict", "_exit", "_fields", "_make", "_replace"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in NOT_OURS


def imports(module):
    """Each module of ours that it imports, with the name taken, wherever the import stands."""
    for node in NODES[module]:
        if isinstance(node, ast.ImportFrom) and node.module in FILES:
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in FILES else node.module, alias.name


def test_no_imports_go_round_in_a_circle():
    graph = {module: {source for source, _ in imports(module)} - {module} for module in FILES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)


def test_no_private_name_is_imported():
    assert [
        (module, name) for module in FILES for _, name in imports(module) if is_private(name)
    ] == []


def test_no_private_member_is_used_outside_its_package():
    def is_own(node):
        return ast.unparse(node.value) in ("self", "cls", "super()")

    declared = {path.parent: set() for path in FILES.values()}
    used = []
    for module, nodes in NODES.items():
        for node in nodes:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                declared[FILES[module].parent].add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                declared[FILES[module].parent].add(node.id)
            elif isinstance(node, ast.Attribute) and is_own(node):
                declared[FILES[module].parent].add(node.attr)
            elif isinstance(node, ast.Attribute) and is_private(node.attr):
                used.append((module, node.attr))
    assert [(at, name) for at, name in used if name not in declared[FILES[at].parent]] == []


def test_no_model_or_agent_is_probed_for_an_attribute():
    probed = re.compile(r"(?<![a-z])(model|line|agent|classifier|work|team)\)?$")
    probes = [
        (module, ast.unparse(node))
        for module, nodes in NODES.items()
        if module.startswith("coquina.")  # Elsewhere, a model is pydantic's.
        for node in nodes
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) in ("getattr", "hasattr", "vars")
        and probed.search(ast.unparse(node.args[0]))
    ]
    assert probes == []
