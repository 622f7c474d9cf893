import asyncio
import json
import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from subprocess import PIPE, Popen
from typing import Annotated

import pytest

from coquina import ConfigurationError, Conversations
from coquina.models import ModelError
from coquina.testing import ScriptedModel, calling
from coquina.tools import tool
from coquina_privacy import Masker, Private, Vault, VaultError
from models.turns import Turn, in_order
from support import Writer, agent_for, coquina, forked_command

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


def test_chat_goes_on_after_a_restart_and_piped_text_cannot_approve(server, tmp_path):
    (folder := tmp_path / "helper").mkdir()
    (folder / "system-prompt.md").write_text("Help.")
    (folder / "agent.yaml").write_text("tools: [look, pay]")
    (tmp_path / "mine.py").write_text(
        "from coquina.tools import tool\n"
        "def look(who: str): return who == 'Dana Whitlock'\n"
        "pay = tool(lambda: 1, name='pay', approval=True)"
    )
    calls = [("look", {"who": "[PERSON_1]"}), ("pay", {})]
    in_order(server, Turn(calls=calls), Turn("Found [PERSON_1]."), Turn("Yes, [PERSON_1]."))

    def chat(lines):
        arguments = (folder, "--tools", "mine", "--conversation", "c", "--model", "openai:sim")
        env = {"OPENAI_BASE_URL": f"{server.url}/v1"}
        return coquina("chat", *arguments, input=lines, env=env, cwd=tmp_path)

    first = chat("Find Dana Whitlock.\n/exit\nyes\n")
    assert (first.returncode, first.stdout) == (0, "Found Dana Whitlock.\n")
    assert "[pay: refused]" in first.stderr
    assert chat("Sure?\n").stdout == "Yes, Dana Whitlock.\n"
    assert '"content": "true"' in json.dumps(server.calls[-1].body)


def test_chat_carries_on_after_a_database_error(server, tmp_path):
    (folder := tmp_path / "helper").mkdir()
    (folder / "system-prompt.md").write_text("Help.")
    in_order(server, Turn("One."), Turn("Three."))
    env = os.environ | {
        "OPENAI_BASE_URL": f"{server.url}/v1",
        "COQUINA_DATABASE_URL": f"sqlite:///{tmp_path / 'v.db'}",
    }
    arguments = forked_command("chat", folder, "--model", "openai:sim")

    def rename(old, new):
        with closing(sqlite3.connect(tmp_path / "v.db")) as database:
            database.execute(f"ALTER TABLE {old} RENAME TO {new}")

    with Popen(arguments, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True) as chat:
        print("First.", file=chat.stdin, flush=True)
        assert chat.stdout.readline() == "One.\n"
        rename("coquina_records", "away")
        print("Second.", file=chat.stdin, flush=True)
        assert any("no such table" in line for line in chat.stderr)
        rename("away", "coquina_records")
        assert (chat.communicate("Third.\n")[0], chat.returncode) == ("Three.\n", 1)
    assert [m["content"] for m in server.calls[-1].body["messages"][1:]] == [
        "First.",
        "One.",
        "Third.",
    ]


def test_forget_finds_a_private_value_that_no_text_held(reopen):
    @dataclass
    class Note:
        customer: Annotated[str, Private("PERSON")]
        body: str

    bodies = agent_for(str, shape_input=lambda self, note: note.body)
    agent = bodies(ScriptedModel("Noted."), conversations=reopen())
    agent.run_sync(Note("Dana Whitlock", "I am ill."), conversation="c")
    assert reopen().forget(["Dana Whitlock"]) == 1
