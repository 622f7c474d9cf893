"""From a spec such as "openai:NAME", or from the environment, to a model or a chain of them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Self

from coquina.errors import ConfigurationError, FailureKind
from coquina.models.anthropic import AnthropicModel
from coquina.models.azure import AzureModel
from coquina.models.breaker import TRANSIENT
from coquina.models.embedded import LocalModel
from coquina.models.google import GoogleModel
from coquina.models.ollama import OllamaModel
from coquina.models.openai import OpenAIModel
from coquina.models.protocol import Model, ModelError, Reply, Request
from coquina.telemetry import log


class FallbackModel:
    """Takes models or specs, in order of preference.

    It moves on after an outage, a timeout, a rejected key or a spent quota. A refusal or a rate
    limit is the answer of a working model, and stands.
    """

    provider = None  # Each reply names the member whose prices apply.

    def __init__(self, *members: Model | str) -> None:

        if len(members) < 2:
            raise ConfigurationError("A fallback chain needs at least two models.")
        chain: list[Model] = []
        for member in map(resolve_model, members):
            if not isinstance(member, Model):
                raise ConfigurationError("The embedded model cannot be part of a fallback chain.")
            chain += member.members if isinstance(member, FallbackModel) else [member]
        self.members: tuple[Model, ...] = tuple(chain)
        self.name = ",".join(member.name for member in chain)
        self._stand_ins: set[str] = set()

    def __repr__(self) -> str:
        return ", then ".join(map(repr, self.members))

    @property
    def endpoint(self) -> str:
        return ",".join(self._stated("endpoint"))

    # Any member may get any request, so the strictest decides.
    @property
    def context_window(self) -> int | None:
        return min(self._stated("context_window"), default=None)

    @property
    def pack_size(self) -> int | None:
        return min(self._stated("pack_size"), default=None)

    @property
    def unsupported(self) -> tuple[str, ...]:
        return tuple({name: None for names in self._stated("unsupported") for name in names})

    def check(self) -> None:
        for check in self._stated("check"):
            check()

    def body(self, request: Request) -> dict[str, Any]:
        """Return what the first member would post."""
        first: Any = self.members[0]
        return dict(first.body(request))

    def with_credentials(self, *, api_key: str | None = None, base_url: str | None = None) -> Self:
        """Only a chain within one account can move, or a key would reach another provider."""
        movers = self._stated("with_credentials")
        places = {(type(member), getattr(member, "endpoint", None)) for member in self.members}
        if len(places) > 1 or not movers:
            raise ConfigurationError(
                f"One key or endpoint cannot serve {self.name}: its models are at different "
                "providers. Choose one model for these credentials."
            )
        return type(self)(*(move(api_key=api_key, base_url=base_url) for move in movers))

    def guarded(self, guard: Callable[[Model], Model]) -> Model:
        chain = FallbackModel(
            *(m.guarded(guard) if hasattr(m, "guarded") else guard(m) for m in self.members)
        )
        chain._stand_ins = self._stand_ins
        return chain

    async def complete(self, request: Request) -> Reply:
        errors: list[ModelError] = []
        for member in self.members:
            try:
                reply = await member.complete(request)
            except ModelError as error:
                is_half_told = request.stream and request.stream.has_shown_text
                may_pass = error.kind in TRANSIENT or error.is_unconfirmed
                if is_half_told or not (_is_stopped(error) or may_pass):
                    raise
                errors.append(error)
            else:
                if errors and member.name not in self._stand_ins:
                    self._stand_ins.add(member.name)
                    first, kind = self.members[0].name, errors[0].kind.value
                    log.warning("%s stands in for %s, which failed (%s).", member.name, first, kind)
                return replace(reply, model=reply.model or member.name)
        # While any member may recover, the call is worth another attempt.
        raise min(errors, key=_is_stopped)

    def _stated(self, attribute: str) -> list[Any]:
        return [value for member in self.members if (value := getattr(member, attribute, None))]


def identities(model: Any) -> list[tuple[str, str]]:
    """Return the endpoint and name of a model; or of a chain's first, its first two, and so on.

    A member's answers are saved under the chain up to it, so a longer chain finds them too.
    """
    if stated := getattr(model, "identities", None):
        return list(stated)
    first, *later = members = getattr(model, "members", [model])
    chains = [first, *(FallbackModel(*members[: n + 2]) for n in range(len(later)))]
    return [(getattr(each, "endpoint", type(each).__qualname__), each.name) for each in chains]


def _is_stopped(error: ModelError) -> bool:
    return error.is_final or error.kind is FailureKind.UNAVAILABLE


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
