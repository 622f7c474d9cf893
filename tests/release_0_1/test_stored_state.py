"""Whatever release 0.1.0 stored is still of use. `write.py` wrote `state/`: never rewrite it."""

import csv
import io
import json
import shutil
import socket
import sys
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

from batch.deferred.conftest import BatchProvider
from coquina import Conversations, Credentials, Decisions
from coquina.cost import read_charges
from coquina.teams import Runs
from coquina.testing import ScriptedModel
from coquina_privacy import Vault
from coquina_prompts import SqlPrompts
from release_0_1 import programs, surroundings
from release_0_1.programs import LABELS, TEXTS, Verdict, coquina
from simulator import Provider, completion
from support import values

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Stored paths start with /proc")

STATE = Path(__file__).with_name("state")
FACTS = json.loads((STATE / "facts.json").read_text())
VERDICTS = [Verdict(label=text.split()[0], reason=text) for text in TEXTS]


@pytest.fixture
def provider():
    """It still has the batches that were submitted."""
    with BatchProvider() as running:
        running.files, running.batches = json.loads(json.dumps([FACTS["files"], FACTS["batches"]]))
        running._ids = iter(range(100, 200))
        yield running


@pytest.fixture
def own_provider():
    with Provider() as running:
        yield running


@pytest.fixture(autouse=True)
def a_day_later(tmp_path, monkeypatch, provider, own_provider):
    monkeypatch.chdir(shutil.copytree(STATE, tmp_path / "state"))
    with closing(socket.socket()) as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        servers = {surroundings.SHARED: provider.url, surroundings.OWN: own_provider.url}
        servers |= {surroundings.PROMPTS: down, surroundings.OCR: down}
        with surroundings.surroundings(surroundings.WRITTEN_AT + 86_400, servers):
            yield


@pytest.fixture
def vault():
    with programs.open_vault() as opened:
        yield opened


def printed(line, **options):
    ran = coquina(line, **options)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def cells(table, *columns):
    rows = csv.DictReader(io.StringIO(table.removeprefix("\ufeff")))
    return [" ".join(row[column] for column in columns) for row in rows]


def edit(name, old, new):
    text = Path(name).read_text()
    assert text.count(old) == 1
    Path(name).write_text(text.replace(old, new))


def test_tokens_reveal_and_stay_the_same(vault):
    assert vault.reveal_text(FACTS["text"], client="acme") == TEXTS[0]
    assert vault.tokenise_text(TEXTS[0], client="acme") == FACTS["text"]
    assert printed("vault log").split()[0].startswith("2030-01-1")
    again = printed("vault tokenise kim@example.com --kind email --client acme")
    assert again.strip() == FACTS["token"]


def test_the_key_file_opens_the_vault_and_can_be_rotated(provider):
    reveal = f"vault reveal {FACTS['token']} --client acme"
    assert printed(reveal) == "Kim@example.com\n"
    printed("vault rotate --yes")
    assert Path("home/key").read_text() != (STATE / "home/key").read_text()
    assert printed(reveal) == "Kim@example.com\n"
    assert cells(printed(f"{programs.CLASSIFY['one client']} -o -"), "source") == ["cache"] * 3


JOURNALLED = {
    **dict.fromkeys(("one label", "no client", "lone items", "examples"), LABELS[:2]),
    **dict.fromkeys(("own model", "own chain", "openai", "ollama", "google", "chain"), LABELS[:2]),
    "several labels": [["billing", "other"], ["technical", "other"]],
    "batch agent": VERDICTS,
    "typed agent": VERDICTS,
    "text agent": [f"Re: {text}" for text in TEXTS],
}


@pytest.mark.parametrize("job", JOURNALLED)
def test_the_journal_answers_a_program_with_no_call(vault, provider, job):
    outcomes = programs.journalled_jobs(vault, models := [])[job]()
    assert not provider.calls and not any(model.requests for model in models)
    assert [(o.value, o.source) for o in outcomes] == [(v, "cache") for v in JOURNALLED[job]]


@pytest.mark.parametrize("job", ["one client", "mixed clients", "several labels"])
def test_the_journal_answers_a_command_with_no_call(provider, job):
    printed(f"{programs.CLASSIFY[job]} -o '{job}.csv'")
    written = cells(Path(f"{job}.csv").read_text(), "label", "status", "source")
    assert (written, provider.calls) == ([f"{label} ok cache" for label in LABELS], [])


def test_the_journal_answers_for_an_embedded_model_that_is_gone(tmp_path):
    gone = {"HF_HUB_CACHE": tmp_path, "HF_HUB_OFFLINE": "1"}
    assert printed(f"{programs.ON_LOCAL} -o -", env=gone) == Path("local.csv").read_text()


@pytest.mark.slow
def test_cascade_lessons_teach_the_next_job(vault):
    topics = [topic for some in programs.TOPICS.values() for topic in some]
    texts = [f"About {topic}, case {n}" for n in range(32) for topic in topics]

    def confidences(vault):
        outcomes = programs.cascade(vault, texts)
        assert values(outcomes) == list(map(programs.topic_of, texts))
        return [outcome.confidence for outcome in outcomes if outcome.source == "local"]

    # A job repeats exactly, so only what the student learned before can change how sure it is.
    with Vault("sqlite://", key=Vault.new_key()) as empty:
        assert [] != confidences(vault) != confidences(empty)


def test_the_packing_verdict_holds(vault):
    model = ScriptedModel.for_items(lambda text: "other")
    rows = [f"other E{n}" for n in range(30)]
    assert all(programs.checking_packs(vault, model).run_sync(rows, client="packs"))
    assert [request.messages[-1].text.count("other E") for request in model.requests] == [10] * 3


def test_decisions_come_back_and_export(vault, provider):
    assert Decisions(vault, labels=LABELS, client="people").examples() == [(TEXTS[0], "other")]
    (tagged,) = Decisions(vault, key="tags", client="people").export()
    assert (tagged.text, tagged.labels) == (TEXTS[1], ("billing", "other"))
    assert tagged.decided_at.isoformat() == FACTS["decided at"]

    again = printed(f"{programs.CLASSIFY['stored prompt']} -o -")
    assert cells(again, "label", "source") == ["billing cache", "technical cache", "billing human"]
    assert provider.calls == []
    exported = printed("decisions --key triage --client umbrella -o -")
    assert cells(exported, "text", "label") == ["other thoughts on your logo billing"]


@pytest.mark.parametrize(
    ("job", "label"),
    [
        ("one client", "other"),
        ("mixed clients", "other"),
        ("several labels", "billing; other"),
        ("stored prompt", "other"),
    ],
)
def test_an_edit_to_an_output_is_guarded_and_then_taken(job, label):
    edit(f"{job}.csv", "export,technical", f"export,{label}")
    classify = f"{programs.CLASSIFY[job]} -o '{job}.csv'"
    refused = coquina(classify)
    assert (refused.returncode, "coquina correct" in refused.stderr) == (2, True)
    assert "1 changed" in coquina(f"correct '{job}.csv'").stderr
    printed(classify)
    assert cells(Path(f"{job}.csv").read_text(), "label", "source")[1] == f"{label} human"


def test_a_spreadsheet_that_was_open_during_a_review_does_not_undo_it(vault):
    Path("open in a spreadsheet.csv").replace("reviewed.csv")
    edit("reviewed.csv", "export,technical", "export,billing")
    printed("correct reviewed.csv")
    decided = Decisions(vault, labels=LABELS, client="cyberdyne").examples()
    assert {text[:9]: label for text, label in decided} == {
        "billing q": "other",
        "technical": "billing",
    }


def test_prompts_keep_their_history_and_take_new_versions():
    store = SqlPrompts("sqlite:///home/coquina.db")
    history = store.history("triage")
    assert [prompt.text for prompt in history] == ["Sort them.", "Sort them twice.", "Sort them."]
    assert history[1].note == "Careful"
    own = store.get("triage", client="umbrella")
    assert (own.text, own.model) == ("Sort them for Umbrella.", "openai:gpt-4o")
    assert list(own.labels) == LABELS
    printed("prompts rollback triage 2")
    assert "Sort them twice." in printed("prompts show triage")


def test_the_copy_of_a_served_prompt_stands_in_for_its_server():
    served = f"--key served --prompts {surroundings.PROMPTS} --client acme --model openai:gpt-4o"
    written = printed(f"classify batch.csv {served} -o -")
    assert cells(written, "status", "source", "prompt_version") == ["ok cache acme@4"] * 2


def test_a_conversation_goes_on_with_its_pseudonyms_and_tool_calls(vault):
    said = Conversations(vault).messages("monday", client="acme", user="u17")
    assert said == [("user", TEXTS[0]), ("assistant", "Sorry, Dana Whitlock.")]
    model = ScriptedModel("You are [PERSON_1], [EMAIL_1].")
    outcome = programs.helper(vault, model).run_sync("Who am I?", **programs.WHOSE)
    assert outcome.value == "You are Dana Whitlock, dana@example.com."
    assert "Order 7 of [EMAIL_1] is late." in [m.text for m in model.requests[0].messages]


def test_a_chat_goes_on(provider):
    provider.intercept = lambda call: completion("You are [EMAIL_1].")
    chat = "chat desk/writer --client acme --user u9 --conversation friday --model openai:gpt-4o"
    assert "You are lise@example.com." in printed(chat, input="Who am I?\n")
    assert "Re: I am [EMAIL_1]" in provider.calls[0].text


def test_a_waiting_run_is_approved_and_has_its_values_with_their_types(vault):
    assert FACTS["waiting run"] in [run.run_id for run in Runs(vault).waiting(client="acme")]
    drafter, states = ScriptedModel("Asked again."), []
    team = programs.refund_team(vault, drafter, lambda state: states.append(state) or "Paid.")
    outcome = team.decide_sync(FACTS["waiting run"], True, client="acme")
    assert (outcome.value, drafter.requests) == ("Paid.", [])
    (state,) = states
    assert (state.input, state.variables["limit"]) == (TEXTS[0], Decimal("50"))
    assert state.outputs["draft"] == "Sorry, Dana Whitlock."
    assert state.outputs["evidence"] == programs.evidence(None)
    (call,) = outcome.step("draft").tool_calls
    assert (call.name, call.arguments) == ("find_order", {"email": "dana@example.com"})


def test_a_failed_run_is_resumed(vault):
    team = programs.refund_team(vault, ScriptedModel("Drafted."), str)
    assert team.status(FACTS["failed run"], client="acme").failure.kind == "refused"
    resumed = team.resume_sync(FACTS["failed run"], client="acme")
    assert (resumed.status, resumed.step("draft").output) == ("waiting", "Drafted.")


def test_a_run_that_the_command_began_is_approved_and_finishes(provider):
    provider.intercept = lambda call: completion(f"Sent: {call.body['messages'][-1]['content']}")
    assert FACTS["command run"] in printed("status")
    assert printed(f"approve {FACTS['command run']}") == "Sent: Re: Refund Lise Aubert\n"
    (call,) = provider.calls
    assert "Aubert" not in call.text


def test_usage_is_reported_as_it_was(vault):
    def runs(report):
        return sorted([run[name] for name in FACTS["usage"]["runs"][0]] for run in report["runs"])

    assert runs(json.loads(printed("usage --json"))) == runs(FACTS["usage"])
    cost = sum(charge.cost for charge in read_charges(vault))
    assert cost == pytest.approx(FACTS["usage"]["total"]["cost"]) and cost > 0


def test_a_clients_credentials_are_used(vault, provider, own_provider):
    assert printed("credentials list").split()[:2] == ["tyrell", "openai"]
    printed(f"classify batch.csv {programs.SIM} --client tyrell -o -")
    assert [call.headers["Authorization"] for call in own_provider.calls] == ["Bearer own-4242"]
    assert provider.calls == []
    own = Credentials(vault).apply(programs.at_provider(), "tyrell")
    assert own.base_url == f"{surroundings.OWN}/v1"


def test_a_programs_waiting_batch_is_collected_and_not_sent_again(vault, provider):
    provider.finish()
    assert values(programs.by_batch(vault)) == LABELS[:2]
    assert provider.batches.keys() == FACTS["batches"].keys()


def test_a_commands_waiting_batch_is_collected_and_not_sent_again(provider):
    assert coquina(programs.BY_BATCH).returncode == 3
    provider.finish()
    assert cells(printed(f"{programs.BY_BATCH} -o -"), "label") == LABELS[:2]
    assert provider.batches.keys() == FACTS["batches"].keys()


def test_a_waiting_batch_still_counts_against_its_budget(provider):
    with Path("batch.csv").open("a") as file:
        file.write("other by batch\nbilling once more\n")
    # The budget has room for one request: the one that waits.
    coquina(programs.BY_BATCH)
    assert provider.batches.keys() == FACTS["batches"].keys()


def test_a_scanned_page_is_not_paid_for_again():
    pytest.importorskip("azure.ai.documentintelligence")
    columns = "text", "label", "status"
    assert cells(printed(programs.WITH_OCR), *columns) == cells(FACTS["scan"], *columns)


def test_forget_reaches_a_person_in_every_store_and_spares_the_rest(vault):
    for client in ("acme", "people"):
        vault.forget(["dana@example.com"], client=client)
    assert "dana@example.com" not in vault.reveal_text(FACTS["text"], client="acme")
    assert Decisions(vault, labels=LABELS, client="people").export() == []
    assert Conversations(vault).messages("monday", client="acme", user="u17") == []
    assert [run.run_id for run in Runs(vault).waiting(client="acme")] == [FACTS["command run"]]
    outcomes = programs.journalled_jobs(vault, [])["one label"]()
    assert [outcome.source for outcome in outcomes] == ["model", "cache"]
