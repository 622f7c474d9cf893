"""Whole files masked and revealed from Python, and what an erasure then leaves."""

import pytest

from coquina import ConfigurationError, Workspace
from coquina.masking import Tally, mask_file
from coquina_privacy import ClientError, Masker


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path / "state")
    text = workspace.vault.tokenise_text("by dana@example.com", client="acme")
    (tmp_path / "tokens.csv").write_text(f"id,text\n1,{text}\n")
    return workspace


def test_a_column_is_masked_as_the_masker_says(tmp_path):
    (table := tmp_path / "in.csv").write_text("owner,text\nkim@example.org,mail dw@example.com\n")

    (row,) = mask_file(table, column="text")
    (allowed,) = mask_file(table, Masker(allow=["EMAIL"]))

    assert (row.masked, [span.kind for span in row.spans]) == ("mail [EMAIL_1]", ["EMAIL"])
    assert "dw@" not in repr(row)
    assert allowed.masked == "kim@example.org | mail dw@example.com"


def test_an_erasure_lists_the_revealed_file_and_the_prompts_that_remain(workspace, tmp_path):
    tokens, real = tmp_path / "tokens.csv", tmp_path / "real.csv"
    workspace.prompts.save("triage", "Be brief.", client="acme")
    assert workspace.reveal(tokens, output=real, client="acme") == 0
    assert "by dana@example.com" in real.read_text()

    forgotten = workspace.forget(["dana@example.com"], client="acme")
    assert (forgotten.counts["tokens"], forgotten.files) == (1, [str(real)])
    assert workspace.reveal(tokens, output=real, client="acme") == 1

    erased = workspace.erase(client="acme")
    assert (erased.files, erased.prompts_remain) == ([str(real)], True)


def test_a_mistaken_erasure_is_refused_before_anybody_is_asked(workspace):
    with pytest.raises(ClientError, match="Nothing is stored"):
        workspace.forget(["dana@example.com"], client="globex", confirm=pytest.fail)
    with pytest.raises(ClientError, match="Nothing is stored"):
        workspace.erase(client="globex", confirm=pytest.fail)
    with pytest.raises(ConfigurationError, match="No value was given"):
        workspace.forget([" "], client="acme", confirm=pytest.fail)


def test_a_tally_gives_the_commonest_values_with_kind_and_count(tmp_path):
    (table := tmp_path / "tickets.csv").write_text("text\nmy gizmo\nthe GIZMO or a@example.com\n")
    masker = Masker(known={"THING": ["gizmo"]}, allow=["PERSON"])
    tally = Tally(mask_file(table, masker))
    assert tally.commonest() == [("gizmo", "THING", 2), ("a@example.com", "EMAIL", 1)]
    assert (tally.commonest(1)[0].times, tally.kinds) == (2, {"THING": 2, "EMAIL": 1})
    assert "gizmo" not in repr(tally)
