"""How a declared agent or team is started. A team's run keeps it, to go on in another process."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coquina.agent import Agent
from coquina.batch.classifier import Classifier
from coquina.batch.journal import Journal
from coquina.conversations import Conversations
from coquina.credentials import Credentials
from coquina.declared import DeclaredAgent, LoadOptions, load_agent
from coquina.errors import ConfigurationError
from coquina.loop.performer import Defined
from coquina.masking import make_masker
from coquina.teams import Runs, Team, TeamOutcome, load_team
from coquina.teams.loading import is_team
from coquina.tools.protocol import Approver

if TYPE_CHECKING:
    from coquina_privacy import Vault

__all__ = ["Origin", "StoredRun", "make_ready"]


@dataclass
class Origin:
    """A folder that declares an agent or a team, with the options of `coquina run`.

    `tools` is a module's name or a .py file. `keep`, `allow` and `ner` set up the masker, and
    `fresh` passes over the journal. What it loads keeps its answers and runs in the vault given,
    and uses the clients' credentials there.
    """

    folder: str | Path
    model: str | None = None
    _: KW_ONLY
    tools: str | None = None
    keep: Sequence[str] | None = None
    allow: Sequence[str] | None = None
    ner: bool = False
    fresh: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.keep, str) or isinstance(self.allow, str):
            raise ConfigurationError('`keep` and `allow` are lists, as in allow=["EMAIL"].')
        # In full, since the run may go on from another folder.
        self.folder = str(Path(self.folder).expanduser().resolve())
        if self.tools and (file := Path(self.tools.removesuffix(".py") + ".py")).is_file():
            self.tools = str(file.resolve())

    @property
    def is_team(self) -> bool:
        """Whether the folder has a team.yaml."""
        return is_team(self.folder)

    @property
    def data(self) -> dict[str, Any]:
        """Pass this as a team's run's `origin`, so that `StoredRun` and the commands can go on."""
        return asdict(self)

    def agent(self, vault: Vault, approve: Approver | None = None) -> DeclaredAgent | Classifier:
        """Load the agent, or a `Classifier` if it has labels."""
        return load_agent(self.folder, self.model, **self._options(vault, approve))

    def chat_agent(self, vault: Vault, approve: Approver | None = None) -> DeclaredAgent:
        """Load the agent to keep conversations, not answers. A team or a classifier is refused."""
        if not self.is_team:
            options = self._options(vault, approve)
            options.update({"journal": None, "conversations": Conversations(vault)})
            if isinstance(agent := load_agent(self.folder, self.model, **options), Agent):
                return agent
        what = "is a team" if self.is_team else "has labels"
        raise ConfigurationError(f"{self.folder} {what}, so it cannot talk. Use `coquina run`.")

    def team(self, vault: Vault | None, approve: Approver | None = None) -> Team:
        """Load the team. Without a vault, it stores nothing."""
        return load_team(self.folder, self.model, runs=Runs(vault), **self._options(vault, approve))

    def _options(self, vault: Vault | None, approve: Approver | None) -> LoadOptions:
        return LoadOptions(
            masker=make_masker(self.keep, self.allow, self.ner),
            journal=Journal(vault, fresh=self.fresh) if vault else None,
            credentials=Credentials(vault) if vault else None,
            tool_pool=self.tools,
            approve=approve,
        )


class StoredRun:
    """A team's run in a vault, found by its id. `client` tells whose it is.

    Without `client` every client's runs are searched, so pass one when the id comes from a
    client. Raises `ConfigurationError` if there is no such run.
    """

    def __init__(self, vault: Vault, run_id: str, *, client: str | None = None) -> None:
        self.id, self.vault, self._runs = run_id, vault, Runs(vault)
        for name in [client] if client else self._runs.clients():
            if found := self._runs.find(run_id, name):
                self.client: str | None = found.client
                self._origin, self._was_decided = found.origin, bool(found.shown)
                return
        whose = f" of client {client}" if client else ""
        raise ConfigurationError(
            f"There is no run {run_id}{whose}. Only a team's runs are kept, until they are erased. "
            "`coquina status` lists those that wait."
        )

    @property
    def needs_gate(self) -> bool:
        """Whether it had been decided before when it was found, so a decision must name `gate`."""
        return self._was_decided

    def status(self) -> TeamOutcome[Any]:
        """Return the run as it stands now."""
        return self._runs.status(self.id, client=self.client)

    def cancel(self) -> bool:
        """Stop it for good, in whichever process. Say whether it could still have gone on."""
        return self._runs.cancel(self.id, client=self.client)

    def team(self, model: str | None = None, approve: Approver | None = None) -> Team:
        """Load its team as it was started, or with another model, to `decide` or `resume`.

        Raises `ConfigurationError` unless the run was started with an `Origin`'s `data`.
        """
        if not isinstance(self._origin, dict) or "folder" not in self._origin:
            raise ConfigurationError(
                f"Run {self.id} was started from Python, so its team must go on there."
            )
        origin = Origin(**self._origin)
        return replace(origin, model=model or origin.model).team(self.vault, approve)


def make_ready(work: Defined, client: str | None = None, timeout: float | None = None) -> None:
    """Find a missing API key in an agent or a team now, and not after some steps.

    `timeout` is set on each of their models, in seconds, and on those of agents among their tools.
    """
    work.coquina_definition.make_ready(client, timeout)
