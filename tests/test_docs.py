"""The samples and the documentation's examples run as they are."""

import re
import shutil
from pathlib import Path

import pytest

from support import python

ROOT = Path(__file__).parents[1]
# A block marked `python` runs; one marked `py` needs a provider or is a fragment.
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    if EXAMPLE.search(page.read_text())
]


def run(*arguments, cwd):
    shutil.copytree(ROOT / "samples", cwd / "samples")
    return python(*arguments, cwd=cwd)


@pytest.mark.parametrize("sample", sorted(ROOT.glob("samples/*.py")), ids=lambda path: path.name)
def test_sample(sample, tmp_path):
    ran = run(sample, cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout
    assert "failed" not in ran.stdout


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda path: path.name)
def test_page(page, tmp_path):
    ran = run("-c", "\n".join(EXAMPLE.findall(page.read_text())), cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
