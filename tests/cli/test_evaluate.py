import json

import pytest

from coquina.batch.decisions import Decisions
from coquina.tables import read_table
from coquina.workspace import Workspace
from coquina_prompts import SqlPrompts
from simulator import completion, error
from support import LABELS, coquina

KNOWN = """text,label,client
billing mail to kim@example.com,Billing,acme
other row that nobody labelled,,acme
technical trouble with logging in,technical,zeta
billing page will not load,technical,zeta
other matters of the day,other,acme
"""
GIVEN = ("--labels", ",".join(LABELS))


@pytest.fixture
def known(tmp_path):
    path = tmp_path / "known.csv"
    path.write_text(KNOWN)
    return path


@pytest.fixture
def run(provider, known):
    def run(*arguments):
        env = {"OPENAI_BASE_URL": provider.url, "COQUINA_MODEL": "openai:sim"}
        column = () if "--label-column" in arguments else ("--label-column", "label")
        return coquina("eval", known, *column, *arguments, env=env, cwd=known.parent)

    return run


def test_scores_then_answers_from_the_journal(run, provider, known):
    ran = run("--json", "--min-accuracy", "0.75", "--report", "page.html")
    figures, page = json.loads(ran.stdout), known.with_name("page.html").read_text()
    assert (ran.returncode, figures["accuracy"], figures["skipped"]) == (0, 0.75, 1)
    assert len(provider.items_asked) == 4
    assert "technical → Billing: 1" in page
    assert not [word for word in ("kim@", "logging", "acme") if word in page + ran.stdout]
    again = run("--min-accuracy", "0.8")
    assert (again.returncode, len(provider.calls)) == (1, 1)
    assert "Answers from the journal: 4" in again.stderr
    assert "gave no confidence" in again.stderr


def test_an_outage_is_not_a_score(run, provider):
    provider.intercept = lambda call: error(401, "No.", code="invalid_api_key")
    ran = run(*GIVEN, "--json", "--min-accuracy", "0")
    assert (ran.returncode, json.loads(ran.stdout)["failed"]) == (1, 4)
    assert "says nothing about the model" in ran.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--labels", "billing,technical"), "data row 5"),
        (("--column", "text", "--column", "LABEL"), "gives the answer away"),
        (("--label-column", "text", "--column", "client"), "data row 1"),
        (("--report", "known.csv"), "is an input"),
        (("--report", "nowhere/page.html"), "change --report"),
        (("--min-accuracy", "90"), "from 0 to 1"),
        (("--against-version", "1"), "needs --key"),
        (("--pack-size", "2", "--against-pack-size", "2"), "are the same"),
    ],
)
def test_mistakes_stop_it_before_anything_is_sent(run, provider, known, arguments, message):
    ran = run(*arguments)
    assert (ran.returncode, ran.stdout, provider.calls) == (2, "", [])
    assert message in ran.stderr.splitlines()[-1]
    assert "kim@" not in ran.stderr
    assert known.read_text() == KNOWN


def test_wordy_labels_are_not_taken_for_the_text(run, provider, known):
    known.write_text("q,label\nhi,a question about the bill\n")
    ran = run("--labels", "a question about the bill,other")
    assert (ran.returncode, provider.calls) == (2, [])
    assert "--column" in ran.stderr


def test_scored_rows_are_no_examples_even_with_joined_columns(run, provider, known):
    known.write_text(KNOWN.replace("labelled,,", "labelled,other,"))
    ran = run("--examples", known, "--column", "text", "--column", "client", "--json")
    assert json.loads(ran.stdout)["examples_left_out"] == 5
    assert "Examples" not in provider.calls[0].system


def test_clients_are_asked_apart_and_a_blank_one_fails(run, provider, known):
    known.write_text(KNOWN + "other row with no owner,other,\n")
    ran = run(*GIVEN, "--client-column", "client", "--cascade", "0.95", "--json")
    figures = json.loads(ran.stdout)
    assert (ran.returncode, figures["accuracy"], figures["failed"]) == (1, 0.6, 1)
    assert [len(call.pack) for call in provider.calls] == [2, 2]


def test_pack_sizes_are_each_asked_whatever_a_job_saved(run, provider, known):
    env = {"OPENAI_BASE_URL": provider.url}
    coquina("classify", known, *GIVEN, "--model", "openai:sim", "--pack-size", "3", env=env)
    provider.calls.clear()
    alone = completion({"answers": [{"id": 1, "label": "technical"}]})
    provider.intercept = lambda call: alone if len(call.pack) == 1 else None
    ran = run(*GIVEN, "--against-pack-size", "1", "--json", "--report", "page.html")
    comparison = json.loads(ran.stdout)["comparison"]
    assert [len(call.pack) for call in provider.calls] == [4, 1, 1, 1, 1]
    assert (comparison["against"]["accuracy"], comparison["difference"]) == (0.5, 0.25)
    assert comparison["changes"][0] == {
        "row": 4,
        "old": "technical",
        "new": "billing",
        "true": "technical",
        "effect": "broken",
    }
    assert "Rows that changed" in known.with_name("page.html").read_text()


def test_an_earlier_version_may_lack_a_label(run, provider, tmp_path):
    url = f"sqlite:///{tmp_path / 'prompts.db'}"
    store = SqlPrompts(url)
    store.save("triage", "Early words.", labels=["Billing", "Technical"])
    store.save("triage", "Later words.", labels=LABELS)
    provider.answer = lambda item: {
        "label": "billing" if "Early" in provider.calls[-1].system else item.split()[0]
    }
    ran = run("--key", "triage", "--prompts", url, "--against-version", "1")
    assert ran.returncode == 0, ran.stderr
    assert "prompt version 1): 25.0%" in ran.stderr
    assert "+50.0 points. Rows changed: 2 (2 fixed, 0 broken)" in ran.stderr


def test_two_models_with_several_labels(run, provider, known):
    known.write_text("text,label\nbilling other,other; billing\ntechnical,technical\n")
    provider.answer = lambda item: {
        "labels": item.split()[: 1 if provider.calls[-1].body["model"] == "small" else 2]
    }
    figures = json.loads(run("--multi", "--against-model", "openai:small", "--json").stdout)
    assert (figures["accuracy"], figures["comparison"]["against"]["accuracy"]) == (1, 0.5)
    assert figures["comparison"]["changes"][0]["old"] == ["billing"]


def test_a_decision_on_a_scored_row_is_neither_answer_nor_example(run, provider):
    decided = [("billing page will not load", "technical"), ("an unscored ticket", "other")]
    Decisions(Workspace().vault, labels=LABELS).record(decided)
    figures = json.loads(run(*GIVEN, "--decided-examples", "--json").stdout)
    assert (figures["accuracy"], figures["examples_left_out"]) == (0.75, 1)
    assert "an unscored ticket" in provider.calls[0].system
    assert "will not load" not in provider.calls[0].system


def test_nor_is_it_with_a_client_column(run, provider):
    decided = [("billing page will not load", "technical"), ("an unscored ticket", "other")]
    Decisions(Workspace().vault, labels=LABELS, client="zeta").record(decided)
    ran = run(*GIVEN, "--decided-examples", "--client-column", "client", "--json")
    figures, told = json.loads(ran.stdout), "".join(call.system for call in provider.calls)
    assert (figures["accuracy"], figures["examples_left_out"]) == (0.75, 1)
    assert (told.count("an unscored ticket"), told.count("will not load")) == (1, 0)


def test_a_slip_in_the_label_column_does_not_become_a_label(run, known):
    known.write_text(f"{KNOWN}other things,\uff4f\uff54\uff48\uff45\uff52,acme\n", encoding="utf-8")
    assert json.loads(run("--json").stdout)["accuracy"] == 0.8
    known.write_text(f"{KNOWN}other things,other.,acme\n")
    ran = run()
    assert (ran.returncode, "data rows 5 and 6" in ran.stderr) == (2, True)


def test_a_dry_run_shows_both_sides_and_leaves_no_state(run, provider):
    ran = run("--dry-run", "--against-model", "openai:old", "--cascade", "0.98")
    assert [json.loads(line)["model"] for line in ran.stdout.splitlines()] == ["sim", "old"]
    assert (ran.returncode, provider.calls, Workspace().has_vault()) == (0, [], False)


@pytest.mark.parametrize("name", ["scored.csv", "scored.xlsx"])
def test_the_scored_rows_are_written_beside_their_true_labels(run, known, name):
    ran = run("-o", name, "--tokenise", "text", "--json")
    assert json.loads(ran.stdout)["accuracy"] == 0.75
    with read_table(known.with_name(name)) as table:
        rows = [dict(zip(table.header, row, strict=True)) for row in table.rows()]
    assert (rows[2]["label"], rows[2]["coquina_label"], len(rows)) == ("technical", "Billing", 4)
    assert "EMAIL_" in rows[0]["text"]
    assert (run("-o", known).returncode, known.read_text()) == (2, KNOWN)


def folder(path, text, labels=LABELS, key="triage"):
    (path / key).mkdir(parents=True)
    (path / key / "system-prompt.md").write_text(text)
    (path / key / "agent.yaml").write_text(f"labels: {json.dumps(labels)}")
    return path


@pytest.mark.parametrize("lacking", ["old", "new", "unreachable"])
def test_a_fallback_is_not_scored_in_place_of_a_prompt(run, provider, tmp_path, lacking):
    has, lacks = folder(tmp_path / "a", "Words."), folder(tmp_path / "b", "Words.", key="other")
    if lacking == "unreachable":
        lacks = provider.url
        provider.intercept = lambda call: error(503, "Down.")
    new, old = (lacks, has) if lacking == "new" else (has, lacks)
    ran = run(*GIVEN, "--key", "triage", "--prompts", new, "--against-prompts", old)
    assert (ran.returncode, provider.items_asked) == (2, [])
    assert lacking == "unreachable" or f"The {lacking} side has no prompt triage" in ran.stderr


def test_a_renamed_label_is_an_error_until_it_is_mapped(run, provider, known, tmp_path):
    new = folder(tmp_path / "draft", "Later words.")
    old = folder(tmp_path / "live", "Early words.", ["billing", "tech", "other"])
    provider.answer = lambda item: {
        "label": item.split()[0].replace("technical", "tech")
        if "Early" in provider.calls[-1].system
        else "billing"
    }
    sides = "--key", "triage", "--prompts", new, "--against-prompts", old
    for more, message in [
        ((), 'only the old has "tech", and only the new has "technical"'),
        (("--dry-run",), "with --renamed"),
        (("--renamed", "technical=tech"), "The first must be a label that only the old side has"),
    ]:
        ran = run(*sides, *more)
        assert (ran.returncode, provider.calls, message in ran.stderr) == (2, [], True)

    ran = run(*sides, "--renamed", "tech=technical", "--json", "--report", "page.html")

    figures, page = json.loads(ran.stdout), known.with_name("page.html").read_text()
    before = figures["comparison"]["against"]
    assert (figures["accuracy"], before["accuracy"], figures["file"]) == (0.25, 0.75, "known.csv")
    assert (figures["name"][-10:], before["name"][-9:]) == ("from draft", "from live")
    assert f"The old side ({before['name']}) leads by 50.0 points" in ran.stderr
    assert ("known.csv" in page, str(tmp_path) in page) == (True, False)


def test_the_verdict_comes_first_and_then_the_worst_labels(run, known):
    known.write_text(KNOWN + "billing for a month,billing,acme\n")
    told = run(*GIVEN).stderr
    places = [told.index(words) for words in ("Accuracy (sim)", "technical", "billing", " other ")]
    assert places == sorted(places)


def test_an_export_of_the_first_release_is_no_random_sample(run, known):
    known.write_text(
        "text,label,decided_at\n"
        "billing page will not load,technical,2026-01-02 10:00:00+00:00\n"
        "other matters,billing,2026-01-02 10:01:00+00:00\n"
    )
    ran = run(*GIVEN, "--json", "--report", "page.html")
    page = known.with_name("page.html").read_text()
    for told in (ran.stderr, json.loads(ran.stdout)["caveat"], page):
        assert "no random sample" in told
    assert "95% interval" not in ran.stderr + page


def test_an_exported_decision_that_no_label_fits_is_scored(run, provider, known):
    known.write_text("text,label,decided_at\nbilling words,billing,2026\nhello there,,2026\n")
    provider.answer = lambda item: {"labels": ["billing"]}
    assert json.loads(run(*GIVEN, "--multi", "--json").stdout)["accuracy"] == 0.5
