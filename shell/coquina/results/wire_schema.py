"""A pydantic JSON Schema, rewritten for the strict subset and for masked values."""

from typing import Any

from coquina.models import ReplySchema

Schema = dict[str, Any]

# A placeholder such as [EMAIL_1] would break these, so they are only described to the model.
_STRING_RULES = ("format", "pattern", "minLength", "maxLength")
_UNSUPPORTED_RULES = ("uniqueItems", "minProperties", "maxProperties", "propertyNames")
_DROPPED = ("title", "default", "examples", "discriminator", "readOnly", "writeOnly", "deprecated")
ID: Schema = {"type": "integer"}
_PLACEHOLDER: Schema = {"type": "string", "pattern": r"^\[\w+_\d+\]$"}


def closed_object(properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def reply_schema(name: str, root: Schema, definitions: Schema, masked_numbers: bool) -> ReplySchema:
    """Rewrite a schema whose root is an object.

    With `masked_numbers`, number fields also take a placeholder.
    """
    rewriter = _Rewriter(definitions, masked_numbers)
    schema = rewriter.rewrite(root)
    if rewriter.used:
        schema["$defs"] = rewriter.used
    return ReplySchema(name, schema, rewriter.strict)


def arguments_schema(root: Schema, definitions: Schema, masked_numbers: bool) -> Schema:
    """The same for a tool's parameters, of which the optional ones stay optional."""
    rewriter = _Rewriter(definitions, masked_numbers, closes=False)
    return rewriter.rewrite(root) | ({"$defs": rewriter.used} if rewriter.used else {})


class _Rewriter:
    def __init__(self, definitions: Schema, masked_numbers: bool, closes: bool = True) -> None:
        self._closes = closes
        self.strict = True
        self.used: Schema = {}
        self._definitions = definitions
        self._masked_numbers = masked_numbers

    def rewrite(self, original: Schema | bool) -> Schema:
        node = dict(original) if isinstance(original, dict) else {}
        if "$ref" in node:
            return self._reference(node)
        for keyword in _DROPPED:
            node.pop(keyword, None)
        if "const" in node:
            node["enum"] = [node.pop("const")]
        if "oneOf" in node:
            node["anyOf"] = node.pop("oneOf")
        rules = _STRING_RULES + _UNSUPPORTED_RULES
        if notes := [f"{rule}: {node.pop(rule)}" for rule in rules if rule in node]:
            node["description"] = f"{node.get('description', '')} ({', '.join(notes)})".strip()
        for keyword in ("anyOf", "allOf", "prefixItems"):
            if keyword in node:
                node[keyword] = [self.rewrite(option) for option in node[keyword]]
        if "items" in node:
            node["items"] = self.rewrite(node["items"])
        if node.get("type") == "object":
            self._close(node)
        if {"allOf", "prefixItems"} & node.keys() or not {"type", "anyOf"} & node.keys():
            self.strict = False
        is_number = node.get("type") in ("integer", "number") and "enum" not in node
        if self._masked_numbers and is_number and original is not ID:
            return {"anyOf": [node, _PLACEHOLDER]}
        return node

    def _close(self, node: Schema) -> None:
        if "properties" in node:
            fields = {name: self.rewrite(field) for name, field in node["properties"].items()}
            node.update(closed_object(fields) if self._closes else {"properties": fields})
            return
        # Strict mode has no free keys, and closing the object would silently leave it empty.
        self.strict = False
        for pattern_value in node.pop("patternProperties", {}).values():
            node["additionalProperties"] = pattern_value
        if isinstance(node.get("additionalProperties"), dict):
            node["additionalProperties"] = self.rewrite(node["additionalProperties"])

    def _reference(self, node: Schema) -> Schema:
        name = node["$ref"].rpartition("/")[2]
        if name not in self.used:
            self.used[name] = {}  # Claimed first, since a definition may refer to itself.
            self.used[name] = self.rewrite(self._definitions[name])
        reference = {"$ref": node["$ref"]}
        # Strict mode allows nothing beside a reference.
        if "description" in node:
            return {"anyOf": [reference], "description": node["description"]}
        return reference
