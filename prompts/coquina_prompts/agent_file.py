"""agent.yaml: its fields, and errors that name the file, the field and the fix."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from coquina_prompts.prompt import PromptError, described_labels, kept_words, known_values

Declared = TypeVar("Declared", bound=BaseModel)

MAX_FILE_BYTES = 1_000_000


class AgentFile(BaseModel):
    """An agent declared in files. Every field is optional."""

    model_config = ConfigDict(extra="forbid", title="agent.yaml", use_attribute_docstrings=True)

    description: str | None = None
    """What the agent is for."""
    capabilities: list[str] | None = None
    """For a router: the kinds of request that it can handle."""
    keywords: list[str] | None = None
    """For a router: words that send a request to it."""
    model: str | None = None
    """A model spec, such as openai:NAME."""
    temperature: float | None = Field(default=None, ge=0)
    max_output_tokens: int | None = Field(default=None, ge=1)
    labels: list[str] | dict[str, str | None] | None = None
    """Makes it a classifier: a list of labels, or label: description."""
    keep: list[str] | None = None
    """Words and phrases that masking leaves readable."""
    known: dict[str, list[str]] | None = None
    """Values that masking hides, by kind. They are personal data, and readable in this file."""
    output_schema: dict[str, Any] | None = None
    """The JSON Schema of its result. Without this or labels, the result is text."""
    tools: list[str] | None = None
    """The names of the tools that it may call."""
    prompt_file: str | None = Field(default=None, pattern=r"^[^\x00]+$")
    """The file with its prompt, in place of system-prompt.md."""

    @field_validator("labels")
    @classmethod
    def _describe_labels(cls, labels: Any) -> Any:
        return None if labels is None else described_labels(labels)

    @field_validator("keep")
    @classmethod
    def _check_keep(cls, keep: Any) -> Any:
        return keep and list(kept_words(keep))

    @field_validator("known")
    @classmethod
    def _check_known(cls, known: Any) -> Any:
        return known and {kind: list(values) for kind, values in known_values(known).items()}

    @field_validator("output_schema")
    @classmethod
    def _check_schema(cls, schema: Any) -> Any:
        from jsonschema import Draft202012Validator, SchemaError

        try:
            Draft202012Validator.check_schema({} if schema is None else schema)
        except SchemaError as error:
            raise ValueError(f"{error.json_path}: {error.message}") from None
        defined = {f"#/$defs/{name}" for name in (schema or {}).get("$defs", ())}
        for reference in _references(schema):
            if reference not in defined:
                raise ValueError(f"$ref must name an entry of its own $defs, not {reference}")
        return schema

    @model_validator(mode="after")
    def _one_kind_of_result(self) -> Self:
        if self.labels and self.output_schema:
            raise ValueError("give labels or output_schema, not both")
        return self


def _references(node: Any) -> Iterable[str]:
    if isinstance(node, dict) and isinstance(node.get("$ref"), str):
        yield node["$ref"]
    for child in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        yield from _references(child)


def suggestion(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(choices), n=1, cutoff=0.55)
    return f" Did you mean {close[0]}?" if close else ""


def read_file(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise PromptError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise PromptError(f"{path} is not UTF-8, at line {line}. Save it as UTF-8 text.") from None


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, which YAML would let overwrite the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        None, None, f"{key.value} is given twice", key.start_mark
                    )
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def read_declared(path: Path, kind: type[Declared]) -> Declared:
    """Read a YAML file of that kind, or raise `PromptError` naming the field and the fix."""
    text = read_file(path)
    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, _Loader)):
            raise PromptError(f"{path}: YAML aliases are not read. Write the value out.")
        fields = yaml.load(text, _Loader) or {}
        for name in ("labels", "keep", "known") if isinstance(fields, dict) else ():
            if isinstance(fields.get(name), list | dict):
                # Read again without types, so that no, on and 007 stay as written.
                fields[name] = yaml.load(text, yaml.BaseLoader)[name]
        return kind.model_validate(fields)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        pasted = re.search(r"(?m)(^ *|^[\w -]+:|^ *-)\xa0", text)
        if pasted:
            line = text.count("\n", 0, pasted.end()) + 1
        cause = "a non-breaking space stands where YAML needs a space" if pasted else error.problem
        raise PromptError(f"{path}, line {line}: {cause}.") from None
    except (yaml.YAMLError, RecursionError):
        raise PromptError(f"{path} is not YAML that can be read.") from None
    except ValidationError as invalid:
        problem = invalid.errors()[0]
    except PromptError:
        raise
    except ValueError as error:
        raise PromptError(
            f"{path}: {error}. Put quotes around text that looks like a date."
        ) from None
    field = str(problem["loc"][0]) if problem["loc"] else "its content"
    if field == "steps" and len(problem["loc"]) > 1:
        field = (
            f"step {int(problem['loc'][1]) + 1} {' '.join(map(str, problem['loc'][2:3]))}".strip()
        )
    elif problem["type"] == "extra_forbidden":
        known = list(kind.model_fields)
        advice = suggestion(field, known) or f" The fields are {', '.join(known)}."
        raise PromptError(f"{path}: {field} is not a field.{advice}")
    raise PromptError(
        f"{path}: {field}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}."
    )
