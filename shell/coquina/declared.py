"""Agents declared in files: system-prompt.md, and optionally agent.yaml."""

import json
from pathlib import Path
from typing import Any, Unpack

from coquina.agent import Agent
from coquina.batch.classifier import Classifier
from coquina.errors import ConfigurationError
from coquina.loop.prompting import as_configuration_error
from coquina.loop.shell import AgentOptions
from coquina.models.specs import AnyModel, refuse_settings, resolve_model
from coquina.results.result_type import ResultType, result_type_for_schema
from coquina_prompts import Prompt


class DeclaredAgent(Agent[Any, Any]):
    """Gives text, or JSON data if its file has an `output_schema`. On failure it gives None."""

    def __init__(
        self, key: str, model: AnyModel | str | None, **options: Unpack[AgentOptions]
    ) -> None:
        self.key = key
        super().__init__(model, **options)

    def on_failure(self, item: Any) -> None:
        return None

    def _annotation(self) -> Any:
        return str

    def _result_type(self, prompt: Prompt) -> ResultType:
        text = super()._result_type(prompt)
        schema = prompt.settings.get("output_schema")
        return result_type_for_schema(json.dumps(schema, default=str)) if schema else text


def load_agent(
    folder: str | Path, model: AnyModel | str | None = None, **options: Unpack[AgentOptions]
) -> DeclaredAgent | Classifier:
    """Check a folder's files, its clients' too, and return a `Classifier` if it has labels.

    The agent goes on reading them, so an edit needs no restart.
    """
    from coquina_prompts.agent_file import suggestion
    from coquina_prompts.folder import AGENT_FILE, PROMPT_FILE, FolderPrompts

    path = Path(folder).expanduser().resolve()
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
    for prompt in filter(None, resolved):
        place = (path / "clients" / prompt.client if prompt.client else path) / AGENT_FILE
        _check(prompt, place, model, is_classifier)
    agent: DeclaredAgent | Classifier
    if is_classifier:
        agent = Classifier(None, model, key=path.name, **options)
    else:
        agent = DeclaredAgent(path.name, model, **options)
    agent.description = declared[0].settings.get("description", "")
    return agent


def load_agents(
    folder: str | Path, model: AnyModel | str | None = None, **options: Unpack[AgentOptions]
) -> dict[str, DeclaredAgent | Classifier]:
    """Load each subfolder, by name."""
    names = sorted(path.name for path in Path(folder).glob("[!._]*/"))
    if not names:
        raise ConfigurationError(f"{folder} has no subfolders, so it declares no agents.")
    return {name: load_agent(Path(folder, name), model, **options) for name in names}


def _check(prompt: Prompt, place: Path, model: AnyModel | str | None, is_classifier: bool) -> None:
    if tools := prompt.settings.get("tools"):
        raise ConfigurationError(f"{place}: tools: there is no tool named {tools[0]}.")
    if is_classifier and "output_schema" in prompt.settings:
        raise ConfigurationError(f"{place}: output_schema: this agent has labels elsewhere.")
    if spec := model or prompt.model:
        sampling = [
            name for name in ("temperature", "max_output_tokens") if name in prompt.settings
        ]
        try:
            refuse_settings(resolve_model(spec), sampling)
        except ConfigurationError as error:
            raise ConfigurationError(f"{place}: model: {error}") from None
