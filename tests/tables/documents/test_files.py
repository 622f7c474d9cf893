import subprocess
import sys
import zipfile
import zlib

import docx
import pytest
from docx.oxml import OxmlElement
from PIL import Image

from coquina.tables import TableError
from coquina.tables.documents import Page, Paragraph, is_documents, read_document
from paper import HEADER, TICKETS, items, pdf, picture, table, ticket_page, words
from support import python

LETTER = "Dear team, my parcel never arrived and nobody answers."
LETTER_PAGE = "".join(words(50, 50 + 14 * line, LETTER) for line in range(6))


class Reads:
    """An OCR engine that finds the same paragraphs on every page."""

    def __init__(self, *texts):
        self.texts, self.calls = texts, 0

    def read(self, image):
        self.calls += 1
        return Page([Paragraph(text) for text in self.texts], image.size)


@pytest.fixture
def saved(tmp_path):
    def save(name, data):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    return save


def word_file(path, *tables, text="Tickets"):
    document = docx.Document()
    document.add_paragraph(text)
    for rows in tables:
        grid = document.add_table(0, len(rows[0]))
        for row in rows:
            for cell, value in zip(grid.add_row().cells, row, strict=True):
                cell.text = value
    document.save(path)
    return path


def test_which_paths_are_documents(tmp_path):
    names = ["", "a.PDF", "a.mbox", "a.jpeg", "a.csv", "a.txt"]
    assert [is_documents(tmp_path / name) for name in names] == [True] * 4 + [False] * 2


def test_importing_loads_no_parser():
    heavy = "{'pdfplumber', 'PIL', 'docx', 'rapidocr', 'numpy', 'inscriptis'}"
    code = f"import sys, coquina.tables.documents; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_folder_gives_one_item_a_file(saved, tmp_path):
    french = "Ma commande n’est pas arrivée, et j’ai déjà été débité à tort."
    saved("b/deep.md", b"```\ntrace\n```")
    saved("a.txt", french.encode("cp1252"))
    saved("c.pdf", pdf(words(50, 50, LETTER)))
    saved("d.eml", b"Subject: Late\n\nWhere is it?")
    word_file(tmp_path / "e.docx", text=LETTER)
    saved("f.txt", b"")
    saved("g.txt", french.encode("utf-16"))
    for hidden in (".DS_Store", "~$e.docx", ".git/config.txt", "Thumbs.db"):
        saved(hidden, b"x")
    assert items(tmp_path) == [
        ["file", "text", "problem"],
        ["a.txt", french, ""],
        ["b/deep.md", "```\ntrace\n```", ""],
        ["c.pdf", LETTER, ""],
        ["d.eml", "Late\n\nWhere is it?", ""],
        ["e.docx", LETTER, ""],
        ["f.txt", "", ""],
        ["g.txt", french, ""],
    ]


def test_files_that_cannot_be_read_keep_their_rows(saved, tmp_path, caplog):
    folder = saved("in/a.pdf", b"%PDF-1.4 SECRET").parent
    saved("in/b.mp3", b"ID3")
    (folder / "c.txt").symlink_to(saved("outside.txt", b"SECRET"))
    (folder / "d.txt").symlink_to(folder / "gone.txt")
    rows = items(folder)[1:]
    for row, cause in zip(rows, ["damaged", "is not a", "link", "No such file"], strict=True):
        assert row[1] == "" and cause in row[2]
    assert "4 of 4 files" in caplog.text
    assert "SECRET" not in caplog.text + str(rows)


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(TableError, match="no files"):
        items(tmp_path)


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("ruled", [False, True])
def test_a_pdf_table_gives_its_rows(saved, ruled, centred):
    rows = [HEADER, *TICKETS, ["011", "Acme", ""], ["", "Hooli", "a ticket without any id"]]
    page = words(55, 50, "Support tickets, week 12") + table(rows, ruled=ruled, centred=centred)
    assert items(saved("t.pdf", pdf(page + words(55, 750, "Page 1")))) == rows


@pytest.mark.parametrize("repeated", [[], [HEADER]])
@pytest.mark.parametrize("ruled", [False, True])
def test_a_table_is_joined_across_pages(saved, ruled, repeated):
    parts = [HEADER, *TICKETS[:3]], [*repeated, *TICKETS], [*repeated, TICKETS[3]]
    head = words(55, 20, "Acme Support") + words(400, 20, "12 March")
    path = saved("t.pdf", pdf(*(head + table(rows, ruled=ruled) for rows in parts)))
    assert items(path) == [HEADER, *TICKETS[:3], *TICKETS, TICKETS[3]]


@pytest.mark.parametrize(
    ("across", "down"),
    [((90, 114, 224), (50, 100, 190, 480)), ((90, 114, 138, 176, 200, 224), (100, 190))],
    ids=["no lines between rows", "no outer frame"],
)
def test_a_partly_ruled_table_gives_its_rows(saved, across, down):
    rules = [f"50 {792 - top} m 480 {792 - top} l S\n" for top in across]
    rules += [f"{left} 702 m {left} 568 l S\n" for left in down]
    page = table([HEADER, *TICKETS], ruled=False) + "".join(rules)
    assert items(saved("t.pdf", pdf(page))) == [HEADER, *TICKETS]


def test_a_full_cell_does_not_end_an_unruled_table(saved):
    rows = [HEADER, *TICKETS, ["011", "Northwind Trader", "my order is late"], *TICKETS]
    assert items(saved("t.pdf", pdf(table(rows, ruled=False)))) == rows


def test_another_table_is_not_joined_and_is_reported_as_left_out(saved, caplog):
    totals = [["queue", "open", "closed"], ["mail", "3", "4"], ["phone", "5", "6"]]
    path = saved("t.pdf", pdf(table([HEADER, *TICKETS], ruled=True), table(totals, ruled=True)))
    assert items(path) == [HEADER, *TICKETS]
    assert "9 words outside" in caplog.text


def test_a_form_is_one_item(tmp_path):
    fields = [["Name", "Kim Lee"], ["Product", "Blue mug"], ["What happened", LETTER]]
    (header, (_, text, _)) = items(word_file(tmp_path / "form.docx", fields))
    assert header[1] == "text" and "Kim Lee" in text and LETTER in text


def test_a_document_has_paragraphs_markdown_and_positions(saved):
    document = read_document(saved("t.pdf", pdf(ticket_page(ruled=True))))
    assert document.text.startswith(
        "Support tickets, week 12\n\n| id | customer | text |\n| --- | --- | --- |\n| 007 | Acme |"
    )
    assert document.pages[0].size == (612, 792)
    assert document.tables[0].box[:3] == (50, 90, 480)
    assert document.paragraphs[0].box.left == 55
    assert "Acme" not in repr(document)


def test_prose_in_two_columns_is_read_column_by_column(saved):
    left, right = "the parcel came late and wet", "please send me a new one"
    page = "".join(words(50, top, left) + words(320, top, right) for top in (50, 64))
    assert items(saved("t.pdf", pdf(page)))[1][1] == f"{left} {left}\n\n{right} {right}"


def test_a_letter_with_a_small_table_is_one_item(saved):
    rows = [["item", "price", "description"], ["1", "9.50", "a blue mug"]]
    path = saved("t.pdf", pdf(LETTER_PAGE + table(rows, ruled=True, top=200)))
    (_, (_, text, _)) = items(path)
    assert LETTER in text and "| 1 | 9.50 | a blue mug |" in text
    assert items(path, sheet="1") == items(path, columns=["Description"]) == rows


def test_several_tables_are_chosen_by_number(tmp_path):
    path = word_file(tmp_path / "t.docx", [HEADER, *TICKETS[:2]], [HEADER, *TICKETS[2:]])
    with pytest.raises(TableError, match=r"`sheet`: 1 \(2 rows\), 2 \(2 rows\)"):
        items(path)
    with pytest.raises(TableError, match="from 1 to 2"):
        items(path, sheet="3")
    assert items(path, sheet="2") == [HEADER, *TICKETS[2:]]


def test_tracked_changes_are_read_as_accepted(tmp_path):
    document = docx.Document()
    paragraph = document.add_paragraph("Please ")
    for tag, text in (("w:del", "cancel"), ("w:ins", "renew")):
        change = OxmlElement(tag)
        change.append(paragraph.add_run(text)._r)
        paragraph._p.append(change)
    document.save(tmp_path / "t.docx")
    assert read_document(tmp_path / "t.docx").text == "Please renew"


def test_only_scanned_pages_go_to_ocr_even_if_stamped(saved):
    stamped = picture(792) + words(50, 770, "Scanned by Acme")
    engine = Reads("from the scan")
    document = read_document(saved("t.pdf", pdf(words(50, 50, LETTER), "", stamped)), ocr=engine)
    assert (document.text, engine.calls) == (f"{LETTER}\n\nfrom the scan", 1)


def test_a_picture_that_gave_no_text_is_reported(saved, caplog):
    with pytest.raises(TableError, match="picture on page 1"):
        items(saved("a.pdf", pdf(picture(792))), ocr=Reads())
    path = saved("b.pdf", pdf(LETTER_PAGE + picture(400), picture(792)))
    assert "page 1, 2" in items(path, ocr=Reads())[1][2]
    assert "page 1, 2" in caplog.text


def test_every_page_of_a_tiff_is_read(tmp_path):
    page = Image.new("1", (50, 50))
    page.save(tmp_path / "fax.tif", save_all=True, append_images=[page])
    assert read_document(tmp_path / "fax.tif", ocr=Reads("fax")).text == "fax\n\nfax"


@pytest.mark.parametrize(("ocr", "module"), [("ocr", "rapidocr"), ("azure", "azure")])
def test_a_missing_extra_names_its_install_command(saved, ocr, module):
    engine = "d.LocalOcr()" if ocr == "ocr" else "d.AzureOcr('http://127.0.0.1', key='k')"
    code = (
        f"import sys; sys.modules['{module}'] = None; import coquina.tables.documents as d\n"
        f"d.read_document(sys.argv[1], ocr={engine})"
    )
    path = saved("t.pdf", pdf(picture(792)))
    ran = python("-c", code, path)
    assert f"pip install 'coquina[{ocr}]'" in ran.stderr.splitlines()[-1]


@pytest.mark.parametrize("name", ["t.pdf", "t.docx", "t.png", "t.mbox", "t.eml"])
def test_a_corrupt_file_gives_one_error_without_its_text(saved, name):
    with pytest.raises(TableError, match=f"Cannot read .*{name}") as raised:
        items(saved(name, b"SECRET words"))
    assert "SECRET" not in str(raised.value)


def test_an_encrypted_pdf_says_so(saved):
    key = "ab" * 32
    lock = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{key}>/U<{key}>>>/ID[<ab><ab>]"
    with pytest.raises(TableError, match="it is encrypted"):
        items(saved("t.pdf", pdf(LETTER_PAGE, trailer=lock)))


def packed_pdf(*pages):
    twice = (zlib.compress(zlib.compress(page, 1)).hex() + ">" for page in pages)
    return pdf(*twice, stream="/Filter[/AHx/Fl/Fl]")


def test_a_pdf_is_unpacked_only_up_to_the_limit(saved):
    assert LETTER in read_document(saved("a.pdf", packed_pdf(LETTER_PAGE.encode()))).text
    with pytest.raises(TableError, match="limit of 200,000,000 bytes when unpacked"):
        read_document(saved("b.pdf", packed_pdf(b" " * 201_000_000)))


def test_limits(saved, tmp_path):
    saved("long.pdf", pdf(*[""] * 2001))
    Image.new("1", (9000, 9000)).save(tmp_path / "wide.png")
    with (tmp_path / "big.pdf").open("wb") as sparse:
        sparse.truncate(200_000_001)
    with (
        zipfile.ZipFile(tmp_path / "packed.docx", "w", zipfile.ZIP_DEFLATED, True, 1) as archive,
        archive.open("word/document.xml", "w") as member,
    ):
        for _ in range(201):
            member.write(bytes(1_000_000))
    units = {"long.pdf": "pages", "wide.png": "pixels", "big.pdf": "bytes", "packed.docx": "bytes"}
    for name, unit in units.items():
        with pytest.raises(TableError, match=rf"limit of [\d,]+ {unit}"):
            items(tmp_path / name)
