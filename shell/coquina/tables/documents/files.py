"""Files as documents, and documents as the rows of a table."""

import logging
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from coquina.tables.documents.document import (
    MAX_FILE_BYTES,
    MAX_NESTING,
    Document,
    Grid,
    Ocr,
    OcrError,
    Page,
    Unreadable,
    check_limit,
    choose_table,
    decode,
    naming,
    parsing,
    text_page,
)
from coquina.tables.documents.mail import MESSAGE_SUFFIXES, Mail, parse_mail
from coquina.tables.documents.mailboxes import (
    is_deleted,
    is_maildir_message,
    mailbox_file,
    split_mailbox,
    starts_mailbox,
    without_bookkeeping,
)
from coquina.tables.documents.ocr import IMAGE_SUFFIXES, AzureOcr, LocalOcr, read_image
from coquina.tables.documents.word import read_word
from coquina.tables.errors import TableError, printable
from coquina.tables.table import Contents, UnsureRow

# By suffix: what such a file is called, and what reads its pages.
_KINDS: dict[str, tuple[str, Callable[[Path, Ocr], Iterable[Page]]]] = {
    **dict.fromkeys(
        (".txt", ".md"), ("text", lambda path, _: [text_page(decode(path.read_bytes()))])
    ),
    **dict.fromkeys(
        MESSAGE_SUFFIXES,
        ("a mail message", lambda path, _: [text_page(parse_mail(path.read_bytes()).text)]),
    ),
    ".docx": ("a Word file", lambda path, _: [read_word(path)]),
    ".pdf": ("a PDF", lambda path, engine: _read_pdf(path, engine)),
    **dict.fromkeys(IMAGE_SUFFIXES, ("an image", read_image)),
}


_log = logging.getLogger(__name__)

_OUTLOOK_STORE = "it is an Outlook data file. Drag its messages into a folder, and name that."
_REFUSED = {
    ".msf": "it is Thunderbird's index of a folder. Name the file beside it that has no suffix.",
    ".pst": _OUTLOOK_STORE,
    ".ost": _OUTLOOK_STORE,
    ".olm": _OUTLOOK_STORE,
}
# Given by itself, a text file is a table.
_SUFFIXES = {*_KINDS, *_REFUSED} - {".txt", ".md"}
_HIDDEN_PREFIXES = (".", "~$")
_HIDDEN_NAMES = ("thumbs.db", "desktop.ini", "__macosx")
_FILE_COLUMNS = ("file", "text", "problem")
# Most scans have an unsure word or two, which do not change what they are about.
_GARBLED_SHARE = 0.1


def read_document(path: str | Path, *, ocr: Ocr | str | None = None) -> Document:
    """Read a text file, mail message, Word file, PDF or image. Bad input raises `TableError`.

    `ocr` reads images, and PDF pages without a text layer: "local" (the default), "azure", or an
    engine. A remote engine sees those pages unmasked.
    """
    with naming(path):
        return _load(Path(path), _choose_engine(ocr))


def is_documents(path: Path) -> bool:
    """Whether `path` is a folder, a mailbox, a mail message, a Word file, a PDF or an image.

    A mailbox is known by how it starts. Any other file is judged by its suffix alone, and need not
    exist. A text file by itself is a table.
    """
    is_folder = os.path.isdir(path)  # noqa: PTH112 - unlike Path.is_dir, it never raises
    return is_folder or path.suffix.lower() in _SUFFIXES or mailbox_file(path) is not None


@contextmanager
def read_documents(
    path: Path, *, ocr: Ocr | str | None, columns: Sequence[str], sheet: str | None
) -> Iterator[Contents]:
    """Give the items in `path` as a header and rows. `read_table` calls this, and is easier to use.

    Read the rows inside the block: bad input raises `TableError` there. In a folder or a mailbox,
    an item that cannot be read raises nothing, and has a note in its column `problem`.
    """
    engine = _choose_engine(ocr)
    suffix = path.suffix.lower()
    with naming(path):
        is_folder = os.path.isdir(path)  # noqa: PTH112
        mailbox = _mailbox_in(path)
        if sheet is not None and (is_folder or mailbox or suffix in MESSAGE_SUFFIXES):
            raise Unreadable("`sheet` chooses a table in a single PDF, Word file or scan. Omit it.")
        if mailbox:
            if os.path.isdir(f"{path}.sbd"):  # noqa: PTH112
                _warn("its subfolders are left out. To read them, name the .sbd folder beside it.")
            with _opened(mailbox) as stream:
                yield _mailbox_contents(path, stream)
        elif is_folder:
            yield Contents(list(_FILE_COLUMNS), _counted(path, _file_rows(path, engine), "files"))
        elif suffix in MESSAGE_SUFFIXES:
            _check_file(path)
            yield Contents(["file", *Mail._fields], [[path.name, *parse_mail(path.read_bytes())]])
        else:
            yield _single(path, _load(path, engine), columns, sheet)


def piped_mailbox(name: str, stream: BinaryIO) -> Contents | None:
    """The messages in a seekable copy of a pipe, if it holds a mailbox."""
    return _mailbox_contents(name, stream) if starts_mailbox(stream) else None


def _mailbox_in(path: Path) -> Path | None:
    # A single message may start with an envelope too.
    return None if path.suffix.lower() in MESSAGE_SUFFIXES else mailbox_file(path)


def _mailbox_contents(name: Path | str, stream: BinaryIO) -> Contents:
    rows = _counted(name, _message_rows(stream), "messages")
    return Contents(["number", *Mail._fields, "problem"], rows)


def _opened(mailbox: Path) -> BinaryIO:
    with parsing("a mailbox"):
        if not stat.S_ISREG(mailbox.stat().st_mode):
            raise Unreadable("it is not a regular file.")
        return mailbox.open("rb")


def _choose_engine(ocr: Ocr | str | None) -> Ocr:
    if ocr is None or ocr == "local":
        return LocalOcr()
    if ocr == "azure":
        return AzureOcr()
    if isinstance(ocr, str):
        raise OcrError(f'There is no OCR engine "{ocr}". Give `ocr` local or azure.')
    return ocr


def _check_file(path: Path) -> None:
    with parsing("a file"):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("it is not a regular file.")
        path.open("rb").close()
    check_limit(status.st_size, MAX_FILE_BYTES, "bytes", "Split it.")


def _load(path: Path, engine: Ocr) -> Document:
    suffix = path.suffix.lower()
    if suffix not in _KINDS and is_maildir_message(path):
        suffix = ".eml"
    if suffix not in _KINDS:
        other = "it is not a .txt, .md, .eml, .msg, .docx, PDF or image file."
        raise Unreadable(_REFUSED.get(suffix, other))
    _check_file(path)
    kind, read_pages = _KINDS[suffix]
    with parsing(kind):
        return Document(list(read_pages(path, engine)))


def _read_pdf(path: Path, engine: Ocr) -> Iterator[Page]:
    from coquina.tables.documents.pdf import read_pdf

    return read_pdf(path, engine)


def _single(path: Path, document: Document, columns: Sequence[str], sheet: str | None) -> Contents:
    doubts = _doubts(document)
    if doubts and not document.text:
        raise Unreadable(doubts)
    if doubts:
        _warn(doubts)
    table = choose_table(document, columns, sheet)
    if table is None:
        return Contents(list(_FILE_COLUMNS), [_file_row(printable(path.name), document)])
    if outside := _words_outside(table, document):
        _warn(f"read as a table; {outside:,} words outside it are left out.")
    # A table keeps no positions, so its unsure words are known by their spelling.
    unsure = {word.text for page in document.pages for word in page.low_confidence}
    rows = []
    for row in table[1:]:
        words = " ".join(row).split()
        rows.append(_marked(row, sum(word in unsure for word in words), len(words)))
    return Contents(table[0], rows)


def _file_row(name: str, document: Document) -> list[str]:
    text, unsure = document.text, sum(len(page.low_confidence) for page in document.pages)
    return _marked([name, text, _doubts(document)], unsure, len(text.split()))


def _marked(row: list[str], unsure: int, words: int) -> list[str]:
    return UnsureRow(row) if unsure and unsure / max(words, 1) >= _GARBLED_SHARE else row


def _words_outside(table: list[list[str]], document: Document) -> int:
    def count(rows: list[list[str]]) -> int:
        return sum(len(cell.split()) for row in rows for cell in row if row != table[0])

    blocks = (block for page in document.pages for block in page.blocks)
    whole = sum(count(b.rows if isinstance(b, Grid) else [[b.text]]) for b in blocks)
    return whole - count(table)


def _doubts(document: Document) -> str:
    doubts = []
    if unread := [str(number) for number, page in enumerate(document.pages, 1) if page.unread]:
        doubts.append(f"no text was read from the picture on page {', '.join(unread)}")
    if count := sum(len(page.low_confidence) for page in document.pages):
        doubts.append(f"OCR is unsure of {count:,} of the words")
    return f"{'; '.join(doubts)}. Check the original." if doubts else ""


def _counted(path: Path | str, rows: Iterable[list[str]], unit: str) -> Iterator[list[str]]:
    """Pass the rows on, and say how many have something in their last column, `problem`."""
    total = troubled = 0
    with naming(path):
        for row in rows:
            total += 1
            troubled += bool(row[-1])
            yield row
    if not total:
        raise TableError(f"{path} is empty: it holds no {unit}.")
    if troubled:
        _warn(f'{troubled:,} of {total:,} {unit} were not read in full. See "problem".')


def _warn(message: str) -> None:
    # Without the path, since documents are often named after people.
    _log.warning("Reading the input: %s", message)


def _message_rows(stream: BinaryIO) -> Iterator[list[str]]:
    deleted = 0
    for number, data in enumerate(split_mailbox(stream), 1):
        if is_deleted(data):
            deleted += 1
            continue
        try:
            yield [str(number), *parse_mail(data), ""]
        except Unreadable as error:
            yield [str(number), *Mail(), f"Not read: {error}"]
    if deleted:
        _warn(f"messages that are marked as deleted are left out: {deleted:,}.")


def _file_rows(root: Path, engine: Ocr, below: Path = Path()) -> Iterator[list[str]]:
    check_limit(len(below.parts), MAX_NESTING, "nested folders", "Move its files up.")
    with parsing("a folder"):
        names = sorted(entry.name for entry in (root / below).iterdir())
        names = without_bookkeeping((root / below).absolute(), names)
    for name in names:
        if name.startswith(_HIDDEN_PREFIXES) or name.lower() in _HIDDEN_NAMES:
            continue
        path, shown = root / below / name, printable((below / name).as_posix())
        try:
            # A link could bring in a file that the folder's owner never meant to send.
            if not Path(os.path.realpath(path)).is_relative_to(root.resolve()):
                raise Unreadable("it is a link that leads out of the folder. Copy the file in.")
            if os.path.isdir(path) and not path.is_symlink():  # noqa: PTH112
                yield from _file_rows(root, engine, below / name)
            elif _holds_messages(path):
                with _opened(path) as stream:
                    for number, *_, text, problem in _message_rows(stream):
                        yield [f"{shown}#{number}", text, problem]
            else:
                yield _file_row(shown, _load(path, engine))
        except Unreadable as error:
            yield [shown, "", f"Not read: {error}"]


def _holds_messages(file: Path) -> bool:
    if file.suffix.lower() in _KINDS or is_maildir_message(file):
        return False
    # Thunderbird's empty folder is an empty file, known only by its index.
    return mailbox_file(file) == file or os.path.exists(f"{file}.msf")  # noqa: PTH110
