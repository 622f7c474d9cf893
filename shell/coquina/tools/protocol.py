"""What the shell asks of a tool, and what it gives one."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Protocol, runtime_checkable

from typing_extensions import TypeVar

from coquina.concurrency import call_plain_or_async, is_fault
from coquina.errors import ConfigurationError
from coquina.telemetry import log
from coquina_privacy import Session

if TYPE_CHECKING:
    from coquina.loop.context import RunContext
    from coquina.loop.items import Question


Services = TypeVar("Services", default=Any)

DEFAULT_TIMEOUT = 60.0
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class ToolError(Exception):
    """Raise it in a tool to tell the model what went wrong.

    The message is masked on its way, and the run goes on. Any other exception is reported to the
    model too, with its type.
    """


@dataclass(frozen=True)
class ToolContext(Generic[Services]):
    """What a tool knows of the run that calls it: `client`, `user`, `request_id` and `services`.

    Give a tool a parameter of this type, and it is filled in. The model neither sees nor sets it,
    so take identities from here and never from the model's arguments. `caller` and `surroundings`
    are for Coquina's own tools.
    """

    client: str | None = None
    user: str | None = field(default=None, repr=False)
    request_id: str = ""
    services: Services = field(default=None, repr=False)  # type: ignore[assignment]
    # For a tool that is itself an agent, which shares the pseudonyms and adds to the bill.
    caller: tuple[RunContext, Question] | None = field(default=None, repr=False)
    # Text that stood around a result. It is not sent, but shows which of its values are personal.
    surroundings: list[str] = field(default_factory=list, repr=False, compare=False)


class Tool(ABC):
    """Something that a model can call. A plain function needs no subclass: see `tool`.

    With `approval`, each call waits for the agent's `approve`. A tool that is not `trusted`
    receives pseudonyms in place of real values. `timeout` is in seconds, or None; a call that runs
    out of time may still take effect.
    """

    # Its return type, whose `Private` fields are masked.
    returns: Any = None
    # A call to it passes the work to somebody else, so the model is not asked again.
    ends_run = False

    def __init__(
        self,
        name: str,
        description: str,
        *,
        approval: bool = False,
        timeout: float | None = DEFAULT_TIMEOUT,
        trusted: bool = True,
    ) -> None:
        if not _NAME.fullmatch(name):
            raise ConfigurationError(
                f"{name!r} cannot name a tool. Use up to 64 letters, digits, _ and -, as in "
                'tool(function, name="look_up").'
            )
        if timeout is not None and not timeout > 0:
            raise ConfigurationError("A tool's `timeout` is a positive number of seconds, or None.")
        self.name, self.description = name, description
        self.approval, self.timeout, self.trusted = approval, timeout, trusted

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    @abstractmethod
    def parameters(self, masked_numbers: bool) -> Mapping[str, Any]:
        """Return its JSON Schema. With `masked_numbers`, numbers must admit placeholders too."""

    @abstractmethod
    def arguments(self, data: dict[str, Any], restore: Callable[[str], str]) -> dict[str, Any]:
        """Pass each text that the model wrote through `restore`, and return valid arguments.

        Raise `InvalidReply` if they are not valid. The model reads its message unmasked, so it must
        quote no value.
        """

    @abstractmethod
    async def run(self, arguments: dict[str, Any], context: ToolContext) -> object:
        """Do the work, and return text or data. The result is masked before the model sees it."""


@runtime_checkable
class ToolSource(Protocol):
    """Lists its tools for the client when a run starts, as an MCP server does.

    `approval` is true if any of them may need it. If `tools` raises `ToolError`, the run fails
    with that message, which must therefore hold no secret.
    """

    @property
    def approval(self) -> object:
        """True if any of its tools may need approval, so that the agent must have `approve`."""

    async def tools(self, client: str | None = None) -> Sequence[Tool]:
        """Return the tools that this client may use. It is asked at the start of each run."""


AnyTool = Tool | ToolSource | Callable[..., Any]


@dataclass(frozen=True)
class ApprovalRequest:
    """A call that waits for a person, as the agent's `approve` receives it.

    `arguments` hold what the tool would get, real values included. `summary` is the whole call on
    one line, with no secret and nothing that a terminal would obey, so show that.
    """

    name: str
    arguments: Mapping[str, Any] = field(repr=False)
    summary: str = field(repr=False)
    context: ToolContext


Approver = Callable[[ApprovalRequest], bool | Awaitable[bool]]


def summary_of(name: str, arguments: Mapping[str, Any], session: Session) -> str:
    from pydantic_core import to_jsonable_python

    data = to_jsonable_python(arguments, fallback=str)
    shown = ", ".join(f"{key}={_written(value)}" for key, value in data.items())
    for kind, value in session.values():
        # A short one might hide something else that the person must see.
        if kind == "SECRET" and len(value) >= 6:
            shown = shown.replace(_written(value)[1:-1], "[SECRET]")
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in f"{name}({shown})")


async def is_approved(approver: Approver | None, request: ApprovalRequest) -> bool:
    """Only True approves, since the answer "no" is true as well."""
    try:
        return (
            approver is not None and await call_plain_or_async(partial(approver, request)) is True
        )
    except BaseException as error:
        if not is_fault(error):
            raise
        log.warning("`approve` raised %s, which counts as a refusal.", type(error).__name__)
        return False


def _written(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
