"""The one protocol for whatever can be a step of a team, or another agent's tool."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

from coquina.cost import Budget
from coquina.events import Emit
from coquina.models import Message
from coquina.outcome import Outcome, ToolUse, Usage
from coquina.results.result_type import ResultType
from coquina_privacy import Masker, Session


@dataclass(frozen=True, repr=False)
class ToolRecord:
    """A step's calls and their masked results, kept so that another attempt goes on from them."""

    earlier: Sequence[Message]
    save: Callable[[Sequence[Message]], Awaitable[None]]


@dataclass(frozen=True, repr=False)
class Caller:
    """What a team, or an agent that asks another, shares with whoever works for it."""

    session: Session | None = None
    budgets: tuple[Budget, ...] = ()
    # Those of the teams around it, whose rules hold for tools' results as well.
    maskers: tuple[Masker, ...] = ()
    services: object = None
    # These three are for a performer that `converses`.
    emit: Emit | None = None
    tools: Sequence[Any] = ()
    tool_record: ToolRecord | None = None
    # It has come back for another answer, so the saved one will not do.
    is_repeat: bool = False
    # How many agents have asked one another to get here.
    depth: int = 0
    # A cancelled run gives no outcome, so this is told what it had used and done.
    on_cancel: Callable[[Usage, tuple[ToolUse, ...]], object] | None = None


NOBODY = Caller()


class Profile(NamedTuple):
    """What a router, or a model that chooses a tool, is told of a performer."""

    name: str
    description: str = ""
    capabilities: Sequence[str] = ()
    keywords: Sequence[str] = ()


class Performer(Protocol):
    """Turns one item into one outcome. Subclass it to get the defaults."""

    # The masker that it applies to its input, and whether it can stream text and call tools.
    masker: Masker | None = None
    converses: ClassVar[bool] = False

    @property
    def profile(self) -> Profile: ...

    @property
    def item_type(self) -> Any:
        """The type of item that it declares, which may hold `Private` markers, or None."""
        return None

    @property
    def output_type(self) -> Any:
        """The type of value that it declares, or None."""
        return None

    def result_types(self) -> dict[str | None, ResultType]:
        """Return its answers' type by client, with None for the rest, where that can be known."""
        return {}

    def variables(self, client: str | None) -> list[str]:
        """Return the variables that this client's prompt needs, where that can be known."""
        return []

    async def perform(self, item: Any, caller: Caller, options: Any) -> Outcome[Any]:
        """Do the work. `options` are the keywords that its `run` takes."""
        ...


class Defined:
    """An agent or a team. It keeps all that Coquina knows of it under one reserved name."""

    coquina_definition: Any


def performer_of(work: object) -> Performer | None:
    """Return the performer behind an agent or a team, or None for anything else."""
    return work.coquina_definition if isinstance(work, Defined) else None
