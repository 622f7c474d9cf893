from dataclasses import dataclass
from typing import Annotated

import pytest

from coquina import Classifier, ConfigurationError, Conversations, Journal
from coquina.guardrails import AskAgain, Block, Rewrite, forbid_keywords, forbid_pattern, max_length
from coquina.listeners import on_outcome, on_tool
from coquina.models import Reply, Text
from coquina.testing import ScriptedModel, calling
from coquina.tools import tool
from coquina_privacy import Masker, Private, Vault
from support import LABELS, Judge, Triage, Writer, agent_for, kinds, values


@pytest.mark.parametrize(
    ("check", "sent"),
    [
        (max_length(100), "Buy NOW,\nplease, kim@example.com"),
        (max_length(20), None),
        (max_length(20, then="rewrite"), "Buy NOW,\nplease,"),
        (forbid_keywords(["now, please"]), None),
        (forbid_keywords(["lease", "a+b"]), "Buy NOW,\nplease, kim@example.com"),
        (forbid_pattern(r"kim@\S+", then="rewrite"), "Buy NOW,\nplease, [removed]"),
        (lambda text: AskAgain("no"), None),
        (lambda text: False, None),
        (lambda text: int(text), None),
    ],
)
def test_input_checks_see_the_real_text_before_anything_is_sent(check, sent):
    model = ScriptedModel("Done.")
    outcome = Writer(model, input_checks=[check]).run_sync("Buy NOW,\nplease, kim@example.com")
    expected = [sent.replace("kim@example.com", "[EMAIL_1]")] if sent else []
    assert [request.messages[1].text for request in model.requests] == expected
    assert kinds([outcome]) == [None if sent else "blocked"]
    assert "kim" not in str(outcome.failure)


def test_asking_again_gives_the_masked_reason_and_ends_as_blocked():
    def check(verdict):
        return AskAgain(f"do not mention {verdict.reason}") if "@" in verdict.reason else None

    bad, good = ({"label": "other", "reason": reason} for reason in ("[EMAIL_1]", "fine"))
    model = ScriptedModel(bad, good)
    assert Judge(model, output_checks=[check]).run_sync("kim@example.com").value.reason == "fine"
    assert "do not mention [EMAIL_1]" in model.requests[1].messages[-1].text
    outcome = Judge(ScriptedModel(bad), output_checks=[check]).run_sync("kim@example.com")
    assert (outcome.failure.kind, outcome.value) == ("blocked", None)


def test_in_a_batch_each_row_is_checked_once_with_its_own_values_also_from_the_journal(tmp_path):
    seen = []

    def check(verdict):
        seen.append(verdict.reason)
        if "lee" in verdict.reason:
            return Block("not lee")
        return Rewrite(verdict.model_copy(update={"reason": verdict.reason + "!"}))

    model = ScriptedModel.for_items(lambda text: {"label": "other", "reason": text})
    journal = Journal(Vault(f"sqlite:///{tmp_path / 'v.db'}", key=Vault.new_key()))
    agent = Triage(model, output_checks=[check], input_checks=[max_length(30)], journal=journal)
    texts = ["to lee@example.com", "to kim@example.com", "long " * 9, "to lee@example.org"]
    for _ in range(2):
        outcomes = agent.run_sync(texts)
        assert kinds(outcomes) == ["blocked", None, "blocked", "blocked"]
        assert outcomes[1].value.reason == "to kim@example.com!"
    assert (len(seen), len(model.requests)) == (6, 1)


def test_the_embedded_models_labels_are_checked_too():
    classifier = Classifier(LABELS, "local", output_checks=[forbid_keywords(["billing"])])
    assert values(classifier.run_sync(["billing", "technical"])) == [None, "technical"]


def test_mistakes_raise():
    async def check(text):
        return None

    for options in ({"input_checks": [check]}, {"output_checks": len}, {"listeners": [print]}):
        with pytest.raises(ConfigurationError):
            Writer(ScriptedModel(""), **options)


def test_listeners_filter_and_cannot_fail_a_run(caplog):
    heard = []

    async def note(news):
        heard.append((getattr(news, "name", "outcome"), news.request_id))

    listeners = [
        on_outcome(lambda outcome: int(outcome.item)),
        on_tool(note, "b"),
        on_tool(note, when=lambda call: not call.ok),
        on_outcome(note, when=bool),
    ]
    model = ScriptedModel(calling(("a", {}), ("b", {}), ("c", {})), "Done.")
    tools = [tool(lambda: 1, name=name) for name in "ab"]
    assert Writer(model, tools=tools, listeners=listeners).run_sync("Dana", request_id="r1")
    assert sorted(heard) == [("b", "r1"), ("c", "r1"), ("outcome", "r1")]
    assert caplog.messages == ["A listener raised ValueError."]

    heard.clear()
    model = ScriptedModel.for_items(lambda text: "other")
    Classifier(LABELS, model, listeners=listeners).run_sync(["a", "", "b"], request_id="r2")
    assert heard == [("outcome", "r2")] * 2


@pytest.mark.parametrize(
    ("check", "text"),
    [
        (forbid_keywords(["password"], then="rewrite"), "my password: 4111x7kq"),
        (max_length(16, then="rewrite"), "card 4111 1111 1111 1111 please"),
    ],
)
def test_a_rewrite_does_not_unmask_a_value(check, text):
    model = ScriptedModel("Done.")
    assert Writer(model, input_checks=[check]).run_sync(text).ok
    assert "4111" not in model.requests[0].messages[-1].text


def test_a_text_with_no_spaces_is_cut_at_the_limit():
    model = ScriptedModel("Done.")
    writer = Writer(model, input_checks=[max_length(6, then="rewrite")])
    assert writer.run_sync("注文した商品がまだ届いていません").ok
    assert model.requests[0].messages[-1].text == "注文した商品"


@pytest.mark.parametrize("check", [max_length(22, then="rewrite"), lambda text: Rewrite(text[:20])])
def test_a_cut_leaves_no_half_of_a_declared_or_listed_value(check):
    @dataclass
    class Account:
        code: Annotated[str, Private("ACCOUNT")]

    model, code = ScriptedModel("Done."), "open water holdings"
    shaping = agent_for(str, shape_input=lambda self, item: f"It is for {item.code} today")
    shaping(model, input_checks=[check]).run_sync(Account(code))
    listing = Masker(known={"ACCOUNT": [code]})
    Writer(model, input_checks=[check], masker=listing).run_sync(f"It is for {code} today")
    assert [request.messages[-1].text.strip() for request in model.requests] == ["It is for"] * 2


def test_a_conversation_does_not_show_what_no_check_has_read():
    aside = Reply((Text("We guarantee it."), *calling(("look", {})).parts))
    kept, checks = Conversations(), [forbid_keywords(["guarantee"])]
    agent = Writer(ScriptedModel(aside, "We will try."), conversations=kept, output_checks=checks)
    agent.run_sync("Today?", conversation="c", tools=[tool(lambda: 1, name="look")])
    assert kept.messages("c") == [("user", "Today?"), ("assistant", "We will try.")]
