"""A workspace: where it is, and when it stores anything."""

import pytest

from coquina import Workspace
from coquina_privacy import Vault, VaultError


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
