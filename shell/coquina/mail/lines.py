"""The lines of a mail, found again where an export has flattened them."""

import re
from itertools import pairwise
from typing import NamedTuple, Self

from coquina.mail import phrases as p


class Line(NamedTuple):
    """A line without the space around it, and its place in the whole text."""

    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_quoted(self) -> bool:
        return self.text.startswith(">")

    def after(self, count: int) -> Self:
        rest = self.text[count:].lstrip()
        return type(self)(self.end - len(rest), rest)


_BREAK = re.compile(r"\r\r?\n|[\n\r\u2028]")
_ESCAPED_BREAK = re.compile(r"(?:\\r)?\\n")
_DATED = (
    rf"(?:{p.ON}) (?:\w{{2,12}}\.?,? ){{0,2}}\d{{1,4}}[ ./,-]|\d{{4}}-\d\d-\d\d \d"
    r"|(?:\w{2,4}\.?, |[a-zåø]{2,4}\.? )?\d{1,2}\.? ?\w{1,9}\.? ?\d{4}\b"
)
_NAMED = r"(?:[^\W\da-z]\w{1,30} ){0,2}<[^\s<>]{3,80}>,? "
# It stays within a sentence, so that a date in the writer's own words is not taken for its start.
_FILLER = rf"(?:(?!\. [A-Z][a-z]+ [a-z]| (?:{p.ON}) |[?!]).){{0,120}}?"
_ATTRIBUTION = (
    rf"(?:{_DATED}|{_NAMED}){_FILLER}(?:\b(?:{p.WROTE})\b.{{0,100}}?|@\S{{1,60}}>):(?!\S)"
)
_SEAM = re.compile(
    rf"(?<!\S)(?:{_ATTRIBUTION}|##-.{{1,120}}?-##|_{{10,}}+|--(?=  [A-Z])"
    rf"|(?i:-{{2,40}} ?(?:{p.ORIGINAL}|{p.FORWARDED}) ?-{{2,40}}|(?:{p.FORWARDED}) ?:)"
    rf"|(?i:-{{2,40}} ?(?:\w+ ){{1,5}}(?:{p.ABOVE_THIS_LINE}) ?-{{2,40}})"
    rf"|(?=[^\W\da-z])(?:(?=(?i:{p.FROM}|{p.SENT}|{p.DATE}|{p.TO}|{p.COPY}|{p.SUBJECT})\s?:)"
    rf"|(?i:(?:{p.SENT_FROM}) (?:(?:{p.MY}) )?(?:{p.DEVICE})(?: gesendet| for \w+)?)(?! [a-z])"
    rf"|(?:(?<=[.!?] )|(?<=  ))(?i:{p.SIGN_OFF}|{p.THANKS})(?:,|(?= [^\W\da-z]))"
    rf"|(?=(?i:{p.NOTICE}|{p.THIS_MAIL})|P\.?S\b)))"
)
_SPACE = re.compile(r"(?:\s|\\[rn])*+")


def split_lines(text: str) -> tuple[list[Line], bool]:
    """The lines, and whether their breaks had to be guessed."""
    breaks = next((kind for kind in (_BREAK, _ESCAPED_BREAK) if kind.search(text.strip())), None)
    marks = (breaks or _SEAM).finditer(text)
    edges = [0, *(edge for mark in marks for edge in mark.span()), len(text)]
    spans = zip(edges[::2], edges[1::2], strict=True) if breaks else pairwise(edges)
    lines = [Line(start, text[start:end].rstrip()).after(0) for start, end in spans]
    return (lines, False) if breaks else ([line for line in lines if line.text], True)


def joined(whole: str, lines: list[Line]) -> tuple[tuple[int, int], ...]:
    """One span for each run of lines that have only space between them."""
    spans: list[tuple[int, int]] = []
    for line in sorted(line for line in lines if line.text):
        if spans and _SPACE.fullmatch(whole, spans[-1][1], line.start):
            spans[-1] = (spans[-1][0], line.end)
        else:
            spans.append((line.start, line.end))
    return tuple(spans)
