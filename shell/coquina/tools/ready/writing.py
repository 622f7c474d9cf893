"""Writing a text file under a root, whole or not at all."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from coquina.tools.functions import tool
from coquina.tools.protocol import Tool, ToolContext, ToolError
from coquina.tools.ready.limits import check_positive
from coquina.tools.ready.root import Root, folder_finder


def write_file(
    root: Root,
    *,
    name: str = "write_file",
    hidden: bool = False,
    overwrite: bool = False,
    approval: bool = False,
    max_bytes: int = 1_000_000,
) -> Tool:
    """Let the model create text files under `root`, and with `overwrite`, replace them."""
    check_positive(max_bytes=max_bytes)
    folder_of = folder_finder(root, hidden)

    def write(context: ToolContext, path: str, text: str) -> str:
        """Write a text file, and any folders that it needs.

        Args:
            path: Relative to the folder, as in notes/today.txt.
            text: All of its content.
        """
        if len(data := text.encode()) > max_bytes:
            raise ToolError(f"The text is over {max_bytes:,} bytes.")
        try:
            _publish(folder_of(context).target(path), data, overwrite)
        except FileExistsError:
            raise ToolError("That name is taken, and may not be replaced. Use another.") from None
        except OSError as error:
            raise ToolError(f"Cannot write the file: {error.strerror}.") from None
        return "The file was written."

    return tool(write, name=name, approval=approval)


def _publish(target: Path, data: bytes, overwrite: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(prefix=".", suffix=".tmp", dir=target.parent)
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(descriptor)
        if overwrite:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            draft.replace(target)
        else:
            # Unlike a rename, this fails if another writer came first.
            target.hardlink_to(draft)
    finally:
        draft.unlink(missing_ok=True)
