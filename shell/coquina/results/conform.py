"""Brings an answer into line with its schema where only one reading is possible."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

from coquina.results.lenient_json import MAX_DEPTH, Conflict, Unfinished
from coquina.results.replies import InvalidReply, decoded
from coquina.results.wire_schema import Schema

Restore = Callable[[str], str]

_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,100}")
_NUMBER = re.compile(r"[+-]?[0-9]+(?:\.[0-9]*)?")
_SEPARATORS = re.compile(r"[\s_-]+")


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
