"""Tools by name: an agent's own, those registered for agent.yaml, and those of a module."""

import inspect
import sys
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from coquina.concurrency import gather
from coquina.errors import ConfigurationError
from coquina.tools.functions import FunctionTool
from coquina.tools.protocol import AnyTool, Tool, ToolSource

Usable = Tool | ToolSource

_registered: dict[str, AnyTool] = {}


def register_tools(*tools: AnyTool, **named: AnyTool) -> None:
    """Let agent.yaml list these by name. An MCP server is given its name by keyword.

    The names hold for the whole process. One that another tool has taken raises
    `ConfigurationError`.
    """
    for name, each in ({_name(each): each for each in tools} | named).items():
        if _registered.setdefault(name, each) != each:
            raise ConfigurationError(f"Another tool is already registered as {name}.")


def usable(tools: Iterable[AnyTool], owner: object = None) -> tuple[Usable, ...]:
    """Turn functions into tools, and bind the owner's methods to it."""
    if callable(tools) or isinstance(tools, str | Tool | ToolSource):
        raise ConfigurationError("`tools` must be a list, as in tools=[look_up].")
    made = tuple(_usable(each, owner) for each in tools)
    _by_name(each for each in made if isinstance(each, Tool))
    return made


async def listed(tools: Sequence[Usable], client: str | None) -> dict[str, Tool]:
    """Ask each source for its tools. Raises `ToolError` if one cannot say."""
    sources = [each for each in tools if not isinstance(each, Tool)]
    offered = await gather(each.tools(client) for each in sources)
    own = [each for each in tools if isinstance(each, Tool)]
    return _by_name([*own, *(each for some in offered for each in some)])


def _by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for each in tools:
        if named.setdefault(each.name, each) is not each:
            raise ConfigurationError(f"Two tools are called {each.name}. Rename one.")
    return named


def pool_of(source: str | Path | Iterable[AnyTool] | None) -> dict[str, AnyTool]:
    """Return the registered tools, with those of a list, a module's name or a .py file."""
    if not isinstance(source, str | Path):
        return _registered | {_name(each): each for each in source or ()}
    members = vars(module := _imported(source))
    # What a module has merely imported, such as os.system, is not on offer.
    own = {
        name: member
        for name, member in members.items()
        if not name.startswith("_")
        and not inspect.isclass(member)
        and (
            isinstance(member, Tool | ToolSource)
            or (inspect.isfunction(member) and member.__module__ == module.__name__)
        )
    }
    return _registered | own | {t.name: t for t in own.values() if isinstance(t, Tool)}


def chosen(names: Iterable[str], pool: Mapping[str, AnyTool]) -> tuple[Usable, ...]:
    from coquina_prompts.agent_file import suggestion

    for name in names:
        if name not in pool:
            advice = suggestion(name, pool) or " Register it, or name its module with `tool_pool`."
            raise ConfigurationError(f"tools: there is no tool named {name}.{advice}")
    return usable([pool[name] for name in dict.fromkeys(names)])


def _usable(given: object, owner: object) -> Usable:
    if not isinstance(given, Tool | ToolSource):
        if not callable(given):
            raise ConfigurationError(f"A tool must be a function, not a {type(given).__name__}.")
        given = FunctionTool(given)
    if not (isinstance(given, FunctionTool) and given.is_unbound):
        return given
    # By name, so that a subclass's method stands in for the one that its base listed.
    method = getattr(owner, given.function.__name__, None)
    if method is None:
        raise ConfigurationError(f"The tool {given.name} needs its object: pass object.method.")
    return FunctionTool(getattr(method, "function", method), **given.options)


def _name(given: AnyTool) -> str:
    if isinstance(made := _usable(given, None), Tool):
        return made.name
    raise ConfigurationError("A server has no name of its own. Use register_tools(name=server).")


def _imported(source: str | Path) -> ModuleType:
    try:
        if not str(source).endswith(".py"):
            # The `coquina` command, unlike `python -m`, does not look in the current folder.
            if not Path(f"{source}.py").is_file():
                return import_module(str(source))
            source = f"{source}.py"
        path = Path(source).resolve(strict=True)
        name = f"coquina_tools:{path}"
        if (
            name not in sys.modules
            and (spec := spec_from_file_location(name, path))
            and spec.loader
        ):
            sys.modules[name] = module_from_spec(spec)
            try:
                spec.loader.exec_module(sys.modules[name])
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]
    except Exception as error:
        raise ConfigurationError(
            f"The tools in {source} cannot be loaded: {type(error).__name__}: {error}"
        ) from error
