"""Labels and examples, as people write them."""

from pathlib import Path

import pytest

from coquina.tables import TableError, read_examples, read_labels, read_table

SAMPLES = Path(__file__).parents[2] / "samples"
BARE = {"no": "", "007": "", "café": ""}
DESCRIBED = {"no": "on", "007": "A spy, say", "café": ""}


@pytest.fixture
def file_of(tmp_path):
    def file_of(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return file_of


def test_labels_can_be_listed_in_place():
    assert read_labels(" no, 007,café,") == BARE
    assert list(read_labels("ui/ux,node.js")) == ["ui/ux", "node.js"]
    assert len(read_labels(",".join(f"label {number}" for number in range(900)))) == 900


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("l.txt", "no\n007\ncafé", BARE),
        ("l.txt", "\ufeff# Ours\rno \r\n \n007\ncafe\u0301\n", BARE),
        ("l.txt", "no\r\n007\r\ncafé\r\n".encode("utf-16"), BARE),
        ("l.txt", "no, 007, café\n", BARE),
        ("l.yaml", "no\n007\ncafé\n", BARE),
        ("l.YML", "---\n- no\n- 007\n- café\n", BARE),
        ("l.yaml", "labels: [no, 007, café]", BARE),
        ("l.yaml", "no: on # why\n007:\xa0A spy,\n  say\ncafé:\n", DESCRIBED),
        ("l.yaml", "- no:\ton\n- 007: A spy, say\n- café\n", DESCRIBED),
        ("l.txt", "no: on\n007: A spy, say\ncafé: ~\n", DESCRIBED),
        ("l.csv", "Label;Description\nno;on\n007;A spy, say\ncafé;\n", DESCRIBED),
    ],
)
def test_every_form_of_labels_file_is_read_as_text(file_of, name, content, expected):
    assert read_labels(file_of(name, content)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("bug: a\nother: b\nbug: c\n", '"bug" twice: line 1 and line 3'),
        ("bug\nBug\n", '"Bug" twice'),
        ("", "no labels"),
        ("bug: a\nother: b: c\n", "line 2: not valid YAML"),
        ("bug:\n  - a\n", "line 1: labels cannot be nested"),
        ("bug:a\nother:b\n", "neither a YAML mapping"),
        ("```yaml\nbug: a\n```\n", "code fence"),
        pytest.param("[" * 5000, "not valid YAML", id="deep"),
    ],
)
def test_a_bad_labels_file_is_explained(file_of, content, message):
    with pytest.raises(TableError, match=message):
        read_labels(file_of("l.yaml", content))


@pytest.mark.parametrize("value", ["gone.yaml", "gone.ymal", "config/gone", "a, b.txt"])
def test_a_missing_file_is_not_a_label(value):
    with pytest.raises(TableError, match="does not exist"):
        read_labels(value)


def test_examples_are_read_like_any_table(file_of):
    path = file_of("e.csv", "Examples\n\nLabel;TEXT\n007 ;Late, again\n")
    assert read_examples(path) == [("Late, again", "007")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\na,x\nb,\n", "data row 2: the example has no label"),
        ("text,kind\na,x\n", 'no column "label"'),
        ("text,label\n", "no examples"),
    ],
)
def test_bad_examples_are_explained(file_of, content, message):
    with pytest.raises(TableError, match=message):
        read_examples(file_of("e.csv", content))


def test_the_sample_tickets_use_the_sample_labels():
    with read_table(SAMPLES / "tickets.csv") as table:
        assert table.header[table.text_column()] == "text"
        used = {row[table.column("expected")] for row in table.rows()}
    assert used == set(read_labels(str(SAMPLES / "labels.yaml")))
