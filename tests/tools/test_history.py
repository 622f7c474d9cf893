"""What earlier turns bring to a request, and what is left of an unfinished one."""

import asyncio
from contextlib import closing
from typing import Annotated

import pytest

from coquina import Conversations
from coquina.events import ToolEnded
from coquina.models import Reply, ToolCall
from coquina.testing import ScriptedModel, calling
from coquina_privacy import Masker, Private
from models.wire import Raw, model_of
from support import Writer


def refund() -> str:
    return "paid"


def test_a_cancelled_turn_remembers_what_its_tools_did():
    async def slow() -> None:
        await asyncio.sleep(30)

    model = ScriptedModel(calling(("refund", {}), ("slow", {})), "Done.")
    agent = Writer(model, tools=[refund, slow], conversations=Conversations())
    with closing(agent.stream_sync("Pay.", conversation="c")) as events:
        next(event for event in events if isinstance(event, ToolEnded))
    agent.run_sync("Did you?", conversation="c")
    paid, unknown = (m.text for m in model.requests[-1].messages if m.role == "tool")
    assert paid == "paid"
    assert "may have taken effect" in unknown


def test_earlier_calls_suit_any_provider():
    call = Reply((ToolCall("functions.refund:0", "refund", "{}"),))
    model = ScriptedModel(call, "One.", call, "Two.")
    agent = Writer(model, tools=[refund], conversations=Conversations())
    for _ in range(3):
        agent.run_sync("Pay.", conversation="c")
    messages = model.requests[-1].messages
    ids = [call.id for message in messages for call in message.calls]
    assert ids == [message.call_id for message in messages if message.role == "tool"]
    assert len({each for each in ids if each.isalnum()}) == 2
    agent.run_sync("Thanks.", conversation="c", tools=[])
    assert not any(m.calls or m.call_id for m in model.requests[-1].messages)


def test_calls_that_share_an_id_are_told_apart(server):
    call = {"id": "0", "function": {"name": "refund", "arguments": "{}"}}
    server.reply = lambda seen: Raw(200, {"choices": [{"message": {"tool_calls": [call, call]}}]})
    outcome = Writer(model_of("openai", server), tools=[refund], max_steps=1).run_sync("Pay.")
    assert len({each.id for each in outcome.tool_calls}) == 2


@pytest.mark.parametrize("begun_again", [[], [("user", "Hi."), ("assistant", "Hello.")]])
def test_a_turn_under_way_does_not_undo_forget(begun_again):
    conversations = Conversations()

    def forgetting(request):
        assert conversations.forget(["Dana Whitlock"]) == 1
        if begun_again:
            other = Writer(ScriptedModel("Hello."), conversations=conversations)
            other.run_sync("Hi.", conversation="c")
        return "You are [PERSON_1]."

    agent = Writer(ScriptedModel("Hello.", forgetting), conversations=conversations)
    agent.run_sync("I am Dana Whitlock.", conversation="c")
    assert agent.run_sync("Who am I?", conversation="c").ok
    assert conversations.messages("c") == begun_again


def test_a_private_value_is_still_hidden_after_a_turn_with_masking_off():
    def project() -> Annotated[str, Private("ACCOUNT")]:
        return "blue table"

    model, conversations = ScriptedModel(calling(("project", {})), "Hello."), Conversations()
    for masker in (Masker(), Masker.off(), Masker()):
        agent = Writer(model, tools=[project], conversations=conversations, masker=masker)
        agent.run_sync("Go on.", conversation="c")
    assert "blue" not in "".join(model.requests[-1].texts())


def test_a_newly_listed_value_is_hidden_in_earlier_turns():
    model, conversations = ScriptedModel("Hello."), Conversations()
    for known in (["globex"], ["globex", "blue table"]):
        agent = Writer(model, conversations=conversations, masker=Masker(known={"ACCOUNT": known}))
        agent.run_sync("about the blue table", conversation="c")
    assert "blue" not in "".join(model.requests[-1].texts())
