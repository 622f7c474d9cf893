import mailbox
from email.message import EmailMessage

import pytest

from coquina.tables import TableError
from paper import items

BODY = "Grüße aus Köln, die Rechnung für März ist überfällig."


def message(body=BODY, **options):
    mail = EmailMessage()
    mail["From"] = "Jörg <jorg@example.com>"
    mail["Date"] = "Tue, 03 Mar 2026 10:00:00 +0100"
    mail["Subject"] = "Rückfrage"
    mail.set_content(body, **options)
    return mail


@pytest.fixture
def read(tmp_path):
    def rows(*messages):
        box = mailbox.mbox(tmp_path / "in.mbox")
        for mail in messages:
            box.add(mail)
        box.close()
        header, *found = items(tmp_path / "in.mbox")
        return [dict(zip(header, row, strict=True)) for row in found]

    return rows


@pytest.mark.parametrize("cte", ["quoted-printable", "base64", "8bit"])
@pytest.mark.parametrize("charset", ["utf-8", "iso-8859-1"])
def test_headers_and_body_are_decoded(read, charset, cte):
    (row,) = read(message(charset=charset, cte=cte).as_bytes())
    assert row == {
        "number": "1",
        "date": "2026-03-03T10:00:00+01:00",
        "sender": "Jörg <jorg@example.com>",
        "subject": "Rückfrage",
        "text": f"Rückfrage\n\n{BODY}",
        "problem": "",
    }


def test_the_body_is_read_once_and_attachments_are_left_out(read):
    mail = message()
    mail.add_alternative(f"<p>{BODY}</p>", subtype="html")
    mail.add_attachment("attached words", filename="log.txt")
    mail.add_attachment(message("forwarded words"))
    assert read(mail)[0]["text"] == f"Rückfrage\n\n{BODY}"


def test_html_becomes_text(read):
    html = "<style>p{}</style><script>run()</script><p>Fish &amp; <b>chips</b><br>cold</p>"
    assert read(message(html, subtype="html"))[0]["text"] == "Rückfrage\n\nFish & chips\ncold"


def test_mail_that_declares_nothing(read):
    (row,) = read(f"Subject: Grüße\nDate: soon\n\n{BODY}\nFrom now on, call.\n".encode())
    assert (row["date"], row["text"]) == ("soon", f"Grüße\n\n{BODY}\nFrom now on, call.")


def test_a_message_that_cannot_be_read_keeps_its_place(read):
    locked = b"Content-Type: application/pkcs7-mime\n\nAAAA\n"
    rows = read(message(), locked, message())
    assert [bool(row["text"]) for row in rows] == [True, False, True]
    assert "encrypted" in rows[1]["problem"]


def test_deep_nesting_is_refused(tmp_path):
    parts = (f"Content-Type: multipart/mixed; boundary=b{n}x\n\n--b{n}x\n" for n in range(60))
    (tmp_path / "deep.eml").write_text("".join(parts) + "\nhello")
    with pytest.raises(TableError, match="50 nested parts"):
        items(tmp_path / "deep.eml")
