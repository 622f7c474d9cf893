"""The keywords that every agent and every run take, and their checks."""

from collections.abc import Mapping, Sequence
from inspect import iscoroutinefunction
from os import PathLike
from typing import Any, Protocol, TypedDict

from coquina.cost import Budget, Meter
from coquina.cost.budget import as_budget
from coquina.credentials import Credentials
from coquina.errors import ConfigurationError
from coquina.listeners import Listener
from coquina.loop.checks import Check
from coquina.loop.items import Layer
from coquina.loop.performer import PassedOptions
from coquina_privacy import Masker
from coquina_prompts import PromptSource

# What a stored prompt may set, as well as the agent.
SAMPLING = ("temperature", "max_output_tokens")


class Stores(Protocol):
    """What an agent takes from a `Workspace`."""

    @property
    def journal(self) -> Layer: ...

    @property
    def prompts(self) -> PromptSource: ...

    @property
    def credentials(self) -> Credentials: ...

    @property
    def meter(self) -> Meter: ...


class AgentOptions(TypedDict, total=False):
    """Constructor keywords of every agent."""

    workspace: Stores | None
    prompts: PromptSource | None
    masker: Masker | None
    journal: Layer | None
    credentials: Credentials | None
    meter: Meter | None
    budget: Budget | float | None
    temperature: float | None
    max_output_tokens: int | None
    retries: int | None
    input_checks: Sequence[Check] | None
    output_checks: Sequence[Check] | None
    listeners: Sequence[Listener] | None


class RunOptions(PassedOptions, total=False):
    """Keywords of `run` and its variants. `system` replaces the prompt, and is masked."""

    budget: Budget | float | None
    system: str | None
    max_output_tokens: int | None


def checked_number(name: str, value: Any, least: float, kind: Any = int) -> Any:
    if value is not None and not (isinstance(value, kind) and value >= least):
        whole = "whole " if kind is int else ""
        raise ConfigurationError(f"`{name}` must be a {whole}number, at least {least}.")
    return value


def check_settings(options: Mapping[str, Any]) -> None:
    """`options` are all of them, whether from the class or the constructor."""
    checked_number("temperature", options["temperature"], least=0, kind=int | float)
    _check_shared(options)
    if isinstance(options.get("workspace"), str | PathLike):
        raise ConfigurationError("`workspace` must be a Workspace, as in Workspace(folder).")
    prompts = options["prompts"]
    if prompts is not None and (isinstance(prompts, Mapping) or not hasattr(prompts, "get")):
        raise ConfigurationError(
            "`prompts` must be a store, as in FolderPrompts(path) or SqlPrompts(url)."
        )
    if not isinstance(options["masker"], Masker | None):
        raise ConfigurationError("`masker` must be a Masker. For none, pass Masker.off().")
    if options["journal"] is not None and not hasattr(options["journal"], "around"):
        raise ConfigurationError("`journal` must be a Journal, as in Journal(vault).")
    if not isinstance(options["credentials"], Credentials | None):
        raise ConfigurationError("`credentials` must be Credentials(vault).")
    if options["budget"] is not None:
        as_budget(options["budget"])
    for checks in (options["input_checks"], options["output_checks"]):
        if not isinstance(checks, Sequence) or not all(map(_is_plain_function, checks)):
            raise ConfigurationError("Guardrails come as a list of plain functions, not async.")
    listeners = options["listeners"]
    if not isinstance(listeners, Sequence) or not all(isinstance(x, Listener) for x in listeners):
        raise ConfigurationError("`listeners` is a list, as in [on_outcome(f), on_tool(g)].")


def check_run_options(options: Mapping[str, Any]) -> None:
    """An override that cannot be applied is an error, so that it is never dropped in silence."""
    for name, value in options.items():
        if name not in RunOptions.__optional_keys__:
            raise ConfigurationError(f"This agent cannot apply `{name}` to a run.")
        is_text = isinstance(value, str) and value.strip()
        if name in ("system", "user", "request_id") and not (value is None or is_text):
            raise ConfigurationError(f"`{name}` must be text, and not blank.")
    if not isinstance(options.get("variables"), Mapping | None):
        raise ConfigurationError('`variables` is a mapping, as in {"name": value}.')
    if options.get("system") and options.get("variables"):
        raise ConfigurationError("`system` is sent as it is, so it cannot take `variables`.")
    _check_shared(options)


def _check_shared(options: Mapping[str, Any]) -> None:
    checked_number("max_output_tokens", options.get("max_output_tokens"), least=1)
    checked_number("retries", options.get("retries"), least=0)
    if not isinstance(options.get("meter"), Meter | None):
        raise ConfigurationError("`meter` must be a Meter.")


def _is_plain_function(check: object) -> bool:
    return callable(check) and not iscoroutinefunction(check)
