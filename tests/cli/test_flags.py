import ast
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from coquina.cli.commands import app
from coquina.cli.terminal import with_flags
from support import coquina


@pytest.mark.parametrize(
    ("command", "written", "printed"),
    [
        ("classify", "Choose one with `sheet`.", "Choose one with --sheet."),
        ("classify", "Raise `max_output_tokens`.", "Raise --max-output-tokens."),
        ("classify", 'Try `ocr="local"`.', "Try --ocr local."),
        ("classify", "Add `fresh=True`.", "Add --fresh."),
        ("classify", "Pass `batch_api=False`.", "Pass --no-batch-api."),
        ("run", "Give `variables` or `tool_pool`.", "Give --var or --tools."),
        ("run", 'Pass `variables={"tone": ...}`.', "Pass --var tone=VALUE."),
        ("vault forget", "Give `columns`, `kind` or `ask`.", "Give --column, --kind or `ask`."),
        ("run", 'Pass `variables={"tone": ...}`.', "Pass --var tone=VALUE."),
        ("prompts set", 'Use `inherit=["text"]`.', "Use --inherit text."),
        ("usage", "Choose one with `sheet`.", "Choose one with `sheet`."),
        ("run", "Its `folder` is an argument.", "Its `folder` is an argument."),
        ("mask", 'No sheet "`keep`". Give `sheet`.', 'No sheet "`keep`". Give --sheet.'),
    ],
)
def test_a_keyword_becomes_the_flag_of_the_running_command(command, written, printed):
    CliRunner().invoke(app, [*command.split(), "--help"])
    assert with_flags(written) == printed


def test_a_failed_rows_note_names_the_flag(provider):
    job = ("classify", "-", "--labels=billing,other", "--model=openai:m", "--column=text")
    table = "id,text\n1,kim@example.com\n2,billing question\n"
    ran = coquina(*job, input=table, env={"OPENAI_BASE_URL": provider.url})
    assert "list them in --keep" in ran.stdout


def test_nothing_below_the_command_line_names_a_flag():
    top = Path(__file__).parents[2]
    # A whole command, ours or another program's, is the same advice from Python.
    whole_command = re.compile(r"`coquina .*|pip install .*|python -m .*")
    flag = r"(^|[ (])(--[a-z]{2}|-o\b)"
    style_variable = re.compile(r"var\(--[\w-]+\)|--[\w-]+: [^;]+;")
    named = [
        f"{path.relative_to(top)}:{node.lineno}"
        for package in ("shell", "prompts", "privacy")
        for path in (top / package).rglob("*.py")
        if "cli" not in path.relative_to(top).parts and path.name != "__main__.py"
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        if re.search(flag, whole_command.sub("", style_variable.sub("", node.value)))
    ]
    assert named == []
