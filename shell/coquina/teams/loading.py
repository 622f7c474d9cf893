"""Teams declared in files: team.yaml, beside the folders of its agents."""

from __future__ import annotations

from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from coquina.declared import TEAM_FILE, LoadOptions, load_agent
from coquina.errors import ConfigurationError
from coquina.loop.prompts import as_configuration_error
from coquina.models.specs import AnyModel
from coquina.teams.goals import Goal
from coquina.teams.patterns import GroupChat, Handoff, HubAndSpoke, Parallel, Sequential
from coquina.teams.routing import Router
from coquina.teams.runs import Runs
from coquina.teams.steps import END, Edge, Gate, Step
from coquina.teams.team import Team, TeamOptions

if TYPE_CHECKING:
    from coquina.teams.team_file import StepEntry


_PATTERNS: dict[str, Callable[..., Team]] = {
    "sequential": Sequential,
    "parallel": Parallel,
    "handoff": Handoff,
    "hub_and_spoke": HubAndSpoke,
    "group_chat": GroupChat,
    "graph": Team,
    "router": Router,
    "goal": Goal,
}
_MOST_NESTED = 20


def is_team(folder: str | Path) -> bool:
    return (Path(folder).expanduser() / TEAM_FILE).is_file()


def load_team(
    folder: str | Path,
    model: AnyModel | str | None = None,
    *,
    runs: Runs | None = None,
    **options: Unpack[LoadOptions],
) -> Team:
    """Load the team that a folder's team.yaml declares. Its agents are the folders beside it.

    `model` and the other options go to each agent. A fault in any of their files raises
    `ConfigurationError` now, and names the file. Without `runs=Runs(vault)`, a run that waits at a
    gate is lost with the process.
    """
    path = Path(folder).expanduser().resolve()
    if not is_team(path):
        raise ConfigurationError(f"There is no {TEAM_FILE} in {folder}.")
    return _Loader(path.parent, model, options).team(path.name, (), runs)


class _Located(ConfigurationError):
    """Its message names the file already."""


class _Loader:
    def __init__(self, root: Path, model: AnyModel | str | None, options: LoadOptions) -> None:
        self._root, self._model, self._options = root, model, options
        self._siblings = [path.name for path in root.glob("[!.]*/")]
        self._loaded: dict[str, object] = {}

    def team(self, name: str, around: tuple[str, ...], runs: Runs | None = None) -> Team:
        from coquina.teams.team_file import TeamFile
        from coquina_prompts.agent_file import read_declared

        file = self._root / name / TEAM_FILE
        with as_configuration_error():
            declared = read_declared(file, TeamFile)
        if own := min(file.parent.glob(f"clients/*/{TEAM_FILE}"), default=None):
            raise _Located(
                f"{own} is not read: a team is the same for every client. Override its "
                "agents, or give that client a team in a folder of its own."
            )
        make, around = _PATTERNS[declared.pattern], (*around, name)
        options = declared.model_fields_set - {"pattern", "steps"}
        given = {option: getattr(declared, option) for option in options}
        taken = {*TeamOptions.__optional_keys__, *signature(make).parameters}
        names = [entry.name or entry.gate or entry.agent or "" for entry in declared.steps]
        try:
            if stray := options - taken:
                raise ConfigurationError(f"the pattern {declared.pattern} has no {min(stray)}.")
            if make is Goal and len(declared.steps) != 2:
                raise ConfigurationError("a goal has two steps: the worker, then the checker.")
            steps = [self._step(entry, names, around) for entry in declared.steps]
            if declared.join:
                given["join"] = self._step(declared.join, names, around)
            if masker := self._options.get("masker"):
                given["masker"] = masker
            return make(*steps, name=name, runs=runs, **given)
        except _Located:
            raise
        except ConfigurationError as error:
            raise _Located(f"{file}: {error}") from None

    def _step(self, entry: StepEntry, names: list[str], around: tuple[str, ...]) -> Step | Gate:
        def branch(to: str | None) -> object:
            return (
                to
                if to in (*names, END, None)
                else Step(self._member(str(to), around), name=str(to))
            )

        edges = [e if isinstance(e, str) else Edge(e.to, e.when) for e in entry.next or ()]
        if entry.gate:
            if edges and (entry.approve or len(edges) > 1 or not isinstance(edges[0], str)):
                raise ConfigurationError(f"gate {entry.gate} leads on by approve and reject.")
            approve = branch(str(edges[0]) if edges else entry.approve)
            return Gate(
                entry.gate,
                approve=approve,
                reject=branch(entry.reject),
                max_visits=entry.max_visits,
            )
        fields: dict[str, Any] = entry.model_dump(exclude={"agent", "gate", "approve", "reject"})
        fields.update(name=entry.name or "", next=edges or None)
        return Step(self._member(entry.agent or "", around), **fields)

    def _member(self, name: str, around: tuple[str, ...]) -> object:
        from coquina_prompts.agent_file import suggestion

        # Looked for among the folders and never joined to a path, so no name can lead outside.
        if name not in self._siblings:
            raise ConfigurationError(f"there is no agent {name}.{suggestion(name, self._siblings)}")
        if name in around or len(around) > _MOST_NESTED:
            raise ConfigurationError(f"the team {name} contains itself, or is nested too deeply.")
        if name not in self._loaded:
            folder = self._root / name
            if is_team(folder):
                self._loaded[name] = self.team(name, around)
            else:
                self._loaded[name] = load_agent(folder, self._model, **self._options)
        return self._loaded[name]
