"""Running an allowed program, with no shell and only once a person has approved."""

import asyncio
import os
import shutil
import signal
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL
from typing import cast

from coquina.errors import ConfigurationError
from coquina.tools.functions import tool
from coquina.tools.protocol import Tool, ToolContext, ToolError
from coquina.tools.ready.files import Root, folder_finder
from coquina.tools.ready.limits import LINE, check_positive, split

_STDOUT, _STDERR = 1, 2


def command(
    allowed: Iterable[str | Path],
    *,
    name: str = "command",
    folder: Root = ".",
    env: Mapping[str, str] | None = None,
    max_bytes: int = 40_000,
    timeout: float = 60,
) -> Tool:
    """Let the model run these programs in `folder`. Every call needs approval.

    There is no shell, and a program gets only `env`, a default PATH and LANG. It is not confined to
    `folder`: it can do whatever its arguments and this process's user allow. It is stopped after
    `timeout` seconds or `max_bytes` of output. Needs Linux or macOS.
    """
    if os.name != "posix":
        raise ConfigurationError("The command tool needs Linux or macOS.")
    check_positive(max_bytes=max_bytes)
    programs, folder_of = _resolved(allowed), folder_finder(folder, hidden=False)
    environment = {"PATH": os.defpath, "LANG": "C.UTF-8", **(env or {})}

    async def run(
        context: ToolContext, program: str, arguments: list[str] | None = None
    ) -> dict[str, object]:
        if program not in programs:
            raise ToolError(f"The allowed programs are {', '.join(programs)}.")
        try:
            transport, process = await asyncio.get_running_loop().subprocess_exec(
                lambda: _Process(max_bytes),
                programs[program],
                *(arguments or ()),
                stdin=DEVNULL,
                cwd=folder_of(context).path,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise ToolError(f"The program could not start: {error.strerror}.") from None
        try:
            await process.ended.wait()
        finally:
            process.stop()
            await process.ended.wait()
        return {
            "exit_code": transport.get_returncode(),
            "output": process.text(_STDOUT),
            "errors": process.text(_STDERR),
            "stopped_for_too_much_output": process.is_over_limit,
        }

    description = (
        f"Run one of these programs, if a person approves: {', '.join(programs)}. There is no "
        "shell: each argument is passed as it is, so quotes, pipes and wildcards do nothing."
    )
    return tool(run, name=name, description=description, approval=True, timeout=timeout)


def _resolved(allowed: Iterable[str | Path]) -> dict[str, Path]:
    programs: dict[str, Path] = {}
    for each in () if isinstance(allowed, str) else allowed:
        if (found := shutil.which(each)) is None:
            raise ConfigurationError(f"There is no program {each}. Install it, or give its path.")
        path = Path(found).absolute()
        if programs.setdefault(path.name, path) != path:
            raise ConfigurationError(f"Two allowed programs are called {path.name}. Keep one.")
    if not programs:
        raise ConfigurationError('List the allowed programs, as in command(["git"]).')
    return programs


class _Process(asyncio.SubprocessProtocol):
    def __init__(self, max_bytes: int) -> None:
        self.ended = asyncio.Event()
        self.is_over_limit = False
        self._room = max_bytes
        self._output = {_STDOUT: bytearray(), _STDERR: bytearray()}
        self._is_killed = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._output[fd] += data[: max(self._room, 0)]
        self._room -= len(data)
        if self._room < 0:
            self.is_over_limit = True
            self.stop()

    def process_exited(self) -> None:
        self._kill_group()  # What it left behind would hold the pipes open.

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()

    def stop(self) -> None:
        self._kill_group()
        self._transport.close()

    def text(self, fd: int) -> str:
        text = self._output[fd].decode(errors="replace")
        if not self.is_over_limit:
            return text
        # The last line, however short, is partial and may end in half of a personal value.
        *whole, _ = split(f"{text} ", LINE)
        return "".join(whole)

    def _kill_group(self) -> None:
        # Once only, as the number may go to another group afterwards.
        if not self._is_killed:
            self._is_killed = True
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._transport.get_pid(), signal.SIGKILL)
