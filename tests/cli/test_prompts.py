import csv
import io
import json
import subprocess
from pathlib import Path

import httpx2
import pytest

from coquina import Workspace
from coquina_prompts import HttpPrompts, PromptError, SqlPrompts
from support import coquina, forked_command, tickets

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture(autouse=True)
def place(tmp_path, provider, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("COQUINA_PROMPTS_TOKEN", "all-secret")


@pytest.fixture
def server(tmp_path):
    pytest.importorskip("uvicorn")
    url = f"sqlite:///{tmp_path / 'served.db'}"
    store = SqlPrompts(url)
    store.save("k", "Acme wording", client="acme", labels=["billing", "technical", "other"])
    arguments = ("prompts", "serve", "--prompts", url, "--port", "0", "--client-token", "acme=own")
    with subprocess.Popen(forked_command(*arguments), stderr=subprocess.PIPE, text=True) as process:
        process.url = process.stderr.readline().split()[-1]
        # The first answer waits for the server to start.
        httpx2.get(process.url, timeout=60)
        yield process
        process.kill()


def classify(*arguments, texts=("billing x",), **options):
    Path("in.csv").write_text("\n".join(["text", *texts]))
    ran = coquina("classify", "in.csv", "-o", "-", "--key", "k", *arguments, **options)
    return ran, list(csv.DictReader(io.StringIO(ran.stdout)))


def test_edit_compare_and_undo():
    def prompts(*arguments):
        return coquina("prompts", *arguments, "--client", "acme").stdout

    prompts("set", "k", "One", "--labels", "billing,other", "--model", "openai:sim")
    assert "acme@2" in prompts("set", "k", "Two", "--note", "shorter")
    assert prompts("diff", "k").splitlines()[-2:] == ["-One", "+Two"]
    prompts("rollback", "k")
    assert prompts("show", "k") == "One\n"
    assert "shorter" in prompts("history", "k")
    ran, (row,) = classify("--client", "ACME")
    assert (row["label"], row["prompt_version"]) == ("billing", "acme@3")
    prompts("reset", "k")
    assert prompts("list") == ""
    ran, _ = classify("--client", "acme", "--model", "openai:sim")
    assert (ran.returncode, "no labels" in ran.stderr) == (2, True)


def test_mixed_clients_are_each_labelled_by_their_own_prompt(provider):
    Path("in.csv").write_text(
        "client,text\nacme,payment x\nGlobex,finance x\n,other x\nACME,return y\nnew,other z\n"
    )
    options = ["--key", "triage", "--prompts", SAMPLES / "agents", "--client-column", "client"]
    options += ["--model", "openai:sim", "-o", "-"]
    assert len(coquina("classify", "in.csv", *options, "--dry-run").stdout.splitlines()) == 3
    ran = coquina("classify", "in.csv", *options)
    rows = list(csv.DictReader(io.StringIO(ran.stdout)))
    assert [row["label"] for row in rows] == ["payment", "finance", "", "return", "other"]
    assert [row["prompt_version"].split("@")[0] for row in rows] == [
        "acme",
        "globex",
        "",
        "acme",
        "shared",
    ]
    assert (ran.returncode, rows[2]["status"]) == (1, "failed")
    assert sorted(len(call.pack) for call in provider.calls) == [1, 1, 2]


def test_the_server_wants_a_token_and_limits_it(server):
    assert server.url.startswith("http://127.0.0.1:")
    own = HttpPrompts(server.url, token="own", cache_seconds=0)
    assert [own.get("k", client="acme").text for _ in range(2)] == ["Acme wording"] * 2
    assert own.get("unknown", client="acme") is None
    for store, status in ((own, "403"), (HttpPrompts(server.url, token="wrong"), "401")):
        with pytest.raises(PromptError, match=status):
            store.get("k", client="globex")
    url, headers = f"{server.url}/prompt?key=k&client=acme", {"Authorization": "Bearer own"}
    etag = httpx2.get(url, headers=headers).headers["etag"]
    assert httpx2.get(url, headers={**headers, "If-None-Match": etag}).status_code == 304
    assert httpx2.post(url, headers=headers).status_code == 405
    assert coquina("prompts", "serve", env={"COQUINA_PROMPTS_TOKEN": ""}).returncode == 2


def test_an_outage_of_the_server(server, provider):
    served, sim = ("--prompts", server.url), ("--model", "openai:sim")
    ran, _ = classify(*served, *sim, "--client", "acme", env={"COQUINA_PROMPTS_TOKEN": "wrong"})
    assert (ran.returncode, provider.calls) == (2, [])

    provider.intercept = lambda call: server.kill()
    for texts in (tickets(2500), ["other later"]):
        ran, rows = classify(*served, *sim, "--client", "acme", texts=texts)
        assert {(row["status"], row["prompt_version"]) for row in rows} == {("ok", "acme@1")}
    assert ran.stderr.count("is unavailable") == 1

    provider.calls.clear()
    ran, (row,) = classify(*served, *sim, "--client", "globex")
    assert (ran.returncode, row["status"], provider.calls) == (1, "failed", [])
    ran, (row,) = classify(*served, *sim, "--client", "globex", "--labels", "billing,other")
    assert (row["label"], row["status"], row["prompt_version"]) == ("billing", "review", "fallback")
    assert "prompt store" in row["note"]


def test_run_prints_the_result():
    folder = SAMPLES / "agents/triage"
    assert (
        coquina("run", folder, "My parcel is a week late", "--client", "acme").stdout
        == "delivery\n"
    )
    report = json.loads(
        coquina("run", folder, "billing x", "--model", "openai:sim", "--json").stdout
    )
    assert (report["status"], report["output"]) == ("ok", "billing")
    ran = coquina("run", SAMPLES / "agents/summary", "x", "--model", "openai:sim")
    assert (ran.returncode, "--var language=" in ran.stderr) == (2, True)


def test_a_second_rollback_does_not_bring_the_abandoned_version_back():
    coquina("prompts", "set", "k", "Good")
    assert "only one version" in coquina("prompts", "rollback", "k").stderr
    coquina("prompts", "set", "k", "Bad")
    coquina("prompts", "rollback", "k")
    again = coquina("prompts", "rollback", "k")
    assert (again.returncode, "would bring back version 2" in again.stderr) == (2, True)
    assert coquina("prompts", "show", "k").stdout == "Good\n"


def test_a_files_name_is_not_saved_as_the_prompt():
    Path("triage.md").write_text("Sort each ticket.")
    ran = coquina("prompts", "set", "k", "triage.md")
    assert (ran.returncode, "--file triage.md" in ran.stderr) == (2, True)


def test_python_edits_and_rolls_back_by_the_commands_rules(tmp_path):
    store = SqlPrompts(f"sqlite:///{tmp_path / 'p.db'}")
    store.save("k", "One", labels=["a", "b"], model="local")
    edited = store.edit("k", "Two", inherit=["model"])
    assert (edited.text, list(edited.labels), edited.model) == ("Two", ["a", "b"], None)
    assert store.rollback("k").text == "One"
    with pytest.raises(PromptError, match="Name the version"):
        store.rollback("k")
    with pytest.raises(PromptError, match="The text is empty"):
        store.edit("k", " ")


def test_lists_for_masking_are_set_shown_and_used(provider):
    Path("things.txt").write_text("gizmo\nwidget, large\n\ndoodad\n")
    own = ("k", "--client", "acme")
    lists = ("--known-file", "THING=things.txt", "--known", "PROJECT=bluebird,wren")
    coquina("prompts", "set", *own, "--labels", "billing,other", "--model", "openai:sim", *lists)
    texts = ["billing gizmo", "doodad"]
    ran, rows = classify("--client", "acme", texts=texts)
    assert (ran.returncode, [row["status"] for row in rows]) == (0, ["review", "review"])
    assert all("list them in --keep" in row["note"] for row in rows)
    assert '--keep: "gizmo", "doodad".' in ran.stderr
    assert "--allow" not in ran.stdout + ran.stderr
    coquina("prompts", "set", *own, "--keep", "gizmo")
    shown = coquina("prompts", "show", *own).stderr.splitlines()
    assert shown[-3:] == ["Keep: gizmo", "Known: PROJECT, 2 values", "Known: THING, 3 values"]
    masked = coquina("mask", "-", "--key", *own, input="the gizmo and the doodad are broken")
    assert masked.stdout == "the gizmo and the [THING_1] are broken\n"


def test_a_server_gives_a_clients_lists_to_its_token_alone(server, tmp_path):
    url = f"sqlite:///{tmp_path / 'served.db'}"
    store = Workspace().open_prompts(url)
    store.edit("k", client="acme", keep=["gizmo"], known={"PROJECT": ["bluebird"]})
    store.save("k", client="stark", known={"PROJECT": ["heron"]})
    Workspace(tmp_path / "other").open_prompts(url).save("k", client="wayne", known={"A": ["kite"]})
    reader = HttpPrompts(server.url, token="own")
    prompt = reader.get("k", client="acme")
    assert (prompt.keep, prompt.known) == (("gizmo",), {"PROJECT": ("bluebird",)})
    with pytest.raises(PromptError, match="refused the token"):
        reader.get("k", client="stark")
    with pytest.raises(PromptError, match="cannot read the `known` values"):
        HttpPrompts(server.url, token="all-secret").get("k", client="wayne")
    remote = Workspace(tmp_path / "remote")
    assert remote.open_prompts(server.url).get("k", client="acme") == prompt
    assert remote.forget(["bluebird"], client="acme").counts["prompt copies"] == 1
