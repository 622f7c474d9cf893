"""What goes into the vault comes back as itself, and what is private stays so."""

from typing import Annotated

import pytest
from pydantic import BaseModel, SecretBytes, SecretStr

from coquina import Conversations
from coquina.testing import ScriptedModel
from coquina_privacy import Masker, Private, Vault
from support import Writer


@pytest.fixture
def vault(database_url):
    return Vault(database_url, key=Vault.new_key())


@pytest.mark.parametrize(
    ("kind", "values"),
    [("SECRET", ["hunter", "Hunter", "HUNTER"]), ("VALUE", ["003A0000006Vm9r", "003A0000006Vm9R"])],
)
def test_secrets_and_ids_that_differ_in_case_reveal_as_themselves(vault, kind, values):
    together = vault.tokenise(values, kind=kind)
    assert vault.reveal(together) == values
    assert [vault.tokenise([value], kind=kind)[0] for value in values] == together


def test_a_secret_field_comes_back_and_is_not_readable_meanwhile(vault):
    class Login(BaseModel):
        password: SecretStr
        earlier: list[SecretStr]
        pepper: dict[str, SecretBytes]

    earlier = [" Tr0ub4dor ", "tr0ub4dor", ""]
    login = Login(password="_blue horse-", earlier=earlier, pepper={"a": b"battery"})
    stored = vault.tokenise_model(login)
    assert not any(part in str(stored) for part in ("horse", "r0ub", "battery"))
    assert vault.reveal_model(stored, Login) == login


@pytest.mark.parametrize("is_first_turn", [True, False])
def test_a_private_field_that_was_sent_unmasked_is_hidden_later_and_forgotten(vault, is_first_turn):
    class Note(BaseModel):
        project: Annotated[str, Private("ACCOUNT")]

    model, conversations = ScriptedModel("Hello."), Conversations(vault)
    masking = Writer(model, conversations=conversations)
    if not is_first_turn:
        masking.run_sync("Hi.", conversation="c")
    unmasked = Writer(model, conversations=conversations, masker=Masker.off())
    unmasked.run_sync(Note(project="blue"), conversation="c")
    masking.run_sync("Go on.", conversation="c")
    assert "blue" not in "".join(model.requests[-1].texts())
    assert conversations.forget(["blue"]) == 1
