"""From a spec such as "openai:NAME", or from the environment, to a model."""

from collections.abc import Callable, Iterable

from coquina.errors import ConfigurationError
from coquina.models.anthropic_model import AnthropicModel
from coquina.models.azure_model import AzureModel
from coquina.models.embedded import LocalModel
from coquina.models.fallback import FallbackModel
from coquina.models.google_model import GoogleModel
from coquina.models.ollama_model import OllamaModel
from coquina.models.openai_model import OpenAIModel
from coquina.models.protocol import Model

AnyModel = Model | LocalModel

_PROVIDERS: dict[str, Callable[[str], AnyModel]] = {
    "openai": OpenAIModel,
    "openai-responses": lambda name: OpenAIModel(name, api="responses"),
    "azure": AzureModel,
    "azure-responses": lambda name: AzureModel(name, api="responses"),
    "anthropic": AnthropicModel,
    "google": GoogleModel,
    "ollama": OllamaModel,
    "local": lambda folder: LocalModel(folder or None),
}
CHOICES = (
    '"openai:NAME" (with OPENAI_BASE_URL for any compatible server), "azure:DEPLOYMENT", '
    '"anthropic:NAME", "google:NAME", "ollama:NAME" or "local"'
)


def resolve_model(model: AnyModel | str) -> AnyModel:
    if isinstance(model, str):
        provider, _, name = model.strip().partition(":")
        # A folder's name may hold a comma.
        if "," in model and provider.lower() != "local":
            return FallbackModel(*(spec.strip() for spec in model.split(",")))
        if provider.lower() not in _PROVIDERS:
            raise ConfigurationError(f"{model!r} names no provider. Use {CHOICES}.")
        try:
            return _PROVIDERS[provider.lower()](name.strip())
        except ValueError as error:
            raise ConfigurationError(str(error)) from None
    if not isinstance(model, LocalModel) and not isinstance(model, Model):
        raise ConfigurationError(
            f"{type(model).__name__} is not a model: it needs `name` and `complete`. "
            f"Pass a model object, {CHOICES}."
        )
    return model


def refuse_settings(model: AnyModel, settings: Iterable[str]) -> None:
    """A setting that cannot be applied is an error, so that it is never dropped in silence."""
    for name in settings:
        if name in getattr(model, "unsupported", ()):
            raise ConfigurationError(f"{model.name} cannot apply `{name}`. Leave it out.")


def spec_from_environment() -> str | None:
    from coquina.settings import Settings

    settings = Settings()
    if settings.coquina_model or not settings.openai_model:
        return settings.coquina_model
    return "openai:" + settings.openai_model.removeprefix("openai:")
