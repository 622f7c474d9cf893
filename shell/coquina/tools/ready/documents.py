"""Reading the tables and documents under a root."""

from itertools import islice

from coquina.tools.functions import tool
from coquina.tools.protocol import Tool, ToolContext, ToolError
from coquina.tools.ready.contents import document_text, reading
from coquina.tools.ready.cutting import page_of, whole_or_omitted
from coquina.tools.ready.limits import check_positive
from coquina.tools.ready.root import Root, folder_finder
from coquina.tools.ready.rows import first, keyed


def read_table(
    root: Root, *, name: str = "read_table", hidden: bool = False, max_rows: int = 100
) -> Tool:
    """Let the model read the rows of CSV, spreadsheet, JSON and Parquet files under `root`."""
    check_positive(max_rows=max_rows)
    folder_of = folder_finder(root, hidden)

    def read(
        context: ToolContext, path: str, skip: int = 0, sheet: str | None = None
    ) -> dict[str, object]:
        """Read rows of a CSV, spreadsheet, JSON or Parquet file.

        Args:
            path: Relative to the folder.
            skip: How many rows to pass over, to read on where `more` was true.
            sheet: A sheet's name or number.
        """
        from coquina import tables
        from coquina.tables.documents import is_documents

        if is_documents(file := folder_of(context).file(path)):
            raise ToolError("That is a document, not a table.")
        with reading(file), tables.read_table(file, sheet=sheet) as table:
            rest = islice(table.rows(), max(skip, 0), None)
            cells = ((whole_or_omitted(str(cell)) for cell in row) for row in rest)
            rows, more = first((keyed(table.header, row) for row in cells), max_rows)
            return {"rows": rows, "more": more, "total": len(table)}

    return tool(read, name=name)


def read_document(
    root: Root, *, name: str = "read_document", hidden: bool = False, timeout: float = 300
) -> Tool:
    """Let the model read the PDFs, Word files, mail and scans under `root`."""
    folder_of = folder_finder(root, hidden)

    def read(context: ToolContext, path: str, page: int = 1) -> str:
        """Read the text of a PDF, Word file, mail message or scan.

        Args:
            path: Relative to the folder.
            page: A long text comes in numbered pages, which are not its printed ones.
        """
        text = document_text(folder_of(context).file(path))
        return page_of(text or "No text was found in it.", page)

    return tool(read, name=name, timeout=timeout)
