"""Rows kept on disk, so that memory stays flat and every pass sees the same rows."""

import marshal
import pickle
import tempfile
import threading
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast

from coquina.tables.errors import TableError

_BATCH_CHARACTERS = 25_000  # Larger batches keep the garbage collector busy.
_PLAIN = b"m"  # No pickle starts so.


@contextmanager
def using_temporary_folder() -> Iterator[None]:
    """Keep a full temporary folder from being blamed on the file that is being read."""
    try:
        yield
    except OSError as error:
        raise TableError(
            f"Cannot use the temporary folder {tempfile.tempdir or 'for a copy of the input'}: "
            f"{error.strerror}. Make room there, or name another in TMPDIR."
        ) from None


class RowSpool:
    """Append, `flush`, then iterate any number of times, from any thread.

    The file has no name and vanishes with the process, so no input text is left behind.
    """

    def __init__(self) -> None:
        with using_temporary_folder():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
        self._lock = threading.Lock()
        # Where each batch starts, in bytes and in rows, and where the next will.
        self._offsets, self._firsts = [0], [0]
        self._pending: list[list[str]] = []
        self._pending_characters = self.longest_row = 0
        self._latest: tuple[int, list[list[str]]] = -1, []

    def append(self, row: list[str]) -> None:
        self._pending.append(row)
        self._pending_characters += (size := len(row) + sum(map(len, row)))
        if size > self.longest_row:
            self.longest_row = size
        if self._pending_characters > _BATCH_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        try:
            batch = _PLAIN + marshal.dumps(self._pending)
        except ValueError:  # Marshal is the faster, but refuses typed cells.
            batch = pickle.dumps(self._pending)
        with using_temporary_folder():
            self._offsets.append(self._offsets[-1] + self._file.write(batch))
            self._file.flush()
        self._firsts.append(self._firsts[-1] + len(self._pending))
        self._pending = []
        self._pending_characters = 0

    def __iter__(self) -> Iterator[list[str]]:
        for number in range(len(self._offsets) - 1):
            yield from self._batch(number)

    def __getitem__(self, index: int) -> list[str]:
        number, (latest, rows) = bisect(self._firsts, index) - 1, self._latest
        if number != latest:
            self._latest = number, (rows := self._batch(number))
        return list(rows[index - self._firsts[number]])

    def _batch(self, number: int) -> list[list[str]]:
        start, end = self._offsets[number : number + 2]
        with self._lock:
            self._file.seek(start)
            batch = self._file.read(end - start)
        rows = marshal.loads(batch[1:]) if batch[:1] == _PLAIN else pickle.loads(batch)
        return cast("list[list[str]]", rows)

    def close(self) -> None:
        with suppress(OSError):  # After a failed write, closing tries it again.
            self._file.close()
