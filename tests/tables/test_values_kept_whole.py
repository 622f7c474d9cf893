"""Rows and values that must not be halved, stripped or made alike as they are read."""

import zipfile
from decimal import Decimal

import pytest
from pydantic import BaseModel

from coquina.tables import read_records, read_table
from paper import HEADER, TICKETS, items, pdf, table

HALF = ["011", "Umbrella", "I wrote last week about my parcel and"]
WHOLE = ["011", "Umbrella", "I wrote last week about my parcel and now I want a refund"]


def two_pages(tmp_path, second):
    first = table([HEADER, *TICKETS[:2], HALF], ruled=True)
    (tmp_path / "a.pdf").write_bytes(pdf(first, table(second, ruled=True)))
    return items(tmp_path / "a.pdf")


@pytest.mark.parametrize("header", [[], [HEADER]])
@pytest.mark.parametrize("rest", [[], TICKETS[2:]])
def test_a_row_that_a_page_break_cuts_in_two_is_one_row(tmp_path, header, rest):
    rows = two_pages(tmp_path, [*header, ["", "", "now I want a refund"], *rest])
    assert rows == [HEADER, *TICKETS[:2], WHOLE, *rest]


def test_a_row_that_only_lacks_its_id_stays_a_row(tmp_path):
    other = ["", "Hooli", "please cancel my order"]
    assert two_pages(tmp_path, [HEADER, other])[-2:] == [HALF, other]


def test_numbers_in_ods_keep_the_zeros_that_they_show(tmp_path):
    def row(*cells, repeat=1):
        return f'<t:table-row t:number-rows-repeated="{repeat}">{"".join(cells)}</t:table-row>'

    def text(shown):
        return f'<t:table-cell o:value-type="string"><x:p>{shown}</x:p></t:table-cell>'

    def number(value, shown):
        cell = f'<t:table-cell office:value-type="float" office:value="{value}">'
        return f"{cell}<x:p>{shown}</x:p></t:table-cell>"

    rows = [
        row('<t:table-cell t:number-columns-repeated="3"/>', repeat=2),
        row("<t:table-cell/>", text("postcode"), text("amount")),
        row("<t:table-cell/>", number(1067, "01067"), number(0.4, "00"), repeat=2),
        row("<t:table-cell/>", number(80331, "80331"), number(7, "7")),
    ]
    sheet = f'<t:table t:name="Data">{"".join(rows)}</t:table>'
    for short, name in (("t:", "table:"), ("o:", "office:"), ("x:", "text:")):
        sheet = sheet.replace(short, name)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = f"<office:body><office:spreadsheet>{sheet}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        content = f"<office:document-content {spaces}>{body}</office:document-content>"
        archive.writestr("content.xml", content)
    with read_table(tmp_path / "a.ods") as read:
        assert list(read.rows()) == [["01067", "0.4"], ["01067", "0.4"], ["80331", "7"]]


class Invoice(BaseModel):
    number: str
    fee: Decimal


def problems(tmp_path, fees, **options):
    lines = ["number;fee", *(f"A{number};{fee}" for number, fee in enumerate(fees))]
    (tmp_path / "a.csv").write_text("\n".join(lines), encoding="utf-8")
    with read_records(tmp_path / "a.csv", Invoice, **options) as records:
        return [[str(problem) for problem in record.problems] for record in records]


@pytest.mark.parametrize(
    ("fees", "odd"),
    [
        (["$12", "€ 12", "12 EUR", "€5", "12"], "$12"),
        (["$1", "$2", "$3", "4 USD", "US$5", "6 CAD"], "6 CAD"),
        (["1 kr", "2 kr.", "3 SEK", "4 zł"], "4 zł"),
        (["$1", "$2", "R$3"], "R$3"),
    ],
)
def test_an_amount_in_another_currency_flags_its_row(tmp_path, fees, odd):
    assert problems(tmp_path, fees) == [["fee: other_currency"] * (fee == odd) for fee in fees]


def test_mixed_currencies_can_be_accepted(tmp_path):
    assert problems(tmp_path, ["$12", "€ 12"], mixed_currencies=True) == [[], []]
