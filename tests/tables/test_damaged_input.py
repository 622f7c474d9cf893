"""Files that would be misread in silence: a damaged byte, stray quotes, nothing readable."""

import csv
import io
import random

import pytest

from coquina.tables import TableError, read_labels, read_table, read_text
from coquina.tables.documents import read_document
from support import coquina

TEXTS = {
    "cp1252": "Grüße von José Müller, die Gebühr für März wurde doppelt abgebucht",
    "mac-roman": "L’école a été débitée deux fois, c’est très gênant",
    "cp1250": "Dzień dobry, przesyłka nie dotarła, proszę o zwrot pieniędzy",
    "cp1251": "Здравствуйте, моя посылка до сих пор не пришла",
    "cp932": "注文した商品がまだ届いていません。確認してください。",
    "utf-16": "Grüße von José Müller, 注文した商品",
}


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def rows_of(path):
    with read_table(path) as table:
        return list(table.rows())


@pytest.mark.parametrize("encoding", TEXTS)
def test_one_damaged_byte_anywhere_is_refused_and_a_legacy_file_is_not(saved, encoding):
    text, chance = TEXTS[encoding], random.Random(encoding)
    lines = ["id;text", *(f"{number};{text}" for number in range(4))]
    assert rows_of(saved("old.csv", "\n".join(lines).encode(encoding)))[3] == ["3", text]
    for _ in range(10):
        damaged = [bytearray(line.encode()) for line in lines]
        line = damaged[place := chance.randrange(1, 5)]
        line[chance.randrange(len(line))] = 0xFF
        with pytest.raises(TableError, match=f"line {place + 1}: a byte is not valid utf-8"):
            rows_of(saved("in.csv", b"\n".join(damaged)))


@pytest.mark.parametrize(
    ("name", "start", "end", "read"),
    [
        ("in.txt", b"", b"", rows_of),
        ("in.txt", b"", b"", read_text),
        ("in.txt", b"", b"", read_document),
        ("in.json", b'[{"text": "', b'"}]', rows_of),
        ("labels.txt", b"", b"", lambda path: read_labels(str(path))),
    ],
)
def test_every_reader_of_text_names_the_damaged_line(saved, name, start, end, read):
    path = saved(name, start + "José Müller\nsecond".encode() + b"\x92line" + end)
    with pytest.raises(TableError, match="line 2"):
        read(path)


def test_a_replacement_character_is_not_blamed(saved):
    path = saved("in.csv", "text\nlost \ufffd before\nMüller\n".encode() + b"caf\xe9\n")
    with pytest.raises(TableError, match="line 4"):
        rows_of(path)


STRAY = [
    ["id", "text", "state"],
    ["1", '"Payment failed is all it says', "open"],
    ["2", "The parcel never came", "open"],
    ["3", 'The screen I bought is 27"', "open"],
    ["4", '"Urgent"', "open"],
]


@pytest.mark.parametrize("separator", "\t,;|")
@pytest.mark.parametrize("columns", [(0, 1, 2), (0, 1), (1, 2)])
@pytest.mark.parametrize("kept", [(0, 1, 2, 3, 4), (0, 1, 3)])
def test_stray_quotes_do_not_join_rows(saved, separator, columns, kept):
    content = "\n".join(separator.join(STRAY[row][at] for at in columns) for row in kept)
    with pytest.raises(TableError, match="line 2: a quote opens a cell"):
        rows_of(saved("in.tsv" if separator == "\t" else "in.csv", content))
    mended = content.replace('"Payment', ' "Payment')
    assert len(rows_of(saved("mended.csv", mended))) == len(kept) - 1


def test_stray_quotes_do_not_join_cells(saved):
    with pytest.raises(TableError, match="line 3: a quote opens a cell"):
        rows_of(saved("in.tsv", 'text\tsize\tclient\nLate\t5\tacme\n"Broken\t27"\tglobex\n'))


@pytest.mark.parametrize(
    ("separator", "texts"),
    [
        (",", ["Hello\nthanks, Bob"]),
        (",", ["Charged twice\n1,200 in all", "Late, again"]),
        ("\t", ["Log:\nERROR\tdisk", 'It says "full"']),
        ("\t", ["Two\nlines", "A\ttab"]),
    ],
)
def test_cells_that_were_quoted_on_purpose_stay_whole(saved, separator, texts):
    rows, content = [[str(number), text] for number, text in enumerate(texts)], io.StringIO()
    csv.writer(content, delimiter=separator).writerows([["id", "text"], *rows])
    assert rows_of(saved("in.csv", content.getvalue())) == rows


@pytest.mark.parametrize("readable", [[], ["billing is wrong"]])
def test_why_a_file_was_not_read_is_never_sent(saved, provider, readable):
    folder = saved("in/a.rtf", "{\\rtf1 Hello}").parent
    saved("in/b.txt", "Grüße, Müller".encode() + b"\xff")
    for text in readable:
        saved("in/c.txt", text)
    job = ["--labels", "billing,other", "--model", "openai:sim", "-o", "-"]
    ran = coquina("classify", folder, *job, env={"OPENAI_BASE_URL": provider.url})
    rows = [(row["label"], row["status"]) for row in csv.DictReader(io.StringIO(ran.stdout))]
    assert rows == [("", "review")] * 2 + [("billing", "ok")] * len(readable)
    assert len(provider.calls) == len(readable)
    assert not any("Not read" in call.text for call in provider.calls)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.mbox", "From a\nContent-Type: multipart/encrypted\n\nxyz\n"),
        ("in.eml", "From: The desk of Dana Whitlock <dana@example.com>\n\n"),
    ],
)
def test_no_other_column_stands_in_for_a_mails_missing_text(saved, name, content):
    with read_table(saved(name, content)) as table:
        assert table.header[table.text_column()] == "text"
