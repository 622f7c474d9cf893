"""Agents declared in files: system-prompt.md, and optionally agent.yaml."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack, cast

from coquina.agent import Agent, AgentDefinition, SingleOptions
from coquina.batch.classifier import Classifier
from coquina.errors import ConfigurationError
from coquina.loop.options import SAMPLING, AgentOptions
from coquina.loop.prompts import as_configuration_error
from coquina.models.specs import AnyModel, refuse_settings, resolve_model
from coquina.results.result_type import ResultType, result_type_for_schema
from coquina.tools.pool import pool_of
from coquina.tools.protocol import AnyTool
from coquina_prompts import Prompt

TEAM_FILE = "team.yaml"


class LoadOptions(SingleOptions, total=False):
    """`tool_pool` adds to the registered tools: a list, a module's name or a .py file."""

    tool_pool: str | Path | Iterable[AnyTool] | None


class DeclaredAgent(Agent[Any, Any]):
    """Gives text, or JSON data if its file has an `output_schema`. On failure it gives None."""

    def __init__(
        self, key: str, model: AnyModel | str | None, **options: Unpack[LoadOptions]
    ) -> None:
        self.key = key
        options["tool_pool"] = cast(Any, pool_of(options.get("tool_pool")))
        _DeclaredDefinition.define(self, LoadOptions, {"model": model, **options})

    def on_failure(self, item: Any) -> None:
        return None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _DeclaredDefinition(AgentDefinition):
    tool_pool: Mapping[str, AnyTool] = field(default_factory=dict)

    def pool(self) -> Mapping[str, AnyTool]:
        return self.tool_pool

    @property
    def output_type(self) -> Any:
        return str

    def result_type(self, prompt: Prompt) -> ResultType:
        text = super().result_type(prompt)
        schema = prompt.settings.get("output_schema")
        return result_type_for_schema(json.dumps(schema, default=str)) if schema else text


def load_agent(
    folder: str | Path, model: AnyModel | str | None = None, **options: Unpack[LoadOptions]
) -> DeclaredAgent | Classifier:
    """Check a folder's files, its clients' too, and return a `Classifier` if it has labels.

    The agent goes on reading them, so an edit needs no restart.
    """
    from coquina_prompts.agent_file import suggestion
    from coquina_prompts.folder import AGENT_FILE, PROMPT_FILE, FolderPrompts

    path = Path(folder).expanduser().absolute()
    if path.is_symlink() or path.name == "..":
        path = path.resolve()
    if not path.is_dir():
        near = suggestion(path.name, [sibling.name for sibling in path.parent.glob("*/")])
        raise ConfigurationError(f"There is no agent folder {folder}.{near}")
    with as_configuration_error():
        options["prompts"] = store = FolderPrompts(path.parent)
        declared = store.current(path.name)
        resolved = [store.get(path.name, client=each.client) for each in declared]
    is_classifier = any(prompt.labels for prompt in declared)
    if not is_classifier and not any(prompt.text for prompt in declared if not prompt.client):
        raise ConfigurationError(f"{path} has no {PROMPT_FILE}. Write the agent's prompt there.")
    given = dict[str, Any](options)
    if given.pop("tools", None) is not None:
        raise ConfigurationError("agent.yaml lists the tools. Offer yours to it as `tool_pool`.")
    agent: DeclaredAgent | Classifier
    if is_classifier:
        shared = {name: v for name, v in given.items() if name in AgentOptions.__optional_keys__}
        agent = Classifier(None, model, key=path.name, **shared)
    else:
        agent = DeclaredAgent(path.name, model, **given)
    for prompt in filter(None, resolved):
        try:
            _check(prompt, agent, model)
        except ConfigurationError as error:
            place = (path / "clients" / prompt.client if prompt.client else path) / AGENT_FILE
            raise ConfigurationError(f"{place}: {error}") from None
    settings = declared[0].settings
    agent.description = settings.get("description", "")
    agent.capabilities, agent.keywords = (settings.get(n, ()) for n in ("capabilities", "keywords"))
    return agent


def load_agents(
    folder: str | Path, model: AnyModel | str | None = None, **options: Unpack[LoadOptions]
) -> dict[str, DeclaredAgent | Classifier]:
    """Load each subfolder that is not a team, by name."""
    folders = Path(folder).glob("[!._]*/")
    names = sorted(path.name for path in folders if not (path / TEAM_FILE).exists())
    if not names:
        raise ConfigurationError(f"{folder} has no subfolders, so it declares no agents.")
    return {name: load_agent(Path(folder, name), model, **options) for name in names}


def _check(prompt: Prompt, agent: DeclaredAgent | Classifier, model: AnyModel | str | None) -> None:
    if isinstance(agent, DeclaredAgent):
        agent.coquina_definition.tools_for(prompt)
    elif prompt.settings.get("tools"):
        raise ConfigurationError("tools: an agent with labels cannot call tools.")
    elif "output_schema" in prompt.settings:
        raise ConfigurationError("output_schema: this agent has labels elsewhere.")
    if spec := model or prompt.model:
        sampling = [name for name in SAMPLING if name in prompt.settings]
        try:
            refuse_settings(resolve_model(spec), sampling)
        except ConfigurationError as error:
            raise ConfigurationError(f"model: {error}") from None
