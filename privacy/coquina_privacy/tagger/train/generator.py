"""Write labelled support-style text from the templates."""

import re
from collections.abc import Iterator
from pathlib import Path
from random import Random

from coquina_privacy.tagger.train.examples import Example, Piece
from coquina_privacy.tagger.train.fillers import Fillers
from coquina_privacy.tagger.train.people import People

_ALTERNATIVES = re.compile(r"⟨([^⟨⟩]*)⟩")
_SLOT = re.compile(r"\{([A-Za-z_]+)\}")
_LANGUAGE_SHARES = (
    {"en": 62.0, "de": 8.0}
    | dict.fromkeys(("fr", "es", "it", "nl", "pt", "ru"), 2.0)
    | dict.fromkeys(("da", "sv", "pl", "el", "ar", "he", "hi"), 1.3)
    | dict.fromkeys(("nb", "fi", "cs", "tr", "ro", "hu", "id", "vi", "uk", "bg", "fa"), 0.5)
)


class Generator:
    """An endless, seeded supply of examples."""

    def __init__(self, people: People, random: Random) -> None:
        self._random = random
        self._choices = _read_templates()
        self._fillers = {code: Fillers(code, people, random) for code in _LANGUAGE_SHARES}

    def examples(self, count: int) -> Iterator[Example]:
        shares = list(_LANGUAGE_SHARES.values())
        for language in self._random.choices(list(_LANGUAGE_SHARES), shares, k=count):
            yield self._expand("text" if language == "en" else "foreign", language)

    def _expand(self, slot: str, language: str) -> Example:
        name = slot.lower()
        if choices := self._choices.get(f"{language}:{name}") or self._choices.get(name):
            template = _ALTERNATIVES.sub(self._pick, self._random.choice(choices))
            pieces: Example = []
            for position, part in enumerate(_SLOT.split(template)):
                if position % 2:
                    pieces += self._expand(part, language)
                elif part:
                    pieces.append(Piece(part))
        else:
            pieces = [self._fillers[language].fill(name)]
        if slot[0].isupper():
            text, label = pieces[0]
            pieces[0] = Piece(text[0].upper() + text[1:], label)
        return pieces

    def _pick(self, alternatives: re.Match[str]) -> str:
        return self._random.choice(alternatives[1].split("|"))


def _read_templates() -> dict[str, list[str]]:
    choices: dict[str, list[str]] = {}
    for path in sorted((Path(__file__).parent / "templates").glob("*.txt")):
        current: list[str] = []
        for line in path.read_text(encoding="utf-8").splitlines():
            if line.startswith("## "):
                current = choices.setdefault(line[3:], [])
            elif line and not line.startswith("# "):
                current.append(line.replace("\\n", "\n").replace("\\t", "\t"))
    return choices
