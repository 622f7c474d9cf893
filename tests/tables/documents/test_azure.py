import csv
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from PIL import Image

from coquina import Decisions
from coquina.tables import TableError
from coquina.tables.documents import AzureOcr, OcrError, read_document
from coquina.workspace import Workspace
from paper import HEADER, TICKETS, items, pdf, ticket_page
from support import coquina

pytest.importorskip("azure.ai.documentintelligence")

MODEL = "/documentintelligence/documentModels/prebuilt-layout"
CORNERS = [10, 20, 90, 20, 90, 40, 10, 40]


def part(content, offset, **more):
    spans = [{"offset": offset, "length": len(content)}]
    regions = [{"pageNumber": 1, "polygon": CORNERS}]
    return {"content": content, "spans": spans, "boundingRegions": regions, **more}


def analysis():
    cells = [
        part(cell, 10 + 300 * row + 100 * column, rowIndex=row, columnIndex=column)
        for row, values in enumerate([HEADER, *TICKETS])
        for column, cell in enumerate(values)
    ]
    span = {"offset": 0, "length": 7}
    words = [
        {"content": text, "confidence": confidence, "polygon": CORNERS, "span": span}
        for text, confidence in (("Tickets", 0.99), ("Hooli", 0.4))
    ]
    grid = {"rowCount": 5, "columnCount": 3, "spans": [{"offset": 10, "length": 1500}]}
    return {
        "pages": [{"pageNumber": 1, "unit": "pixel", "spans": [span], "words": words}],
        "paragraphs": [part("Tickets", 0), *cells, part("End", 1600)],
        "tables": [{**grid, "cells": cells}],
    }


class Service(BaseHTTPRequestHandler):
    """Accepts a page with 202, and gives the result at the address in Operation-Location."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.uploads.append((self.path, self.headers["Content-Type"], body[:2]))
        if self.headers["Ocp-Apim-Subscription-Key"] != "test-key":
            self.reply(401, {"error": {"code": "401", "message": "SECRET"}})
        else:
            self.reply(202, {})

    def do_GET(self):
        self.reply(200, self.server.result)

    def reply(self, status, content):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if status == 202:
            self.send_header("Operation-Location", f"{self.server.url}{MODEL}/analyzeResults/1")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def service(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Service) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.uploads = []
        server.result = {"status": "succeeded", "analyzeResult": analysis()}
        monkeypatch.setenv("AZURE_DOCUMENT_INTELLIGENCE_ENDPOINT", server.url + "/")
        monkeypatch.setenv("AZURE_DOCUMENT_INTELLIGENCE_KEY", "test-key")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def page(tmp_path):
    Image.new("L", (100, 100), "white").save(tmp_path / "page.png")
    return tmp_path / "page.png"


def test_a_page_is_sent_and_its_layout_read(service, page):
    document = read_document(page, ocr="azure")
    address = f"{MODEL}:analyze?api-version=2024-11-30"
    assert service.uploads == [(address, "application/octet-stream", b"\xff\xd8")]
    assert [paragraph.text for paragraph in document.paragraphs] == ["Tickets", "End"]
    assert document.text.startswith("Tickets\n\n| id |")
    (doubtful,) = document.pages[0].low_confidence
    assert (doubtful.text, doubtful.box) == ("Hooli", (10, 20, 90, 40))
    assert items(page, ocr="azure") == [HEADER, *TICKETS]


def test_nothing_is_sent_unless_azure_is_named_and_needed(service, page):
    items(page.parent)
    page.with_suffix(".pdf").write_bytes(pdf(ticket_page(ruled=True)))
    items(page.with_suffix(".pdf"), ocr="azure")
    assert service.uploads == []


def test_a_rejected_key_stops_a_folder_at_once(service, page):
    page.with_name("second.png").write_bytes(page.read_bytes())
    with pytest.raises(OcrError, match="status 401") as raised:
        items(page.parent, ocr=AzureOcr(service.url, key="wrong"))
    assert len(service.uploads) == 1
    assert "SECRET" not in str(raised.value)


def test_a_failed_analysis_is_not_an_empty_page(service, page):
    service.result = {"status": "failed", "error": {"code": "InvalidContent", "message": "SECRET"}}
    with pytest.raises(TableError, match="could not analyse"):
        read_document(page, ocr="azure")


def test_missing_settings_are_named(page):
    with pytest.raises(OcrError, match="AZURE_DOCUMENT_INTELLIGENCE_KEY"):
        read_document(page, ocr="azure")


def labelled(provider, source):
    env = {"OPENAI_BASE_URL": provider.url, "COQUINA_MODEL": "openai:sim"}
    options = ("--labels", "billing,technical,other", "--ocr", "azure", "-o", "-")
    return list(csv.DictReader(io.StringIO(coquina("classify", source, *options, env=env).stdout)))


def test_a_row_that_ocr_is_unsure_of_goes_to_review_until_a_person_decides(service, page, provider):
    rows = labelled(provider, page)
    assert [row["status"] for row in rows] == ["ok", "ok", "ok", "review"]
    assert (rows[3]["label"], rows[3]["note"][:13]) == ("billing", "OCR is unsure")
    decisions = Decisions(Workspace().vault, labels=["billing", "technical", "other"])
    decisions.record([(rows[3]["text"], "other")])
    assert labelled(provider, page)[3]["status"] == "ok"


@pytest.mark.parametrize(("words", "status"), [(5, "review"), (50, "ok")])
def test_one_unsure_word_matters_only_in_a_short_file(service, page, provider, words, status):
    service.result["analyzeResult"] |= {"tables": [], "paragraphs": [part("other " * words, 0)]}
    scans = page.parent / "scans"
    scans.mkdir()
    page.rename(scans / page.name)
    assert [row["status"] for row in labelled(provider, scans)] == [status]


def test_classify_pays_for_a_page_once(service, page):
    arguments = ("classify", page, "--labels", "billing,other", "--ocr", "azure", "-o", "-")
    first, second = coquina(*arguments), coquina(*arguments)
    assert (first.returncode, first.stdout) == (0, second.stdout)
    assert coquina(*arguments, "--dry-run").returncode == 2
    assert len(service.uploads) == 1


def test_eval_keeps_the_doubt_on_its_row_when_another_is_skipped(service, page, provider):
    cells = service.result["analyzeResult"]["tables"][0]["cells"]
    for cell, label in zip(cells[::3], ["label", "", "other", "other", "billing"], strict=True):
        cell["content"] = label
    env = {"OPENAI_BASE_URL": provider.url, "COQUINA_MODEL": "openai:sim"}
    options = ("--labels", "billing,technical,other", "--ocr", "azure", "-o", "-")
    ran = coquina("eval", page, "--label-column", "label", *options, env=env)
    rows = csv.DictReader(io.StringIO(ran.stdout))
    assert [row["status"] for row in rows] == ["ok", "ok", "review"]


@pytest.mark.slow
@pytest.mark.parametrize("erasure", [("erase",), ("forget", "kim@example.com")])
def test_a_page_of_mixed_clients_is_paid_for_once_until_an_erasure(
    service, page, provider, erasure
):
    env = {"OPENAI_BASE_URL": provider.url, "COQUINA_MODEL": "openai:sim"}
    job = ("classify", page, "--labels", "billing,technical,other", "--ocr", "azure", "-o", "-")
    assert coquina(*job, "--client-column", "customer", env=env).returncode == 0
    assert coquina(*job, "--client", "acme", env=env).returncode == 0
    assert "charged my card" in coquina("mask", page, "--ocr", "azure").stdout
    assert len(service.uploads) == 1
    coquina("vault", *erasure, "--client", "globex", "--yes")
    assert coquina("mask", page, "--ocr", "azure").returncode == 0
    assert coquina(*job, "--client-column", "customer", env=env).returncode == 0
    assert len(service.uploads) == 2
