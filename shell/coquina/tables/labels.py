"""Reading the labels to choose from, and labelled examples."""

import io
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from coquina.tables.columns import fold, is_blank
from coquina.tables.delimited import read_grid
from coquina.tables.errors import TableError
from coquina.tables.formats import FORMAT_OF_SUFFIX, format_of, read_table
from coquina.tables.source import Source, open_source

if TYPE_CHECKING:
    import yaml

MAX_LABELS_CHARACTERS = 1_000_000

_YAML_SUFFIXES = (".yaml", ".yml", ".json")
_FILE_SUFFIXES = (*_YAML_SUFFIXES, *FORMAT_OF_SUFFIX, ".txt", ".md")
# A file of the other kinds may as well be a bare list of labels.
_TABLE_SUFFIXES = FORMAT_OF_SUFFIX.keys() - {".csv", ".tsv", ".json"}
_LABEL_NAMES = ("label", "labels", "category", "categories")
_DESCRIPTION_NAMES = ("description", "definition", "meaning", "beschreibung", "descripción")
_SEARCHED_ROWS = 30
_YAML_LINE = re.compile(r"\s|-\s|---|[\[\]{}]|.*:(\s|$)")
_TABLE_HEADER = re.compile(r'"?label"?\s*[,;\t]\s*"?description', re.IGNORECASE)
_YAML_SHAPE = "Write one `label: description` a line, and quote text that holds a colon."


class _Entry(NamedTuple):
    label: str
    description: str
    place: str


def read_labels(value: str) -> dict[str, str]:
    """Labels and their descriptions ("" if none), from "a,b,c" or from the file `value` names.

    A file may be YAML, JSON, a table or one label a line. A value that looks like a path but names
    no file raises `TableError`, as does a label that is empty or given twice, in any letter case.
    """
    # Unlike Path.exists, this accepts a list of labels too long to be a file name.
    if os.path.exists(value):  # noqa: PTH110
        return _collect(_file_entries(value), value)
    has_path_shape = "," not in value and re.search(r"[/\\]|\.[A-Za-z]{2,5}$", value)
    if has_path_shape or value.strip().lower().endswith(_FILE_SUFFIXES):
        raise TableError(
            f"The labels file {value} does not exist. "
            "Give `labels` a file, or labels divided by commas."
        )
    return _collect(_list_entries(value), "`labels`")


def read_examples(path: str | Path, *, multi: bool = False) -> list[tuple[str, str]]:
    """The (text, label) pairs of a table with the columns `text` and `label`.

    A row that lacks either raises `TableError`, but with `multi` an empty label says that none
    fits. The labels are not checked against any list.
    """
    with read_table(path, columns=("text", "label")) as table:
        text, label = table.column("text"), table.column("label")
        examples = [(str(row[text]), _tidy(row[label])) for row in table.rows()]
    if not examples:
        raise TableError(f"{table.name} has a header but no examples.")
    for number, example in enumerate(examples, 1):
        for column, cell in zip(("text", "label"), example, strict=True):
            if not (cell.strip() or (multi and column == "label")):
                raise TableError(
                    f"{table.name}, data row {number}: the example has no {column}. "
                    "Fill it in, or delete the row."
                )
    return examples


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _collect(entries: Iterable[_Entry], name: str) -> dict[str, str]:
    labels: dict[str, str] = {}
    places: dict[str, str] = {}
    for entry in entries:
        label = _tidy(entry.label)
        if not label:
            raise TableError(f"{name}, {entry.place}: the label is empty. Name it, or delete it.")
        if first := places.get(label.casefold()):
            raise TableError(
                f'{name} has the label "{label}" twice: {first} and {entry.place}. Delete one.'
            )
        places[label.casefold()] = entry.place
        labels[label] = _tidy(entry.description)
    if not labels:
        raise TableError(f'{name} is empty: it holds no labels. An example: `labels="billing,bug"`')
    return labels


def _list_entries(text: str) -> list[_Entry]:
    parts = enumerate(text.split(","), 1)
    return [_Entry(part, "", f"position {number}") for number, part in parts if part.strip()]


def _file_entries(path: str) -> list[_Entry]:
    with open_source(path) as source:
        found = format_of(source)
        if FORMAT_OF_SUFFIX[".xlsx"] in (found, FORMAT_OF_SUFFIX.get(source.suffix)):
            return _table_entries(list(_sheet_rows(source)), path)
        if found.signatures or source.suffix in _TABLE_SUFFIXES:
            with read_table(path) as table:
                header = ["label"] if len(table.header) == 1 else table.header
                return _table_entries([header, *table.rows()], path)
        text = source.text.read(MAX_LABELS_CHARACTERS + 1)
    if len(text) > MAX_LABELS_CHARACTERS:
        raise TableError(
            f"{path} is over the limit of {MAX_LABELS_CHARACTERS:,} characters for `labels`."
        )
    text = re.sub(r"\r\n?", "\n", text).lstrip("\ufeff").replace("\xa0", " ")
    if _TABLE_HEADER.match(text) or (source.suffix in (".csv", ".tsv") and "\n" in text.strip()):
        return _table_entries(read_grid(io.StringIO(text), path), path)

    lines = {
        number: line
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip() and not re.match(r"\s*#(\s|#|$)", line)
    }
    marked = [line for line in lines.values() if _YAML_LINE.match(line.strip())]
    if source.suffix in _YAML_SUFFIXES:
        is_yaml = bool(marked) or any(":" in line for line in lines.values())
    else:
        is_yaml = bool(marked) and all(map(_YAML_LINE.match, lines.values()))
    if is_yaml:
        return _yaml_entries(text, path)
    if len(lines) == 1:
        return _list_entries(*lines.values())
    return [_Entry(line, "", f"line {number}") for number, line in lines.items()]


def _sheet_rows(source: Source) -> Iterator[list[str]]:
    """The sheet called Labels, if there is one, since `sheet` belongs to the input."""
    from coquina.tables.workbooks import open_sheet

    try:
        sheet = open_sheet(source, "labels")
    except TableError:
        source.stream.seek(0)
        sheet = open_sheet(source, None, fix='Call the one with the labels "Labels".')
    return sheet.rows()


def _table_entries(rows: list[list[str]], name: str) -> list[_Entry]:
    """Labels under a header, or with none: then a label, and perhaps its description, a row."""
    filled = {number: row for number, row in enumerate(rows, 1) if not is_blank(row)}
    for number, row in islice(filled.items(), _SEARCHED_ROWS):
        names = [fold(cell) for cell in row]
        about = [i for i, cell in enumerate(names) if cell in _DESCRIPTION_NAMES]
        others = [i for i, cell in enumerate(names) if cell and i not in about]
        label = [i for i in others if names[i] in _LABEL_NAMES] or (others if about else [])
        is_title = len(others) == 1 and not about and _header_follows(filled, number)
        if label and not is_title and (about or number == min(filled) or "label" in names):
            filled = {later: row for later, row in filled.items() if later > number}
            beside = [i for i in others if i > label[0]] if len(others) == 2 else []
            columns = [label[0], *(about or beside)[:1]]
            break
    else:
        columns = sorted({i for row in filled.values() for i, c in enumerate(row) if c.strip()})
        if len(columns) > 2:
            raise TableError(f"{name} needs a header with the columns label and description.")
    entries = []
    for number, row in filled.items():
        cells = [row[i] if i < len(row) else "" for i in columns]
        entries.append(_Entry(cells[0], "".join(cells[1:]), f"row {number}"))
    return entries


def _header_follows(rows: dict[int, list[str]], number: int) -> bool:
    later = islice((row for at, row in rows.items() if at > number), _SEARCHED_ROWS)
    return any(fold(cell) in ("label", "description") for row in later for cell in row)


def _yaml_entries(text: str, name: str) -> list[_Entry]:
    import yaml

    try:
        # Nodes, not values: `no` and `007` stay text, and a repeated key is still there to see.
        root = yaml.compose(text.expandtabs(4), Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        line = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
        raise TableError(f"{name}, line {line + 1}: not valid YAML. {_YAML_SHAPE}") from None
    if isinstance(root, yaml.MappingNode) and len(root.value) == 1:
        key, inner = root.value[0]
        if key.value == "labels" and isinstance(inner, yaml.CollectionNode):
            root = inner
    if root is None or not root.value:
        return []
    if isinstance(root, yaml.ScalarNode):
        raise TableError(f"{name} is neither a YAML mapping nor a list. {_YAML_SHAPE}")
    items = root.value if isinstance(root, yaml.SequenceNode) else [root]
    return [entry for item in items for entry in _node_entries(item, name, item is not root)]


def _node_entries(node: "yaml.Node", name: str, in_list: bool) -> Iterator[_Entry]:
    import yaml

    pairs = node.value if isinstance(node, yaml.MappingNode) else [(node, None)]
    fields = {fold(str(key.value)): value for key, value in pairs}
    if in_list and (
        label := fields.get("label") or ("description" in fields and fields.get("name"))
    ):
        pairs = [(label, fields.get("description"))]
    for key, value in pairs:
        place = f"line {key.start_mark.line + 1}"
        description = "" if value is None or value.value in ("~", "null") else value.value
        if not isinstance(key.value, str) or not isinstance(description, str):
            raise TableError(f"{name}, {place}: labels cannot be nested. {_YAML_SHAPE}")
        yield _Entry(key.value, description, place)
