"""`forget` reaches stored text even where detection missed the value."""

import pytest

from coquina import Conversations, Credentials, Decisions, Journal
from coquina.teams import Gate, Runs, Sequential, Step
from coquina.testing import ScriptedModel
from coquina_privacy import Vault
from support import Writer, coquina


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
