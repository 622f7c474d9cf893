from datetime import datetime

import openpyxl

from support import coquina


def test_a_workbook_comes_back_as_a_workbook(tmp_path, provider):
    book = openpyxl.Workbook()
    day = datetime(2026, 3, 4)
    for row in (["Tickets"], [], ["Day", "Phone", "Subject", "Body"]):
        book.active.append(row)
    book.active.append([day, 2025550143, "billing", "Charged twice"])
    book.active.append([day, None, None, None])
    book.save(tmp_path / "in.xlsx")
    ran = coquina(
        *("classify", tmp_path / "in.xlsx", "--labels", "billing,other", "--model", "openai:sim"),
        *("--column", "subject", "--column", "body", "--tokenise", "phone"),
        env={"OPENAI_BASE_URL": provider.url},
    )
    assert (ran.returncode, provider.items_asked) == (0, ["billing\n\nCharged twice"])
    _, first, blank = openpyxl.load_workbook(tmp_path / "in.labelled.xlsx").active.values
    assert (first[0], first[1][:6], first[4:6]) == (day, "PHONE_", ("billing", "ok"))
    assert blank[4:6] == (None, "review")
