"""The same tool and streaming cases, over HTTP, in each provider's format."""

import json

import pytest

from coquina import FailureKind, RunFailed
from coquina.events import Finished, TextDelta, ThinkingDelta, ToolEnded, ToolStarted
from coquina.models import FallbackModel
from models.turns import Turn, in_order
from models.wire import Say, fault, model_of
from support import Judge, Verdict, Writer

pytestmark = pytest.mark.parametrize("kind", ["openai", "responses", "anthropic"])

QUESTION = "What did Dana Whitlock order?"
LOOKING = Turn(
    "Looking [PERSON_1] up.",
    [("orders", {"customer": "[PERSON_1]"}), ("orders", {"customer": "nobody"})],
    thinking="[PERSON_1] may have orders.",
)


def orders(customer: str) -> dict:
    """List a customer's orders."""
    return {"Dana Whitlock": {"product": "desk", "email": "dana@example.com"}}[customer]


def joined(events, kind):
    return "".join(event.text for event in events if isinstance(event, kind))


def test_tools_combine_with_typed_output(server, kind):
    answer = json.dumps({"label": "other", "reason": "write to [EMAIL_1]"})
    in_order(server, LOOKING, fault(500), Turn(answer))
    outcome = Judge(model_of(kind, server), tools=[orders]).run_sync(QUESTION)
    assert outcome.value == Verdict(label="other", reason="write to dana@example.com")
    assert [(call.arguments, call.status) for call in outcome.tool_calls] == [
        ({"customer": "Dana Whitlock"}, "ok"),
        ({"customer": "nobody"}, "error"),
    ]
    assert outcome.usage.total_tokens == 70
    first, _, last = (json.dumps(seen.body) for seen in server.calls)
    assert "List a customer's orders." in first
    assert "dana" not in last.lower()
    assert "SIGNED" in last
    assert all(last.count(call.id) == 2 for call in outcome.tool_calls)


def test_a_stream_shows_real_values_as_they_come(server, kind):
    in_order(server, LOOKING, Turn(" [PERSON_1] ordered a desk; mail [EMAIL_1]\n"))
    events = list(Writer(model_of(kind, server), tools=[orders]).stream_sync(QUESTION))
    answer = "Dana Whitlock ordered a desk; mail dana@example.com"
    assert joined(events, TextDelta) == f"Looking Dana Whitlock up.\n\n{answer}"
    assert joined(events, ThinkingDelta) == "Dana Whitlock may have orders."
    kinds = [type(event) for event in events]
    assert list(dict.fromkeys(kinds)) == [
        ThinkingDelta,
        TextDelta,
        ToolStarted,
        ToolEnded,
        Finished,
    ]
    assert kinds.count(TextDelta) > 8
    assert (events[-1].outcome.value, events[-1].outcome.usage.total_tokens) == (answer, 70)
    assert "SIGNED" in json.dumps(server.calls[-1].body)
    assert "Dana" not in repr(events[:-1])


@pytest.mark.parametrize("error", [None, {"error": {"type": "overloaded_error"}}])
def test_a_broken_stream_fails_and_is_not_told_twice(server, kind, error):
    in_order(server, Turn("A long answer, " * 9, events=14, error=error), Turn("Another."))
    model = FallbackModel(model_of(kind, server), model_of(kind, server, name="spare"))
    *events, finished = Writer(model).stream_sync(QUESTION)
    assert finished.outcome.failure.kind is FailureKind.PROVIDER_ERROR
    assert joined(events, TextDelta).startswith("A long")
    assert len(server.calls) == 1

    in_order(server, Turn("A long answer, " * 9, events=14, error=error))
    with pytest.raises(RunFailed):
        list(Writer(model_of(kind, server)).stream_text_sync(QUESTION))


def test_a_stream_that_breaks_before_any_text_is_tried_again(server, kind):
    in_order(server, Turn("Lost.", thinking="Let me think it over.", events=3), Turn("Found."))
    assert "".join(Writer(model_of(kind, server)).stream_text_sync(QUESTION)) == "Found."


def test_a_server_that_will_not_stream_gives_the_text_in_one_piece(server, kind):
    server.reply = Say("Hello [PERSON_1].")
    assert list(Writer(model_of(kind, server)).stream_text_sync(QUESTION)) == [
        "Hello Dana Whitlock."
    ]


def test_a_call_in_a_reply_that_was_cut_off_is_not_run(server, kind):
    def cut_off(seen):
        reply = LOOKING(seen)
        if kind == "openai":
            reply.body["choices"][0]["finish_reason"] = "length"
        reply.body |= {"stop_reason": "max_tokens"}
        reply.body |= {"incomplete_details": {"reason": "max_output_tokens"}}
        return reply

    server.reply = cut_off
    outcome = Writer(model_of(kind, server), tools=[orders]).run_sync(QUESTION)
    assert (outcome.failure.kind, outcome.tool_calls) == (FailureKind.TRUNCATED, ())
