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
    openai_api_key: SecretStr | None = None
    azure_openai_api_key: SecretStr | None = None
    anthropic_api_key: SecretStr | None = None
    google_api_key: SecretStr | None = None
    gemini_api_key: SecretStr | None = None

    def first(self, *variables: str) -> str | None:
        """Return the text of the first of these variables that is set."""
        for variable in variables:
            if value := getattr(self, variable.lower()):
                return value.get_secret_value() if isinstance(value, SecretStr) else str(value)
        return None

    def provider_keys(self) -> list[str]:
        """Name the provider keys that are set."""
        return [name.upper() for name, value in self if name.endswith("_api_key") and value]
