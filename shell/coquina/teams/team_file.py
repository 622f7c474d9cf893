"""team.yaml: its fields."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_STRICT = ConfigDict(extra="forbid", use_attribute_docstrings=True)


def _as_list(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


def _spelt_plainly(pattern: Any) -> Any:
    return "_".join(str(pattern).lower().replace("-", " ").split())


Names = Annotated[list[str], BeforeValidator(_as_list)]


class EdgeEntry(BaseModel):
    model_config = _STRICT

    to: Names
    """A step, several to run at once, or end."""
    when: Names | None = None
    """A comparison such as `amount > 100`, or several that must all hold."""


class StepEntry(BaseModel):
    model_config = _STRICT

    agent: str | None = None
    """A sibling folder, with an agent or another team."""
    gate: str | None = None
    """The name of a gate, at which the run waits for a person."""
    name: str | None = None
    input: str | None = None
    """A template. Default: the output of the step before."""
    variables: dict[str, str] = {}
    next: Annotated[list[str | EdgeEntry], BeforeValidator(_as_list)] | None = None
    handoff: Names = []
    delegate: Names = []
    approve: str | None = None
    reject: str | None = None
    max_visits: int | None = Field(default=None, ge=1)
    timeout: float | None = Field(default=None, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, given: Any) -> Any:
        return {"agent": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        of_a_gate = {"gate", "approve", "reject", "next", "max_visits"}
        given = self.model_fields_set
        if bool(self.agent) == bool(self.gate):
            raise ValueError("a step has either agent or gate")
        if stray := given - of_a_gate if self.gate else given & {"approve", "reject"}:
            raise ValueError(f"{'a gate' if self.gate else 'an agent'} has no {min(stray)}")
        return self


class TeamFile(BaseModel):
    """A team declared in a file. Its agents are its sibling folders."""

    model_config = ConfigDict(**_STRICT, title="team.yaml")

    pattern: Annotated[
        Literal[
            "sequential",
            "parallel",
            "handoff",
            "hub_and_spoke",
            "group_chat",
            "graph",
            "router",
            "goal",
        ],
        BeforeValidator(_spelt_plainly),
    ] = "sequential"
    steps: list[StepEntry] = Field(min_length=1)
    description: str = ""
    capabilities: Names = []
    keywords: Names = []
    keep_going: bool = False
    retries: int | None = Field(default=None, ge=0)
    step_timeout: float | None = Field(default=None, gt=0)
    timeout: float | None = Field(default=None, gt=0)
    concurrency: int = Field(default=8, ge=1)
    breaker: int | None = Field(default=None, ge=1)
    budget: float | None = Field(default=None, ge=0)
    approve_each: bool = False
    start: Names | None = None
    max_steps: int | None = None
    output: str | None = None
    join: StepEntry | None = None
    max_transfers: int | None = None
    max_rounds: int | None = None
    max_lessons: int | None = None
    until: Names | None = None
    default: str | None = None
    by: Literal["keywords", "model", "both"] | None = None
    min_confidence: float | None = None
