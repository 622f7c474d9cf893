"""The one protocol for whatever can be a step of a team, or another agent's tool."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypedDict

from coquina.cost import Budget, Meter
from coquina.events import Emit
from coquina.models import Message
from coquina.models.specs import AnyModel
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
    # Is given each agent that is asked as a tool, since that agent may not exist until then.
    prepare: "Callable[[Performer], None] | None" = None
    # A cancelled run gives no outcome, so this is told what it had used and done.
    on_cancel: Callable[[Usage, tuple[ToolUse, ...]], object] | None = None


NOBODY = Caller()


class PassedOptions(TypedDict, total=False):
    """The keywords of a run that a caller passes on to whoever works for it."""

    client: str | None
    model: AnyModel | str | None
    variables: Mapping[str, object] | None
    meter: Meter | None
    retries: int | None
    user: str | None
    request_id: str | None


class Profile(NamedTuple):
    """What a router, or a model that chooses a tool, is told of a performer."""

    name: str
    description: str = ""
    capabilities: Sequence[str] = ()
    keywords: Sequence[str] = ()


class Performer(Protocol):
    """Turns one item into one outcome. Subclass it to get the defaults."""

    # A function takes its input as it is, and a team's steps join the run of a team around it.
    kind: ClassVar[Literal["agent", "team", "function", "chooser"]] = "agent"
    # Whether it can stream text and call tools, and whether its answer is one of its labels.
    converses: ClassVar[bool] = False
    classifies: ClassVar[bool] = False
    # The masker that it applies to its input.
    masker: Masker | None = None

    @property
    def profile(self) -> Profile: ...

    @property
    def can_wait(self) -> bool:
        """Whether it may stop for a person at a gate."""
        return False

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

    def make_ready(self, client: str | None, timeout: float | None) -> None:
        """Set `timeout` on each model that it will use, and raise if one lacks its API key."""
        return

    async def perform(self, item: Any, caller: Caller, options: PassedOptions) -> Outcome[Any]:
        """Do the work. A fault gives a failed outcome, and only a caller's mistake raises."""
        ...


class Defined:
    """An agent or a team. It keeps all that Coquina knows of it under one reserved name."""

    coquina_definition: Any


def performer_of(work: object) -> Performer | None:
    """Return the performer behind an agent or a team, or None for anything else."""
    return work.coquina_definition if isinstance(work, Defined) else None
