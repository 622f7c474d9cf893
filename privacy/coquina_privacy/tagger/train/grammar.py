"""The template files: one for each language, with its sentences and the cases of its names."""

import re
from functools import cache
from pathlib import Path
from typing import Literal

Part = Literal["first", "last"]
Gender = Literal["m", "f"]
GENDERS: tuple[Gender, ...] = ("m", "f")

_FOLDER = Path(__file__).parent / "templates"


@cache
def templates(name: str) -> dict[str, list[str]]:
    """The choices for each slot of a file. Most languages have a file, and the others none."""
    path = _FOLDER / f"{name}.txt"
    choices: dict[str, list[str]] = {}
    current: list[str] = []
    for line in path.read_text(encoding="utf-8").splitlines() if path.exists() else ():
        if line.startswith("## "):
            current = choices.setdefault(line[3:].strip(), [])
        elif line and not line.startswith("# "):
            current.append(line)
    return choices


class Cases:
    """Inflects names by the `cases` table of a language's file."""

    def __init__(self, language: str) -> None:
        heading, *rules = map(str.split, templates(language).get("cases", ["nom"]))
        self.names = heading
        self._rules = [
            (whom, re.compile(ending), dict(zip(heading, forms, strict=True)))
            for whom, ending, *forms in rules
        ]

    def inflect(self, name: str, part: Part, gender: Gender, case: str) -> str:
        kind = gender if part == "first" else gender.upper()
        for whom, ending, forms in self._rules:
            if kind in whom and ending.search(name):
                return ending.sub("" if forms[case] == "-" else forms[case], name, count=1) or name
        return name
