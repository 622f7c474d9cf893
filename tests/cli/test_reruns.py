"""A rerun that fails rows must not cost the output its labels."""

import csv

import pytest

from simulator import error
from support import coquina

TEXTS = ["billing is wrong", "technical trouble", "other matter"]


@pytest.fixture
def classify(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    provider.intercept = lambda call: (
        error(404, code="model_not_found") if call.body["model"] != "sim" else None
    )

    def run(texts, *more, model="sim", output="out.csv"):
        (tmp_path / "in.csv").write_text("\n".join(["text", *texts]))
        job = ["in.csv", "--labels", "billing,technical,other", "--model", f"openai:{model}"]
        return coquina("classify", *job, "-o", output, *more, cwd=tmp_path)

    return run


@pytest.mark.parametrize(
    ("output", "texts", "is_colleague"),
    [("out.csv", TEXTS, False), ("out.xlsx", TEXTS, True), ("out.csv", ["other month"], False)],
)
def test_a_misspelt_model_leaves_a_finished_output_alone(
    classify, tmp_path, monkeypatch, output, texts, is_colleague
):
    assert classify(TEXTS, output=output).returncode == 0
    finished = (tmp_path / output).read_bytes()
    if is_colleague:
        monkeypatch.setenv("COQUINA_HOME", str(tmp_path / "another home"))
    ran = classify(texts, model="smi", output=output)
    assert (ran.returncode, (tmp_path / output).read_bytes()) == (1, finished)
    assert f"{output} was left as it was, since 3 labels" in ran.stderr
    assert "Wrote" not in ran.stderr


def test_only_a_failed_row_that_had_a_label_keeps_the_output(classify, provider, tmp_path):
    def labels():
        with (tmp_path / "out.csv").open() as file:
            return [row["label"] for row in csv.DictReader(file)]

    classify([*TEXTS[:2], "other POISON"])
    assert classify([*TEXTS, "other POISON"]).returncode == 1
    assert labels() == ["billing", "technical", "other", ""]
    provider.poison = "trouble"
    assert "since 1 label in it" in classify([*TEXTS, "other POISON"], "--fresh").stderr
    assert labels() == ["billing", "technical", "other", ""]


def test_eval_leaves_its_output_alone_too(classify, tmp_path):
    (tmp_path / "known.csv").write_text("text,expected\nbilling is wrong,billing\n")
    job = ["eval", "known.csv", "--label-column", "expected", "--labels", "billing,other"]
    assert coquina(*job, "--model", "openai:sim", "-o", "out.csv", cwd=tmp_path).returncode == 0
    finished = (tmp_path / "out.csv").read_bytes()
    ran = coquina(*job, "--model", "openai:smi", "-o", "out.csv", cwd=tmp_path)
    assert (ran.returncode, (tmp_path / "out.csv").read_bytes()) == (1, finished)
    assert ("left as it was" in ran.stderr, "Wrote" in ran.stderr) == (True, False)
