"""Before a job sends anything: each client's prompt and model are checked, and announced."""

from collections.abc import Callable
from contextlib import suppress

from coquina.batch.classifier import Classifier
from coquina.cli.labelling import Labelling
from coquina.cli.terminal import counted, say
from coquina.cost import Budget
from coquina.errors import ConfigurationError
from coquina.models import LocalModel, Model
from coquina.models.protocol import members_of
from coquina.models.specs import AnyModel, set_limits
from coquina_prompts import Prompt, PromptSource, PromptsUnavailable
from coquina_prompts.cache import Found

_MOST_NAMED = 20

StandIn = Callable[[AnyModel, str | None], AnyModel]


class Pinned:
    """Gives the same answer for as long as it lives, so that one job uses one version."""

    def __init__(self, source: PromptSource) -> None:
        self._source = source
        self._answers: dict[tuple[str, str | None], Found | PromptsUnavailable] = {}

    def get(self, key: str, *, client: str | None = None) -> Prompt | None:
        if (key, client) not in self._answers:
            try:
                self._answers[key, client] = Found(self._source.get(key, client=client))
            except PromptsUnavailable as outage:
                self._answers[key, client] = outage
        answer = self._answers[key, client]
        if isinstance(answer, PromptsUnavailable):
            raise answer
        return answer.prompt


def preflight(
    job: Labelling,
    store: Pinned | None,
    *,
    limits: dict[str, float | None],
    budget: Budget | None,
    stand_in: StandIn | None,
) -> None:
    """A client's mistake fails its own rows, unless every client has one."""
    lines: dict[str, None] = {}
    clients, classifier = job.clients(), job.classifier
    models: list[Model] = []
    unprompted = []
    for client in clients:
        # Asked outside the `try`, since a refused token is an error for the whole job.
        with suppress(PromptsUnavailable):
            prompt = store.get(classifier.key, client=client) if store else None
            if store and len(clients) == 1:
                lines[_prompt_line(classifier, prompt)] = None
            elif store and prompt is None:
                unprompted.append(client)
        try:
            with suppress(PromptsUnavailable):
                model = classifier.model_for(client)
                lines[_model_line(model)] = None
                set_limits(model, **limits)
                if not isinstance(model, LocalModel):
                    models.append(model)
                    first, *later = (member.name for member in members_of(model))
                    job.fallbacks[client] = set(later) - {first}
                if stand_in:
                    job.stand_ins[client] = stand_in(model, client)
            job.check(client)
        except ConfigurationError as error:
            job.refuse(client, error)
            if len(job.refused) == len(clients):
                raise
    for each in models if budget else ():
        Budget.check(each)
    served = [client for client in clients if client and client not in job.refused]
    if count := len(set(unprompted) & set(served)):
        whom = counted(count, "client")
        line = f"Prompt: none is stored for {classifier.key}, so the fallback is used for {whom}."
        lines[line] = None
    for client in list(job.refused)[:_MOST_NAMED]:
        from coquina_prompts.agent_file import suggestion

        near = suggestion(client or "", served)
        lines[f"The rows of client {client} will fail: it has no labels or usable model.{near}"] = (
            None
        )
    for line in lines:
        say(line)


def _prompt_line(classifier: Classifier, prompt: Prompt | None) -> str:
    if prompt is None:
        return f"Prompt: none is stored for {classifier.key}, so the fallback is used."
    replaced = ", whose labels replace --labels" if prompt.labels and classifier.labels else ""
    unused = (
        " Its text replaces --instructions." if prompt.text and classifier.fallback_prompt else ""
    )
    return f"Prompt: {prompt.version_label}{replaced}.{unused}"


def _model_line(model: AnyModel) -> str:
    if isinstance(model, LocalModel):
        return "Model: local (embedded; no text leaves this machine)."
    return f"Model: {model!r} (personal data is masked first)."
