"""From a spec such as "openai:NAME", or from the environment, to a model or a chain of them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Self, cast

from coquina.errors import ConfigurationError, FailureKind
from coquina.models.anthropic import AnthropicModel
from coquina.models.azure import AzureModel
from coquina.models.breaker import TRANSIENT
from coquina.models.embedded import LocalModel
from coquina.models.google import GoogleModel
from coquina.models.http import from_environment
from coquina.models.ollama import OllamaModel
from coquina.models.openai import OpenAIModel
from coquina.models.protocol import (
    Guard,
    Model,
    ModelError,
    ModelInfo,
    Movable,
    Previewable,
    Reply,
    Request,
    chain_endpoint,
    check_model,
    guarded,
    info_of,
    members_of,
)
from coquina.telemetry import log

# The one list of providers. Specs, clients' credentials and messages all follow it.
PROVIDERS = (OpenAIModel, AzureModel, AnthropicModel, GoogleModel, OllamaModel)

AnyModel = Model | LocalModel

_MAKERS: dict[str, Callable[[str], AnyModel]] = {
    **{provider.spec_prefix: provider for provider in PROVIDERS},
    "openai-responses": lambda name: OpenAIModel(name, api="responses"),
    "azure-responses": lambda name: AzureModel(name, api="responses"),
    "local": lambda folder: LocalModel(folder or None),
}
_SHOWN_AS = {
    "openai": '"openai:NAME" (with OPENAI_BASE_URL for any compatible server)',
    "azure": '"azure:DEPLOYMENT"',
}
_SHOWN = (_SHOWN_AS.get(each.spec_prefix, f'"{each.spec_prefix}:NAME"') for each in PROVIDERS)
CHOICES = f'{", ".join(_SHOWN)} or "local"'


class FallbackModel:
    """Takes models or specs, in order of preference.

    It moves on after an outage, a timeout, a rejected key or a spent quota. A refusal or a rate
    limit is the answer of a working model, and stands.
    """

    provider = None
    """It has no prices of its own: each reply names the member whose prices apply."""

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
        """The members' endpoints, joined."""
        return chain_endpoint(self.members)

    # Any member may get any request, so the strictest decides.
    @property
    def context_window(self) -> int | None:
        """The smallest of the members' windows, in tokens."""
        return min(filter(None, (info_of(each).window() for each in self.members)), default=None)

    @property
    def pack_size(self) -> int | None:
        """The smallest of the members' pack sizes."""
        return min(filter(None, (info_of(each).pack_size for each in self.members)), default=None)

    @property
    def unsupported(self) -> tuple[str, ...]:
        """The settings that some member cannot apply."""
        return tuple(
            {name: None for info in map(info_of, self.members) for name in info.unsupported}
        )

    @property
    def info(self) -> ModelInfo:
        """What the shell asks about this chain."""
        return ModelInfo(
            endpoint=self.endpoint,
            window=lambda: self.context_window,
            pack_size=self.pack_size,
            unsupported=self.unsupported,
            provider=self.provider,
            members=self.members,
        )

    def check(self) -> None:
        """Raise `ConfigurationError` if any member cannot work, even one that is seldom asked."""
        for member in self.members:
            check_model(member)

    def body(self, request: Request) -> dict[str, Any]:
        """Return what the first member would post."""
        return dict(cast(Previewable, self.members[0]).body(request))

    def with_credentials(self, *, api_key: str | None = None, base_url: str | None = None) -> Self:
        """Return the chain under another account.

        Only a chain within one account can move, or a key would reach another provider.
        """
        movable = [member for member in self.members if isinstance(member, Movable)]
        places = {(type(member), info_of(member).endpoint) for member in self.members}
        if len(places) > 1 or not movable:
            raise ConfigurationError(
                f"One key or endpoint cannot serve {self.name}: its models are at different "
                "providers. Choose one model for these credentials."
            )
        moved = (each.with_credentials(api_key=api_key, base_url=base_url) for each in movable)
        return type(self)(*moved)

    def guarded(self, guard: Guard) -> Model:
        """Return the chain with each member paced, and stopped in an outage, on its own."""
        chain = FallbackModel(*(guarded(member, guard) for member in self.members))
        chain._stand_ins = self._stand_ins
        return chain

    async def complete(self, request: Request) -> Reply:
        """Ask each member until one answers. A stream that has shown text does not move on."""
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


def _is_stopped(error: ModelError) -> bool:
    return error.is_final or error.kind is FailureKind.UNAVAILABLE


def resolve_model(model: AnyModel | str) -> AnyModel:
    """Return the model that a spec names, or the object itself once it is seen to be a model."""
    if isinstance(model, str):
        provider, _, name = model.strip().partition(":")
        # A folder's name may hold a comma.
        if "," in model and provider.lower() != "local":
            return FallbackModel(*(spec.strip() for spec in model.split(",")))
        if provider.lower() not in _MAKERS:
            raise ConfigurationError(f"{model!r} names no provider. Use {CHOICES}.")
        try:
            return _MAKERS[provider.lower()](name.strip())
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
        if name in info_of(model).unsupported:
            raise ConfigurationError(f"{model.name} cannot apply `{name}`. Leave it out.")


def spec_from_environment() -> str | None:
    """Return COQUINA_MODEL, or else OPENAI_MODEL as a spec."""
    from coquina.settings import Settings

    settings = Settings()
    if settings.coquina_model or not settings.openai_model:
        return settings.coquina_model
    return "openai:" + settings.openai_model.removeprefix("openai:")


def set_limits(model: AnyModel, **limits: float | None) -> None:
    """Set those that are given, on each member of a chain. The embedded model has none."""
    for member in () if isinstance(model, LocalModel) else members_of(model):
        for name, limit in limits.items():
            if limit is not None:
                setattr(member, name, limit)


def api_key_variable() -> str | None:
    """Name the first of the providers' key variables that is set."""
    variables = (name for provider in PROVIDERS for name in provider.key_variables)
    return next(filter(from_environment, variables), None)
