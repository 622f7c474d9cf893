"""Work goes on through a restart of the database and a change of the key."""

import logging
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from coquina import Classifier, Conversations, Journal
from coquina.cost import Meter, read_charges
from coquina.testing import ScriptedModel
from coquina_privacy import Vault, VaultError, VaultKeyError
from own_postgres import own_postgres  # noqa: F401
from support import LABELS, Writer, tickets, true_labels, values

KEY, NEW_KEY = bytes(range(32)), bytes(32)
KIM = "kim@example.com"


@pytest.fixture
def server(own_postgres):  # noqa: F811
    return own_postgres


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_job_waits_out_a_restart_and_keeps_its_answers(server, caplog, mode):
    caplog.set_level(logging.INFO, "coquina.waiting")
    vault, texts, asked, starts = Vault(server.url, key=KEY), tickets(600), [], []

    def start_at_the_first_notice(record):
        starts.append(starts or pool.submit(server.start))
        return True

    def label(text):
        asked.append(text)
        if len(asked) == 200:
            server.stop(mode)
        return text.split()[0]

    waiting = logging.getLogger("coquina.waiting")
    waiting.addFilter(start_at_the_first_notice)
    try:
        with ThreadPoolExecutor(1) as pool, Meter(vault) as meter:
            model = ScriptedModel.for_items(label)
            classifier = Classifier(LABELS, model, journal=Journal(vault), meter=meter)
            assert values(classifier.run_sync(texts, client="acme")) == true_labels(texts)
    finally:
        waiting.removeFilter(start_at_the_first_notice)
    assert "is away. Waiting up to" in caplog.text
    assert {outcome.source for outcome in classifier.run_sync(texts, client="acme")} == {"cache"}
    assert sorted(asked) == sorted(texts)
    assert read_charges(vault) == meter.charges


@pytest.mark.slow
def test_a_database_that_stays_away_or_was_never_there_raises(server, caplog):
    caplog.set_level(logging.INFO, "coquina.waiting")
    vault = Vault(server.url, key=KEY, wait=0.5)
    server.stop()
    with pytest.raises(VaultError, match="cannot be used"):
        Vault(server.url, key=KEY)
    assert not caplog.records
    for _ in range(2):
        with pytest.raises(VaultError, match="cannot be used"):
            vault.tokenise([KIM], kind="EMAIL")
    assert len(caplog.records) == 1
    server.start()
    assert vault.reveal(vault.tokenise([KIM], kind="EMAIL")) == [KIM]


@pytest.mark.parametrize("has_passed", [True, False])
@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)  # SQLite has no socket.
def test_a_turn_whose_commit_was_never_confirmed_is_kept_once(database_url, has_passed):
    conversations, armed = Conversations(Vault(database_url, key=KEY)), []

    def lose(connection):
        if armed and armed.pop():
            driver = connection.connection.driver_connection
            if has_passed:
                driver.commit()
            driver.close()

    def answer(request):
        armed.append(True)
        return "Hello."

    sa.event.listen(sa.Engine, "commit", lose)
    try:
        outcome = Writer(ScriptedModel(answer), conversations=conversations).run_sync(
            "Hi.", conversation="c"
        )
    finally:
        sa.event.remove(sa.Engine, "commit", lose)
    assert (outcome.needs_review, armed) == (False, [])
    assert conversations.messages("c") == [("user", "Hi."), ("assistant", "Hello.")]


def test_a_turn_that_could_not_be_saved_is_saved_before_the_next(tmp_path):
    def rename(old, new):
        with closing(sqlite3.connect(tmp_path / "v.db")) as file:
            file.execute(f"ALTER TABLE {old} RENAME TO {new}")
        return "Refunded."

    model = ScriptedModel(lambda request: rename("coquina_records", "away"), "You are welcome.")
    vault = Vault(f"sqlite:///{tmp_path / 'v.db'}", key=KEY)
    agent = Writer(model, conversations=Conversations(vault))
    assert agent.run_sync("Refund me.", conversation="c").needs_review
    with pytest.raises(VaultError):
        agent.run_sync("Hello?", conversation="c")
    rename("away", "coquina_records")
    agent.run_sync("Thanks.", conversation="c")
    said = [message.text for message in model.requests[-1].messages[1:]]
    assert said == ["Refund me.", "Refunded.", "Thanks."]


ROTATION = """
import sys
from coquina_privacy import Vault
vault = Vault(sys.argv[1], key=bytes(range(32)))
vault.rotate(b"between the old and the new key.")
print(*vault.tokenise(["kim@example.com"], kind="EMAIL", client="made elsewhere"))
vault.rotate(bytes(32))
"""


def test_a_job_goes_on_when_another_process_changes_the_key(database_url):
    Vault(database_url, key=KEY).tokenise([KIM], kind="EMAIL", client="not yet read")
    vault, model = Vault(database_url, key=KEY), ScriptedModel.for_items(lambda text: "other")
    classifier = Classifier(LABELS, model, journal=Journal(vault))
    assert classifier.run_sync(["x"], client="first")[0]
    token = subprocess.check_output([sys.executable, "-c", ROTATION, database_url], text=True)
    clients = ["first", "not yet read", "made elsewhere", "newcomer"]
    assert all(classifier.run_sync(["y"], client=client)[0] for client in clients)
    assert vault.reveal([token.strip()], client="made elsewhere") == [KIM]

    again = Classifier(LABELS, model, journal=Journal(Vault(database_url, key=NEW_KEY)))
    assert {again.run_sync(["y"], client=client)[0].source for client in clients} == {"cache"}
    with pytest.raises(VaultKeyError):
        Vault(database_url, key=KEY)


def test_a_vault_of_format_1_is_read_unchanged_and_survives_a_rotation(tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name("format-1.db"), tmp_path))
    token, before = "EMAIL_e440b86f8da77393ba1897ab", path.read_bytes()
    read_only = Vault(f"sqlite:///file:{path}?mode=ro&uri=true", key=KEY)
    assert read_only.own_tokens([token], client="acme") == {token}
    with pytest.raises(VaultKeyError):
        Vault(f"sqlite:///{path}", key=NEW_KEY)
    assert path.read_bytes() == before
    working = Vault(f"sqlite:///{path}", key=KEY)
    Vault(f"sqlite:///{path}", key=KEY).rotate(NEW_KEY)
    for vault in (working, Vault(f"sqlite:///{path}", key=NEW_KEY)):
        assert vault.reveal([token], client="acme") == [KIM]
