"""Mail messages: their headers, and their body as text."""

import email
import email.policy
import mailbox
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from email.message import EmailMessage
from pathlib import Path
from typing import NamedTuple, cast

from coquina.tables.documents.document import (
    MAX_FILE_BYTES,
    MAX_NESTING,
    Unreadable,
    check_limit,
    decode,
    parsing,
)

_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
# A mailbox escapes body lines that would look like the start of the next message.
_ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)


class Mail(NamedTuple):
    """`text` holds the subject and the body."""

    date: str = ""
    sender: str = ""
    subject: str = ""
    text: str = ""


def split_mailbox(path: Path) -> Iterator[bytes]:
    with parsing("a mailbox"):
        with path.open("rb") as stream:
            if stream.read(5) != b"From ":
                raise Unreadable('it does not start with a "From " line. Export it as mbox again.')
        with closing(mailbox.mbox(path, create=False)) as box:
            for key in box.iterkeys():
                yield _ESCAPED_FROM.sub(rb"\1", box.get_file(key).read(MAX_FILE_BYTES + 1))


def parse_mail(data: bytes) -> Mail:
    check_limit(len(data), MAX_FILE_BYTES, "bytes", "Remove its attachments.")
    with parsing("a mail message in a known character set"):
        data = data.removeprefix(b"\xef\xbb\xbf")
        message = email.message_from_bytes(data, policy=email.policy.default)
        if not message.keys():
            raise Unreadable("it has no mail headers. Export the message again.")
        date, sender, subject = (str(message.get(name, "")) for name in ("date", "from", "subject"))
        if moment := getattr(message["date"], "datetime", None):
            date = moment.isoformat()
        body = re.sub(r"\r\n?", "\n", _body(message, depth=0))
        return Mail(date, sender, subject, f"{subject}\n\n{body}".strip())


def _body(part: EmailMessage, depth: int) -> str:
    check_limit(depth, MAX_NESTING, "nested parts", "Save its text alone.")
    kind = part.get_content_type()
    if kind in _ENCRYPTED:
        raise Unreadable("it is encrypted. Save a decrypted copy.")
    if part.is_attachment() or (depth and part.get_filename()):
        return ""
    if part.get_content_maintype() == "multipart":
        if not part.is_multipart():
            raise Unreadable("its parts are damaged. Export the message again.")
        bodies = (_body(cast(EmailMessage, inner), depth + 1) for inner in part.iter_parts())
        texts = filter(None, bodies)
        # Alternatives come plainest first.
        return next(texts, "") if kind == "multipart/alternative" else "\n\n".join(texts)
    if kind not in ("text/plain", "text/html"):
        return ""
    text = _text(part)
    return (html_text(text) if kind == "text/html" else text).strip()


def _text(part: EmailMessage) -> str:
    data = cast(bytes, part.get_payload(decode=True))
    if declared := part.get_content_charset():
        with suppress(UnicodeError, LookupError):
            return data.decode(declared)
    return decode(data)


def html_text(html: str) -> str:
    from inscriptis import get_text

    # Layout tables come out padded with spaces, which would be paid for as tokens.
    lines = (" ".join(line.split()) for line in get_text(html).splitlines())
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines))
