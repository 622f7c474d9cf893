"""A workspace: where it is, and when it stores anything."""

from pathlib import Path

import openpyxl
import pytest

from coquina import Classifier, Workspace
from coquina_privacy import Vault, VaultError
from support import LABELS, model_at, python


def test_making_a_workspace_stores_nothing(tmp_path):
    workspace = Workspace(tmp_path / "own")

    assert not workspace.has_vault()
    with pytest.raises(VaultError, match="There is no vault in"):
        workspace.existing_vault()
    assert not (tmp_path / "own").exists()


def test_a_named_folder_is_not_redirected_by_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("COQUINA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("COQUINA_DATABASE_URL", f"sqlite:///{tmp_path}/elsewhere.db")
    monkeypatch.delenv("COQUINA_KEY", raising=False)

    (token,) = Workspace(tmp_path / "own").vault.tokenise(["Anna Berg"], kind="PERSON")
    monkeypatch.setenv("COQUINA_KEY", Vault.new_key().hex())

    assert Workspace(tmp_path / "own").vault.reveal_data([token]) == ["Anna Berg"]
    assert not (tmp_path / "home").exists()
    assert not (tmp_path / "elsewhere.db").exists()


def test_a_workbook_is_labelled_corrected_and_reviewed(tmp_path, monkeypatch, provider):
    monkeypatch.chdir(tmp_path)
    book = openpyxl.Workbook()
    for row in [("account", "body"), ("acme", "other charge"), ("zeta", "technical fault")]:
        book.active.append(row)
    book.save("tickets.xlsx")
    workspace, classifier = Workspace(), Classifier(LABELS, model_at(provider))

    report = workspace.label(
        "tickets.xlsx", classifier, output="out.xlsx", column="body", client_column="account"
    )
    assert (report.ok, report.review, report.failed) == (2, 0, 0)
    book = openpyxl.load_workbook("out.xlsx")
    book.active["C3"] = "other"
    book.save("out.xlsx")
    assert workspace.correct("out.xlsx", reviewer="anna").changed == 1
    with workspace.review("out.xlsx", reviewer="anna") as review:
        item = review.next()
        assert (item.text, item.label) == ("other charge", "other")
        review.decide(item, "billing")
        review.undo()
        review.decide(review.next(), "billing")
        assert review.next() is None

    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [cell.value for cell in sheet["C"]] == ["label", "billing", "other"]
    agent = Classifier(LABELS, model_at(provider), workspace=workspace)
    (outcome,) = agent.run_sync(["other charge"], client="acme")
    assert (outcome.value, outcome.source) == ("billing", "human")


def test_an_agents_usage_is_saved_without_closing_anything(provider):
    program = (
        "from coquina import Classifier, Workspace\n"
        "Classifier(['billing', 'other'], 'openai:sim', workspace=Workspace()).run_sync(['other'])"
    )
    assert python("-c", program, env={"OPENAI_BASE_URL": provider.url}).returncode == 0
    assert [charge.calls for charge in Workspace().charges()] == [1]


def test_a_folder_of_prompts_may_be_a_path(tmp_path):
    agents = Path(__file__).parents[1] / "samples" / "agents"
    assert Workspace(tmp_path).open_prompts(agents).get("triage").key == "triage"
