"""A server's JSON Schema, reduced to the words that every provider takes.

Whatever is dropped only loosens it, and the server still checks its own rules.
"""

import json
import re
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from coquina.results.schema import Schema

_RULES = frozenset(
    {"type", "enum", "const", "required", "format", "pattern", "minLength", "maxLength"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
    | {"minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"}
)
_COMBINERS = ("anyOf", "allOf")
_DEEPEST = 40


def plain_schema(original: Schema) -> Schema:
    """Return an object's schema whose references all point into its own `$defs`."""
    reducer = _Reducer(original)
    root = reducer.reduce(original, 0)
    # Providers want plain properties at the top.
    parts = [root, *(part for word in _COMBINERS for part in root.get(word, ()))]
    parts = [reducer.resolved(part) for part in parts]
    fields = {k: v for part in reversed(parts) for k, v in part.get("properties", {}).items()}
    kept = ("required", "additionalProperties") if len(parts) == 1 else ("required",)
    rules = {word: parts[0][word] for word in kept if word in parts[0]}
    return {"type": "object", "properties": fields, **rules, "$defs": reducer.definitions}


class _Reducer:
    def __init__(self, document: Schema) -> None:
        self.definitions: Schema = {}
        self._document = document
        self._names: dict[str, str] = {}

    def resolved(self, node: Schema) -> Schema:
        return self.definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    def reduce(self, node: Any, depth: int) -> Schema:
        if not isinstance(node, dict) or depth > _DEEPEST:
            return {}
        depth += 1
        described = node.get("description")
        about = {"description": described} if isinstance(described, str) else {}
        if isinstance(node.get("$ref"), str):
            return about | self._reference(node["$ref"], depth)
        rules = {k: v for k, v in node.items() if k in _RULES and _is_valid(json.dumps({k: v}))}
        if isinstance(fields := node.get("properties"), dict):
            allowed = {name: field for name, field in fields.items() if field is not False}
            rules["properties"] = {k: self.reduce(v, depth) for k, v in allowed.items()}
            rules.setdefault("type", "object")
        if "additionalProperties" in node and "patternProperties" not in node:
            rest = node["additionalProperties"]
            rules["additionalProperties"] = (
                rest if isinstance(rest, bool) else self.reduce(rest, depth)
            )
        for word in ("oneOf", *_COMBINERS, "prefixItems"):
            if isinstance(options := node.get(word), list) and options:
                # Loosened options may overlap, which `oneOf` would refuse.
                rules[word.replace("one", "any")] = [self.reduce(each, depth) for each in options]
        if "items" in node or rules.get("type") == "array":
            rules["items"] = self.reduce(node.get("items"), depth)
        if node.get("nullable") is True and isinstance(rules.get("type"), str):
            rules["type"] = [rules["type"], "null"]
        return about | _one_type_each(rules)

    def _reference(self, pointer: str, depth: int) -> Schema:
        if pointer not in self._names:
            if not isinstance(target := _at(self._document, pointer), dict):
                return {}
            stem = re.sub(r"\W", "", pointer.rpartition("/")[2], flags=re.ASCII)
            # Named first, since a definition may refer to itself.
            name = self._names[pointer] = f"{stem}_{len(self._names)}"
            self.definitions[name] = self.reduce(target, depth)
        return {"$ref": f"#/$defs/{self._names[pointer]}"}


def _one_type_each(rules: Schema) -> Schema:
    """Spell a list of types as `anyOf`, where placeholders can be admitted."""
    if not isinstance(kinds := rules.get("type"), list) or "anyOf" in rules:
        return rules
    shared = {word: rules.pop(word) for word in ("enum", "const") if word in rules}
    options = [({} if kind == "null" else rules) | {"type": kind} for kind in kinds]
    return shared | {"anyOf": options}


def _at(document: Any, pointer: str) -> Any:
    start, *steps = unquote(pointer).split("/")
    try:
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            document = document[int(key) if isinstance(document, list) else key]
    except (LookupError, TypeError, ValueError):
        return None
    return document if start == "#" else None


@lru_cache(maxsize=1024)
def _is_valid(rule_json: str) -> bool:
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(json.loads(rule_json))
    except (SchemaError, OverflowError):
        return False
    return True
