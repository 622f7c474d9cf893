"""Column names: matching them, showing them, and telling which column holds the text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import count
from statistics import fmean

TEXT_NAMES = frozenset(
    {"text", "body", "message", "description", "comment", "comments", "content", "feedback"}
    | {"subject", "summary", "title", "question", "review", "complaint", "tweet", "utterance"}
    | {"texte", "texto", "testo", "tekst", "nachricht", "beschreibung", "betreff", "mensaje"}
)

_VALUE = re.compile(r"[-+$€£]?\d[\d\s.,:/TZ+%-]*|.*\w@[\w-]+\.\w.*|https?://.*", re.DOTALL)
# Chinese, Japanese and Thai put no spaces between words, so two characters count as one.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{2}|(?<!\S)[^\W\d_]\S*")
_PROSE_WORDS = 4
_PHRASE_WORDS = 2
_MOST_LISTED = 40


def fold(name: str) -> str:
    """The form in which names are compared: no letter case, spaces or underscores."""
    return re.sub(r"[\s_\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_value(cell: str) -> bool:
    """Whether a cell is a number, date, email address or link, as column names seldom are."""
    return _VALUE.fullmatch(cell.strip()[:300]) is not None


def is_sentence(cell: str) -> bool:
    """Whether a cell reads as a statement. A question does not: surveys name columns so."""
    cell = cell.strip()
    words = len(cell.split(maxsplit=30))
    return words > 30 or (words > 2 and not cell.endswith("?") and (words > 6 or cell[-1] in ".!"))


def matching_columns(header: Sequence[str], name: str) -> list[int]:
    """The columns called exactly `name`, else those that differ only in case and spaces."""
    exact = [index for index, cell in enumerate(header) if cell == name]
    return exact or [index for index, cell in enumerate(header) if fold(cell) == fold(name)]


def text_candidates(header: Sequence[str], sample: Sequence[Sequence[str]]) -> list[int]:
    """The columns that may hold the text to work on, by their names and their first rows."""
    if len(header) == 1:
        return [0]
    words = {index: _mean_words(row[index] for row in sample) for index in range(len(header))}
    named = [i for i in words if fold(header[i]) in TEXT_NAMES and (words[i] or not sample)]
    # Where `text` is empty, as for files that could not be read, other prose is no stand-in.
    return (
        [i for i in named if fold(header[i]) == "text"]
        or ([] if named else matching_columns(header, "text"))
        or [i for i in words if i in named or words[i] >= _PROSE_WORDS]
        or [i for i in words if words[i] > _PHRASE_WORDS]
    )


def _mean_words(cells: Iterable[str]) -> float:
    return fmean([len(_WORD.findall(cell[:500])) for cell in cells if cell.strip()] or [0])


def list_columns(header: Sequence[str], indexes: Sequence[int]) -> str:
    """Columns for a message. One whose name may really be data is given by its position."""
    shown = [
        f'"{name}"'
        if (name := header[index].strip()) and not is_value(name) and not is_sentence(name)
        else f"column {index + 1}"
        for index in indexes[:_MOST_LISTED]
    ]
    more = len(indexes) - len(shown)
    return ", ".join(name[:120] for name in shown) + (f" and {more} more" if more else "")


def distinct_names(header: Sequence[str]) -> list[str]:
    """The header for a format whose names are keys: a second `note` becomes `note_2`."""
    taken = set(header)
    names: dict[str, None] = {}
    for name in header:
        if name in names:
            name = next(new for n in count(2) if (new := f"{name}_{n}") not in taken)
            taken.add(name)
        names[name] = None
    return list(names)


def added_names(header: Sequence[str], names: Sequence[str]) -> list[str]:
    """Names for new columns, each prefixed `coquina_` as often as it takes to be unique."""
    taken = {fold(name) for name in header}
    result = []
    for name in names:
        while fold(name) in taken:
            name = f"coquina_{name}"
        taken.add(fold(name))
        result.append(name)
    return result
