"""Opens a PDF so that its streams are measured first, since pdfminer unpacks any amount."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pdfminer import pdftypes
from pdfminer.lzw import LZWDecoder
from pdfminer.pdfdocument import PDFDocument
from pdfminer.pdfparser import PDFParser
from pdfminer.pdftypes import PDFStream
from pdfminer.psparser import PSKeyword
from pdfplumber.pdf import PDF

from coquina.tables.documents.document import MAX_UNPACKED_BYTES, check_limit

_LONGEST_RUN = 64  # bytes out for each byte in


@contextmanager
def open_pdf(path: Path) -> Iterator[PDF]:
    with path.open("rb") as file:
        parser = _Parser(file)
        try:
            document = PDFDocument(parser)
            # pdfplumber takes no parser of ours, but reads its pages from `doc`.
            pdf = PDF(file, stream_is_external=True)
            pdf.doc = document
            yield pdf
        finally:
            parser.check()  # Both libraries wrap or swallow the first error.


class _Parser(PDFParser):
    unpacked = 0

    def check(self) -> None:
        check_limit(self.unpacked, MAX_UNPACKED_BYTES, "bytes when unpacked", "Split it.")

    def do_keyword(self, pos: int, token: PSKeyword) -> None:
        super().do_keyword(pos, token)
        if token is self.KEYWORD_STREAM:
            self.push(
                *(
                    (at, _Stream(found, self) if type(found) is PDFStream else found)
                    for at, found in self.pop(1)
                )
            )


class _Stream(PDFStream):
    def __init__(self, plain: PDFStream, parser: _Parser) -> None:
        super().__init__(plain.attrs, plain.rawdata or b"", plain.decipher)
        self._parser = parser

    def decode(self) -> None:
        data = self.rawdata or b""
        if self.decipher:
            data = self.decipher(self.objid or 0, self.genno or 0, data, self.attrs)
        for kind, options in self.get_filters():
            self._parser.unpacked += _unpacked_size(kind, data)
            self._parser.check()
            data = PDFStream({"Filter": kind, "DecodeParms": options}, data).get_data()
        self.data, self.rawdata = data, None


def _unpacked_size(kind: object, data: bytes) -> int:
    """Stops counting past the limit."""
    if kind in pdftypes.LITERALS_FLATE_DECODE:
        with suppress(zlib.error):  # It broke off below the limit.
            return len(zlib.decompressobj().decompress(data, MAX_UNPACKED_BYTES + 1))
    if kind in pdftypes.LITERALS_RUNLENGTH_DECODE:
        return len(data) * _LONGEST_RUN
    size = 0
    if kind in pdftypes.LITERALS_LZW_DECODE:
        for piece in LZWDecoder(io.BytesIO(data)).run():
            if (size := size + len(piece)) > MAX_UNPACKED_BYTES:
                break
    return size
