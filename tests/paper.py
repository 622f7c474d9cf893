"""PDFs and scans for tests, drawn from rows of cells."""

import io
import textwrap

import numpy as np
import pypdfium2
from PIL import Image, ImageDraw, ImageFont

from coquina.tables.documents import read_documents

HEADER = ["id", "customer", "text"]
TICKETS = [
    ["007", "Acme", "billing charged my card twice this month"],
    [
        "008",
        "Globex",
        "technical fault, the app crashes whenever I open the export page on my phone",
    ],
    ["009", "Initech", "other question about your opening hours"],
    ["010", "Hooli", "billing sent an invoice with the wrong total"],
]


def words(left, top, text):
    return f"BT /F 11 Tf {left} {792 - top - 11} Td ({text}) Tj ET\n"


def table(rows, *, ruled, top=90, centred=False):
    """Drawing commands for a table whose long cells wrap."""
    edges, page = [50, 100, 190, 480], ""
    for row in rows:
        cells = [textwrap.wrap(cell, 50) for cell in row]
        depth = max(map(len, cells))
        height = 14 * depth + 10
        for left, right, lines in zip(edges, edges[1:], cells, strict=False):
            first = top + 4 + 7 * (depth - len(lines)) * centred
            page += "".join(words(left + 5, first + 14 * n, text) for n, text in enumerate(lines))
            if ruled:
                page += f"{left} {792 - top - height} {right - left} {height} re S\n"
        top += height
    return page


def picture(height):
    """Drawing commands for a grey picture across the foot of the page."""
    return f"q 612 0 0 {height} 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 /F /AHx ID C0> EI Q\n"


def pdf(*pages, trailer="", stream=""):
    kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(len(pages)))
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for page in pages:
        contents = f"/Resources{font}/Contents {len(objects) + 2} 0 R"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]{contents}>>")
        objects.append(f"<</Length {len(page)}{stream}>>\nstream\n{page}\nendstream")
    body, index = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    end = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R{trailer}>>\nstartxref\n{len(body)}\n"
    return f"{body}{index}{end}%%EOF\n".encode()


def scan(page, *, angle=1.5):
    """The page at 150 dpi, askew and grainy."""
    with pypdfium2.PdfDocument(io.BytesIO(pdf(page))) as printed:
        image = printed[0].render(scale=150 / 72).to_pil().convert("L")
    return scanned(image, angle)


def drawn_table(rows, *, ruled):
    """A scan of a table in another typeface, made without any PDF."""
    image = Image.new("L", (1400, 150 + 50 * len(rows)), 255)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(24)
    for number, row in enumerate(rows):
        top = 70 + 50 * number
        for (left, right), cell in zip([(60, 160), (160, 340), (340, 1340)], row, strict=True):
            pen.text((left + 12, top + 10), cell, font=font)
            if ruled:
                pen.rectangle((left, top, right, top + 50), outline=0)
    return scanned(image, -1.2)


def scanned(image, angle):
    image = image.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    grain = np.random.default_rng(0).normal(0, 10, (image.height, image.width))
    return Image.fromarray((np.asarray(image) * 0.9 + 10 + grain).clip(0, 255).astype("uint8"))


def ticket_page(*, ruled):
    return words(55, 50, "Support tickets, week 12") + table([HEADER, *TICKETS], ruled=ruled)


def items(path, *, ocr=None, columns=(), sheet=None):
    """The header and rows that a document gives."""
    with read_documents(path, ocr=ocr, columns=columns, sheet=sheet) as contents:
        return [contents.header, *contents.rows]
