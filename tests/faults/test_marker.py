"""A planted name and address go through every feature, and must turn up nowhere."""

import base64
import gc
import json
import logging
import os
import tempfile
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import BaseModel, field_validator

from batch.deferred.conftest import BatchProvider
from coquina import BatchAgent, Classifier, Conversations, Decisions, Journal, Meter
from coquina.batch.evaluation import evaluate_sync, html_report
from coquina.guardrails import AskAgain, Block
from coquina.listeners import on_outcome, on_tool
from coquina.models.batch_api import BatchApiModel
from coquina.tables import read_table
from coquina.teams import Gate, Goal, Parallel, Router, Runs, Sequential, Step
from coquina.tools import tool
from coquina_privacy import Masker, Private, Vault
from faults.traces import EMAIL, NAME, TEXT, Traces, holds_marker
from models.turns import Turn, in_order
from models.wire import KINDS, Raw, Say, fault, model_of
from simulator import completion, error
from support import LABELS, Judge, Writer, agent_for, coquina, kinds, model_at, tickets, values

ECHO = "Dear [PERSON_1] at [EMAIL_1]."
RESTORED = f"Dear {NAME} at {EMAIL}."
ROWS = [f"{ticket}. My name is {NAME}, write to {EMAIL}" for ticket in tickets(12)]
DESK = Path(__file__).parents[2] / "samples" / "desk"


def explode(*given):
    raise ValueError(f"Cannot handle {given}")


@pytest.fixture
def watch(provider, server, spans, measurements, recwarn, capfd, monkeypatch, tmp_path_factory):
    """The traces, and a function that gathers the last of them and returns the leaks."""
    traces, root, scratch = Traces(), logging.getLogger(), tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def leaks():
        gc.collect()  # A task's unread exception is logged only when the task is freed.
        calls = [*provider.calls, *server.calls]
        traces.add("request", *(f"{call.body} {dict(call.headers)}" for call in calls))
        traces.add("span", *(span.to_json() for span in spans()))
        traces.add("metric", measurements())
        traces.add("warning", *(warning.message for warning in recwarn))
        traces.add("terminal", *capfd.readouterr())
        traces.files(Path(os.environ["COQUINA_HOME"]))
        traces.files(scratch)
        return traces.leaks()

    level = root.level
    root.setLevel(logging.DEBUG)
    root.addHandler(traces)
    yield traces, leaks
    root.removeHandler(traces)
    root.setLevel(level)


@pytest.fixture
def traces(watch):
    """Fails the test, as it ends, if a marker was left anywhere."""
    yield watch[0]
    assert watch[1]() == []


@pytest.fixture
def vault(traces):
    with Vault(f"sqlite:///{os.environ['COQUINA_HOME']}/vault.db", key=Vault.new_key()) as made:
        yield made


@pytest.fixture
def model(server):
    server.reply = Turn(ECHO)
    return model_of("openai", server)


def test_the_search_finds_what_is_left_on_purpose(watch, model, server):
    traces, leaks = watch
    Writer(model, masker=Masker.off()).run_sync(TEXT)
    assert {place for place, _ in leaks()} == {"request"}
    assert {"span", "log openai"} <= {place.partition(".")[0] for place, _ in traces.seen}

    logging.getLogger("other").debug("%s", EMAIL)
    with traces.raising():
        explode(NAME)
    Path(tempfile.gettempdir(), "wide").write_text(TEXT, encoding="utf-16")
    assert {place for place, _ in leaks()} == {"request", "log other", "traceback", "file wide"}
    assert all(holds_marker(base64.b64encode(TEXT[cut:].encode())) for cut in range(3))


@pytest.mark.parametrize("kind", KINDS)
def test_each_wire_format_with_tools_history_and_streams(kind, traces, server, vault):
    def find(customer: str) -> dict:
        """Look a customer up."""
        return {"name": customer, "email": EMAIL}

    def broken(customer: str) -> str:
        """Fail."""
        return explode(customer, EMAIL)

    def count(number: int) -> int:
        """Take something other than a name."""
        return number

    @tool(approval=True)
    def refund(customer: str) -> str:
        """Pay."""
        return "paid"

    calls = [(name, {"customer": "[PERSON_1]"}) for name in ("find", "broken", "refund", "absent")]
    asking = Turn(ECHO, (*calls, ("count", {"number": "[PERSON_1]"})), thinking=ECHO)
    agent = Writer(
        model_of(kind, server),
        tools=[find, broken, count, refund],
        approve=explode,
        conversations=Conversations(vault),
        listeners=[on_outcome(lambda outcome: explode(outcome.value)), on_tool(explode)],
    )
    whose = {"client": "acme", "user": EMAIL, "conversation": NAME}
    in_order(server, asking, Turn(ECHO))
    outcome = agent.run_sync(TEXT, **whose)
    assert outcome.value == RESTORED
    assert {call.status for call in outcome.tool_calls} == {"ok", "error", "refused", "invalid"}

    in_order(server, asking, Turn(ECHO), Say({"questions": [ECHO]}))
    assert list(agent.stream_sync(TEXT, suggestions=1, **whose))[-1].outcome.value == RESTORED

    server.reply = Turn(ECHO, events=6, error={"error": {"message": TEXT}})
    with traces.raising():
        list(agent.stream_text_sync(TEXT, **whose))


@pytest.mark.parametrize("kind", ["openai", "responses", "anthropic"])
def test_errors_and_bad_replies_that_repeat_the_input(kind, traces, server):
    # They hold the real text, as they would where a kind is allowed through.
    replies = [fault(status, TEXT, code=TEXT, param=EMAIL) for status in (400, 401, 404, 500)]
    replies += [Raw(200, TEXT.encode()), Raw(200, {"choices": TEXT, "content": TEXT})]
    replies += [Say(TEXT), Say(TEXT, "refusal"), Say(TEXT, "length"), Say({"label": NAME})]
    for server.reply in replies:
        assert not traces.outcomes(Judge(model_of(kind, server), retries=0).run_sync(TEXT))[0]


class Picky(BaseModel):
    label: str

    @field_validator("label")
    @classmethod
    def _refuse(cls, label):
        return explode(label)


class Ticket(BaseModel):
    customer: Annotated[str, Private("PERSON")]
    body: str


def test_validators_hooks_and_checks_that_raise_with_the_value(traces, provider):
    provider.answer = lambda item: {"label": ECHO}
    model = model_at(provider)
    assert kinds(traces.outcomes(*agent_for(Picky, BatchAgent)(model).run_sync([TEXT]))) == [
        "invalid_reply"
    ]
    provider.intercept = lambda call: completion({"label": ECHO})
    agents = [
        agent_for(Picky)(model),
        agent_for(dict[str, int])(model),
        agent_for(str, shape_input=explode)(model),
        agent_for(str, parse=explode)(model),
        Writer(model, input_checks=[explode]),
        Writer(model, input_checks=[Block]),
        Writer(model, output_checks=[explode]),
        Writer(model, output_checks=[AskAgain]),
    ]
    assert not any(traces.outcomes(*(agent.run_sync(TEXT) for agent in agents)))
    provider.intercept = lambda call: completion("Dear [PERSON_1].")
    assert Writer(model).run_sync(Ticket(customer=NAME, body=f"{NAME.upper()} called"))
    traces.outcomes(Writer(model).run_sync({"text": TEXT, "odd": object()}))


def test_a_model_or_a_detector_that_raises_with_the_value(traces, model):
    class Broken:
        name = "broken"

        async def complete(self, request):
            explode(TEXT)

    agents = [Writer(Broken(), retries=0), Writer(model, masker=Masker(detectors=[explode]))]
    outcomes = traces.outcomes(*(agent.run_sync(TEXT) for agent in agents))
    assert kinds(outcomes) == ["provider_error", "masking"]


def test_a_callers_mistakes(traces, model):
    mistakes = [
        lambda: Classifier(LABELS, model).run_sync(TEXT),
        lambda: Classifier(LABELS, model).run_sync({TEXT: TEXT}),
        lambda: Classifier(LABELS, "local", examples=[("billing", TEXT)]).run_sync([TEXT]),
        lambda: Classifier(LABELS, model, examples=[TEXT]).run_sync([TEXT]),
        lambda: evaluate_sync(Classifier(LABELS, model), [("billing", TEXT)]),
    ]
    for mistake in mistakes:
        with traces.raising():
            mistake()


def test_classifiers_and_their_state(traces, provider, vault):
    model, journal = model_at(provider), Journal(vault)
    classifier = Classifier(
        LABELS, model, instructions="For {{owner}}.", examples=[(TEXT, "billing")], journal=journal
    )
    how = {"client": "acme", "variables": {"owner": NAME}}
    Decisions(vault, labels=LABELS, client="acme").record([(ROWS[0], "other")])
    with Meter(vault) as meter:
        outcomes = classifier.run_sync([*ROWS, f"POISON {TEXT}", EMAIL], meter=meter, **how)
    assert kinds(traces.outcomes(*outcomes))[-3:] == [None, "refused", "masking"]
    assert {each.source for each in classifier.iterate_sync(ROWS, **how)} == {"human", "cache"}

    scored = evaluate_sync(classifier, [(row, "billing") for row in ROWS], **how)
    traces.add("report", html_report(scored.compare(scored)), json.dumps(scored.to_json()))

    frame = pytest.importorskip("pandas").DataFrame({"text": ROWS})
    assert set(classifier.run_frame(frame, "text", **how)["status"]) == {"ok"}

    provider.answer = lambda item: {"labels": ["billing"]}
    multi = Classifier(LABELS, model, multi=True, journal=journal)
    assert values(multi.run_sync([TEXT])) == [["billing"]]
    vault.tokenise([EMAIL], kind="EMAIL", client="acme")


@pytest.mark.slow
def test_the_embedded_model_the_cascade_and_the_review_share(traces, provider, vault):
    rows = [f"{ticket}. My name is {NAME}, write to {EMAIL}" for ticket in tickets(700)]
    options = {"journal": Journal(vault), "review_share": 0.1, "examples": [(TEXT, "billing")]}
    assert all(traces.outcomes(*Classifier(LABELS, "local", **options).run_sync(ROWS)))
    cascade = Classifier(LABELS, model_at(provider), cascade=0.8, **options)
    assert {each.source for each in traces.outcomes(*cascade.run_sync(rows))} == {"local", "model"}


def test_the_batch_api(traces, vault):
    with BatchProvider() as provider:
        provider.prompt = True
        model = BatchApiModel(
            model_at(provider), vault, wait=True, poll_seconds=0.02, gather_seconds=0.1
        )
        assert all(Classifier(LABELS, model, journal=Journal(vault)).run_sync(ROWS))
    traces.add("upload", *provider.uploads, *provider.batches.values())


def test_teams_gates_goals_and_routing(traces, model, vault):
    how = {"runs": Runs(vault)}
    first = Step(Writer(model), name="first")
    last = Step(Writer(model), name="last", input="{{input}} {{first}} {{check.note}}")
    team = Sequential(first, Gate("check"), last, **how)
    waiting = team.run_sync(TEXT, user=EMAIL)
    assert team.decide_sync(waiting.run_id, True, note=TEXT).value == RESTORED

    failing = [
        Sequential(first, explode, **how),
        Sequential(Step(Writer(model), input=lambda state: explode(TEXT)), **how),
        Parallel(first, explode, **how),
        Goal(Writer(model), lambda attempt: f"Do not say {attempt}", max_rounds=2, **how),
        Goal(Writer(model), lambda attempt: explode(attempt), **how),
    ]
    for outcome in traces.outcomes(*(each.run_sync(TEXT) for each in failing)):
        assert not outcome
        traces.add("step", *(repr(step.failure) for step in outcome.steps))

    desks = [agent_for(str, key=name, description=f"About {name}")(model) for name in LABELS]
    assert Router(*desks, default="other", **how).run_sync(TEXT).value == RESTORED


def test_a_file_that_is_named_after_a_person(traces, tmp_path):
    (folder := tmp_path / NAME).mkdir()
    (folder / f"{NAME}.pdf").write_text(TEXT)
    with read_table(folder) as table:
        assert len(table) == 1
    assert any("1 of 1 files" in content for _, content in traces.seen)


def test_the_command(traces, provider, tmp_path):
    def run(*arguments, code=0, **options):
        done = coquina(*arguments, env=environment, cwd=tmp_path, **options)
        traces.add(f"stderr of {arguments[0]}", done.stderr)
        assert done.returncode == code, done.stderr
        return done.stdout

    environment = {"OPENAI_BASE_URL": provider.url, "COQUINA_MODEL": "openai:sim"}
    rows = "".join(f'"{row}",billing\n' for row in [*ROWS, f"POISON {TEXT}"])
    (tmp_path / "in.csv").write_text(f"text,team\n{rows}")
    job = ("in.csv", "--labels", ",".join(LABELS), "--column", "text")
    run("classify", *job, "-o", "out.csv", code=1)
    traces.add("scores", run("eval", *job, "--label-column", "team", "--json", code=1))
    output = tmp_path / "out.csv"
    output.write_text(output.read_text().replace(",technical,ok", ",other,ok"))
    run("correct", "out.csv")
    output.write_text(output.read_text().replace(",other,ok", f",ask {NAME},ok"))
    run("correct", "out.csv", code=2)

    provider.intercept = lambda call: completion(ECHO)
    assert RESTORED in run("chat", DESK / "writer", "--user", EMAIL, input=f"{TEXT}\nAnd?\n")
    for name, text in {
        "writer/system-prompt.md": "Write.",
        "team/team.yaml": "pattern: sequential\nsteps: [{gate: check}, {agent: writer}]",
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    run_id = json.loads(run("run", "team", TEXT, "--json", code=3))["run_id"]
    assert RESTORED in run("approve", run_id, "--note", TEXT)
    run("status", run_id)
    provider.intercept = lambda call: error(400, TEXT)
    run("run", "writer", TEXT, "--fresh", code=1)
