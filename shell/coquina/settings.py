"""What Coquina reads from the environment. Each provider names its own variables."""

from pathlib import Path

from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    """Each field is the environment variable of the same name."""

    model_config = SettingsConfigDict(env_ignore_empty=True, str_strip_whitespace=True)

    coquina_home: Path | None = None
    coquina_database_url: SecretStr | None = None
    coquina_key: SecretStr | None = None
    coquina_prompts_token: SecretStr | None = None
    coquina_trace_key: SecretStr | None = None
    coquina_model: str | None = None
    coquina_azure_entra: bool = False
    openai_model: str | None = None
