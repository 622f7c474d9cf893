"""From words and ruled lines on a page to its paragraphs and tables."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from more_itertools import split_when

from coquina.tables.documents.document import LOW_CONFIDENCE, Box, Grid, Page, Paragraph, Word

_PHRASE_GAP = 0.8  # line heights: wider than a space in any font
_STOP_TOLERANCE = 0.4  # line heights

_WIDEST_ROW_GAP = 3  # line heights
_PROSE_WORDS = 4
_CLEARLY_WIDER = 1.25

_PARAGRAPH_GAP = 0.7  # line heights
_RULE_TOLERANCE = 0.3  # line heights


class _Line(NamedTuple):
    """Words at one height. Wide gaps divide them into phrases, each given as one `Word`."""

    words: Sequence[Word]
    phrases: list[Word]
    box: Box


def lay_out(words: Sequence[Word], rules: Sequence[Box], size: tuple[float, float]) -> Page:
    """Arrange an upright page. `rules` are its horizontal and vertical lines."""
    if not words:
        return Page([], size)
    doubtful = [word for word in words if word.confidence < LOW_CONFIDENCE]
    tolerance = _RULE_TOLERANCE * median(word.box.height for word in words)
    blocks: list[Paragraph | Grid] = []
    ruled = sorted(_ruled_cells(rules, tolerance), key=lambda cells: Box.around(cells).top)
    for cells in ruled:
        box = Box.around(cells)
        inside = [word for word in words if any(cell.holds_centre_of(word.box) for cell in cells)]
        grid = _ruled_grid(cells, inside, is_alone=len(ruled) == 1)
        beside = _to_lines([w for w in words if _is_beside(w.box, box)])
        # A table without an outer frame encloses only its inner columns.
        if grid is None or 2 * len(beside) > len(grid.rows):
            continue
        taken = set(inside)
        above = [word for word in words if word not in taken and word.box.middle < box.top]
        blocks += [*_flow(_to_lines(above)), grid]
        words = [word for word in words if word not in taken and word.box.middle >= box.top]
    return Page([*blocks, *_flow(_to_lines(words))], size, doubtful)


def _is_beside(word: Box, table: Box) -> bool:
    return table.top < word.middle < table.bottom and not table.holds_centre_of(word)


def _ruled_cells(rules: Sequence[Box], tolerance: float) -> list[list[Box]]:
    """The cells of each table that the rules enclose."""
    from pdfplumber import table

    edges = [
        {"x0": left, "x1": right, "top": top, "bottom": bottom}
        | {"width": right - left, "height": bottom - top, "object_type": "line"}
        | {"orientation": "h" if right - left > bottom - top else "v"}
        for left, top, right, bottom in rules
        if min(right - left, bottom - top) <= tolerance
    ]
    merged = table.merge_edges(edges, tolerance, tolerance, tolerance, tolerance)
    crossings = table.edges_to_intersections(merged, tolerance, tolerance)
    tables = table.cells_to_tables(table.intersections_to_cells(crossings))
    return [[Box(*cell) for cell in cells] for cells in tables]


def _ruled_grid(cells: Sequence[Box], words: Sequence[Word], *, is_alone: bool) -> Grid | None:
    """`None` if the rules are only stripes, a frame or a shaded header: then alignment decides."""
    lefts = sorted({cell.left for cell in cells})
    tops = sorted({cell.top for cell in cells})
    if len(lefts) < 2 or not words:
        return None
    rows = [[""] * len(lefts) for _ in tops]
    for cell in cells:
        lines = _to_lines([word for word in words if cell.holds_centre_of(word.box)])
        if len(tops) <= 3 and cell.left == lefts[0] and _is_list(lines):
            return None  # the columns are ruled, but not the rows
        rows[tops.index(cell.top)][lefts.index(cell.left)] = _text_of(lines)
    # One row is no table, unless it is the end of a row that began on the page before.
    is_rest = is_alone and not rows[0][0] and sum(map(bool, rows[0])) == 1
    return Grid(rows, Box.around(cells)) if len(rows) > 1 or is_rest else None


def _is_list(lines: Sequence[_Line]) -> bool:
    return len(lines) > 2 and len(_text_of(lines).split()) <= 2 * len(lines)


def _flow(lines: Sequence[_Line]) -> Iterator[Paragraph | Grid]:
    paragraph: list[_Line] = []
    position = 0
    while position < len(lines):
        line = lines[position]
        aligned = _aligned_lines(lines[position:])
        if paragraph and (aligned or _is_apart(paragraph[-1], line)):
            yield _paragraph(paragraph)
            paragraph = []
        if aligned:
            yield from _unruled_blocks(aligned)
        else:
            paragraph.append(line)
        position += len(aligned) or 1
    if paragraph:
        yield _paragraph(paragraph)


def _is_apart(above: _Line, below: _Line) -> bool:
    return below.box.top - above.box.bottom > _PARAGRAPH_GAP * below.box.height


def _paragraph(lines: Sequence[_Line]) -> Paragraph:
    return Paragraph(_text_of(lines), Box.around(line.box for line in lines))


def _to_lines(words: Sequence[Word]) -> list[_Line]:
    levels: list[list[Word]] = []
    for word in sorted(words, key=lambda word: word.box.middle):
        if levels and word.box.middle - levels[-1][0].box.middle < 0.45 * word.box.height:
            levels[-1].append(word)
        else:
            levels.append([word])
    return [_to_line(sorted(level, key=lambda word: word.box.left)) for level in levels]


def _text_of(lines: Iterable[_Line]) -> str:
    return _join([phrase for line in lines for phrase in line.phrases])


def _to_line(words: Sequence[Word], stops: Sequence[float] = ()) -> _Line:
    """A word that starts at one of the `stops` starts a phrase, however narrow the gap."""
    height = min(word.box.height for word in words)

    def divides(left: Word, right: Word) -> bool:
        at_stop = any(abs(right.box.left - stop) < _STOP_TOLERANCE * height for stop in stops)
        return at_stop or right.box.left - left.box.right > _PHRASE_GAP * height

    phrases = [
        Word(" ".join(word.text for word in group), Box.around(word.box for word in group))
        for group in split_when(words, divides)
    ]
    return _Line(words, phrases, Box.around(word.box for word in words))


def _aligned_lines(lines: Sequence[_Line]) -> list[_Line]:
    """The leading lines that stand in columns; none if the first has a single phrase."""
    if len(lines[0].phrases) < 2:
        return []
    aligned = [lines[0]]
    columns = _columns([phrase.box for phrase in lines[0].phrases])
    widest_step = 0.0
    for above, line in pairwise(lines):
        step = line.box.middle - above.box.middle
        if _bridges(line, columns):  # a full cell may come close to the next
            line = _to_line(line.words, stops=[column.left for column in columns])
        boxes = [phrase.box for phrase in line.phrases]
        far = line.box.top - above.box.bottom > _WIDEST_ROW_GAP * line.box.height
        footnote = len(boxes) == 1 and len(aligned) > 2 and step > _CLEARLY_WIDER**2 * widest_step
        if _bridges(line, columns) or far or footnote:
            break
        aligned.append(line)
        columns = _columns(columns + boxes)
        widest_step = max(widest_step, step)
    return aligned


def _unruled_blocks(aligned: Sequence[_Line]) -> list[Paragraph | Grid]:
    """One table, or one paragraph a column where prose is set in columns."""
    phrases = [phrase for line in aligned for phrase in line.phrases]
    columns = _columns([phrase.box for phrase in phrases])
    stacks = [_within(column, aligned) for column in columns]
    lengths = [fmean(len(phrase.text.split()) for phrase in stack) for stack in stacks]
    if min(lengths) >= _PROSE_WORDS and len(stacks[0][0].text.split()) > 2:
        return [Paragraph(_join(stack), box) for stack, box in zip(stacks, columns, strict=True)]
    # The column with the fewest words is the least likely to wrap, so its cells mark the rows.
    full = [i for i, stack in enumerate(stacks) if 2 * len(stack) >= len(stacks[0])]
    marker = columns[0 if lengths[0] < 2 else min(full, key=lengths.__getitem__)]
    rows = _split_rows(aligned, marker)
    cells = [[_join(_within(column, row)) for column in columns] for row in rows]
    return [Grid(cells, Box.around(columns))]


def _split_rows(aligned: Sequence[_Line], marker: Box) -> list[Sequence[_Line]]:
    steps = [0.0, *(below.box.middle - above.box.middle for above, below in pairwise(aligned))]
    marks = [index for index, line in enumerate(aligned) if _within(marker, [line])]
    starts = {0}
    for mark, following in pairwise(marks):
        # Cells may be centred in their row. Where spacing does not tell, they start at its top.
        widest_step = max(range(mark + 1, following + 1), key=steps.__getitem__)
        is_clear = steps[widest_step] > _CLEARLY_WIDER * steps[following]
        starts.add(widest_step if is_clear else following)
    # A row whose marking cell is empty still stands as far from its neighbour as other rows do.
    row_step = min((steps[start] for start in starts if start), default=0)
    for index, line in enumerate(aligned):
        lacks_mark = len(line.phrases) > 1 and index not in marks
        if lacks_mark and steps[index] > 0.9 * row_step > 1.4 * line.box.height:
            starts.add(index)
    return [aligned[start:end] for start, end in pairwise([*sorted(starts), len(aligned)])]


def _bridges(line: _Line, columns: Sequence[Box]) -> bool:
    return any(sum(_overlap(part.box, column) for column in columns) > 1 for part in line.phrases)


def _columns(boxes: Sequence[Box]) -> list[Box]:
    columns: list[Box] = []
    for box in sorted(boxes):
        if columns and _overlap(columns[-1], box):
            box = Box.around([columns.pop(), box])
        columns.append(box)
    return columns


def _overlap(one: Box, other: Box) -> bool:
    return one.left <= other.right and other.left <= one.right


def _within(column: Box, lines: Sequence[_Line]) -> list[Word]:
    return [phrase for line in lines for phrase in line.phrases if _overlap(column, phrase.box)]


def _join(phrases: Sequence[Word]) -> str:
    return " ".join(phrase.text for phrase in phrases)
