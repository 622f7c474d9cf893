"""Replies as models write them: read when there is one reading, else a typed failure."""

import json
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict

from coquina.models import Reply, Text
from coquina.testing import ScriptedModel
from coquina_privacy import Masker
from support import Judge, Verdict, Writer, agent_for

GOOD = '{"label": "billing", "reason": "Paid twice."}'
OTHER = '{"label": "other", "reason": "Unclear."}'
SCHEMA = json.dumps(Verdict.model_json_schema())


def read(agent, reply):
    return agent(ScriptedModel(reply), retries=0, masker=Masker.off()).run_sync("input")


@pytest.mark.parametrize(
    "reply",
    [
        GOOD,
        f"\ufeff {GOOD}\n",
        f"```JSON\n{GOOD}\n```",
        f"```\n{GOOD}",
        f"Sure! {GOOD} Anything else?",
        f"See [1] and {{this}}, or a lone {{ brace. {GOOD}",
        f'The log says {{"code": 5}}, so: {GOOD}',
        f'You asked for {{"label": <label>, "reason": <why>}}. {GOOD}',
        f"<think>{OTHER}</think>{GOOD}",
        f"<thinking>\n{OTHER}\n</thinking>\n```json\n{GOOD}\n```",
        f"Maybe {OTHER}\n</think>\n{GOOD}",
        f'Maybe {{"label": "oth\n</think>\n{GOOD}',
        f"<answer>{GOOD}</answer>",
        json.dumps(GOOD),
        json.dumps({"result": GOOD}),
        f'{{"response": {{"Verdict": {GOOD}}}}}',
        f'{{"type": "object", "properties": {GOOD}}}',
        f"[{GOOD}]",
        f"{{{GOOD}}}",
        f"{GOOD}\n{GOOD.replace('billing', 'Billing')}",
        f"{SCHEMA}\n{GOOD}",
        "{'label': 'billing', 'reason': 'Paid twice.'}",
        '{label: "billing", // why:\n reason: "Paid twice.",}',
        "{“label”: “billing”, “reason”: “Paid twice.”}",
        '{"Label": " BILLING ", "Reason": "Paid twice."}',
        '{"label": "ｂｉｌｌｉｎｇ", "reason": "Paid twice."}',
        '{"label": "billing", "label": "billing", "reason": "Paid twice.", "extra": 1}',
    ],
)
def test_a_reply_with_one_reading_is_read(reply):
    assert read(Judge, reply).value == Verdict(label="billing", reason="Paid twice.")


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "billing",
        "null",
        "{}",
        SCHEMA,
        GOOD[:-1],
        GOOD[:-5],
        f"{GOOD}\n{OTHER}",
        f"[{GOOD}, {OTHER}]",
        f"{GOOD} No, wait: {OTHER[:-8]}",
        f'{{"label": "shipping", "reason": "Late."}} or {GOOD}',
        f"<think>{GOOD}",
        f"<think>{GOOD}</think>",
        f'{{"draft": {GOOD}, "final": {{"label": "oth',
        '{"label": "billing", "label": "other", "reason": "Both."}',
        '{"label": "billing", "Label": "other", "reason": "Both."}',
        '{"label": "billing or other", "reason": "Both."}',
        '{"label": "billing", "reason": "It says "no" twice."}',
        '{"label": "billing", "reason": null}',
        pytest.param("[" * 100_000, id="deep"),
        pytest.param('{"a":' * 50_000, id="deep objects"),
    ],
)
def test_any_other_reply_fails(reply):
    outcome = read(Judge, reply)
    assert (outcome.value, outcome.failure.kind) == (None, "invalid_reply")


class Mood(Enum):
    VERY_GOOD = "very_good"
    BAD = "bad"


@dataclass
class Point:
    x: int
    y: int = 0


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date
    mood: Mood


class Checked(BaseModel):
    error: str = ""


class Quoted(BaseModel):
    answer: str


class Page(BaseModel):
    title: str = ""
    type: str = ""


class Tree(BaseModel):
    name: str
    children: list["Tree"] = []


@pytest.mark.parametrize(
    ("result", "reply", "expected"),
    [
        (Mood, '{"answer": "Very good"}', Mood.VERY_GOOD),
        (Mood, "**bad**.", Mood.BAD),
        (Mood, '{"mood": "bad"}', Mood.BAD),
        (Mood, "It is not bad.", None),
        (Literal["a", "A"], '"A"', "A"),
        (Literal["ab", "AB"], '"Ab"', None),
        (Literal["1", "-1"], '{"answer": -1}', "-1"),
        (int, "42", 42),
        (int, "-4", -4),
        (float, ".5", 0.5),
        (int, '{"error": 500}', None),
        (int, "Between 3 and 4, see [2].", None),
        (int, '{"answer": true}', None),
        (float, '{"answer": 1e999}', None),
        (list[str], "- [ ] call\n- [ ] pay", None),
        (list[str], '{"error": ["busy"]}', None),
        (list[int], "Here:\n```json\n[7]\n```", [7]),
        (list[int], "[]", []),
        (bool, '{"answer": false}', False),
        (bool, "True", True),
        (float, '{"answer": NaN}', None),
        (list[int], 'As [1] says: {"answer": [2, 3]}', [2, 3]),
        (list[int], '{"answer": "[2, 3]"}', [2, 3]),
        (list[int], "[1, 2", None),
        (list[str], '```json\n["a", "b",]\n```', ["a", "b"]),
        (list[Point], '{"points": [{"x": 1}]}', [Point(1)]),
        (list[Point], '[{"x": 1}, {"x": 2', None),
        (Point, '{"x": 1, "y": 2}', Point(1, 2)),
        (Point | Verdict, '{"answer": {"x": 1}}', Point(1)),
        (dict[str, int], '{"answer": {"a": 1}}', {"a": 1}),
        (dict[str, int], '{"a": 1}', {"a": 1}),
        (
            Strict,
            '{"day": "2026-02-03", "mood": "BAD"}',
            Strict(day=date(2026, 2, 3), mood=Mood.BAD),
        ),
        (Page, json.dumps(Page.model_json_schema()), None),
        (Page, '{"error": "overloaded"}', None),
        (Tree, '{"name": "a" "children": [{"name": "b"}]}', None),
        (list[str], '{"error": "overloaded", "items": []}', None),
        (list[str], '{"error": null, "items": []}', []),
        (bool, '{"result": false, "error": "overloaded"}', None),
        (Point | None, '{"answer": null, "error": "overloaded"}', None),
        (Checked, '{"error": "No date."}', Checked(error="No date.")),
        (list[Checked], '[{"problem": "No date."}]', None),
        (list[Checked], "[{}]", [Checked()]),
        (datetime, '{"answer": "20240102"}', None),
        (date | None, '{"answer": 0}', None),
        (date | int, '{"answer": 7}', 7),
    ],
)
def test_each_kind_of_result_type(result, reply, expected):
    outcome = read(agent_for(result), reply)
    assert (outcome.ok, outcome.value) == (expected is not None, expected)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("<think>Hm.</think>\n Hello ", "Hello"),
        ("Hm.\n</think>\nHello", "Hello"),
        ("It shows <think>x</think> to users", "It shows <think>x</think> to users"),
        ("<analysis>A</analysis> B", "<analysis>A</analysis> B"),
        ("<think>Still going", None),
        (" \n", None),
    ],
)
def test_text_results_lose_only_their_thinking(reply, expected):
    assert read(Writer, reply).value == expected


def test_a_reply_at_the_length_limit_is_never_an_answer():
    assert read(Writer, Reply((Text("Half a sent"),), "length")).failure.kind == "truncated"


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.text(), st.booleans(), st.sampled_from(["{}", "So: {} Done.", "```json\n{}\n```"]), st.data()
)
def test_any_string_survives_and_no_prefix_passes(reason, ascii_only, wrapper, data):
    written = json.dumps({"label": "other", "reason": reason}, ensure_ascii=ascii_only)
    assert read(Judge, wrapper.replace("{}", written)).value.reason == reason
    assert not read(Judge, written[: data.draw(st.integers(0, len(written) - 1))])


@pytest.mark.parametrize(
    ("given", "expected"), [({"answer": "Yes"}, Quoted(answer="Yes")), (None, None)]
)
def test_an_optional_result_may_have_a_field_named_answer(given, expected):
    def as_the_schema_says(request):
        return dict.fromkeys(request.schema.schema["required"], given)

    assert read(agent_for(Quoted | None), as_the_schema_says).unwrap() == expected
