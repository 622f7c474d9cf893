"""The tagger as a detector, and the command that retrains it."""

import gzip
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import coquina_privacy.tagger
from coquina_privacy import Masker, Span
from coquina_privacy.tagger import Tagger

TICKET = "Please call Dana Whitlock about the refund. "


def train(folder: Path, output: Path, *more: str) -> subprocess.CompletedProcess[str]:
    pytest.importorskip("faker")
    command = [sys.executable, "-m", "coquina_privacy.tagger.train", str(folder), "-o", str(output)]
    quick = ["--generated", "20", "--copies", "1", "--epochs", "60"]
    return subprocess.run([*command, *quick, *more], capture_output=True, text=True, check=False)


def test_a_pickled_tagger_finds_the_same() -> None:
    copy = pickle.loads(pickle.dumps(Tagger()))

    assert copy(TICKET) == [Span(12, 25, "PERSON")]


def test_importing_loads_no_numpy() -> None:
    code = "import sys, coquina_privacy as p; p.Masker(); print('numpy' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_the_shipped_data_is_at_most_ten_megabytes() -> None:
    data = (files("coquina_privacy.tagger") / "data").iterdir()

    assert sum(len(file.read_bytes()) for file in data) <= 10_000_000


def test_a_long_text_is_tagged_alike_throughout() -> None:
    starts = range(0, 700 * len(TICKET), len(TICKET))

    assert Tagger()(TICKET * 700) == [Span(start + 12, start + 25, "PERSON") for start in starts]


def test_threads_get_the_same_spans() -> None:
    tagger = Tagger()
    texts = [f"Order {n}x{n * 7} is for Dana Whitlock." for n in range(400)]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(tagger, texts)) == [Tagger()(text) for text in texts]


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit", ["a", "7", " ", "\n", "王", "ア", "김", "é", "Ann ", "A. ", "1 Elm St "]
)
def test_a_name_is_found_after_a_long_repetition(unit: str) -> None:
    text = unit * (200_000 // len(unit)) + "\n\n" + TICKET

    assert "Dana Whitlock" in [text[start:end] for start, end, _ in Tagger()(text)]


@settings(deadline=None)
@given(st.lists(st.text(max_size=6) | st.sampled_from(["Dana", " O'", "王", "さん", " 4 Elm St"])))
def test_spans_lie_inside_any_text(parts: list[str]) -> None:
    text = "".join(parts)

    assert all(0 <= start < end <= len(text) for start, end, _ in Tagger()(text))


def test_a_missing_or_foreign_file_is_refused_at_once(tmp_path: Path) -> None:
    (tmp_path / "notes.npz").write_text("no weights")

    with pytest.raises(FileNotFoundError, match=r"tagger\.train"):
        Masker(tagger=tmp_path / "missing.npz")
    with pytest.raises(ValueError, match="not a tagger file"):
        Masker(tagger=tmp_path / "notes.npz")


@pytest.mark.slow
def test_retraining_is_repeatable_and_learns_the_users_labels(tmp_path: Path) -> None:
    text = "the parcel was packed by teapot today"
    line = json.dumps({"text": text, "spans": [[25, 31, "PERSON"]]}) + "\n"
    (tmp_path / "own.train.jsonl.gz").write_bytes(gzip.compress(line.encode() * 60))
    (tmp_path / "own.dev.jsonl").write_text("never read")
    first, second = tmp_path / "first.npz", tmp_path / "second.npz"

    assert train(tmp_path, first).returncode == train(tmp_path, second).returncode == 0

    assert first.read_bytes() == second.read_bytes()
    assert Masker(tagger=first).find(text) == [Span(25, 31, "PERSON")]
    assert Masker().find(text) == []


@pytest.mark.slow
def test_training_can_go_on_from_a_tagger_and_keeps_what_it_knew(tmp_path: Path) -> None:
    text = "the parcel was packed by teapot today"
    line = json.dumps({"text": text, "spans": [[25, 31, "PERSON"]]}) + "\n"
    (tmp_path / "own.train.jsonl").write_text(line * 6000)
    shipped = Path(coquina_privacy.tagger.__file__).parent / "data" / "weights.npz"

    done = train(tmp_path, tmp_path / "own.npz", "--start", str(shipped), "--generated", "0")

    assert done.returncode == 0
    masker = Masker(tagger=tmp_path / "own.npz")
    assert masker.find(text) == [Span(25, 31, "PERSON")]
    assert masker.find(TICKET) == Masker().find(TICKET) != []
    assert masker.find("Spegni tutte le luci") == []


def test_training_names_a_bad_line_without_quoting_it(tmp_path: Path) -> None:
    (tmp_path / "own.train.jsonl").write_text('\n{"text": "Dana", "spans": [[0, 9, "PERSON"]]}')

    done = train(tmp_path, tmp_path / "out.npz")

    assert done.returncode == 2
    assert "Line 2" in done.stderr
    assert "Dana" not in done.stderr
