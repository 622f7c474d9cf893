"""`vault forget`, `erase` and `rotate`, from a labelled file to what they print."""

import asyncio
import csv
import os
from pathlib import Path

import pytest

from coquina import Decisions
from coquina_privacy import Vault
from support import LABELS, command, coquina

KEY = bytes(range(32))
ID, OTHER = "001A0000006Vm9r", "001A0000006Vm9R"
TICKETS = """ref,email,sender,text
1042,dana@example.com,Dana Whitlock <dw@example.org>,billing question
7,emeka@example.com,Emeka Obuya <eo@example.org>,technical fault
8,ines@example.com,Ines Costa <ic@example.org>,technical fault
"""
JOB = ("classify", "in.csv", "--labels", ",".join(LABELS), "--model", "openai:m", "--column=text")


@pytest.fixture
def vault(provider, database_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("COQUINA_DATABASE_URL", database_url)
    monkeypatch.setenv("COQUINA_KEY", KEY.hex())
    Path("in.csv").write_text(TICKETS)
    with Vault(database_url, key=KEY) as opened:
        yield opened


def forget(*arguments, **options):
    return coquina("vault", "forget", *arguments, **options)


def output():
    return list(csv.DictReader(Path("in.labelled.csv").read_text().splitlines()))


def test_a_rows_answer_goes_with_a_value_of_another_column(vault):
    assert coquina(*JOB, "--client", "acme", "--tokenise", "sender").returncode == 0
    assert vault.forget(["Dana Whitlock"], client="acme") == {"tokens": 1, "journal": 1}
    assert forget("ines@example.com", "--client=acme", "-y").stdout == "tokens: 0\njournal: 1\n"


def test_exports_are_among_the_files_to_check(vault):
    Decisions(vault, key="t", client="acme").record([("by dana@example.com", "other")])
    Path("tokens.csv").write_text(
        f"a,b\n{vault.tokenise_text('by x@example.com', client='acme')},1\n"
    )
    coquina("decisions", "--key", "t", "--client", "acme", "-o", "truth.csv")
    coquina("vault", "reveal", "--client", "acme", "--table", "tokens.csv", "-o", "real.csv")
    for words in (("forget", "dana@example.com", "--all-clients"), ("erase", "--client=acme")):
        said = coquina("vault", *words, "--yes").stderr
        assert f"{os.sep}truth.csv" in said and f"{os.sep}real.csv" in said


@pytest.mark.parametrize(
    "words",
    [("forget", "x", "--client=globx"), ("forget", "x"), ("erase", "--client=Globex Europe Ltd")],
)
def test_a_client_that_the_vault_does_not_know_is_an_error(vault, words):
    vault.tokenise(["x"], kind="X", client="globex")
    ran = coquina("vault", *words, "--yes")
    assert (ran.returncode, ran.stdout, "Nothing is stored" in ran.stderr) == (2, "", True)


def test_an_ambiguous_number_is_asked_about(vault):
    decisions = Decisions(vault, key="t")
    rows = {"hers": {"a": "1042"}, "his": {"b": "1042"}, "hers too": {"c": "1042"}}
    decisions.record([(text, "other") for text in rows], about=rows.values())
    refused = forget("1042", "--yes")
    assert (refused.returncode, "ambiguous" in refused.stderr) == (2, True)
    assert "decisions: 1" in forget("1042", input="y\ny\nn\nn\n").stdout
    assert "decisions: 1" in forget("1042", "--column", "c", "--yes").stdout
    assert [decision.text for decision in decisions.export()] == ["his"]


@pytest.mark.parametrize("how", ["erase", "forget"])
def test_an_erasure_during_a_job_stands(vault, provider, how):
    async def erase_first(call):
        if how == "erase":
            vault.erase(client="acme")
        else:
            vault.forget(["dana@example.com"], client="acme")

    provider.intercept = erase_first
    header, *rows = TICKETS.splitlines()
    Path("in.csv").write_text("\n".join([f"{header},who", *(f"{row},acme" for row in rows)]))
    assert coquina(*JOB, "--client-column", "who", "--tokenise", "email").returncode == 0
    revealed = vault.reveal([row["email"] for row in output()], client="acme")
    if how == "erase":
        assert (revealed, vault.clients()) == ([None] * 3, [])
    else:
        assert revealed == [None, "emeka@example.com", "ines@example.com"]
        assert vault.forget(["dana@example.com"], client="acme") == {"tokens": 0}


def test_ids_that_differ_in_case_are_refused(vault, provider):
    Path("both.csv").write_text(f"account,text\n{ID},billing a\n{OTHER},billing b\n")
    Path("other.csv").write_text(f"account,text\nacme,billing a\n{OTHER},billing b\n")
    by_column = (*JOB[2:], "--client-column", "account")
    refusals = [coquina("classify", "both.csv", *by_column)]
    assert coquina(*JOB, "--client", OTHER, "--dry-run").returncode == 0
    vault.tokenise(["x"], kind="X", client=ID)
    refusals.append(coquina("classify", "other.csv", *by_column))
    refusals.append(coquina("vault", "erase", "--client", OTHER, "--yes"))
    assert [(r.returncode, f"{ID} and {OTHER}" in r.stderr) for r in refusals] == [(2, True)] * 3
    assert (provider.calls, vault.clients()) == ([], [ID])


def test_an_output_of_an_id_is_corrected_and_listed(vault):
    coquina(*JOB, "--client", ID)
    labelled = Path("in.labelled.csv")
    labelled.write_text(labelled.read_text().replace(",billing,", ",other,"))
    assert coquina("correct", labelled, "--client", OTHER).returncode == 2
    assert "1 changed" in coquina("correct", labelled).stderr
    ran = forget("dana@example.com", "--all-clients", "--yes")
    assert "decisions: 1" in ran.stdout and labelled.name in ran.stderr


@pytest.mark.slow
def test_a_job_goes_on_through_a_rotation_of_the_key_file(provider, tmp_path, monkeypatch):
    async def rotate_first(call):
        if call is provider.calls[0]:
            rotation = await asyncio.create_subprocess_exec(*command("vault", "rotate", "--yes"))
            assert await rotation.wait() == 0

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    rows = [f"client {letter},billing {letter},{letter}@example.com" for letter in "abcdefgh"]
    Path("in.csv").write_text("\n".join(["who,text,email", *rows]))
    provider.intercept = rotate_first
    for _ in range(2):
        assert coquina(*JOB, "--client-column", "who", "--tokenise", "email").returncode == 0
    assert len(provider.items_asked) == len(rows)
    assert list(Path(os.environ["COQUINA_HOME"]).glob("key.retired-*"))
