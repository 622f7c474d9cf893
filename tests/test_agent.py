import copy
import logging
import pickle
from datetime import date
from typing import Annotated, Generic, TypedDict, TypeVar
from unittest import mock

import pytest
from pydantic import BaseModel, EmailStr, Field, field_validator
from pydantic_core import PydanticCustomError

from coquina import Agent, Classifier, ConfigurationError, RunFailed, Workspace
from coquina.models import OpenAIModel, Reply
from coquina.testing import RealCallForbidden, ScriptedModel, forbid_real_calls
from coquina_privacy import Masker, Private
from coquina_prompts import Prompt
from support import LABELS, Judge, Triage, Verdict, Writer, agent_for

GOOD = {"label": "billing", "reason": "Paid twice."}


def sent(model):
    return "\n".join(message.text for request in model.requests for message in request.messages)


async def test_an_outcome_describes_its_run():
    outcome = await Writer(ScriptedModel("Purr.")).run("a secret product")
    assert outcome
    assert (outcome.unwrap(), outcome.item) == ("Purr.", "a secret product")
    assert (outcome.source, outcome.model, outcome.prompt_version) == (
        "model",
        "scripted",
        "fallback",
    )
    assert outcome.usage.total_tokens > 0
    assert "secret" not in repr(outcome)


def test_a_failure_is_falsy_carries_the_fallback_and_pickles():
    agent = agent_for(str, on_failure=lambda self, item: f"no {item}")
    outcome = agent(ScriptedModel(OSError("boom")), retries=0).run_sync("luck")
    assert not outcome
    assert (outcome.value, outcome.needs_review) == ("no luck", True)
    assert pickle.loads(pickle.dumps(outcome)) == outcome
    with pytest.raises(RunFailed) as raised:
        outcome.unwrap()
    assert pickle.loads(pickle.dumps(raised.value)).failure == outcome.failure


def test_an_invalid_reply_is_asked_again_with_the_problem():
    model = ScriptedModel({"label": "shipping", "reason": "Late."}, GOOD)
    assert Judge(model).run_sync("x").value == Verdict(**GOOD)
    assert "label: literal_error" in model.requests[1].messages[-1].text


def test_retries_bound_the_calls():
    model = ScriptedModel("nonsense")
    assert Judge(model, retries=2).run_sync("x").failure.kind == "invalid_reply"
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    "refusal", [Reply((), "refusal"), "I'm sorry, but I can't help with that."]
)
def test_a_refusal_is_not_asked_again(refusal):
    model = ScriptedModel(refusal)
    assert Judge(model).run_sync("x").failure.kind == "refused"
    assert len(model.requests) == 1


class Contact(BaseModel):
    email: EmailStr
    card: int
    born: date
    code: str = Field(pattern=r"^[A-Z]{3}$")


class Form(BaseModel):
    name: Annotated[str, Private("PERSON")]
    note: str


def test_real_values_are_validated_but_the_wire_admits_placeholders():
    reply = {"email": "[EMAIL_1]", "card": "[CARD_1]", "born": "1990-01-02", "code": "ABC"}
    model = ScriptedModel(reply)
    contact = agent_for(Contact)(model).run_sync("kim@example.com, card 4111111111111111").unwrap()
    assert (contact.email, contact.card) == ("kim@example.com", 4111111111111111)
    assert "kim@" not in sent(model)
    fields = model.requests[0].schema.schema["properties"]
    assert all(fields[name].keys() == {"type", "description"} for name in ("email", "born", "code"))
    assert [option["type"] for option in fields["card"]["anyOf"]] == ["integer", "string"]


def test_private_fields_are_masked_in_whatever_shape_input_returns():
    model = ScriptedModel("Dear [PERSON_1]")
    agent = agent_for(str, shape_input=lambda self, form: f"{form.name} says {form.note}")
    outcome = agent(model).run_sync(Form(name='Zed "Q" Blorp', note="ask Blorp"))
    assert outcome.value == 'Dear Zed "Q" Blorp'
    assert "Blorp" not in sent(model)


def test_private_fields_are_found_through_the_agents_item_type():
    class Row(TypedDict):
        plan: Annotated[str, Private("PLAN")]

    class Reader(Agent[Row, str]):
        fallback_prompt = "Read."

        def on_failure(self, item):
            return ""

    model = ScriptedModel("ok")
    Reader(model).run_sync({"plan": "gold"})
    assert '{"plan":"[PLAN_1]"}' in sent(model)


def test_an_invented_placeholder_is_never_an_answer():
    outcome = Writer(ScriptedModel("Write to [EMAIL_2]"), retries=0).run_sync("kim@example.com")
    assert outcome.failure.kind == "invalid_reply"


class Picky(BaseModel):
    emails: dict[str, int]
    owner: str

    @field_validator("owner")
    @classmethod
    def nobody(cls, value):
        raise PydanticCustomError("value_error", "Not {expected}", {"expected": value})


def test_errors_and_logs_hold_no_value(caplog):
    model = ScriptedModel({"emails": {"[EMAIL_1]": "many"}, "owner": "[EMAIL_1]"})
    with caplog.at_level(logging.DEBUG):
        outcome = agent_for(Picky)(model, retries=1).run_sync("kim@example.com")
    assert "owner: value_error" in outcome.failure.message
    assert "kim@" not in sent(model) + outcome.failure.message + caplog.text


def test_masking_can_be_switched_off():
    model = ScriptedModel("ok")
    Writer(model, masker=Masker.off()).run_sync("kim@example.com")
    assert "kim@example.com" in sent(model)


def test_a_masker_may_be_a_class_attribute():
    model = ScriptedModel("ok")
    agent_for(str, masker=Masker(known={"PLAN": ["gold"]}))(model).run_sync("on gold")
    assert "on [PLAN_1]" in sent(model)


def test_a_hook_that_raises_fails_without_quoting_the_item():
    def explode(self, value):
        raise KeyError(value)

    for hook, kind in (("shape_input", "input_error"), ("parse", "invalid_reply")):
        outcome = agent_for(str, **{hook: explode})(ScriptedModel("Zebra")).run_sync("Zebra")
        assert outcome.failure.kind == kind
        assert "Zebra" not in outcome.failure.message


def test_parse_sees_real_values_in_intact_json():
    agent = agent_for(Verdict, parse=lambda self, raw: Verdict.model_validate_json(raw))
    model = ScriptedModel({"label": "other", "reason": "From [PERSON_1]"})
    outcome = agent(model).run_sync(Form(name='A "B" \\C', note=""))
    assert outcome.value.reason == 'From A "B" \\C'
    assert model.requests[0].schema is None


def test_what_parse_returns_must_be_the_result_type():
    agent = agent_for(int, parse=lambda self, raw: raw.removeprefix("Score: "))
    assert agent(ScriptedModel("Score: 5")).run_sync("x").value == 5
    assert not agent(ScriptedModel("Score: high")).run_sync("x")


def test_the_result_type_passes_through_generic_subclasses():
    T = TypeVar("T")

    class Lister(Agent[str, list[T]], Generic[T]):
        fallback_prompt = "List."

        def on_failure(self, item):
            return []

    class Numbers(Lister[int]):
        pass

    assert Numbers(ScriptedModel('["1", 2]')).run_sync("x").value == [1, 2]


def test_the_clients_prompt_comes_before_the_fallback():
    class Source:
        def get(self, key, *, client=None):
            return Prompt(key, "Acme wording {json}", 3, client) if client == "acme" else None

    model = ScriptedModel("ok")
    agent = Writer(model, prompts=Source())
    versions = [agent.run_sync("x", client=name).prompt_version for name in (" ACME ", "globex")]
    assert versions == ["acme@3", "fallback"]
    assert [r.messages[0].text for r in model.requests] == ["Acme wording {json}", "Do the task."]


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [
        (lambda: Writer(), "COQUINA_MODEL"),
        (lambda: Writer("gpt"), "openai:NAME"),
        (lambda: Writer("local"), "Classifier"),
        (lambda: Writer("openai:x").run_sync("x"), "OPENAI_API_KEY"),
        (lambda: Writer("openai:x", retries=-1), "retries"),
        (lambda: Writer("openai:x", masker=False), "Masker.off"),
        (lambda: agent_for(str, fallback_prompt="")("openai:x"), "fallback_prompt"),
        (lambda: agent_for(OSError)("openai:x"), "parse"),
        (lambda: Triage("openai:x", pack_size=0), "pack_size"),
        (lambda: OpenAIModel("x", base_url="localhost:8000"), "http://"),
        (lambda: Classifier("a,b"), "list"),
        (lambda: Classifier(["a", "A"]), "twice"),
        (lambda: Classifier(LABELS, instructions="Be strict."), "instructions"),
        (lambda: Classifier(LABELS, "local", instructions="Be strict."), "instructions"),
        (lambda: Classifier(LABELS, examples=[("text", "sales")]), "example 1"),
    ],
)
def test_a_callers_mistake_raises_and_names_the_fix(mistake, fix):
    with pytest.raises(ConfigurationError, match=fix):
        mistake()


def test_a_missing_hook_raises_at_construction():
    class Careless(Agent[str, str]):
        fallback_prompt = "Hi."

    with pytest.raises(TypeError, match="on_failure"):
        Careless(ScriptedModel("x"))


def test_the_environment_chooses_the_model(monkeypatch):
    assert Classifier(LABELS).model_for().name == "local"
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    with pytest.raises(ConfigurationError, match="OPENAI_API_KEY is set"):
        Classifier(LABELS)
    monkeypatch.setenv("OPENAI_MODEL", "second:8b")
    assert Writer().model_for().name == "second:8b"
    monkeypatch.setenv("COQUINA_MODEL", "openai:first")
    assert Writer().model_for().name == "first"


def test_real_calls_can_be_forbidden(provider):
    model = OpenAIModel("x", base_url=provider.url)
    with forbid_real_calls():
        for run in (Writer(model).run_sync, lambda item: Triage(model).run_sync([item])):
            with pytest.raises(RealCallForbidden):
                run("x")
    assert provider.calls == []


@pytest.mark.parametrize("hook", ["shape_input", "parse", "on_failure"])
def test_an_async_hook_is_refused_before_any_call(hook):
    async def method(self, given):
        return given

    with pytest.raises(ConfigurationError, match=hook):
        agent_for(str, **{hook: method})(ScriptedModel("Purr."))


def test_a_setting_that_is_changed_later_takes_effect_or_is_refused():
    first, second = ScriptedModel("Purr."), ScriptedModel(lambda sent: sent.messages[-1].text[::-1])
    writer = Writer(first)
    writer.model, writer.masker = second, Masker.off()
    assert writer.run_sync("kim@example.com").value == "moc.elpmaxe@mik"
    with pytest.raises(ConfigurationError, match="must be a Masker"):
        writer.masker = "off"
    assert (writer.model, writer.masker.enabled) == (second, False)


def test_a_patched_setting_ends_with_its_patch():
    model = ScriptedModel("Purr.", "Purr.")
    writer = Writer(model)
    with mock.patch.object(writer, "masker", Masker.off()):
        writer.run_sync("kim@example.com")
    writer.run_sync("kim@example.com")
    assert ["kim@" in sent.messages[-1].text for sent in model.requests] == [True, False]


def test_a_copy_keeps_what_a_subclass_holds_in_slots():
    class Signed(Writer):
        __slots__ = ("shop",)

    writer = Signed(ScriptedModel("Purr."))
    writer.shop = "Cats"
    assert copy.copy(writer).shop == "Cats"


def test_a_key_that_is_set_later_finds_the_workspaces_prompt(tmp_path):
    class Keyless(Writer):
        key = ""

    workspace, model = Workspace(tmp_path), ScriptedModel("Purr.")
    workspace.prompts.edit("late", "Be brief.")
    writer = Keyless(model, workspace=workspace)
    writer.key = "late"
    writer.run_sync("cats")
    assert model.requests[0].messages[0].text.startswith("Be brief.")


def test_a_classifiers_key_and_prompt_may_be_properties():
    class Triage(Classifier):
        key = property(lambda self: "triage")
        fallback_prompt = property(lambda self: "Sort the post.")

    model = ScriptedModel.for_items(lambda item: {"label": "a"})
    assert Triage(["a", "b"], model).run_sync(["cats"])[0].value == "a"
    assert "Sort the post." in model.requests[0].messages[0].text


@pytest.mark.parametrize("options", [{"variables": ["x"]}, {"meter": "m"}])
def test_a_run_option_of_the_wrong_type_is_named(options):
    with pytest.raises(ConfigurationError, match=min(options)):
        Writer(ScriptedModel("Purr.")).run_sync("x", **options)
