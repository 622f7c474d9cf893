"""Long waits give a sign of life, and end."""

import asyncio
import logging
import sqlite3
from contextlib import closing

import pytest

from coquina import FailureKind
from coquina.models import ModelError, breaker
from coquina_privacy import Vault, VaultError
from coquina_privacy.vault import database
from simulator import completion
from support import Writer, coquina, model_at


@pytest.fixture
def on_notice(caplog):
    """A list of functions, each called at every notice."""
    reactions, log = [], logging.getLogger("coquina.waiting")

    def react(record):
        for reaction in reactions:
            reaction()
        return True

    caplog.set_level(logging.INFO, log.name)
    log.addFilter(react)
    yield reactions
    log.removeFilter(react)


@pytest.fixture
def vault(tmp_path):
    with Vault(f"sqlite:///{tmp_path / 'vault.db'}", key=Vault.new_key()) as made:
        yield made


@pytest.fixture
def other(vault, tmp_path):
    with closing(sqlite3.connect(tmp_path / "vault.db", isolation_level=None)) as connection:
        yield connection


@pytest.mark.parametrize("lock", ["EXCLUSIVE", "IMMEDIATE", "DEFERRED"])
def test_a_lock_is_announced_and_waited_out(lock, vault, other, on_notice, caplog, monkeypatch):
    monkeypatch.setattr(database, "_NOTICE_SECONDS", 0)
    vault.tokenise(["first@example.com"], kind="EMAIL")
    other.execute(f"BEGIN {lock}")
    other.execute("SELECT * FROM sqlite_master").fetchall()
    on_notice.append(other.rollback)
    values = ["a@example.com", "b@example.com"]
    assert vault.reveal(vault.tokenise(values, kind="EMAIL")) == values
    assert "locked the database" in caplog.text


def test_a_lock_that_lasts_is_waited_for_once(vault, other, on_notice, monkeypatch):
    monkeypatch.setattr(database, "_NOTICE_SECONDS", 0)
    monkeypatch.setattr(database, "_SAME_LOCK_SECONDS", 600)
    on_notice.append(lambda: pytest.fail("It waited again."))
    other.execute("BEGIN EXCLUSIVE")
    for seconds in (0, 600):
        monkeypatch.setattr(database, "LOCK_SECONDS", seconds)
        with pytest.raises(VaultError, match="locked"):
            vault.tokenise(["a@example.com"], kind="EMAIL")


def test_a_silent_provider_is_announced(provider, on_notice, caplog, monkeypatch):
    async def reply_once_noticed(call):
        for _ in range(3000):
            if "sim: still waiting for a reply" in caplog.text:
                return completion("Sorry.")
            await asyncio.sleep(0.01)
        return completion("Nothing was announced.")

    monkeypatch.setattr(breaker, "_NOTICE_SECONDS", 0.05)
    provider.intercept = reply_once_noticed
    assert Writer(model_at(provider), retries=0).run_sync("Hello").value == "Sorry."


def test_a_provider_that_only_hangs_is_given_up_at_the_third_timeout(provider, monkeypatch):
    state, stops = breaker.Health(model_at(provider)), []
    for now in (120, 240, 360):
        monkeypatch.setattr(breaker, "monotonic", lambda now=now: now)
        state.record_error(ModelError(FailureKind.TIMEOUT, "No reply."), now - 120, probe=False)
        stops.append(state.stopped and state.stopped.kind)
    assert stops == [None, None, "unavailable"]


def test_a_first_start_without_a_network(closed_url, tmp_path):
    (tmp_path / "in.csv").write_text("text\nI was charged twice\n")
    hub = {"HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path, "HF_ENDPOINT": closed_url}
    done = coquina("classify", tmp_path / "in.csv", "--labels", "billing,other", env=hub)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "Downloading" in done.stderr and "local:FOLDER" in done.stderr
