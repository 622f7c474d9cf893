"""Without its extra, a feature names the install command and costs nothing.

Each case runs in a process that cannot import any extra, whatever is installed.
"""

import re
import tomllib
from pathlib import Path

import pytest
from PIL import Image

from support import python

ROOT = Path(__file__).parents[1]
MODULES = """
anthropic azure ctranslate2 cv2 faker mcp mcp_types mimesis names psycopg pyarrow rapidocr ray
scipy starlette uvicorn wordfreq
"""
WITHOUT_EXTRAS = f"import sys; sys.modules.update(dict.fromkeys({MODULES.split()}))\n"
POSTGRES = "postgresql:///none"
LABELS = "--labels billing,other"


@pytest.fixture
def run(provider, tmp_path):
    (tmp_path / "in.csv").write_text("text\nbilling question\n")
    (tmp_path / "in.parquet").write_bytes(b"PAR1\x15")
    (tmp_path / "a.train.jsonl").write_text('{"text": "Hello", "spans": []}\n')
    (tmp_path / "mixed").mkdir()
    (tmp_path / "mixed/letter.txt").write_text("billing question")
    for scan in ("scan.png", "mixed/scan.png"):
        Image.effect_noise((50, 50), 60).save(tmp_path / scan)
    settings = {
        "COQUINA_MODEL": "openai:sim",
        "OPENAI_BASE_URL": provider.url,
        "ANTHROPIC_BASE_URL": provider.url,
        "ANTHROPIC_API_KEY": "key",
        "AZURE_OPENAI_ENDPOINT": provider.url,
        "COQUINA_AZURE_ENTRA": "1",
        "AZURE_DOCUMENT_INTELLIGENCE_ENDPOINT": provider.url,
        "AZURE_DOCUMENT_INTELLIGENCE_KEY": "key",
    }

    def run(code, *arguments):
        ran = python("-c", WITHOUT_EXTRAS + code, *arguments, cwd=tmp_path, env=settings)
        assert not provider.calls
        return ran

    return run


def assert_refused(ran, extra):
    assert ran.returncode == 2
    assert ran.stderr.count(f"pip install 'coquina[{extra}]'") == 1
    assert "Traceback" not in ran.stderr


@pytest.mark.parametrize(
    ("extra", "line"),
    [
        ("anthropic", f"classify in.csv {LABELS} --model anthropic:sim"),
        ("anthropic", f"classify in.csv {LABELS} --model openai:sim,anthropic:sim"),
        ("azure", f"classify in.csv {LABELS} --model azure:sim"),
        ("azure", f"classify mixed {LABELS} --ocr azure"),
        ("ner", f"classify in.csv {LABELS} --ner"),
        ("ocr", f"classify scan.png {LABELS}"),
        ("ocr", f"classify mixed {LABELS}"),
        ("parquet", f"classify in.parquet {LABELS}"),
        ("parquet", f"classify in.csv {LABELS} -o out.parquet"),
        ("postgres", f"classify in.csv {LABELS} --key k --prompts {POSTGRES}"),
        ("web", "review in.csv --no-browser"),
        ("web", "prompts serve"),
    ],
)
def test_a_command_exits_with_one_message(run, extra, line):
    assert_refused(run("from coquina.cli import main; main()", *line.split()), extra)


def test_state_in_postgres_exits_with_one_message(run, monkeypatch):
    monkeypatch.setenv("COQUINA_DATABASE_URL", POSTGRES)
    line = f"classify in.csv {LABELS}"
    assert_refused(run("from coquina.cli import main; main()", *line.split()), "postgres")


def test_training_exits_with_one_message(run):
    code = "from coquina_privacy.tagger.train.__main__ import main; main()"
    assert_refused(run(code, ".", "-o", "tagger.npz"), "train")


@pytest.mark.parametrize(
    ("extra", "module", "call"),
    [
        ("anthropic", "coquina", "Classifier(['a', 'b'], 'anthropic:sim').run_sync(['text'])"),
        ("azure", "coquina", "Classifier(['a', 'b'], 'azure:sim').run_sync(['text'])"),
        ("mcp", "coquina.tools.mcp", "McpServer.stdio('server')"),
        ("ner", "coquina_privacy.ner", "TransformerNames()"),
        ("postgres", "coquina.tools.ready", f"sql('{POSTGRES}')"),
        ("postgres", "coquina_privacy", f"Vault('{POSTGRES}', key=bytes(32))"),
        ("postgres", "coquina_prompts", f"SqlPrompts('{POSTGRES}')"),
        ("ray", "coquina.batch.ray", "run_dataset(None, None, 'text')"),
        ("web", "coquina_prompts.server", "prompt_app(None, {'token': None})"),
    ],
)
def test_python_raises_with_the_install_command(run, extra, module, call):
    ran = run(f"import {module} as module; module.{call}")
    assert f"pip install 'coquina[{extra}]'" in ran.stderr.splitlines()[-1]


def test_messages_name_every_extra_and_spell_it_one_way():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"].keys() - {"all", "dev", "docs", "test"}
    sources = [
        file for root in ("shell", "prompts", "privacy") for file in (ROOT / root).rglob("*.py")
    ]
    text = "\n".join(file.read_text("utf-8") for file in sources)
    named = set(re.findall(r"pip install .?coquina\[\w+\].?", text))
    assert named == {f"pip install 'coquina[{extra}]'" for extra in extras}
