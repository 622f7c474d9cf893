"""How a run was started, which is kept with it so that another process can do the same."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from coquina.batch.classifier import Classifier
from coquina.batch.journal import Journal
from coquina.cli.limits import set_limits
from coquina.cli.live import ask_approval
from coquina.cli.options import make_masker
from coquina.credentials import Credentials
from coquina.declared import DeclaredAgent, LoadOptions, load_agent
from coquina.loop.base import Shell
from coquina.models.protocol import check_model
from coquina.teams import Runs, Team, load_team
from coquina.teams.team import before_asking

if TYPE_CHECKING:
    from coquina_privacy import Vault


@dataclass(frozen=True)
class Origin:
    folder: str
    model: str | None
    tools: str | None
    keep: list[str] | None
    allow: list[str] | None
    ner: bool
    fresh: bool

    @classmethod
    def of(
        cls,
        folder: Path,
        model: str | None,
        tools: str | None,
        keep: list[str] | None,
        allow: list[str] | None,
        ner: bool,
        fresh: bool,
    ) -> Self:
        # In full, since the run may go on from another folder.
        files = (Path(name) for name in (tools, f"{tools}.py") if name and name.endswith(".py"))
        tools = next((str(file.resolve()) for file in files if file.is_file()), tools)
        return cls(str(folder.expanduser().resolve()), model, tools, keep, allow, ner, fresh)

    def agent(self, vault: Vault) -> DeclaredAgent | Classifier:
        return load_agent(self.folder, self.model, **self._options(vault))

    def team(self, vault: Vault | None) -> Team:
        return load_team(self.folder, self.model, runs=Runs(vault), **self._options(vault))

    def _options(self, vault: Vault | None) -> LoadOptions:
        return LoadOptions(
            masker=make_masker(self.keep, self.allow, self.ner),
            journal=Journal(vault, fresh=self.fresh) if vault else None,
            credentials=Credentials(vault) if vault else None,
            tool_pool=self.tools,
            approve=ask_approval,
        )


def make_ready(work: object, client: str | None, timeout: float | None) -> None:
    """Set each model's timeout, and find a missing key now and not after some steps."""
    # An agent that is another's tool may not exist yet, so it is made ready when it is asked.
    before_asking.set(partial(make_ready, client=client, timeout=timeout))
    if isinstance(work, Team):
        for step in work.graph.steps.values():
            make_ready(getattr(step, "work", None), client, timeout)
    elif isinstance(work, Shell):
        set_limits(model := work.model_for(client), timeout=timeout)
        check_model(model)
