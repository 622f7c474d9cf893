"""When the file is written: at once if it is small, else a little later for many decisions."""

import threading
import time

from coquina.cli.review.items import Item, Labels
from coquina.cli.review.rewriting import Rewriter
from coquina.tables import TableError
from coquina_privacy import VaultError

_PAUSE_SECONDS = 2
_PAUSE_PER_SECOND_WRITING = 4


class Saver:
    """`problem` says why the file is behind. A write that failed is tried again."""

    def __init__(self, rewriter: Rewriter, *, at_once: bool) -> None:
        self.problem = ""
        self._rewriter, self._at_once = rewriter, at_once
        self._wanted: dict[int, Labels] = {}
        self._written: dict[int, Labels] = {}
        self._writing, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._keep_writing, daemon=True).start()

    @property
    def is_behind(self) -> bool:
        return self._wanted != self._written

    def update(self, *items: Item) -> None:
        """Make the file show these items as they are now."""
        # Replaced whole, so that a write under way keeps a steady view without a lock.
        wanted = dict(self._wanted)
        for item in items:
            for number in item.numbers:
                if item.decided is None or self._rewriter.shows(number, item.decided):
                    wanted.pop(number, None)
                else:
                    wanted[number] = item.decided
        self._wanted = wanted
        if self._at_once:
            self._write()

    def close(self) -> None:
        self._closed.set()
        self._write()
        if not self.is_behind:
            self.problem = ""

    def _keep_writing(self) -> None:
        took = 0.0
        # Writing slows the page, so a large file must not be written all the time.
        while not self._closed.wait(max(_PAUSE_SECONDS, _PAUSE_PER_SECOND_WRITING * took)):
            start = time.monotonic()
            self._write()
            took = time.monotonic() - start

    def _write(self) -> None:
        with self._writing:
            wanted = self._wanted
            try:
                self._rewriter.check_untouched()
            except (TableError, OSError) as error:
                self.problem = str(error)
                return
            try:
                if wanted != self._written or self.problem:
                    self._rewriter.write(wanted)
            except (TableError, VaultError, OSError) as error:
                self.problem = f"Your decisions are saved, but the file is behind. {error}"
            else:
                self._written, self.problem = wanted, ""
