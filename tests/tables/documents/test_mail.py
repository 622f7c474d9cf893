import base64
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
        (tmp_path / "in.mbox").unlink(missing_ok=True)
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


def text_of(read, head, body):
    (row,) = read(b"From: a@example.com\n" + head + b"\n\n" + body)
    assert not row["problem"]
    return row["text"]


def both(plain, html):
    mail = message(plain)
    mail.add_alternative(html, subtype="html")
    return mail


FOOTER = " ".join(f"clause{number}" for number in range(30))


@pytest.mark.parametrize(
    ("plain", "html"),
    [
        ("Your program cannot show HTML.", "<p>I was charged twice</p>"),
        ("Diese Nachricht kann nur als HTML angezeigt werden. " + FOOTER, "<p>charged twice</p>"),
        (f"View it online. {FOOTER}", f"<p>I was charged twice for March</p>{FOOTER}"),
        ("Hello, I was...", "<p>Hello, I was charged twice</p>"),
        (" \n", "<p>charged twice</p>"),
        ("I was charged twice", "<img src='cid:1'>"),
        ("I was charged twice for March, and want it back", "<p>No HTML version</p>"),
    ],
)
def test_a_stub_does_not_hide_the_other_form(read, plain, html):
    assert read(both(plain, html))[0]["text"].count("charged twice") == 1


def test_a_plain_part_that_says_the_same_is_kept(read):
    plain = "*Charged* twice\n\n> old"
    mail = both(plain, "<b>Charged</b> twice<blockquote>old</blockquote>")
    assert read(mail)[0]["text"] == f"Rückfrage\n\n{plain}"


@pytest.mark.parametrize("kind", [None, "message/rfc822", "application/octet-stream"])
def test_an_attached_message_reads_as_a_forward(read, kind):
    mail, inner = message("See attached."), message()
    if kind is None:
        mail.add_attachment(inner)
    else:
        mail.add_attachment(inner.as_bytes(), "application", "x", filename="Fwd.EML")
    data = mail.as_bytes().replace(b"application/x", (kind or "").encode())
    assert read(data)[0]["text"] == (
        "Rückfrage\n\nSee attached.\n\n---------- Forwarded message ----------\n"
        "From: Jörg <jorg@example.com>\nDate: Tue, 03 Mar 2026 10:00:00 +0100\n"
        f"Subject: Rückfrage\n\n{BODY}"
    )


def test_a_broken_attachment_does_not_cost_the_note(read):
    mail = message()
    mail.add_attachment(b"\xd0\xcf\x11\xe0 cut", "application", "x", filename="a.msg")
    assert read(mail)[0]["text"] == f"Rückfrage\n\n{BODY}"


@pytest.mark.parametrize(
    ("options", "body", "text"),
    [
        (b"; DelSp=Yes", b"my subscr \r\niption  \r\ntoday\r\nBye", "my subscription today\nBye"),
        (b"", b"one \ntwo\n From me\n-- \nIlse", "one two\nFrom me\n-- \nIlse"),
        (b"", b"Yes \n> old \n> words\n>\n>> older", "Yes \n> old words\n>\n>> older"),
    ],
)
def test_flowed_lines_are_joined(read, options, body, text):
    assert text_of(read, b'Content-Type: text/plain; format="Flowed"' + options, body) == text


@pytest.mark.parametrize(
    ("declared", "real", "text"),
    [
        ("utf-8", "cp1252", "Die Gebühr für März wurde doppelt abgebucht."),
        ("utf-8", "cp1252", "Gebühr"),
        ("utf-8", "cp1252", "Cobro de 20 € duplicado"),
        ("us-ascii", "cp1252", "J’ai été débité deux fois de 20 €."),
        ("iso-8859-1", "cp1252", "J’ai payé 20 €."),
        ("iso-8859-1", "utf-8", BODY),
        ("windows-1252", "utf-8", "Opłata została pobrana dwa razy."),
        ("unknown-8bit", "cp1252", "¿Por qué me cobraron dos veces el año pasado?"),
        ("x-none", "cp1251", "С меня дважды списали деньги за март."),
        ("iso-8859-2", "iso-8859-2", "Opłata"),
        ("iso-2022-jp", "iso-2022-jp", "二重に請求されました"),
        ("utf-8", "utf-8", "Plain"),
    ],
)
def test_the_declared_character_set_is_not_trusted(read, declared, real, text):
    data = text.encode(real)
    head = f"Content-Type: text/plain; charset={declared}\nSubject: ".encode()
    word = f"=?{declared}?b?{base64.b64encode(data).decode()}?=".encode()
    for subject in (data, word):
        assert text_of(read, head + subject, data) == f"{text}\n\n{text}"


def test_a_footer_in_another_character_set(read):
    assert text_of(read, b"To: b", BODY.encode() + b" B\xfcro") == f"{BODY} Büro"


@pytest.mark.parametrize(
    "boundary", [b"; boundary=--=_P/1:2", b";\n\tBOUNDARY = --=_P/1:2;", b"; boundary=other", b""]
)
def test_parts_are_found_whatever_the_header_says_of_the_boundary(read, boundary):
    body = (
        b"----=_P/1:2\nContent-Type: text/plain\nContent-Transfer-Encoding: Base64 \n\nSGk=\n"
        b"----=_P/1:2\nContent-Type: image/png\n\nAAAA\n----=_P/1:2--\n"
    )
    assert text_of(read, b"Content-Type: multipart/mixed" + boundary, body) == "Hi"


@pytest.mark.parametrize(
    "header",
    [b'From: "', b"From: a@[", b"From: <>", b"Date: 1 Jan 99999999999 1:1", b"Subject: =?a?b?x?="],
)
def test_a_bad_header_does_not_cost_the_body(read, header):
    assert read(header + b"\n\nHello")[0]["text"].endswith("Hello")


def test_a_header_that_was_wrapped_badly_hides_no_others(read):
    head = "Subject: Åsa =?utf-8?q?f=C3?= =?utf-8?q?=BCr?= a\nlong time\n".encode()
    body = text_of(read, head + b"Content-Transfer-Encoding: base64", b"SGk=")
    assert body == "Åsa für a long time\n\nHi"
