"""`forget` takes all of one person and nothing of a stranger, and what it took stays away."""

import sqlite3
from contextlib import closing
from typing import Annotated

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

import people
from coquina import BatchAgent, Classifier, Conversations, Credentials, Decisions, Journal
from coquina.cost import Meter
from coquina.teams import Gate, Runs, Sequential, Step
from coquina.testing import ScriptedModel
from coquina_privacy import Masker, Private, Vault, VaultError
from coquina_privacy.vault.keyring import ClientAccess
from coquina_privacy.vault.record import UNOWNED, Record
from people import GIVEN, HERS, KEY, ROWS, STRANGERS, TEXTS, classifier
from support import LABELS, Writer, agent_for, coquina

KIM, LEE = "kim@example.com", "lee@example.org"


@pytest.fixture
def vault(database_url):
    with Vault(database_url, key=KEY) as opened:
        yield opened


@pytest.fixture(params=["new", "released"])
def filled(request, database_url):
    if request.param == "released":
        return Vault(request.getfixturevalue("released_url"), key=KEY)
    people.store_all(vault := Vault(database_url, key=KEY))
    return vault


def decided(vault, key="rows"):
    return {decision.text for decision in Decisions(vault, key=key, client="acme").export()}


def record_rows(vault, rows):
    Decisions(vault, key="rows", client="acme").record(
        [(text, "other") for text in rows], about=rows.values()
    )


def sources(outcomes):
    return [outcome.source for outcome in outcomes]


def test_every_spelling_goes_from_every_store_and_strangers_stay(filled):
    filled.forget(GIVEN, client="acme")
    assert decided(filled, "texts") == set(STRANGERS)
    assert decided(filled) == ROWS.keys() - {"in two columns"}
    conversations = Conversations(filled)
    assert [text for text in TEXTS if conversations.messages(text, client="acme")] == STRANGERS
    assert {run.item for run in Runs(filled).waiting(client="acme")} == set(STRANGERS)
    tokenised = people.tokenised_texts(filled)
    revealed = {text: filled.reveal_text(tokenised[text], client="acme") for text in TEXTS}
    assert [text for text in TEXTS if revealed[text] == text] == STRANGERS
    assert not any("Whitlock" in revealed[text] or "Dana" in revealed[text] for text in HERS)
    outcomes = classifier(filled).run_sync(TEXTS, client="acme")
    assert [outcome.item for outcome in outcomes if outcome.source == "cache"] == STRANGERS


@pytest.mark.parametrize(
    ("value", "text", "is_erased"),
    [
        ("Jose", "Hi, José here", True),
        ("José García", "JOSE GARCIA wrote", True),
        ("Lukasz Wojcik", "I am Łukasz Wójcik", True),
        ("Mueller, Juergen", "Ich bin Jürgen Müller", True),
        ("Dana M. Whitlock", "I am Dana Whitlock", True),
        ("Dana M. Whitlock", "I am Dana K. Whitlock", False),
        ("Dr Dana Whitlock", "ask WHITLOCK Dana about it", True),
        ("Dana Whitlock", "I am Dana Maria Whitlock", True),
        ("Dana Whitlock", "Ask Dana. Then ask Tom Whitlock", False),
        ("Dana Whitlock", "I am Danae Whitlock", False),
        ("Jan van der Berg", "see van der Berg, Jan", True),
        ("Anne-Marie O'Neil", "see O’Neil, Anne Marie", True),
        ("zorvath", "my login zorvath is locked", True),
        ("Dana", "I am Dana Smith", False),
        ("dana@example.com", "try dana+shop@example.com", True),
        ("dana@example.com", "mail dana@example.comThanks", True),
        ("dana@example.co", "mail dana@example.co.uk", False),
        ("dana@example.co", "mail dana@example.com", False),
        ("(202) 555-0143", "call +1 202-555-0143 ext. 12", True),
        ("1-202-555-0143", "call (202) 555-0143", True),
        ("0044 20 7946 0958", "ref 02079460958", True),
        ("06 12 34 56 78", "appelez le +33 6 12 34 56 78", True),
        ("+44 20 7946 0958", "call +45 20 7946 0958", False),
        ("1234567", "customer number 71234567", False),
        ("12 Elm Street", "I live at 12 Elm Street, London N1 9GU", True),
    ],
)
def test_a_value_is_known_however_it_is_written(value, text, is_erased):
    vault, in_memory = Vault("sqlite://", key=KEY), Conversations()
    Decisions(vault, key="k").record([(text, "other")])
    Writer(ScriptedModel("Noted."), conversations=in_memory).run_sync(text, conversation="c")
    tokenised = vault.tokenise_text(text)
    assert vault.forget([value]).get("decisions", 0) == in_memory.forget([value]) == is_erased
    assert tokenised == text or (vault.reveal_text(tokenised) != text) == is_erased


PIECES = [
    *"M,.-_'@#( \né李½\u0301",
    "Dana",
    "van",
    "Dr",
    "+44",
    "020 7946",
    "0958",
    "10.42",
    "a.com",
]
IN_MEMORY = Vault("sqlite://", key=KEY)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join).filter(str.strip))
def test_whatever_a_record_mentions_reaches_it(value):
    IN_MEMORY.store("notes").put([Record(b"1", "a", [value])], client=None)
    assert IN_MEMORY.forget([value]) == {"tokens": 0, "notes": 1}


def test_half_a_name_keeps_its_token_while_others_share_it(vault):
    names = ["Dana Whitlock", "Dana Smith"]
    record_rows(vault, {name.upper()[::-1]: dict(enumerate(name.split())) for name in names})
    halves = ["Dana", "Whitlock", "Smith"]
    tokens = vault.tokenise(halves, kind="PERSON", client="acme", containing=[[h] for h in halves])
    assert vault.forget(["Dana Whitlock"], client="acme") == {"tokens": 1, "decisions": 1}
    assert vault.reveal(tokens, client="acme") == ["Dana", None, "Smith"]


def test_a_customer_number_spares_tickets_and_amounts(vault):
    record_rows(vault, ROWS)
    tokens = [
        vault.tokenise([value], kind=kind, client="acme", containing=[[value]])[0]
        for value, kind in [("1042", "ACCOUNT"), ("1042", "TICKET"), ("10.42", "ACCOUNT")]
    ]
    assert vault.forget(["1042"], client="acme") == {"tokens": 1, "decisions": 2}
    assert decided(vault) == ROWS.keys() - {"her row", "customer number 1042 is mine"}
    assert vault.reveal(tokens, client="acme") == [None, "1042", "10.42"]


def test_a_number_in_columns_that_do_not_tell_is_left_until_one_is_named(vault):
    record_rows(vault, {"hers": {"Ref": "1042"}, "his": {"job": 1042}, f"by {KIM}": {}})
    with pytest.raises(VaultError, match=r'ambiguous.*"Ref".*"job"') as raised:
        vault.forget(["1042", KIM], client="acme")
    assert (raised.value.counts["decisions"], decided(vault)) == (1, {"hers", "his"})
    assert "1042" not in f"{raised.value} {raised.value!r}"
    assert vault.forget(["1042"], client="acme", columns=["ref"])["decisions"] == 1
    assert decided(vault) == {"his"}


def test_a_number_in_rows_of_release_0_1_is_asked_about_one_by_one(released_url):
    vault = Vault(released_url, key=KEY)
    with pytest.raises(VaultError, match="ambiguous"):
        vault.forget(["1042"], client="acme")
    assert decided(vault) == ROWS.keys() - {"customer number 1042 is mine"}
    vault.forget(["1042"], client="acme", ask=lambda doubt: doubt.texts == ("her row",))
    assert decided(vault) == {"a stranger's ticket", "a stranger's amount", "in two columns"}


@pytest.mark.parametrize("jobs", [[[KIM, LEE]], [[KIM], [LEE]]], ids=["together", "later"])
def test_an_answer_that_rows_share_goes_with_any_of_them(vault, jobs):
    for addresses in jobs:
        classifier(vault).run_sync([f"refund {address}" for address in addresses])
    assert vault.forget([LEE]) == {"tokens": 0, "journal": 1}


def test_a_single_answer_from_the_journal_goes_with_whoever_got_it(vault):
    agent = Writer(ScriptedModel("Dear [EMAIL_1]"), journal=Journal(vault))
    assert sources(agent.run_sync(f"from {each}") for each in (KIM, LEE)) == ["model", "cache"]
    assert vault.forget([LEE]) == {"tokens": 0, "journal": 1}


@pytest.mark.parametrize("masker", [Masker(), Masker.off()], ids=["masked", "unmasked"])
@pytest.mark.parametrize("address", [KIM, LEE])
def test_a_private_field_that_the_model_never_saw_reaches_the_answer(vault, masker, address):
    class Ticket(BaseModel):
        text: str
        sender: Annotated[str, Private("EMAIL")]

    agent = agent_for(str, BatchAgent, shape_input=lambda self, ticket: ticket.text)(
        ScriptedModel.for_items(str), journal=Journal(vault), masker=masker
    )
    assert all(agent.run_sync([Ticket(text="refund", sender=each) for each in (KIM, LEE)]))
    assert vault.forget([address]) == {"tokens": 0, "journal": 1}


def test_a_misspelt_client_raises_and_erasing_twice_does_not(vault):
    vault.tokenise([KIM], kind="EMAIL", client="globex-1")
    with pytest.raises(VaultError, match="Did you mean globex-1"):
        vault.forget([KIM], client="globx-1")
    with pytest.raises(VaultError, match="Did you mean globex-1"):
        vault.erase(client="globx-1")
    assert vault.erase(client="globex-2") == {"tokens": 0}
    assert [vault.erase(client="globex-1") for _ in range(2)] == [{"tokens": 1}, {"tokens": 0}]


def interrupting(erase, reply):
    """Return a model's script that erases, once, before it replies."""
    waiting = [erase]

    def script(asked):
        while waiting:
            waiting.pop()()
        return reply

    return script


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize("value", [None, "Dana Whitlock", "K-88213", "u17"])
def test_a_first_turn_under_way_is_not_kept_and_the_next_is(vault, in_memory, value):
    conversations = Conversations(None if in_memory else vault)

    def erase():
        if value:
            conversations.forget([value], client="acme")
        else:
            conversations.erase(client="acme")

    agent = Writer(ScriptedModel(interrupting(erase, "Hello.")), conversations=conversations)
    whose = {"client": "acme", "user": "u17"}
    for kept in (0, 2):
        assert agent.run_sync("I am Dana M. Whitlock, with K-88213.", conversation="c", **whose)
        assert len(conversations.messages("c", **whose)) == kept


def test_a_client_that_is_erased_during_a_turn_does_not_come_back(vault, database_url):
    script = interrupting(lambda: Vault(database_url, key=KEY).erase(client="acme"), "Hello.")
    with Meter(vault) as meter:
        agent = Writer(ScriptedModel(script), conversations=Conversations(vault), meter=meter)
        assert agent.run_sync("I am Dana Whitlock.", client="acme", conversation="c")
    assert vault.clients() == []


def test_a_client_that_is_erased_during_a_job_does_not_come_back(vault, database_url, caplog):
    script = interrupting(lambda: Vault(database_url, key=KEY).erase(client="acme"), "other")
    with Meter(vault) as meter:
        model = ScriptedModel.for_items(script)
        job = Classifier(LABELS, model, journal=Journal(vault), meter=meter, pack_size=2)
        assert all(job.run_sync(TEXTS, client="acme"))
    assert vault.clients() == []
    assert "Client acme was erased during this work" in caplog.text
    job.run_sync(TEXTS, client="acme")
    assert set(sources(job.run_sync(TEXTS, client="acme"))) == {"cache"}


def test_a_person_who_is_forgotten_during_a_job_is_not_stored_and_the_rest_are(vault, database_url):
    script = interrupting(
        lambda: Vault(database_url, key=KEY).forget(GIVEN, client="acme"), "other"
    )
    job = Classifier(LABELS, ScriptedModel.for_items(script), journal=Journal(vault))
    assert all(job.run_sync(TEXTS, client="acme"))
    expected = ["model"] * len(HERS) + ["cache"] * len(STRANGERS)
    assert sources(job.run_sync(TEXTS, client="acme")) == expected
    assert set(sources(job.run_sync(TEXTS, client="acme"))) == {"cache"}


def test_others_can_write_while_forget_reads_and_the_file_is_rewritten_once(tmp_path, monkeypatch):
    vault = Vault(f"sqlite:///{tmp_path / 'v.db'}", key=KEY)
    for client in ("acme", "globex", None):
        vault.store("journal").put([Record(b"1", f"by {KIM}"), Record(b"2", "x")], client=client)
    statements, writes = [], []

    def note(connection, cursor, statement, *rest):
        statements.append(statement)

    def write_meanwhile(drawer, *record):
        with closing(sqlite3.connect(tmp_path / "v.db", timeout=0)) as other:
            writes.append(other.execute("BEGIN EXCLUSIVE"))
        return open_record(drawer, *record)

    open_record = ClientAccess.open_record
    monkeypatch.setattr(ClientAccess, "open_record", write_meanwhile)
    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        assert vault.forget([KIM], all_clients=True) == {"tokens": 0, "journal": 3}
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)
    assert (len(writes), statements.count("VACUUM")) == (6, 1)


def test_forget_reads_every_page_and_leaves_no_mention(tmp_path, monkeypatch):
    monkeypatch.setattr("coquina_privacy.vault.erasure._ROWS_IN_A_PAGE", 7)
    monkeypatch.setattr("coquina_privacy.vault.erasure._MENTIONS_IN_A_PAGE", 7)
    vault = Vault(f"sqlite:///{tmp_path / 'v.db'}", key=KEY)
    entries = [Record(b"%d" % n, [KIM, LEE][n % 2], [f"code-{n}", "same"]) for n in range(100)]
    vault.store("journal").put(entries, client=None)
    assert vault.forget([KIM])["journal"] == 50
    with closing(sqlite3.connect(tmp_path / "v.db")) as file:
        assert file.execute("SELECT count(*) FROM coquina_mentions").fetchall() == [(100,)]


@pytest.mark.parametrize(
    ("text", "value", "is_erased"),
    [
        ("account K-88213 is locked", "k-88213", True),
        ("Anna Berg Logistics here", "Anna Berg", True),
        ("I live at 12 Elm Street, London N1 9GU", "12 Elm Street", True),
        ("account K-882130 is locked", "K-88213", False),
        ("Anna Bergman here", "Anna Berg", False),
        ("my bill is wrong", "Bill", False),
        ("write to anna.kim7@example.com", "kim7@example.com", False),
    ],
)
def test_forget_reads_the_stored_text(database_url, text, value, is_erased):
    vault, echo = (
        Vault(database_url, key=Vault.new_key()),
        ScriptedModel(lambda r: r.messages[-1].text),
    )
    Decisions(vault, key="k").record([(text, "other")])
    Writer(echo, conversations=Conversations(vault)).run_sync(text, conversation="c")
    Sequential(Step(Writer(echo), name="draft"), Gate("check"), runs=Runs(vault)).run_sync(text)
    erased = dict.fromkeys(["decisions", "conversations", "runs"] if is_erased else [], 1)
    assert vault.forget([value]) == {"tokens": 0, **erased}


def test_an_answer_goes_but_not_the_clients_endpoint():
    vault = Vault("sqlite://", key=Vault.new_key())
    Credentials(vault).set("openai", client="acme", base_url="https://K-88213.example.com/v1")
    Writer(ScriptedModel("Unlock K-88213."), journal=Journal(vault)).run_sync("x", client="acme")
    assert vault.forget(["K-88213"], client="acme") == {"tokens": 0, "journal": 1}


def test_an_empty_list_of_values_does_not_pass_for_an_erasure():
    coquina("vault", "tokenise", "kim@example.com")
    assert coquina("vault", "forget", "--yes", input="").returncode == 2


@pytest.mark.parametrize("how", ["forget", "erase"])
def test_any_clients_erasure_deletes_the_copies_that_may_be_anyones(database_url, how):
    with Vault(database_url, key=Vault.new_key()) as vault:
        vault.tokenise(["kim@example.com"], kind="EMAIL", client="acme")
        vault.store(UNOWNED).put([Record(b"page", "a scanned page")], client=None)
        if how == "forget":
            vault.forget(["kim@example.com"], client="acme")
        else:
            vault.erase(client="acme")
        assert vault.store(UNOWNED).values(client=None) == []
