"""The options that every pattern shares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict

from coquina.cost import Budget, Meter
from coquina.cost.budget import as_budget
from coquina.errors import ConfigurationError
from coquina.listeners import Listener
from coquina.loop.options import checked_number
from coquina_privacy import Masker

if TYPE_CHECKING:
    from coquina.teams.runs import Runs


class TeamOptions(TypedDict, total=False):
    """Constructor keywords of every team. docs/teams.md explains each."""

    name: str
    description: str
    capabilities: Sequence[str]
    keywords: Sequence[str]
    keep_going: bool
    retries: int | None
    step_timeout: float | None
    timeout: float | None
    concurrency: int
    breaker: int | None
    budget: Budget | float | None
    approve_each: bool
    pass_gates: bool
    runs: Runs | None
    meter: Meter | None
    masker: Masker
    listeners: Sequence[Listener]
    on_failure: Callable[[Any], Any] | None


@dataclass(frozen=True)
class Terms:
    name: str = ""
    description: str = ""
    capabilities: Sequence[str] = ()
    keywords: Sequence[str] = ()
    keep_going: bool = False
    retries: int | None = None
    step_timeout: float | None = None
    timeout: float | None = None
    concurrency: int = 8
    breaker: int | None = None
    budget: Budget | float | None = None
    approve_each: bool = False
    pass_gates: bool = False
    runs: Runs | None = None
    meter: Meter | None = None
    masker: Masker | None = None
    listeners: Sequence[Listener] = ()
    on_failure: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        checked_number("retries", self.retries, least=0)
        for name in ("concurrency", "breaker"):
            checked_number(name, getattr(self, name), least=1)
        for name in ("step_timeout", "timeout"):
            checked_number(name, getattr(self, name), least=0.001, kind=int | float)
        if self.budget is not None:
            as_budget(self.budget)
        if isinstance(self.capabilities, str) or isinstance(self.keywords, str):
            raise ConfigurationError("`capabilities` and `keywords` are lists of texts.")
        if not isinstance(self.masker, Masker | None):
            raise ConfigurationError("`masker` must be a Masker.")
        if not all(isinstance(each, Listener) for each in self.listeners):
            raise ConfigurationError("`listeners` is a list, as in [on_outcome(f)].")
        if self.runs is not None and not hasattr(self.runs, "status"):
            raise ConfigurationError("`runs` must be Runs(vault).")
