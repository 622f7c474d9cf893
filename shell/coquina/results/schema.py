"""A result's JSON Schema: rewritten for providers, and used to bring an answer into line."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from coquina.models import ReplySchema
from coquina.results.parsing import MAX_DEPTH, Conflict, InvalidReply, Unfinished, decoded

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


Restore = Callable[[str], str]

_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,100}")
_NUMBER = re.compile(r"[+-]?[0-9]+(?:\.[0-9]*)?")
_SEPARATORS = re.compile(r"[\s_-]+")


@lru_cache(maxsize=256)  # The same few keys and labels come with every item.
def fold(name: str) -> str:
    """Reduce a label or field name to what survives a change of case or separator."""
    joined = _SEPARATORS.sub(" ", unicodedata.normalize("NFKC", name).strip().casefold())
    return joined if any(map(str.isalpha, joined)) else name.strip()


def _passes_for_a_number(data: Any) -> bool:
    """Tell what pydantic would turn into a number, though the model gave none."""
    return isinstance(data, bool) or str(data).strip(" +-").lower() in ("nan", "inf", "infinity")


class Choices:
    """A set of names, found by their exact spelling or by an unambiguous near one."""

    def __init__(self, names: list[Any]) -> None:
        near: dict[str, list[Any]] = {}
        for name in dict.fromkeys(names):
            near.setdefault(fold(str(name)), []).append(name)
        self._exact = {name for name in names if isinstance(name, str)}
        self._near = {folded: found[0] for folded, found in near.items() if len(found) == 1}

    def match(self, written: str) -> Any | None:
        return written if written in self._exact else self._near.get(fold(written))


class Shape:
    """Everything that a schema allows at one place, with unions and references flattened."""

    def __init__(self, nodes: list[Schema], definitions: Schema) -> None:
        self._definitions = definitions
        self._nodes = [leaf for node in nodes for leaf in self._leaves(node, 0)]
        self.types = {str(node.get("type")) for node in self._nodes}
        self.field_names = [name for node in self._nodes for name in node.get("properties", ())]
        self.fields = Choices(self.field_names)
        listed = [
            node.get("enum", [node["const"]] if "const" in node else []) for node in self._nodes
        ]
        self.listed = Choices([v for values in listed for v in values if isinstance(v, str | int)])
        self.takes_any_text = not self._nodes or any(
            node.get("type") in ("string", None) and not values
            for node, values in zip(self._nodes, listed, strict=True)
        )
        self.has_free_keys = any(
            node.get("type") in ("object", None) and not values and "properties" not in node
            for node, values in zip(self._nodes, listed, strict=True)
        )
        self._takes_only_numbers = bool(self.types) and self.types <= {"integer", "number", "null"}
        formats = {node.get("format") for node in self._nodes if node.get("type") != "null"}
        self._takes_only_dates = bool(formats) and formats <= {"date", "date-time"}
        self._takes_other_keys = self.has_free_keys or any(
            node.get("additionalProperties") for node in self._nodes
        )
        self._children: dict[str | None, Shape] = {}

    def _leaves(self, node: Schema, depth: int) -> list[Schema]:
        if "$ref" in node:
            options = [self._definitions[node["$ref"].rpartition("/")[2]]]
        elif isinstance(node.get("type"), list):
            options = [{**node, "type": each} for each in node["type"]]
        else:
            options = node.get("anyOf") or node.get("oneOf") or node.get("allOf") or []
        if not options or depth > 10:
            return [node]
        return [leaf for option in options for leaf in self._leaves(option, depth + 1)]

    def child(self, field: str | None) -> "Shape":
        """Return the shape of a field, or with None, of array items and free keys' values."""
        if field not in self._children:
            if field is None:
                keywords = ("items", "additionalProperties")
                nodes = [node.get(keyword) for node in self._nodes for keyword in keywords]
                nodes += [item for node in self._nodes for item in node.get("prefixItems", ())]
            else:
                nodes = [node.get("properties", {}).get(field) for node in self._nodes]
            found = [node for node in nodes if isinstance(node, dict)]
            self._children[field] = Shape(found, self._definitions)
        return self._children[field]

    def conform(self, data: Any, restore: Restore, depth: int = 0) -> Any:
        """Mend letter case and double encoding, and put the real values back."""
        if self._takes_only_numbers and _passes_for_a_number(data):
            raise InvalidReply("it gives something else for a number")
        # pydantic would read 20240102 as seconds since 1970.
        if self._takes_only_dates and _NUMBER.fullmatch(str(data)):
            raise InvalidReply("it gives a number for a date; write it as in ISO 8601")
        if isinstance(data, str):
            if self.takes_any_text:
                return restore(data)
            if (listed := self.listed.match(data)) is not None:
                return listed
            if isinstance(data := decoded(data), str):
                data = restore(data)
                is_whole_number = self._takes_only_numbers and _WHOLE_NUMBER.fullmatch(data)
                return int(data) if is_whole_number else data
        if depth > MAX_DEPTH:
            raise InvalidReply("it is nested too deeply")
        if isinstance(data, list):
            return [self.child(None).conform(item, restore, depth + 1) for item in data]
        if isinstance(data, dict):
            return self._conform_object(data, restore, depth + 1)
        if isinstance(data, Conflict):
            raise InvalidReply("it gives two different values for one key")
        if isinstance(data, Unfinished):
            raise InvalidReply("its JSON is incomplete")
        if type(data) is int and not self.types & {"integer", "number"}:
            return self.listed.match(str(data)) or data
        return data

    def decisions(self, data: Any) -> Any:
        """Return conformed data without its free text, which no two replies word alike."""
        if isinstance(data, dict):
            return {k: self.child(self.fields.match(k)).decisions(v) for k, v in data.items()}
        if isinstance(data, list):
            made = (self.child(None).decisions(item) for item in data)
            return sorted({repr(item) for item in made if item is not None})
        is_free = isinstance(data, float) or (isinstance(data, str) and self.takes_any_text)
        return None if is_free else data

    def _conform_object(self, data: dict[str, Any], restore: Restore, depth: int) -> dict[str, Any]:
        # Where every field has a default, any object at all would validate.
        is_closed = self.field_names and not self._takes_other_keys
        if data and is_closed and not any(map(self.fields.match, data)):
            raise InvalidReply("it has an object with none of the requested fields")
        conformed: dict[str, Any] = {}
        for written, value in data.items():
            field = self.fields.match(written)
            key = restore(written) if field is None else field
            value = self.child(field).conform(value, restore, depth)
            if conformed.setdefault(key, value) != value:
                raise InvalidReply("it gives two different values for one key")
        return conformed
