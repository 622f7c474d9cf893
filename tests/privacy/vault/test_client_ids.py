"""Two ids that differ only in letter case never pass for one client."""

import socket
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

import people
from coquina import ConfigurationError, Conversations, Credentials, Decisions
from coquina.cost import Meter, read_charges
from coquina.teams import Runs
from coquina.testing import ScriptedModel
from coquina_privacy import Vault, VaultError
from coquina_prompts import FolderPrompts, HttpPrompts, Prompt, PromptError, SqlPrompts
from people import ID, KEY, classifier
from support import Writer

OTHER = "001A0000006Vm9R"
REFUSALS = (ConfigurationError, VaultError, PromptError)


def talk(vault, client):
    agent = Writer(ScriptedModel("Hello."), conversations=Conversations(vault))
    return agent.run_sync("Hi.", client=client, conversation="c")


DOORS = {
    "tokenise": lambda vault, c: vault.tokenise(["kim"], kind="X", client=c),
    "reveal": lambda vault, c: vault.reveal(["X"], client=c),
    "forget": lambda vault, c: vault.forget(["lee"], client=c),
    "job": lambda vault, c: classifier(vault).run_sync(["refund"], client=c),
    "decisions": lambda vault, c: Decisions(vault, key="k", client=c).export(),
    "turn": talk,
    "messages": lambda vault, c: Conversations(vault).messages("c", client=c),
    "set credentials": lambda vault, c: Credentials(vault).set("openai", client=c, api_key="k"),
    "list credentials": lambda vault, c: Credentials(vault).list(client=c),
    "team": lambda vault, c: people.team(vault).run_sync("Hi.", client=c),
    "usage": lambda vault, c: read_charges(vault, client=c),
    "erase conversations": lambda vault, c: Conversations(vault).erase(client=c),
    "erase": lambda vault, c: vault.erase(client=c),
}


@pytest.mark.parametrize(("first", "second"), [(ID, OTHER), (ID.lower(), ID), (ID, ID.lower())])
def test_every_door_of_a_vault_refuses_a_second_spelling(database_url, first, second):
    talk(Vault(database_url, key=KEY), first)
    vault = Vault(database_url, key=KEY)
    for door in DOORS.values():
        with pytest.raises(REFUSALS, match=f"{first} and {second}"):
            door(vault, second)
        door(vault, f" {first} ")
    assert talk(vault, second)


def test_a_name_without_digits_is_one_client_in_any_case():
    vault = Vault("sqlite://", key=KEY)
    assert DOORS["tokenise"](vault, "Acme") == DOORS["tokenise"](vault, "ACME")


def test_what_is_kept_in_memory_refuses_it_too():
    conversations, plain = Conversations(), Writer(ScriptedModel("Hello."))
    Writer(ScriptedModel("Hello."), conversations=conversations).run_sync(
        "Hi.", client=ID, conversation="c"
    )
    assert plain.run_sync("Hi.", client=ID)
    for door in (
        lambda: plain.run_sync("Hi.", client=OTHER),
        lambda: conversations.messages("c", client=OTHER),
        lambda: conversations.erase(client=OTHER),
    ):
        with pytest.raises(ConfigurationError, match=f"{ID} and {OTHER}"):
            door()


def test_a_slip_does_not_lock_out_the_spelling_that_the_vault_knows():
    talk(vault := Vault("sqlite://", key=KEY), ID)
    job = classifier(vault)
    with pytest.raises(ConfigurationError, match=f"{ID} and {OTHER}"):
        job.run_sync(["refund"], client=OTHER)
    assert job.run_sync(["refund"], client=ID)[0]


def test_names_that_the_vault_hands_back_are_accepted():
    vault = Vault("sqlite://", key=KEY)
    with Meter(vault) as meter:
        classifier(vault, meter=meter).run_sync(["refund"], client=ID)
    Credentials(vault).set("openai", client=ID, api_key="k")
    listed = [each.client for each in (*read_charges(vault), *Credentials(vault).list())]
    assert len({DOORS["tokenise"](vault, name)[0] for name in [ID, *listed, *vault.clients()]}) == 1


def test_prompts_refuse_a_second_spelling(database_url, tmp_path):
    SqlPrompts(database_url).save("t", "Its own.", client=ID)
    (own := tmp_path / "prompts" / "t" / "clients" / ID).mkdir(parents=True)
    (own / "system-prompt.md").write_text("Its own.")
    store = SqlPrompts(database_url)
    for source in (store, FolderPrompts(tmp_path / "prompts")):
        for _ in ("from the store", "from memory"):
            with pytest.raises(PromptError, match=f"{ID} and {OTHER}"):
                source.get("t", client=OTHER)
            assert source.get("t", client=ID).text == "Its own."
    for door in (
        lambda: store.save("another key", "Text.", client=OTHER),
        lambda: store.history("t", client=OTHER),
        lambda: store.erase(client=OTHER),
    ):
        with pytest.raises(PromptError, match=f"{ID} and {OTHER}"):
            door()


def test_a_prompt_server_gives_no_id_the_prompt_of_another(tmp_path):
    uvicorn = pytest.importorskip("uvicorn")
    from coquina_prompts.server import prompt_app

    (store := SqlPrompts(f"sqlite:///{tmp_path / 'p.db'}")).save("t", "Its own.", client=ID)
    app = prompt_app(store, {"every": None, "other": OTHER})
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        pool.submit(server.run, [listener])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            asked = {"params": {"key": "t", "client": ID}, "timeout": 30}
            sent = httpx2.get(f"{url}/prompt", headers={"Authorization": "Bearer other"}, **asked)
            assert "Its own" not in sent.text
            source = HttpPrompts(url, token="every")
            assert isinstance(source.get("t", client=ID), Prompt)
            with pytest.raises(PromptError, match=f"{ID} and {OTHER}"):
                source.get("t", client=OTHER)
        finally:
            server.should_exit = True


def test_what_release_0_1_stored_under_an_id_opens_and_is_guarded_from_the_next_write(released_url):
    vault, prompts = Vault(released_url, key=KEY), SqlPrompts(released_url)
    assert prompts.get("t", client=ID).text == "Be brief."
    assert classifier(vault).run_sync(["refund"], client=ID)[0].source == "cache"
    assert Credentials(vault).list(client=ID)[0].api_key == "test-key"
    assert [charge.calls for charge in read_charges(vault, client=ID)] == [1]
    # As it listed the name then.
    DOORS["tokenise"](vault, ID.lower())
    prompts.save("t", "Be kind.", client=ID.lower())

    assert talk(vault, ID)
    assert len(Conversations(vault).messages("c", client=ID)) == 4
    (run,) = Runs(vault).waiting(client=ID)
    assert people.team(vault).decide_sync(run.run_id, True, client=ID)
    assert prompts.save("t", "Be quick.", client=ID).version == 3
    with pytest.raises(VaultError, match=f"{ID} and {OTHER}"):
        vault.erase(client=OTHER)
    with pytest.raises(PromptError, match=f"{ID} and {OTHER}"):
        prompts.get("t", client=OTHER)
