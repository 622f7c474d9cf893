"""The folder that a tool may reach, and the checks that keep a path inside it."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from coquina.errors import ConfigurationError
from coquina.tools.protocol import ToolContext, ToolError

Root = str | Path | Callable[[ToolContext], str | Path]

_CLIENT = "{client}"
# Windows drops a trailing dot, which would give two clients one folder.
_FOLDER_NAME = re.compile(r"(?!\.)[^/\\:\x00]+(?<!\.)")


@dataclass(frozen=True)
class Folder:
    """A root as one run sees it. `hidden` puts names that start with a dot within reach."""

    path: Path
    hidden: bool

    def file(self, given: str) -> Path:
        # Opening a named pipe would block, and a device has no end.
        if not (path := self._existing(given)).is_file():
            raise ToolError("That is not a regular file.")
        return path

    def files(self, given: str = ".") -> Iterator[tuple[str, Path]]:
        """Yield the name and real path of each file within reach, at or below `given`."""
        if not self.path.exists() and not self._parts(given):
            return
        if (start := self._existing(given)).is_file():
            yield self.name_of(start), start
        for parent, folders, names in os.walk(start):
            folders[:] = sorted(filter(self._is_shown, folders))
            for name in (self.name_of(Path(parent, each)) for each in sorted(names)):
                try:
                    yield name, self.file(name)
                except ToolError:
                    continue

    def target(self, given: str) -> Path:
        """Return a path to write to. It passes through no link, as a link may dangle."""
        path = self.path
        for part in self._parts(given):
            if (path := path / part).is_symlink():
                raise ToolError("Nothing is written through a symbolic link.")
        if path == self.path or (path.exists() and not path.is_file()):
            raise ToolError("That is not a regular file.")
        return path

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def _existing(self, given: str) -> Path:
        try:
            # Strictly, since a loop of links would otherwise leave later links unresolved.
            path = Path(os.path.realpath(self.path.joinpath(*self._parts(given)), strict=True))
            if all(map(self._is_shown, path.relative_to(self.path).parts)):
                return path
        except (OSError, ValueError):
            pass
        # One answer for all, which tells nothing of what lies outside.
        raise ToolError("There is no such file or folder within reach.")

    def _parts(self, given: str) -> tuple[str, ...]:
        path = Path(given)
        if "\0" in given or path.anchor or ".." in path.parts:
            raise ToolError("Give a path relative to the folder, without `..`.")
        if not all(map(self._is_shown, path.parts)):
            raise ToolError("Hidden files and folders are out of reach.")
        return path.parts

    def _is_shown(self, name: str) -> bool:
        return self.hidden or not name.startswith(".")


def folder_finder(root: Root, hidden: bool) -> Callable[[ToolContext], Folder]:
    """Check the root now, and return what gives each run its folder."""
    if callable(root):
        return lambda context: Folder(Path(root(context)).resolve(), hidden)
    template = str(Path(root).expanduser().absolute())
    if _CLIENT not in template and not Path(template).is_dir():
        raise ConfigurationError(f"The tool's root, {root}, is not a folder. Create it first.")

    def find(context: ToolContext) -> Folder:
        client = context.client or ""
        if _CLIENT in template and not _FOLDER_NAME.fullmatch(client):
            raise ToolError("These files are kept by client. The run needs one with a plain name.")
        return Folder(Path(template.replace(_CLIENT, client)).resolve(), hidden)

    return find
