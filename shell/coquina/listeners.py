"""Functions that are told of outcomes and tool results, and cannot affect them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from inspect import isawaitable
from typing import Any

from coquina.concurrency import is_fault
from coquina.errors import ConfigurationError
from coquina.outcome import Outcome, ToolUse
from coquina.telemetry import log

__all__ = ["Listener", "on_outcome", "on_tool"]


@dataclass(frozen=True)
class Listener:
    """Made by `on_outcome` or `on_tool`."""

    kind: type
    function: Callable[[Any], object]
    when: Callable[[Any], object] | None = None
    tool: str | None = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ConfigurationError('A listener\'s function comes first: on_tool(f, "name").')


def on_outcome(
    function: Callable[[Outcome[Any]], object],
    *,
    when: Callable[[Outcome[Any]], object] | None = None,
) -> Listener:
    """Call a plain or async function with each outcome that passes `when`. List it in `listeners`.

    The run waits for it, and a plain function holds up the event loop. If it raises, the
    exception's type is logged and the run goes on. It sees real values.
    """
    return Listener(Outcome, function, when)


def on_tool(
    function: Callable[[ToolUse], object],
    name: str | None = None,
    *,
    when: Callable[[ToolUse], object] | None = None,
) -> Listener:
    """Call a plain or async function with each finished call of the tool `name`, or of all.

    Calls that failed or were refused count too. Otherwise it is as `on_outcome`.
    """
    return Listener(ToolUse, function, when, name)


async def notify(listeners: Sequence[Listener], news: Iterable[Outcome[Any] | ToolUse]) -> None:
    for each in news if listeners else ():
        for listener in listeners:
            is_theirs = listener.tool is None or listener.tool == getattr(each, "name", None)
            try:
                is_wanted = isinstance(each, listener.kind) and is_theirs
                if is_wanted and (listener.when is None or listener.when(each)):
                    result = listener.function(each)
                    if isawaitable(result):
                        await result
            except BaseException as error:
                if not is_fault(error):
                    raise
                # Only the type, as its text may quote the item.
                log.warning("A listener raised %s.", type(error).__name__)
