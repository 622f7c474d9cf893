import asyncio
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated

import pytest

from coquina import ConfigurationError, Conversations
from coquina.events import ToolEnded
from coquina.models import ModelError, Reply, ToolCall
from coquina.testing import ScriptedModel, calling
from coquina.tools import tool
from coquina_privacy import Masker, Private, Vault, VaultError
from models.wire import Raw, model_of
from support import Writer, agent_for

KEY = Vault.new_key()


@pytest.fixture(params=["memory", "vault"])
def reopen(request, tmp_path):
    """Gives the conversations as a restarted program would find them."""
    if request.param == "memory":
        kept = Conversations()
        return lambda: kept
    return lambda: Conversations(Vault(f"sqlite:///{tmp_path / 'v.db'}", key=KEY))


def say(conversations, text, reply="Noted.", masker=None, **whose):
    model = ScriptedModel(reply)
    agent = Writer(model, conversations=conversations, masker=masker)
    outcome = agent.run_sync(text, **{"conversation": "c", "client": "acme", "user": "u1"} | whose)
    return outcome.value, [message.text for message in model.requests[-1].messages[1:]]


def test_pseudonyms_last_across_turns_and_restarts(reopen):
    say(reopen(), "I am Dana Whitlock.", "Hello [PERSON_1].")
    value, sent = say(reopen(), "Emeka Obuya knows Dana Whitlock.", "[PERSON_1], [PERSON_2]")
    assert sent == ["I am [PERSON_1].", "Hello [PERSON_1].", "[PERSON_2] knows [PERSON_1]."]
    assert value == "Dana Whitlock, Emeka Obuya"
    assert reopen().messages("c", client="ACME", user="u1")[1] == (
        "assistant",
        "Hello Dana Whitlock.",
    )


@pytest.mark.parametrize("other", [{"client": "globex"}, {"user": "u2"}, {"conversation": "d"}])
def test_nothing_crosses_between_clients_users_or_ids(reopen, other):
    say(reopen(), "I am Dana Whitlock.")
    assert say(reopen(), "Who am I?", "[PERSON_1]", **other)[0] is None
    assert say(reopen(), "Who am I?", **other)[1] == ["Who am I?"]


def test_forget_and_erase_reach_conversations(reopen):
    for name, text in {"a": "Mail kim@example.com", "b": "Hi", "c": "Hi"}.items():
        say(reopen(), text, conversation=name, user=f"user-{name}", masker=Masker(allow=["EMAIL"]))
    say(reopen(), "Hi", client="globex")
    assert reopen().forget(["KIM@example.com"], client="acme") == 1
    assert reopen().forget(["user-b"], client="acme") == 1
    assert reopen().erase(client="acme") == 1
    assert reopen().delete("c", client="globex", user="u1")


@pytest.mark.parametrize("value", ["Dana Whitlock", "kim@example.com", "Emeka Obuya"])
def test_forget_finds_a_value_of_any_turn(reopen, value):
    for text in ("I am Dana Whitlock.", "Mail kim@example.com", "Ask Emeka Obuya.", "Thanks."):
        say(reopen(), text, masker=Masker(allow=["EMAIL"]))
    assert reopen().forget([value], client="acme") == 1


def test_earlier_turns_are_not_searched_for_personal_data_again(reopen):
    searched = []
    masker = Masker(allow=["EMAIL"], detectors=[lambda text: searched.append(text) or []])
    for text in ("First.", "Second."):
        searched.clear()
        say(reopen(), text, masker=masker)
    assert set(searched) == {"Second.", "Noted."}


def test_an_outage_raises_before_a_call_and_never_loses_a_paid_answer(tmp_path, caplog):
    def break_database(request):
        with closing(sqlite3.connect(tmp_path / "v.db")) as database:
            database.execute("DROP TABLE coquina_records")
        return "Hello [PERSON_1]."

    model, vault = ScriptedModel(break_database), Vault(f"sqlite:///{tmp_path / 'v.db'}", key=KEY)
    agent = Writer(model, conversations=Conversations(vault))
    outcome = agent.run_sync("I am Dana Whitlock.", conversation="c")
    assert (outcome.ok, outcome.value, outcome.needs_review) == (True, "Hello Dana Whitlock.", True)
    assert "no such table" in outcome.review_reason
    assert "could not be saved" in caplog.text
    with pytest.raises(VaultError, match="no such table"):
        agent.run_sync("Who am I?", conversation="c")
    assert len(model.requests) == 1


def test_history_that_was_not_masked_is_masked_for_an_agent_that_masks(reopen):
    say(reopen(), "I am Dana Whitlock.", masker=Masker.off())
    assert say(reopen(), "Again.")[1][0] == "I am [PERSON_1]."


async def test_turns_at_the_same_time_are_both_kept_with_their_own_people(reopen):
    both = asyncio.Barrier(2)

    class Waiting(ScriptedModel):
        async def complete(self, request):
            await both.wait()
            return await super().complete(request)

    agent = Writer(Waiting("Hello [PERSON_1]."), conversations=reopen())
    names = ["Dana Whitlock", "Emeka Obuya"]
    await asyncio.gather(*(agent.run(f"I am {name}.", conversation="c") for name in names))
    said = sorted(text for _, text in reopen().messages("c"))
    assert said == [f"{words} {name}." for words in ("Hello", "I am") for name in names]


def test_old_turns_are_left_out_whole_to_fit_the_window():
    model = ScriptedModel(*[calling(("look", {})), "Seen."] * 20)
    model.context_window = 1000
    look = tool(lambda: "word " * 100, name="look")
    agent = Writer(model, tools=[look], conversations=Conversations())
    for number in range(20):
        assert agent.run_sync(f"Question {number}, " + "and so on " * 20, conversation="c")
    messages = model.requests[-1].messages
    assert sum(len(message.text) for message in messages) < 4000
    assert [message.role for message in messages[:2]] == ["system", "user"]
    assert any(message.text.startswith("Question 18") for message in messages)
    assert [c.id for m in messages for c in m.calls] == [m.call_id for m in messages if m.call_id]


def test_a_failed_turn_is_kept_only_if_a_tool_ran():
    down = ModelError("refused", "No.")
    model = ScriptedModel(down, calling(("refund", {})), down, "It was paid.")
    agent = Writer(
        model, tools=[tool(lambda: "paid", name="refund")], conversations=Conversations()
    )
    outcomes = [agent.run_sync(text, conversation="c") for text in ("Hi", "Refund", "Well?")]
    assert [outcome.ok for outcome in outcomes] == [False, False, True]
    assert [m.text for m in model.requests[-1].messages[1:]] == ["Refund", "", "paid", "Well?"]
    with pytest.raises(ConfigurationError, match="conversations=Conversations"):
        Writer(model).run_sync("Hi", conversation="c")


def test_forget_finds_a_private_value_that_no_text_held(reopen):
    @dataclass
    class Note:
        customer: Annotated[str, Private("PERSON")]
        body: str

    bodies = agent_for(str, shape_input=lambda self, note: note.body)
    agent = bodies(ScriptedModel("Noted."), conversations=reopen())
    agent.run_sync(Note("Dana Whitlock", "I am ill."), conversation="c")
    assert reopen().forget(["Dana Whitlock"]) == 1


# What earlier turns bring to a request, and what is left of an unfinished one.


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
