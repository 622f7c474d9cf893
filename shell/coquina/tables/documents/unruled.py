"""Tables without ruled lines, known by the gutters that run between their columns."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from coquina.tables.documents.document import Box, Grid, Paragraph, Word
from coquina.tables.documents.lines import Line, to_line

_WIDEST_ROW_GAP = 3  # line heights
_PROSE_WORDS = 4
_CLEARLY_WIDER = 1.25


def aligned_run(lines: Sequence[Line]) -> list[Line]:
    """The leading lines that stand in columns; none if the first has a single phrase."""
    if len(lines[0].phrases) < 2:
        return []
    run = [lines[0]]
    columns = _columns([phrase.box for phrase in lines[0].phrases])
    widest_step = 0.0
    for above, line in pairwise(lines):
        step = line.box.middle - above.box.middle
        if _bridges(line, columns):  # a full cell may come close to the next
            line = to_line(line.words, stops=[column.left for column in columns])
        boxes = [phrase.box for phrase in line.phrases]
        far = line.box.top - above.box.bottom > _WIDEST_ROW_GAP * line.box.height
        footnote = len(boxes) == 1 and len(run) > 2 and step > _CLEARLY_WIDER**2 * widest_step
        if _bridges(line, columns) or far or footnote:
            break
        run.append(line)
        columns = _columns(columns + boxes)
        widest_step = max(widest_step, step)
    return run


def unruled_blocks(run: Sequence[Line]) -> list[Paragraph | Grid]:
    """One table, or one paragraph a column where prose is set in columns."""
    phrases = [phrase for line in run for phrase in line.phrases]
    columns = _columns([phrase.box for phrase in phrases])
    stacks = [_within(column, run) for column in columns]
    lengths = [fmean(len(phrase.text.split()) for phrase in stack) for stack in stacks]
    if min(lengths) >= _PROSE_WORDS and len(stacks[0][0].text.split()) > 2:
        return [Paragraph(_join(stack), box) for stack, box in zip(stacks, columns, strict=True)]
    # The column with the fewest words is the least likely to wrap, so its cells mark the rows.
    full = [i for i, stack in enumerate(stacks) if 2 * len(stack) >= len(stacks[0])]
    key = columns[0 if lengths[0] < 2 else min(full, key=lengths.__getitem__)]
    rows = _split_rows(run, key)
    cells = [[_join(_within(column, row)) for column in columns] for row in rows]
    return [Grid(cells, Box.around(columns))]


def _split_rows(run: Sequence[Line], key: Box) -> list[Sequence[Line]]:
    steps = [0.0, *(below.box.middle - above.box.middle for above, below in pairwise(run))]
    marks = [index for index, line in enumerate(run) if _within(key, [line])]
    starts = {0}
    for mark, following in pairwise(marks):
        # Cells may be centred in their row. Where spacing does not tell, they start at its top.
        widest_step = max(range(mark + 1, following + 1), key=steps.__getitem__)
        is_clear = steps[widest_step] > _CLEARLY_WIDER * steps[following]
        starts.add(widest_step if is_clear else following)
    # A row whose key cell is empty still stands as far from its neighbour as other rows do.
    row_step = min((steps[start] for start in starts if start), default=0)
    for index, line in enumerate(run):
        lacks_key = len(line.phrases) > 1 and index not in marks
        if lacks_key and steps[index] > 0.9 * row_step > 1.4 * line.box.height:
            starts.add(index)
    return [run[start:end] for start, end in pairwise([*sorted(starts), len(run)])]


def _bridges(line: Line, columns: Sequence[Box]) -> bool:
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


def _within(column: Box, lines: Sequence[Line]) -> list[Word]:
    return [phrase for line in lines for phrase in line.phrases if _overlap(column, phrase.box)]


def _join(phrases: Sequence[Word]) -> str:
    return " ".join(phrase.text for phrase in phrases)
