import csv
import json
from datetime import date

import pytest

from support import coquina

TICKETS = """client,customer name,email,number,text
acme,Dana Whitlock,dana@example.com,C-17,billing question
globex,Dana Whitlock,dana@example.com,C-17,technical fault
acme,Emeka Obuya,emeka@example.com,C-18,billing again
acmee,Emeka Obuya,emeka@example.com,C-18,billing once more
"""


@pytest.fixture
def month(provider, tmp_path, monkeypatch):
    """Two clients' tickets, labelled, and each corrected by a person."""

    def prepare(*options):
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        (source := tmp_path / "in.csv").write_text(TICKETS)
        for client in ("acme", "globex"):
            coquina(
                "prompts", "set", "t", "--client", client, "--labels", "billing,technical,other"
            )
        job = ("--key", "t", "--client-column", "client", "--column", "text", "--model", "openai:m")
        ran = coquina("classify", source, *job, "-o", out := tmp_path / "out.csv", *options)
        header, *rows = csv.reader(out.read_text().splitlines())
        with out.open("w", newline="") as file:
            csv.writer(file).writerows([header, *([*r[:5], "other", *r[6:]] for r in rows[:3])])
        assert coquina("correct", out).returncode == 0
        return ran

    return prepare


@pytest.mark.parametrize(
    ("value", "options"),
    [("dana whitlock", ()), ("C-17", ()), ("dana@example.com", ["--tokenise=email"])],
)
def test_a_person_named_only_in_other_columns_loses_their_decisions(month, value, options):
    month(*options)
    ran = coquina("vault", "forget", value, "--all-clients", "--yes")
    assert "decisions: 2" in ran.stdout
    assert "out.csv" in ran.stderr
    left = coquina("decisions", "--key", "t", "--client", "acme").stdout
    assert ("billing again" in left, "billing question" in left) == (True, False)


def test_a_misspelt_client_is_named_and_offboarding_says_what_goes_and_what_stays(month):
    summary = month().stderr
    assert "client acmee will fail: it has no labels or usable model. Did you mean acme?" in summary
    report = coquina("usage", "--month", f"{date.today():%Y-%m}", "--json").stdout
    assert {each["client"] for each in json.loads(report)["clients"]} == {"acme", "globex"}
    assert json.loads(coquina("usage", "--month", "2020-01", "--json").stdout)["runs"] == []

    assert "Did you mean globex?" in coquina("vault", "erase", "--client", "globx", "-y").stderr
    erased = coquina("vault", "erase", "--client", "globex", "-y").stderr
    assert "leave the cost report" in erased
    assert "prompts erase" in erased
    assert coquina("prompts", "erase", "--client", "Globex", "-y").stdout == "versions: 1\n"
    assert "globex" not in coquina("prompts", "list").stdout
