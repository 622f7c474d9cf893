"""From words and ruled lines on a page to its paragraphs and tables."""

from collections.abc import Iterator, Sequence
from statistics import median

from coquina.tables.documents.document import LOW_CONFIDENCE, Box, Grid, Page, Paragraph, Word
from coquina.tables.documents.lines import Line, text_of, to_lines
from coquina.tables.documents.unruled import aligned_run, unruled_blocks

_PARAGRAPH_GAP = 0.7  # line heights
_RULE_TOLERANCE = 0.3  # line heights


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
        beside = to_lines([w for w in words if _is_beside(w.box, box)])
        # A table without an outer frame encloses only its inner columns.
        if grid is None or 2 * len(beside) > len(grid.rows):
            continue
        taken = set(inside)
        above = [word for word in words if word not in taken and word.box.middle < box.top]
        blocks += [*_flow(to_lines(above)), grid]
        words = [word for word in words if word not in taken and word.box.middle >= box.top]
    return Page([*blocks, *_flow(to_lines(words))], size, doubtful)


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
        lines = to_lines([word for word in words if cell.holds_centre_of(word.box)])
        if len(tops) <= 3 and cell.left == lefts[0] and _is_list(lines):
            return None  # the columns are ruled, but not the rows
        rows[tops.index(cell.top)][lefts.index(cell.left)] = text_of(lines)
    # One row is no table, unless it is the end of a row that began on the page before.
    is_rest = is_alone and not rows[0][0] and sum(map(bool, rows[0])) == 1
    return Grid(rows, Box.around(cells)) if len(rows) > 1 or is_rest else None


def _is_list(lines: Sequence[Line]) -> bool:
    return len(lines) > 2 and len(text_of(lines).split()) <= 2 * len(lines)


def _flow(lines: Sequence[Line]) -> Iterator[Paragraph | Grid]:
    paragraph: list[Line] = []
    position = 0
    while position < len(lines):
        line = lines[position]
        run = aligned_run(lines[position:])
        if paragraph and (run or _is_apart(paragraph[-1], line)):
            yield _paragraph(paragraph)
            paragraph = []
        if run:
            yield from unruled_blocks(run)
        else:
            paragraph.append(line)
        position += len(run) or 1
    if paragraph:
        yield _paragraph(paragraph)


def _is_apart(above: Line, below: Line) -> bool:
    return below.box.top - above.box.bottom > _PARAGRAPH_GAP * below.box.height


def _paragraph(lines: Sequence[Line]) -> Paragraph:
    return Paragraph(text_of(lines), Box.around(line.box for line in lines))
