"""The journal, the key and the vault commands."""

import asyncio
import csv
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import coquina, forked_command, tickets

NAMES = ["Dana Whitlock", "Emeka Obuya", "Lise Aubert"]


@pytest.fixture
def home():
    return Path(os.environ["COQUINA_HOME"])


@pytest.fixture
def job(tmp_path, provider, monkeypatch):
    """The arguments of a job over a file with personal data."""
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.chdir(tmp_path)

    def make(count):
        with Path("in.csv").open("w", newline="") as file:
            csv.writer(file).writerows(
                [("email", "text")]
                + [
                    (f"user{n}@example.com", f"{text}. Regards, {NAMES[n % 3]} user{n}@example.com")
                    for n, text in enumerate(tickets(count))
                ]
            )
        labels = ("--labels", "billing,technical,other")
        return ["classify", "in.csv", *labels, "--model", "openai:sim", "--client", "acme"]

    return make


def read(path="in.labelled.csv"):
    with Path(path).open(newline="") as file:
        return [{**row, "source": ""} for row in csv.DictReader(file)]


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_job_pays_again_only_for_calls_in_flight(job, provider, home, how):
    arguments = [*job(3000), "--pack-size", "50", "--concurrency", "4"]
    provider.intercept = lambda call: None if call in provider.calls[:25] else asyncio.sleep(60)
    process = subprocess.Popen(forked_command(*arguments), stdout=subprocess.PIPE)
    # A worker takes its next pack only after saving, so with all of them stuck, 25 are saved.
    while len(provider.calls) < 29:
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(how)
    process.communicate(timeout=60)
    assert process.returncode in (130, -signal.SIGKILL)
    assert not Path("in.labelled.csv").exists()
    provider.intercept = None
    provider.calls.clear()
    assert coquina(*arguments).returncode == 0
    assert len(provider.items_asked) == 3000 - 25 * 50
    coquina(*arguments, "--fresh", "-o", "unbroken.csv")
    assert len(provider.items_asked) == 6000 - 25 * 50
    assert read() == read("unbroken.csv")
    stored = b"".join(path.read_bytes() for path in home.iterdir()).lower()
    assert [word for word in (b"whitlock", b"example.com", b"billing") if word in stored] == []
    assert sorted(path.name for path in Path().iterdir()) == [
        "in.csv",
        "in.labelled.csv",
        "unbroken.csv",
    ]


@pytest.mark.slow
def test_a_full_disk_stops_the_job_and_it_resumes(job, provider, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # The limit could cut it short.
    arguments = [*job(6000), "-o", "-"]
    full = coquina(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (900_000,) * 2)
    )
    assert full.returncode == 2
    assert "coquina.db cannot be used" in full.stderr.splitlines()[-1]
    provider.calls.clear()
    assert coquina(*arguments).returncode == 0
    assert 0 < len(provider.items_asked) < 6000


def test_the_key_is_made_once_and_never_replaced(job, home):
    arguments = job(2)
    assert coquina(*arguments, "--dry-run").stdout
    assert list(home.iterdir()) == []
    assert f"Created the key {home / 'key'}. Back it up" in coquina(*arguments).stderr
    assert {path.stat().st_mode & 0o777 for path in home.iterdir()} == {0o600}
    assert coquina(*arguments, "--dry-run").stdout == ""
    key = (home / "key").read_text()
    (home / "key").unlink()
    for env, cause in (({}, "Restore the key"), ({"COQUINA_KEY": "00" * 32}, "key is wrong")):
        ran = coquina(*arguments, env=env)
        assert (ran.returncode, cause in ran.stderr) == (2, True)
    assert "2 answers came from the journal" in coquina(*arguments, env={"COQUINA_KEY": key}).stderr
    assert not (home / "key").exists()


def test_tokenised_output_reveals_until_its_person_is_forgotten(job):
    coquina(*job(3), "--tokenise", "email", "--tokenise", "text")
    written = read()
    assert "@" not in str(written)
    assert "Whitlock" not in str(written)
    assert written[0]["email"] in written[0]["text"]
    reveal = ("vault", "reveal", "--client", "acme", "--table", "in.labelled.csv", "-o", "real.csv")
    assert coquina(*reveal).returncode == 0
    assert [row["text"] for row in read("real.csv")] == [row["text"] for row in read("in.csv")]
    forget = ("vault", "forget", "user1@example.com", "--client", "acme")
    assert coquina(*forget, input="n\n").returncode == 2
    assert coquina(*forget, input="y\n").stdout == "tokens: 1\njournal: 1\n"
    assert coquina(*reveal).returncode == 1
    assert ["@" in row["email"] for row in read("real.csv")] == [True, False, True]
    assert coquina("vault", "log").stdout.split()[1:3] == ["acme", "9"]
    assert coquina("vault", "expire", "--days", "0", "--yes").stdout == "journal: 2\n"
    assert coquina("vault", "erase", "--yes").returncode == 2
    assert (
        coquina("vault", "erase", "--client", "acme", "--yes").stdout
        == "output rows: 1\noutputs: 1\nusage: 1\ntokens: 5\n"
    )


def test_rotation_keeps_tokens_even_if_killed_before_the_key_file_changed(home):
    token = coquina(
        "vault", "tokenise", "--kind", "email", input="kim@example.com\n"
    ).stdout.strip()
    old_key = (home / "key").read_text()
    assert coquina("vault", "rotate", "--yes").returncode == 0
    new_key = (home / "key").read_text()
    (home / "key").rename(home / "key.next")
    (home / "key").write_text(old_key)
    assert coquina("vault", "reveal", token).stdout == "kim@example.com\n"
    assert (home / "key").read_text() == new_key != old_key


def test_rotating_one_database_does_not_lock_another(tmp_path):
    token = coquina("vault", "tokenise", "kim@example.com", "--kind", "email").stdout.strip()
    other = {"COQUINA_DATABASE_URL": f"sqlite:///{tmp_path / 'other.db'}"}
    coquina("vault", "tokenise", "x", "--kind", "x", env=other)
    assert coquina("vault", "rotate", "--yes", env=other).returncode == 0
    assert coquina("vault", "reveal", token).stdout == "kim@example.com\n"


def test_erasing_from_a_vault_that_does_not_exist_is_an_error(home):
    ran = coquina("vault", "forget", "kim@example.com", "--yes")
    assert (ran.returncode, list(home.iterdir())) == (2, [])


def test_tokenised_output_can_be_tokenised_again(job):
    columns = ("--tokenise", "email", "--tokenise", "text", "--column", "text")
    arguments = [*job(3), *columns]
    coquina(*arguments)
    first = [(row["email"], row["text"]) for row in read()]
    Path("in.labelled.csv").replace("in.csv")
    coquina(*arguments)
    assert [(row["email"], row["text"]) for row in read()] == first
