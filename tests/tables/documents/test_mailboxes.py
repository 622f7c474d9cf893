import io
import random
import sys

import pytest

from coquina.tables import TableError, is_plain_text, read_table
from paper import items

USUAL = "From - Mon Mar  2 09:14:00 2026"
ENVELOPES = [
    USUAL,
    "From 1790000000000000001@xxx Mon Mar 02 09:14:00 +0000 2026",
    "From a@example.com Mon, 2 Mar 2026 09:14:00 +0100",
    "From MAILER-DAEMON",
    "From ",
]
LINES = [
    "From Monday on I cannot log in.",
    "From Monday\nError: 403",
    "From 09:14 on 2 March 2026\nStatus: down",
    "From Ilse:\nFrom: ilse@example.com\nSubject: Old",
    "From my colleague\nFrom: tw@example.org",
    "Hello,\n\nthanks",
]


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    return save


def box(*bodies, envelope=USUAL, header="To: desk@example.com"):
    return "".join(f"{envelope}\n{header}\nFrom: a@example.com\n\n{body}\n\n" for body in bodies)


def column(path, name="text"):
    header, *rows = items(path)
    return [row[header.index(name)] for row in rows]


@pytest.mark.parametrize("envelope", ENVELOPES)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_messages_part_at_envelopes_and_nowhere_else(saved, envelope, line_end):
    chance = random.Random(1)
    bodies = [chance.choice(["\n", "\n\n"]).join(chance.sample(LINES, 3)) for _ in range(20)]
    content = box(*bodies, envelope=envelope).replace("\n", line_end)
    assert column(saved("Inbox", content.encode())) == bodies


@pytest.mark.parametrize("name", ["Inbox", "example.com", "old.mbx", "all.txt"])
def test_a_mailbox_is_known_by_its_start(saved, name):
    path = saved(name, ("\ufeff\n" + box("one", "two")).encode())
    assert column(path) == ["one", "two"]
    assert not is_plain_text(path)


def test_a_piped_mailbox(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(box("one", "two").encode())))
    with read_table("-") as table:
        assert [row[table.text_column()] for row in table.rows()] == ["one", "two"]


def test_a_table_that_starts_with_from_stays_a_table(saved):
    with read_table(saved("list", b"From who,text\nIlse,Hello\n")) as table:
        assert list(table.rows()) == [["Ilse", "Hello"]]


def test_damaged_messages_shift_no_others(saved):
    cut = f"{USUAL}\nContent-Type: multipart/mixed; boundary=B\n\n--B\n\ncut sho\n"
    content = box("one") + f"{USUAL}\n\0\1 junk\n\n{USUAL}\n{cut}" + box("five")
    path = saved("in.mbox", content.encode())
    assert column(path) == ["one", "", "", "cut sho", "five"]
    assert list(map(bool, column(path, "problem"))) == [False, True, True, False, False]


def test_deleted_messages_are_left_out_and_the_rest_keep_their_numbers(saved, caplog):
    content = (
        box("gone", header="X-Mozilla-Status: 0009")
        + box("X-Mozilla-Status: 0008", header="X-Mozilla-Status: 0001")
        + box("gone", header="X-Mozilla-Status: 0001\nX-Mozilla-Status2: 00200000")
        + box("kept", header="X-Mozilla-Status2: 00000008")
    )
    assert column(saved("Inbox", content.replace("\n", "\r\n").encode()), "number") == ["2", "4"]
    assert "deleted are left out: 2" in caplog.text


def test_thunderbirds_folders(saved, tmp_path, caplog):
    inbox = saved("Inbox", box("one", "two").encode())
    saved("Inbox.sbd/Paid", box("three").encode())
    for name in ("Inbox.msf", "Inbox.sbd/Paid.msf", "Trash.msf", "msgFilterRules.dat"):
        saved(name, b"// <!-- <mdb:mork:z v='1.4'/> -->")
    saved("Trash", b"")
    assert items(tmp_path)[1:] == [
        ["Inbox#1", "one", ""],
        ["Inbox#2", "two", ""],
        ["Inbox.sbd/Paid#1", "three", ""],
    ]
    assert column(inbox) == ["one", "two"]
    assert "subfolders are left out" in caplog.text
    with pytest.raises(TableError, match="Thunderbird's index"):
        items(tmp_path / "Inbox.msf")


def test_apple_mails_export(saved, tmp_path):
    saved("Support.mbox/mbox", box("one", "two").encode())
    saved("Support.mbox/table_of_contents", b"\0\r")
    saved("Support.mbox/.DS_Store", b"\0")
    assert column(tmp_path / "Support.mbox", "number") == ["1", "2"]
    assert column(tmp_path) == ["one", "two"]


def test_apple_mails_own_store(saved, tmp_path):
    data = "Subject: Grüße\n\nLate\n".encode()
    one = saved("In.mbox/A1/Data/Messages/7.emlx", b"%-10d\n%s<?xml?><plist/>" % (len(data), data))
    saved("In.mbox/A1/Data/Attachments/7/2/log.txt", b"attached")
    saved("In.mbox/Info.plist", b"<plist/>")
    assert column(one) == column(tmp_path / "In.mbox") == ["Grüße\n\nLate"]


def test_a_maildir(saved, tmp_path):
    for name in ("cur/1.host:2,S", "cur/2.host:2,ST", "new/3.host", "tmp/4.host", "dovecot.index"):
        saved(name, f"From: a@example.com\n\n{name}".encode())
    assert column(tmp_path) == ["cur/1.host:2,S", "new/3.host"]
