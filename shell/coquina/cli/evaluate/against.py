"""What the other side of a comparison changes."""

from dataclasses import dataclass, replace

import coquina_prompts
from coquina.cli.job_settings import JobSettings
from coquina.cli.job_setup import JobSetup
from coquina.errors import ConfigurationError
from coquina.workspace import Workspace
from coquina_prompts import Prompt, client_name
from coquina_prompts.prompt import inherit


@dataclass(frozen=True)
class Against:
    model: str | None
    version: str | None
    prompts: str | None
    pack_size: int | None

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())

    def setup(self, settings: JobSettings) -> JobSetup:
        if (self.version or self.prompts) and not settings.key:
            raise ConfigurationError("Comparing prompts needs --key, the name of the prompt.")
        changed = replace(
            settings,
            model=self.model or settings.model,
            prompts=self.prompts or settings.prompts,
            pack_size=self.pack_size or settings.pack_size,
        )
        if self.version:
            return JobSetup(changed, _WithVersion(changed, self.version))
        if changed == settings:
            raise ConfigurationError("Both sides are the same. Give --against-... another value.")
        return JobSetup(changed)

    def prompt_name(self) -> list[str]:
        """Without a client's name or a path, since it goes into the report."""
        if self.version:
            return [f"prompt version {self.version.rpartition('@')[2]}"]
        return ["other prompts"] if self.prompts else []


class _WithVersion:
    """The store as it would be with one prompt rolled back."""

    def __init__(self, settings: JobSettings, version: str) -> None:
        owner, _, number = version.rpartition("@")
        if not number.isdecimal():
            raise ConfigurationError("--against-version takes a version such as 3 or shared@3.")
        store, key = Workspace().open_prompts(settings.prompts), settings.key or ""
        if not isinstance(store, coquina_prompts.SqlPrompts):
            raise ConfigurationError(
                "Only a database keeps earlier versions. For a folder or a server, name the "
                "other one with --against-prompts."
            )
        if owner:
            client = None if owner == "shared" else owner
        else:
            client = settings.client if store.history(key, client=settings.client) else None
        self._store, self._earlier = store, store.version(key, int(number), client=client)
        if client and not settings.client_column and self._earlier.client != settings.client:
            raise ConfigurationError("--against-version names another client. Check --client.")

    def get(self, key: str, *, client: str | None = None) -> Prompt | None:
        own = self._stored(key, client_name(client)) if client else None
        return inherit(own, self._stored(key, None))

    def _stored(self, key: str, client: str | None) -> Prompt | None:
        if client == self._earlier.client:
            return self._earlier
        return next(reversed(self._store.history(key, client=client)), None)
