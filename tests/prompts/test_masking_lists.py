"""`keep` and `known`, stored with a prompt."""

import time

import pytest
import sqlalchemy as sa

from coquina import BatchAgent, Classifier, Workspace, load_agent
from coquina.conversations import Conversations
from coquina.errors import ConfigurationError
from coquina.prompt_records import SealedKnown
from coquina.testing import ScriptedModel
from coquina_privacy import Masker
from coquina_prompts import FolderPrompts, PromptError, SqlPrompts, cache
from support import LABELS, Writer, agent_for

KEY = "test.agent"
TEXT = "the gizmo of bluebird broke in the attic today"
OWN = Masker(known={"THING": ["gizmo"], "ROOM": ["attic"]}, allow=["PERSON", "ADDRESS"])
FOR_ACME = "the gizmo of [PROJECT_1] broke in the [ROOM_1] today"
FOR_OTHERS = "the [THING_1] of bluebird broke in the [ROOM_1] today"


@pytest.fixture
def workspace(tmp_path):
    made = Workspace(tmp_path / "state")
    made.prompts.save(KEY, "Do it.")
    made.prompts.save(KEY, client="acme", keep=["gizmo"], known={"project": ["bluebird", "wren"]})
    return made


def sent(model):
    return "\n".join(message.text for message in model.requests[-1].messages)


def test_every_kind_of_agent_adds_the_lists_of_that_client_alone(workspace):
    options = {"prompts": workspace.prompts, "masker": OWN}
    single, packed = ScriptedModel("Done"), ScriptedModel.for_items(lambda item: "other")
    writer = Writer(single, conversations=Conversations(), **options)
    batch = agent_for(str, BatchAgent)(packed, **options)
    classifier = Classifier(LABELS, packed, key=KEY, **options)
    runs = [
        (single, lambda client: writer.run_sync(TEXT, client=client)),
        (single, lambda client: writer.run_sync(TEXT, client=client, conversation="c")),
        (packed, lambda client: batch.run_sync([TEXT], client=client)),
        (packed, lambda client: classifier.run_sync([TEXT], client=client)),
    ]
    for model, run in runs:
        for client, masked in (("acme", FOR_ACME), ("stark", FOR_OTHERS), (None, FOR_OTHERS)):
            run(client)
            assert masked in sent(model)


def test_examples_variables_and_tokenised_cells_lose_known_values_too(workspace, tmp_path):
    workspace.prompts.save(KEY, "It is about {{topic}}.")
    model = ScriptedModel.for_items(lambda item: "other")
    classifier = Classifier(LABELS, model, key=KEY, examples=[("wren is late", "other")])
    (path := tmp_path / "in.csv").write_text(f"text\n{TEXT}\n")
    options = {"client": "acme", "variables": {"topic": "bluebird"}, "tokenise": ["text"]}
    assert workspace.label(path, classifier, output=tmp_path / "out.csv", **options).ok == 1
    for written in (sent(model), (tmp_path / "out.csv").read_text()):
        assert "bluebird" not in written
        assert "wren" not in written


def test_lists_add_to_the_shared_ones_and_follow_each_version(workspace):
    store, model = workspace.prompts, ScriptedModel("Done")
    store.save(KEY, "Do it.", keep=["Jenkins"], known={"PROJECT": ["heron"]})
    acme = store.get(KEY, client="acme")
    assert acme.keep == ("gizmo", "Jenkins")
    assert acme.known == {"PROJECT": ("bluebird", "wren", "heron")}
    assert "bluebird" not in repr(acme)
    writer = Writer(model, prompts=store, masker=OWN)
    store.edit(KEY, "Own words.", client="acme")
    writer.run_sync(TEXT, client="acme")
    assert FOR_ACME in sent(model)
    store.edit(KEY, client="acme", known={"PROJECT": ["wren", "kite"]}, inherit=["keep"])
    writer.run_sync(TEXT, client="acme")
    assert FOR_OTHERS in sent(model)
    changes = store.diff(KEY, client="acme")
    assert "-keep: gizmo" in changes
    assert "+known: PROJECT: 2, 1 new" in changes
    assert store.rollback(KEY, client="acme").known == {"PROJECT": ("bluebird", "wren")}


def test_known_values_are_sealed_and_erased(workspace):
    store = workspace.prompts
    store.edit(KEY, "Own words.", client="acme")
    assert b"bluebird" not in b"".join(file.read_bytes() for file in workspace.folder.iterdir())
    assert store.get(KEY, client="acme").known == {"PROJECT": ("bluebird", "wren")}
    assert workspace.forget(["Bluebird"], client="acme").counts["known values"] == 2
    assert store.get(KEY, client="acme").known == {"PROJECT": ("wren",)}
    assert store.rollback(KEY, 1, client="acme").known == {"PROJECT": ("wren",)}
    store.erase(client="acme")
    assert workspace.vault.store("known values").values(client="acme") == []


def test_nothing_is_sent_without_the_known_values(workspace, tmp_path):
    url, model = f"sqlite:///{workspace.folder / 'coquina.db'}", ScriptedModel("Done")
    with pytest.raises(PromptError, match="only in a vault"):
        SqlPrompts(url).save(KEY, known={"PROJECT": ["heron"]})
    elsewhere = Workspace(tmp_path / "elsewhere").open_prompts(url)
    for store in (SqlPrompts(url), elsewhere):
        with pytest.raises(ConfigurationError, match="`known`"):
            Writer(model, prompts=store).run_sync(TEXT, client="acme")
    assert workspace.erase(client="acme").prompts_remain
    with pytest.raises(ConfigurationError, match="were erased"):
        Writer(model, prompts=workspace.prompts).run_sync(TEXT, client="acme")
    with pytest.raises(PromptError, match="were erased"):
        workspace.prompts.edit(KEY, "New words.", client="acme")
    assert model.requests == []
    workspace.prompts.edit(KEY, client="acme", inherit=["known"])
    assert Writer(model, prompts=workspace.prompts).run_sync(TEXT, client="acme").ok


@pytest.mark.slow
def test_a_slow_vault_is_waited_for(workspace, monkeypatch):
    class Slow(SealedKnown):
        def load(self, id, client):
            time.sleep(0.5)
            return super().load(id, client)

    url, model = f"sqlite:///{workspace.folder / 'coquina.db'}", ScriptedModel("Done")
    store = SqlPrompts(url, seal=Slow(lambda: workspace.vault))
    store.get(KEY, client="acme")
    store._entries.clear()
    monkeypatch.setattr(cache, "_WAIT_SECONDS", 0.01)
    Writer(model, prompts=store, masker=OWN).run_sync(TEXT, client="acme")
    assert FOR_ACME in sent(model)


def test_only_a_row_with_lists_has_a_format_that_an_older_release_refuses(database_url, tmp_path):
    store = Workspace(tmp_path / "state").open_prompts(database_url)
    store.save(KEY, "Plain.")
    store.save(KEY, client="Id1a", keep=["gizmo"])
    store.save(KEY, client="acme", known={"PROJECT": ["bluebird"]})
    engine = store._engine
    with engine.connect() as connection:
        rows = connection.execute(sa.text("select client, format from coquina_prompts")).all()
    assert dict(rows) == {"": 1, "id1a": 4, "acme": 3}
    assert store.get(KEY, client="acme").known == {"PROJECT": ("bluebird",)}
    with pytest.raises(PromptError, match="letter case"):
        store.save(KEY, "Other.", client="ID1A")


def test_saved_answers_outlast_lists_that_change_no_text(workspace):
    model = ScriptedModel.for_items(lambda item: "other")
    classifier = Classifier(LABELS, model, key=KEY, workspace=workspace, masker=OWN)
    classifier.run_sync([TEXT], client="stark")
    workspace.prompts.save(KEY, client="stark", keep=["Jenkins"], known={"PROJECT": ["heron"]})
    assert classifier.run_sync([TEXT], client="stark")[0].source == "cache"


def declare(folder, lists):
    (own := folder / "writer/clients/acme").mkdir(parents=True)
    (folder / "writer/system-prompt.md").write_text("Do it.")
    (own / "agent.yaml").write_text(lists)
    return folder / "writer"


def test_an_agent_file_holds_them_as_written(tmp_path):
    folder = declare(tmp_path, "keep: [gizmo, no]\nknown: {project: [bluebird, 007]}")
    prompt = FolderPrompts(tmp_path).get("writer", client="acme")
    assert (prompt.keep, prompt.known) == (("gizmo", "no"), {"PROJECT": ("bluebird", "007")})
    assert prompt.settings == {}
    agent = load_agent(folder, model := ScriptedModel("Done"), masker=OWN)
    for client, masked in (("acme", FOR_ACME), ("stark", FOR_OTHERS)):
        agent.run_sync(TEXT, client=client)
        assert masked in sent(model)


@pytest.mark.parametrize(
    "lists",
    ["keep: Ilse", "known: [Ilse]", "known: {PERSON: Ilse}", "known: {Ilse Ölz: [PERSON]}"],
)
def test_a_bad_list_names_its_field_and_no_value(tmp_path, lists):
    with pytest.raises(ConfigurationError, match=f"agent.yaml: {lists.split(':')[0]}") as raised:
        load_agent(declare(tmp_path, lists), ScriptedModel("Done"))
    assert "Ilse" not in str(raised.value)


@pytest.mark.parametrize(
    "lists", [{"keep": "Ilse"}, {"known": ["Ilse"]}, {"known": {"VAR": ["Ilse"]}}]
)
def test_a_bad_list_is_not_saved(workspace, lists):
    with pytest.raises(PromptError, match=f"`{next(iter(lists))}`") as raised:
        workspace.prompts.save(KEY, **lists)
    assert "Ilse" not in str(raised.value)
