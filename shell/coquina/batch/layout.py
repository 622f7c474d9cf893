"""The layout of a pack: items keyed by id on the way out, answers matched by id on the way in."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from coquina.batch.label_confidence import label_confidences
from coquina.batch.steering import may_steer
from coquina.batch.wording import LONE, LONE_WITH_ORDERS, PACKED, SAVED
from coquina.loop.context import RunContext
from coquina.loop.exchange import MISCOUNTED, Correction
from coquina.loop.questions import Question
from coquina.loop.single import answer_schema, has_masked_numbers, schema_reminder, whole_answer
from coquina.models import Message, Reply, ReplySchema, Request
from coquina.models.protocol import is_deferred, is_miscounted
from coquina.results.choosing import agreed, unwrap
from coquina.results.lenient_json import Unfinished
from coquina.results.replies import InvalidReply, decoded, json_values, without_thinking
from coquina.results.result_type import ResultType
from coquina.results.wire_schema import ID, closed_object, reply_schema
from coquina_privacy import Masked

_ID = re.compile(r"\s*#?([0-9]{1,6})\s*")
_OPENS_WITH_JSON = re.compile(r"(?:```\w*\s*)?[{\[]")
_MOST_WRAPPERS = 4
_encode = json.JSONEncoder(ensure_ascii=False).encode


class PackLayout:
    def __init__(self, context: RunContext, *, packs_one: bool = False) -> None:
        """With `packs_one`, even a lone item is sent as a pack."""
        self._context = context
        self._result = result = context.result
        # An object's fields sit beside the id, which saves tokens, unless it has an id itself.
        self._flat = result.is_object and result.shape.fields.match("id") is None
        self.system, self.key = PACKED.system(context), SAVED.system(context)
        # A batch's replies were checked on arrival, and are put together anew for each request.
        self._is_relayed = is_deferred(context.model)
        self._packs_one = packs_one or self._is_relayed

    def compose(self, questions: Sequence[Question], correction: Correction | None) -> Request:
        masked_numbers, items = has_masked_numbers(self._result, questions), _items(questions)
        if self._is_lone(questions):
            wording = LONE_WITH_ORDERS if may_steer(questions[0].plain) else LONE
            system, asked = wording.system(self._context), questions[0].masked
            schema = answer_schema(self._result, masked_numbers)
        else:
            system, asked, schema = self.system, _pack(items), self.schema(masked_numbers)
        if correction:
            complaint = _complaint(correction.problems, has_ids=not self._is_lone(questions))
            system += f"\n\n{complaint}\n{schema_reminder(schema)}"
        messages = Message("system", Masked(system)), Message("user", asked)
        return self._context.request(messages, schema, items=items)

    def schema(self, masked_numbers: bool = False) -> ReplySchema:
        return _schema(self._result, self._flat, masked_numbers)

    def divide(self, reply: Reply, questions: Sequence[Question]) -> list[Any]:
        if self._is_lone(questions):
            return [whole_answer(reply, self._result)]
        text, count, is_finished = reply.text, len(questions), reply.finish == "stop"
        # Cut-off prose may be reasoning, and the JSON in it a draft.
        if reply.finish == "length" and not _OPENS_WITH_JSON.match(without_thinking(text)):
            text = ""
        found: dict[int, list[Any]] = {}
        for value in json_values(text):
            # An echo of the pack has the very shape of answers keyed by id.
            may_echo = isinstance(value, dict) and "1" in value
            if may_echo and value == json.loads(_pack(_items(questions))):
                continue
            is_finished &= not isinstance(value, Unfinished)
            for number, entry in self._entries(value, 0):
                found.setdefault(number, []).append(entry)
        if not self._is_relayed and is_miscounted(found, count, is_finished=is_finished):
            return [MISCOUNTED] * count
        missing = InvalidReply("it has no answer for this item")
        return [self._one(found[n]) if n in found else missing for n in range(1, count + 1)]

    def confidences(self, reply: Reply, parts: Sequence[Any]) -> Sequence[float | None]:
        if not reply.tokens:
            return [None] * len(parts)
        return label_confidences(reply.tokens, parts, self._result.literals)

    def _is_lone(self, questions: Sequence[Question]) -> bool:
        """Small models answer far better when one item has no pack around it."""
        return len(questions) == 1 and not self._packs_one

    def _entries(self, value: Any, depth: int) -> Iterator[tuple[int, Any]]:
        """Yield the complete entries in a value, each with its id."""
        broken = isinstance(value, Unfinished)
        members = value.members if broken else decoded(value)
        if depth > _MOST_WRAPPERS:
            return
        if isinstance(members, list):
            for member in members:
                yield from self._entries(member, depth + 1)
        elif isinstance(members, dict):
            id_key = (
                "id" if "id" in members else next((k for k in members if k.lower() == "id"), "")
            )
            if id_key and not _holds_entries(members):
                if not broken and (number := _id(members[id_key])) is not None:
                    yield number, {key: v for key, v in members.items() if key != id_key}
                return
            for key, member in members.items():
                if (number := _id(key)) is None:
                    yield from self._entries(member, depth + 1)
                elif not isinstance(member, Unfinished):
                    yield number, self._keyed_entry(number, member)

    def _keyed_entry(self, number: int, entry: Any) -> Any:
        if isinstance(entry, dict) and "id" in entry and "id" not in self._result.shape.field_names:
            if _id(entry["id"]) != number:
                return InvalidReply("an answer carries two ids")
            return {key: value for key, value in entry.items() if key != "id"}
        return entry

    def _one(self, entries: list[Any]) -> Any:
        # The usual case, a label as it was asked for, needs no search.
        is_usual = self._result.literals and len(entries) == 1 and type(entries[0]) is dict
        if is_usual and type(label := entries[0].get(self._result.field)) is str:
            return label
        answers = []
        for entry in entries:
            if isinstance(entry, InvalidReply):
                return entry
            if not (unwrapped := _answers_in(entry, self._result)):
                return InvalidReply("its answer for this item is not of the requested form")
            answers += unwrapped
        try:
            return agreed(answers, self._result)
        except InvalidReply as invalid:
            return invalid


def _items(questions: Sequence[Question]) -> tuple[str, ...]:
    return tuple([q.masked if q.is_json else _encode(q.masked) for q in questions])


def _pack(items: Sequence[str]) -> Masked:
    members = ",".join([f'"{number}":{item}' for number, item in enumerate(items, 1)])
    return Masked(f"{{{members}}}")


@lru_cache(maxsize=512)
def _schema(result: ResultType, flat: bool, masked_numbers: bool) -> ReplySchema:
    fields = result.schema["properties"] if flat else {result.field: result.schema}
    answers = {"type": "array", "items": closed_object({"id": ID, **fields})}
    root = closed_object({"answers": answers})
    return reply_schema("answers", root, result.definitions, masked_numbers)


def _answers_in(entry: Any, result: ResultType) -> list[Any]:
    if entry == {} and result.is_object:
        return [entry]
    return unwrap(entry, result)


def _holds_entries(members: dict[str, Any]) -> bool:
    """Tell an envelope that has an id of its own from an entry."""
    answers = members.get("answers")
    return isinstance(answers, list) and any(isinstance(a, dict) and "id" in a for a in answers)


def _id(written: Any) -> int | None:
    if type(written) is int or (type(written) is float and written.is_integer()):
        return int(written)
    match = _ID.fullmatch(written) if isinstance(written, str) else None
    return int(match[1]) if match else None


def _complaint(problems: list[str], *, has_ids: bool) -> str:
    if not has_ids:
        return f"An earlier reply about this item was not valid: {problems[0]}."
    ids: dict[str, list[str]] = {}
    for number, problem in enumerate(problems, 1):
        ids.setdefault(problem, []).append(str(number))
    lines = [f"- id {', '.join(numbers)}: {problem}" for problem, numbers in ids.items()]
    return "\n".join(["An earlier reply about these items was not valid.", *lines])
