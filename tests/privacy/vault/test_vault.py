import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, EmailStr, Field

from coquina_privacy import Private, Vault, VaultError, VaultKeyError
from coquina_privacy.vault.record import Record
from forking import warm_python

KEY = bytes(range(32))
KIM, LEE = "kim@example.com", "lee@example.org"


@pytest.fixture
def vault(database_url):
    with Vault(database_url, key=KEY) as opened:
        yield opened


@pytest.fixture
def path(tmp_path):
    return tmp_path / "vault.db"


def at(path, key=KEY):
    return Vault(f"sqlite:///{path}", key=key)


def sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def emails(vault, *values, client="acme"):
    return vault.tokenise(values, kind="EMAIL", client=client)


def test_a_token_belongs_to_one_value_kind_and_client(vault, database_url):
    kim, shouted, lee = emails(vault, KIM, f" {KIM.upper()} ", LEE)
    assert re.fullmatch("EMAIL_[0-9a-f]{24}", kim)
    assert kim == shouted != lee
    assert emails(Vault(database_url, key=KEY), KIM, client=" ACME ") == [kim]
    others = emails(vault, KIM, client="globex") + vault.tokenise([KIM], kind="id", client="acme")
    assert len({token[-24:] for token in [kim, *others]}) == 3
    assert vault.reveal([lee, kim, others[0], "nonsense\0"], client="acme") == [
        LEE,
        KIM,
        None,
        None,
    ]


def test_a_bare_string_is_not_a_list_of_values(vault):
    with pytest.raises(TypeError, match="list"):
        vault.tokenise(KIM, kind="EMAIL")


IN_MEMORY = Vault("sqlite://", key=KEY)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(st.characters()))
def test_any_value_comes_back(value):
    IN_MEMORY.erase(client=None)
    assert IN_MEMORY.reveal(IN_MEMORY.tokenise([value], kind="X")) == [value.strip()]


def test_threads_agree(vault):
    values = [f"user{n}@example.com" for n in range(50)]
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: tuple(emails(vault, *values)), range(16)))) == 1


WORKER = """
import json, random, sys
from coquina_privacy import Vault
print(flush=True); sys.stdin.readline()
vault, seen, chance = Vault(sys.argv[1], key=bytes(range(32))), [], random.Random(sys.argv[2])
for _ in range(10):
    values = [f"user{n}@example.com" for n in chance.sample(range(600), 100)]
    seen += zip(values, vault.tokenise(values, kind="EMAIL", client="acme"))
print(json.dumps(seen))
"""


def test_eight_processes_agree_from_the_first_moment(database_url):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [
        subprocess.Popen([*warm_python(), "-c", WORKER, database_url, str(n)], **pipes)
        for n in range(8)
    ]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    pairs = {tuple(pair) for worker in workers for pair in json.loads(worker.communicate()[0])}
    values, tokens = zip(*pairs, strict=True)
    assert len(set(values)) == len(set(tokens)) == len(pairs) > 590
    assert Vault(database_url, key=KEY).reveal(tokens, client="acme") == list(values)


def test_a_wrong_key_is_refused(vault, database_url):
    with pytest.raises(VaultKeyError, match="key is wrong"):
        Vault(database_url, key=Vault.new_key())


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE coquina_tokens SET sealed = (SELECT max(sealed) FROM coquina_tokens)",
        "UPDATE coquina_tokens SET sealed = 'text'",
        "UPDATE coquina_tokens SET digest = randomblob(16)",
        "UPDATE coquina_tokens SET token = 'X' || token",
        "UPDATE coquina_clients SET wrapped_key = randomblob(92)",
        "UPDATE coquina_clients SET sealed_salt = randomblob(92)",
        "DELETE FROM coquina_clients",
        "DELETE FROM coquina_vault",
        "DROP TABLE coquina_vault",
    ],
)
def test_an_altered_row_never_gives_a_second_set_of_tokens(path, damage):
    emails(at(path), KIM, LEE)
    sql(path, damage)
    with pytest.raises(VaultKeyError):
        emails(at(path), KIM, LEE)


def test_a_row_moved_to_another_client_does_not_open(path):
    (token,) = emails(at(path), KIM)
    emails(at(path), LEE, client="globex")
    sql(path, "UPDATE coquina_tokens SET client = 'globex'")
    with pytest.raises(VaultKeyError):
        at(path).reveal([token], client="globex")


def test_rotation_keeps_every_token_and_retires_the_old_key(vault, database_url):
    tokens, stale, new_key = emails(vault, KIM), Vault(database_url, key=KEY), Vault.new_key()
    vault.rotate(new_key)
    assert emails(vault, KIM) == emails(Vault(database_url, key=new_key), KIM) == tokens
    with pytest.raises(VaultKeyError):
        Vault(database_url, key=KEY)
    with pytest.raises(VaultKeyError):
        stale.rotate(Vault.new_key())


KILLED_ROTATION = """
import os, sys
from sqlalchemy import Engine, event
from coquina_privacy import Vault
vault, updates = Vault(sys.argv[1], key=bytes(range(32))), []
@event.listens_for(Engine, "after_cursor_execute")
def die(connection, cursor, statement, *rest):
    updates.append(statement.startswith("UPDATE"))
    if sum(updates) == 3:
        os._exit(9)
vault.rotate(bytes(32))
"""


def test_a_killed_rotation_loses_nothing(vault, database_url):
    tokens = {client: emails(vault, KIM, client=client) for client in "abcd"}
    assert subprocess.call([*warm_python(), "-c", KILLED_ROTATION, database_url]) == 9
    reopened = Vault(database_url, key=KEY)
    assert [reopened.reveal(t, client=client) for client, t in tokens.items()] == [[KIM]] * 4


def test_forget_reaches_every_store_and_only_that_person(vault):
    kim, lee = emails(vault, KIM, LEE)
    elsewhere = emails(vault, KIM, client="globex")
    (note,) = vault.tokenise(["from Kim"], kind="NOTE", client="acme", containing=[[KIM]])
    notes = vault.store("notes")
    notes.put([Record(b"1", "a", ["KIM%40example.com"]), Record(b"2", "b", [LEE])], client="acme")
    assert vault.forget([KIM], kind="EMAIL", client="acme") == {"tokens": 2, "notes": 1}
    assert notes.get([b"1", b"2"], client="acme") == [None, "b"]
    new_kim, same_lee = emails(vault, KIM, LEE)
    assert (new_kim != kim, same_lee) == (True, lee)
    assert vault.reveal([kim, note, lee], client="acme") == [None, None, LEE]
    assert vault.reveal(elsewhere, client="globex") == [KIM]


def test_erase_destroys_one_client_even_for_a_vault_open_elsewhere(vault, database_url):
    other = Vault(database_url, key=KEY)
    old, kept = emails(other, KIM), emails(vault, KIM, client="globex")
    vault.store("notes").put([Record(b"1", "a", [KIM])], client="acme")
    assert vault.erase(client="Acme") == {"tokens": 1, "notes": 1}
    assert vault.erase(client="acme") == {"tokens": 0}
    assert other.reveal(old, client="acme") == [None]
    assert emails(other, KIM) == emails(vault, KIM) != old
    assert vault.reveal(kept, client="globex") == [KIM]


@pytest.mark.parametrize("how", ["forget", "erase", "rotate"])
def test_deleted_data_is_gone_from_the_files(path, how):
    vault, values = at(path), [f"user{n}@example.com" for n in range(500)]
    emails(vault, *values)
    vault.store("notes").put([Record(v.encode(), v, [v]) for v in values], client="acme")
    if how == "rotate":
        doomed = sql(path, "SELECT wrapped_key FROM coquina_clients")
        vault.rotate(Vault.new_key())
    else:
        doomed = sql(path, "SELECT sealed_salt FROM coquina_clients")
        doomed += sql(path, "SELECT digest, holder FROM coquina_mentions")
        for table in ("coquina_tokens", "coquina_records"):
            doomed += sql(path, f"SELECT digest, sealed FROM {table}")
        vault.erase(client="acme") if how == "erase" else vault.forget(values, client="acme")
    stored = b"".join(file.read_bytes() for file in path.parent.iterdir())
    assert [blob for row in doomed for blob in row if blob in stored] == []
    assert b"example.com" not in stored
    assert KEY not in stored


def test_records_expire_by_age(vault):
    notes = vault.store("notes")
    notes.put([Record(b"1", {"a": 1})], client="acme")
    assert notes.expire(timedelta(days=1)) == 0
    assert notes.get([b"1"], client="acme", max_age=timedelta(days=1)) == [{"a": 1}]
    assert notes.get([b"1"], client="acme", max_age=timedelta()) == [None]
    assert vault.store("others").get([b"1"], client="acme") == [None]
    assert notes.expire(timedelta()) == 1


def test_texts_round_trip_and_each_reveal_is_recorded(vault):
    text = f"Hello, this is Dana Whitlock, [PERSON_1] is broken. Mail {KIM}, mobile+61491570156abc"
    stored = vault.tokenise_text(text, client="acme")
    assert not re.search("Dana|kim@|4915", stored)
    assert f"[{emails(vault, KIM)[0]}]" in stored
    assert vault.reveal_text(stored, client="globex") == stored
    assert vault.reveal_text(stored, client="acme") == text
    assert [entry[1:] for entry in vault.reveal_log()] == [("globex", 0), ("acme", 3)]


class Customer(BaseModel):
    name: Annotated[str, Private("PERSON")]
    email: EmailStr
    born: Annotated[date, Private("BIRTH_DATE")]
    number: Annotated[int, Private("ACCOUNT")]
    notes: list[str]


def test_models_round_trip(vault):
    customer = Customer(
        name='Zed "Q"', email=KIM, born=date(1990, 2, 3), number=4471, notes=[f"copy {LEE}"]
    )
    stored = vault.tokenise_model(customer, client="acme")
    assert not re.search("Zed|@|1990-|4471\\b", json.dumps(stored))
    assert vault.reveal_model(stored, Customer, client="acme") == customer


def test_a_database_written_in_format_1_opens(path):
    shutil.copy(Path(__file__).with_name("format-1.db"), path)
    vault = at(path)
    assert emails(vault, KIM.upper()) == ["EMAIL_e440b86f8da77393ba1897ab"]
    assert vault.reveal(["EMAIL_e440b86f8da77393ba1897ab"], client="acme") == [KIM]
    assert vault.store("notes").get([b"1"], client="acme") == [{"a": 1}]
    assert vault.forget([LEE], client="acme") == {"tokens": 0, "notes": 1}


def test_a_newer_format_is_refused(path):
    at(path)
    sql(path, "UPDATE coquina_vault SET format = 3")
    with pytest.raises(VaultError, match="newer Coquina"):
        at(path)


def test_an_unusable_database_is_named(path):
    path.write_text("not a database, " * 20)
    with pytest.raises(VaultError, match=r"vault\.db cannot be used"):
        at(path)
    with pytest.raises(VaultError, match="sqlite:///"):
        Vault("vault.db", key=KEY)


@pytest.mark.parametrize(
    ("stored", "given", "erased"),
    [
        ("+61 491 570 156", "+61491570156", 1),
        ("Dana  Whitlock", "dana whitlock", 1),
        ("GB82 WEST 1234", "GB82WEST1234", 1),
        ("1/2/1990", "01.02.1990", 1),
        ("020 7946 0958", "+44 20 7946 0958", 1),
        ("+44 (0)20 7946 0958", "+44 20 7946 0958", 1),
        ("(202) 555-0143", "+1 202 555 0143", 1),
        ("+45 20 7946 0958", "+44 20 7946 0958", 0),
        ("Anna Li", "Ann Ali", 0),
        ("81.2.69.142", "81.26.9.142", 0),
        ("1/11/1990", "11/1/1990", 0),
    ],
)
def test_forget_ignores_formatting_but_spares_other_people(vault, stored, given, erased):
    vault.tokenise([stored], kind="X")
    vault.store("notes").put([Record(b"1", "a", [stored])], client=None)
    counts = vault.forget([given])
    assert (counts["tokens"], counts.get("notes", 0)) == (erased, erased)


def test_an_altered_row_does_not_block_forget(path):
    emails(at(path), KIM, LEE)
    sql(path, "UPDATE coquina_tokens SET sealed = 'text'")
    assert at(path).forget([KIM], client="acme") == {"tokens": 1}


def test_a_bare_string_is_not_a_list_of_mentions(vault):
    with pytest.raises(TypeError, match="list"):
        vault.store("notes").put([Record(b"1", "a", KIM)], client=None)


def test_tokenising_twice_changes_nothing(vault):
    once = vault.tokenise_text(f"Dear Dana Whitlock, mail {KIM}, password: hunter22 now")
    assert vault.tokenise_text(once) == once
    lookalike = "API_3f9c1b7e5a2d4c6e8f0a1b2c"
    assert lookalike not in vault.tokenise_text(f"password: {lookalike}")


def test_a_model_that_does_not_fit_is_reported_without_its_values(vault):
    with pytest.raises(ValueError, match=r"email \(missing\)") as raised:
        vault.reveal_model({"name": emails(vault, KIM)[0]}, Customer, client="acme")
    assert (KIM in str(raised.value), raised.value.__context__) == (False, None)


def test_a_field_with_an_alias_for_writing_round_trips(vault):
    class Contact(BaseModel):
        email: str = Field("", serialization_alias="to")

    assert vault.reveal_model(vault.tokenise_model(Contact(email=KIM)), Contact).email == KIM


def test_a_failed_rewrite_does_not_hide_that_the_key_changed(path):
    vault = at(path)

    @sa.event.listens_for(vault._database._engine, "before_cursor_execute", retval=True)
    def break_vacuum(connection, cursor, statement, parameters, *rest):
        return statement.replace("VACUUM", "VACUUM nothing"), parameters

    with pytest.raises(VaultError, match="keep the new one"):
        vault.rotate(bytes(32))
    at(path, bytes(32))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_write_can_use_the_vault(path):
    vault, writing, forking = at(path), threading.Event(), threading.Event()

    def mentions():
        writing.set()
        forking.wait()
        yield KIM

    records = [Record(b"1", "a", mentions())]
    with ThreadPoolExecutor() as pool:
        pool.submit(vault.store("notes").put, records, client="acme")
        writing.wait()
        forking.set()
        if (child := os.fork()) == 0:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            try:
                emails(vault, LEE)
            finally:
                os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    assert vault.forget([LEE], client="acme") == {"tokens": 1}


def test_a_field_that_is_called_like_a_person_keeps_its_name(vault):
    class Charge(BaseModel):
        bill: int

    class Account(BaseModel):
        owner: Annotated[str, Private("PERSON")]
        charges: dict[str, Charge]

    account = Account(owner="Bill", charges={KIM: Charge(bill=5)})
    stored = vault.tokenise_model(account)
    assert list(stored["charges"].values()) == [{"bill": 5}]
    assert KIM not in stored["charges"]
    assert vault.reveal_model(stored, Account) == account
