"""A text as its reader sees it: without HTML tags, Markdown emphasis and the quote marks of mail.

Detectors read this, so that each of their rules holds in marked-up text too.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from coquina_privacy.detectors.fields import cue_of
from coquina_privacy.patterns import LazyPattern, any_of, word_set
from coquina_privacy.rewriting import Edit, Rewritten
from coquina_privacy.spans import Span

_INLINE = word_set("""
    a abbr b big cite code del em font i img ins kbd label mark o:p s samp small span strike strong
    sub sup tt u wbr
""")
_CELLS = word_set("td th")
_BLOCKS = word_set("""
    blockquote body br caption center dd div dl dt h1 h2 h3 h4 h5 h6 head hr html li ol p pre
    details summary section table tbody tfoot thead tr ul
""")
# Any other tag may be XML, whose names say what its values are.
_TAG = LazyPattern(
    rf"<(/?)({any_of(_INLINE | _CELLS | _BLOCKS)}|!--)"
    r"(?:\s++((?=[^<>=]{1,40}=|nowrap|open|hidden|(?<=-- ))[^<>]++)?)?/?>",
    re.IGNORECASE,
)
_EMPHASIS = LazyPattern(
    r"""(?<![^\s(\[|>"'])(\*{1,3}+|_{1,2}+|`(?=[^`\n]{1,40}(?:`:|:`)))
    (?=[^\s*])[^\n]{1,120}?(?<![\s*_])(\1)(?:(?<=:\*\*)|(?![^\s.,:;!?)\]|<"']))""",
    re.VERBOSE,
)
_FENCE = LazyPattern(r"(?<=\n)```\w{0,12}\r?\n")
_FORUM_TAG = LazyPattern(r"\[/?[biu]\]")
_QUOTE_MARKS = LazyPattern(r"^[ \t]{0,3}>[> \t]*+", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class ThroughMarkup:
    """A detector that gives other detectors the text without its markup."""

    detectors: tuple[Callable[[str], Iterable[Span]], ...]

    def __call__(self, text: str) -> list[Span]:
        if not (
            "<" in text or ">" in text or "*" in text or "_" in text or "`" in text or "[/" in text
        ):
            return self._detect(text)
        tags = list(_TAG.regex.finditer(text)) if "<" in text else []
        untagged = Rewritten(text, _tag_edits(text, tags))
        plain = Rewritten(untagged.text, sorted(_mark_edits(untagged.text)))
        spans = untagged.to_original(plain.to_original(self._detect(plain.text)))
        if attributes := [tag.span(3) for tag in tags if tag[3]]:
            # A link or a tooltip holds values too.
            starts, ends = zip(*attributes, strict=True)
            between = zip((0, *ends), (*starts, len(text)), strict=True)
            hidden = Rewritten(text, ((start, end, " ;\n") for start, end in between))
            spans += hidden.to_original(self._detect(hidden.text))
        return spans

    def _detect(self, text: str) -> list[Span]:
        spans: list[Span] = []
        for detector in self.detectors:
            spans += detector(text)
        return spans


def _mark_edits(text: str) -> Iterator[Edit]:
    if "```" in text:
        yield from ((*fence.span(), "") for fence in _FENCE.regex.finditer(text))
    if "[/" in text:
        yield from ((*tag.span(), "") for tag in _FORUM_TAG.regex.finditer(text))
    if ">" in text:
        yield from ((*marks.span(), "") for marks in _QUOTE_MARKS.regex.finditer(text))
    if (
        text.count("*") > 1
        or text.count("`") > 1
        or " _" in text
        or "\n_" in text
        or text[:1] == "_"
    ):
        for emphasis in _EMPHASIS.regex.finditer(text):
            yield *emphasis.span(1), ""
            yield (
                *emphasis.span(2),
                " " if text[emphasis.end() : emphasis.end() + 1].isalnum() else "",
            )


def _tag_edits(text: str, tags: list[re.Match[str]]) -> Iterator[Edit]:
    """Replace each run of tags by the gap that a browser shows. Tables become Markdown's."""
    row: list[str] = []
    for run in _runs(text, tags):
        start, end = run[0].start(), run[-1].end()
        names = [tag[1] + tag[2].lower() for tag in run]
        gap = ""
        for name in names:
            if name in _CELLS:
                gap = f"{gap} | " if row else f"{gap}\n| ".replace("\n\n", "\n")
                row.append(name)
            elif name in ("/tr", "tr", "/table", "table") and row:
                is_header = len(row) > 1 and "td" not in row
                gap += " |\n" + ("|---" * len(row) + "|\n" if is_header else "")
                row = []
        before, after = text[max(0, start - 30) : start], text[end : end + 1]
        gap = gap or _gap(names, before, after, in_cell=bool(row))
        if not gap and any(left.end() < right.start() for left, right in pairwise(run)):
            gap = " "
        if gap:
            # The white space around a block is only the layout of the source.
            while start and text[start - 1].isspace():
                start -= 1
            while text[end : end + 1].isspace():
                end += 1
        yield start, end, gap


def _runs(text: str, tags: list[re.Match[str]]) -> Iterator[list[re.Match[str]]]:
    """The tags, in groups that have only white space between them."""
    run: list[re.Match[str]] = []
    for tag in tags:
        if run and text[run[-1].end() : tag.start()].strip():
            yield run
            run = []
        run.append(tag)
    if run:
        yield run


def _gap(names: list[str], before: str, after: str, *, in_cell: bool) -> str:
    blocks = [name for name in names if name.lstrip("/") in _BLOCKS]
    if "dd" in blocks or (not blocks and "/label" in names):
        return " " if ":" in before[-2:] or after == ":" else ": "
    if blocks:
        return " " if in_cell else "\n"
    closes = names[0][0] == "/"
    # Bold type may mark part of a word, but two elements side by side are two things.
    if not (closes and after.isalnum()):
        return ""
    is_apart = before.endswith(":") or (names[-1][0] != "/" and before[-1:].isalnum())
    return " " if is_apart or cue_of(before.rpartition(">")[2]) else ""
