import subprocess
import sys

import pytest

from paper import HEADER, TICKETS, items, scan, ticket_page, words

pytest.importorskip("rapidocr")


@pytest.mark.parametrize(("ruled", "angle"), [(True, -2), (False, 3), (True, 91), (False, 179)])
def test_a_scanned_table_gives_its_rows_whichever_way_it_lay(tmp_path, ruled, angle):
    scan(ticket_page(ruled=ruled), angle=angle).save(tmp_path / "scan.png")
    assert items(tmp_path / "scan.png") == [HEADER, *TICKETS]


def test_local_ocr_opens_no_connection(tmp_path):
    scan(words(50, 50, "My parcel never arrived")).save(tmp_path / "scan.jpg")
    code = """
import os, sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        os._exit(9)
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
sys.addaudithook(watch)
from coquina.tables.documents import read_document
print(read_document(sys.argv[1]).text)
"""
    command = [sys.executable, "-c", code, tmp_path / "scan.jpg"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "My parcel never arrived\n", "")
