import os
import subprocess
import sys

import pytest

from coquina.errors import ConfigurationError
from coquina.models.embedded.encoder import Encoder
from coquina.tools import ready
from tools.ready.support import call


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "root"
    (root / "notes").mkdir(parents=True)
    (root / ".git").mkdir()
    (root / "notes/a.txt").write_text("first\nWrite to dana@example.com (needle).\n")
    for hidden in (tmp_path / "outside.txt", root / ".env", root / ".git/config"):
        hidden.write_text("needle, forbidden")
    links = {
        "out.txt": "../outside.txt",
        "up": "..",
        "env.txt": ".env",
        "dangling.txt": "../new.txt",
        "loop": "loop",
        "looped.txt": "loop/../out.txt",
        "alias.txt": "notes/a.txt",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe.txt")
    return root


BARRED = [
    *("../outside.txt", "{root}/notes/a.txt", "out.txt", "up/outside.txt", "env.txt", ".env"),
    *(".git/config", "dangling.txt", "loop", "looped.txt", "pipe.txt", "a\0b", "", "x" * 300),
]


@pytest.mark.parametrize("factory", [ready.read_file, ready.read_table, ready.read_document])
def test_reading_stays_under_the_root(root, factory):
    for path in BARRED:
        used = call(factory(root), path=path.format(root=root))
        assert used.status == "error", path
        assert str(root) not in used.error


def test_writing_stays_under_the_root(root):
    for path in BARRED:
        used = call(ready.write_file(root, overwrite=True), path=path.format(root=root), text="x")
        assert used.status == "error", path
    assert sorted(each.name for each in root.parent.iterdir()) == ["outside.txt", "root"]
    assert (root.parent / "outside.txt").read_text() == "needle, forbidden"


def test_a_file_is_masked_and_hidden_ones_are_opt_in(root):
    assert call(ready.read_file(root), path="alias.txt").sent == (
        "first\nWrite to [EMAIL_1] (needle).\n"
    )
    assert call(ready.read_file(root, hidden=True), path=".env").status == "ok"


def test_listing_and_search_show_only_what_is_within_reach(root):
    assert call(ready.list_files(root)).result == "alias.txt\nnotes/a.txt"
    (root / "picture.bin").write_bytes(bytes(range(256)) * 4)
    used = call(ready.search_files(root), text="(NEEDLE")
    assert [(each["file"], each["line"]) for each in used.result["matches"]] == [
        ("alias.txt", 2),
        ("notes/a.txt", 2),
    ]
    assert used.result["skipped"] == ["picture.bin"]
    assert "Write to [EMAIL_1] (needle)." in used.sent
    assert call(ready.search_files(root), text="forbidden").result["matches"] == []
    assert call(ready.search_files(root, max_matches=1), text="needle").result["more"]


def test_a_search_returns_a_private_key_whole_so_that_it_is_masked(tmp_path):
    body = "\n".join(["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2] * 3)
    key = f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n"
    (tmp_path / "key.pem").write_text(key)
    used = call(ready.search_files(tmp_path), text="miie")
    assert len(used.result["matches"]) == 1
    assert "MIIE" not in used.sent


def test_pages_end_between_paragraphs_and_an_endless_line_is_left_out(tmp_path):
    text = ("word " * 60 + "ask Dana\nWhitlock today.\n\n") * 100
    (tmp_path / "long.txt").write_text(text)
    pages = [call(ready.read_file(tmp_path), path="long.txt", page=n).result for n in (1, 2)]
    assert pages[0].endswith("today.\n\n\n[page 1 of 2]")
    assert "".join(page.rpartition("\n[page")[0] for page in pages) == text
    assert "last is 2" in call(ready.read_file(tmp_path), path="long.txt", page=3).error
    (tmp_path / "wide.txt").write_text("dana@example.com " * 5000 + "\nend")
    result = call(ready.read_file(tmp_path), path="wide.txt").result
    assert result == "[85,001 characters without a break were left out.]\nend"


def test_clients_never_mix(tmp_path):
    root = tmp_path / "{client}"
    assert call(ready.write_file(root), client=" Acme", path="a.txt", text="ours").status == "ok"
    assert call(ready.read_file(root), client="acme", path="a.txt").result == "ours"
    assert call(ready.list_files(root), client="other").result == "There are no files."
    for client in (None, "..", ".", "other/../acme"):
        assert call(ready.list_files(root), client=client).status == "error"
    by_function = ready.list_files(lambda context: tmp_path / context.client)
    assert call(by_function, client="acme").result == "a.txt"


def test_writing_restores_values_and_replaces_only_if_allowed(tmp_path):
    file = tmp_path / "new/a.txt"
    call(ready.write_file(tmp_path), item="dana@example.com", path="new/a.txt", text="[EMAIL_1]")
    assert "taken" in call(ready.write_file(tmp_path), path="new/a.txt", text="x").error
    assert file.read_text() == "dana@example.com"
    file.chmod(0o640)
    call(ready.write_file(tmp_path, overwrite=True), path="new/a.txt", text="x")
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("x", 0o640)
    assert list(file.parent.iterdir()) == [file]


def test_table_rows_are_masked_by_their_columns(tmp_path):
    (tmp_path / "t.csv").write_text("id,phone,phone\n1,5550101,5550102\n2,5550103,5550104\n")
    tool = ready.read_table(tmp_path, max_rows=1)
    used = call(tool, path="t.csv")
    rows = [{"id": "1", "phone": ["5550101", "5550102"]}]
    assert used.result == {"rows": rows, "more": True, "total": 2}
    assert "555" not in used.sent
    assert call(tool, path="t.csv", skip=1).result["rows"][0]["id"] == "2"


def test_a_document_is_read_and_masked(tmp_path):
    import docx

    document = docx.Document()
    document.add_paragraph("Write to dana@example.com.")
    document.save(tmp_path / "a.docx")
    assert call(ready.read_document(tmp_path), path="a.docx").sent == "Write to [EMAIL_1]."


def test_documents_are_ranked_and_only_changed_ones_are_read_again(root, monkeypatch):
    refund = "Refunds\n\nDr. Dana Whitlock pays the money back within ten days."
    (root / "policy.md").write_text(f"{refund}\n\nThe office has a garden with roses.")
    (root / "broken.pdf").write_text("not a PDF")
    tool = ready.search_documents(root, max_passages=1)
    used = call(tool, query="how do I get reimbursed?")
    assert used.result["passages"] == [{"file": "policy.md", "passage": refund}]
    assert [each["file"] for each in used.result["skipped"]] == ["broken.pdf"]
    assert "Whitlock" not in used.sent

    encoded, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda e, text: encoded.append(text) or encode(e, text))
    (root / "policy.md").unlink()
    (root / "post.txt").write_text("Parcels ship on Mondays.")
    assert call(tool, query="delivery").result["passages"][0]["file"] == "post.txt"
    assert encoded == ["Parcels ship on Mondays.", "delivery"]
    assert call(tool, query="refunds").result["passages"][0]["file"] != "policy.md"


def test_a_missing_root_fails_early(tmp_path):
    with pytest.raises(ConfigurationError, match="not a folder"):
        ready.read_file(tmp_path / "missing")


def test_importing_loads_no_heavy_library():
    heavy = {"numpy", "httpx2", "psycopg", "inscriptis", "sqlalchemy", "pdfplumber"}
    code = f"import sys, coquina.tools.ready; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


# A line or a page is masked with the cues that stand around it in its file.
HEADER = "ticket,date of birth,account number,topic\n"
FILLER = "T1,,,the parcel is late\n"
ROW = "T2,14.03.1985,55512,refund wanted\n"


def test_a_found_row_is_masked_by_its_header(tmp_path):
    (tmp_path / "a.csv").write_text(HEADER + FILLER * 50 + ROW)
    found = call(ready.search_files(tmp_path), text="refund")
    assert found.result["matches"] == [{"file": "a.csv", "line": 52, "text": ROW.strip()}]
    assert "T2,[BIRTH_DATE_1],[ACCOUNT_1],refund wanted" in found.sent


def test_a_later_page_is_masked_by_the_header_too(tmp_path):
    (tmp_path / "a.csv").write_text(HEADER + FILLER * 1000 + ROW)
    page = call(ready.read_file(tmp_path), path="a.csv", page=2)
    assert "T2,[BIRTH_DATE_1],[ACCOUNT_1],refund wanted" in page.sent


def test_a_found_line_is_masked_by_the_one_before(tmp_path):
    (tmp_path / "a.txt").write_text("Notes\nHer date of birth:\n14.03.1985, and wants a refund.\n")
    assert "[BIRTH_DATE_1], and wants" in call(ready.search_files(tmp_path), text="refund").sent
