"""Sends each request to the one agent that suits it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

from coquina.batch.classifier import Classifier
from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.guardrails import keyword_pattern
from coquina.loop.items import as_text
from coquina.loop.performer import Caller, Defined, PassedOptions, Performer, Profile
from coquina.models import LocalModel
from coquina.models.specs import AnyModel, resolve_model
from coquina.outcome import Outcome
from coquina.teams.graph import Graph
from coquina.teams.patterns import agent_steps
from coquina.teams.steps import Edge, Step
from coquina.teams.team import Team, TeamOptions
from coquina_privacy.everyday import FUNCTION_WORDS

By = Literal["keywords", "model", "both"]

_NOBODY = "none of these"
_POOR_MATCH = Failure(FailureKind.NO_ROUTE, "No agent suits this request, and there is no default.")
_STEM = 6
# Below this confidence, a word that describes only one agent is the better evidence.
_GUESSING = 0.1
_ABOUT_THE_TEXT = (FailureKind.EMPTY_INPUT, FailureKind.MASKING)


class Router(Team):
    """Sends each request to one member, chosen by its `description`, `capabilities` and `keywords`.

    With `by="both"`, a keyword that points to one agent decides, and otherwise `model` does. A
    request that suits nobody, or the embedded model's confidence below `min_confidence`, goes to
    `default` or fails as `no_route`. A run's `to=` names the agent instead. From
    descriptions alone many requests go astray, so give each agent five or more capabilities.
    """

    def __init__(
        self,
        *members: object,
        default: str | None = None,
        by: By = "both",
        model: AnyModel | str = "local",
        min_confidence: float = 0.03,
        **options: Unpack[TeamOptions],
    ) -> None:
        steps = [replace(step, input=step.input or "{{input}}") for step in agent_steps(members)]
        by_name = {step.name: step for step in steps}

        def member(name: str) -> Step:
            if name not in by_name:
                names = ", ".join(by_name)
                raise ConfigurationError(f"There is no agent {name}. Choose from {names}.")
            return by_name[name]

        if default is not None:
            member(default)
        if by not in ("keywords", "model", "both"):
            raise ConfigurationError('`by` must be "keywords", "model" or "both".')
        profiles = {step.name: step.performer.profile for step in steps}
        chooser = _Chooser(profiles, by, model, min_confidence, default)
        edges = [Edge(name, f'output == "{name}"') for name in by_name]
        super().__init__(Step(chooser, name="route", next=edges), *steps, **options)
        self.coquina_definition.graph_makers["to"] = lambda name: Graph([member(name)])


class _Chooser(Defined, Performer):
    """The first step of a router. Its output is the name of a member."""

    kind = "chooser"

    def __init__(
        self,
        members: Mapping[str, Profile],
        by: By,
        model: AnyModel | str,
        min_confidence: float,
        default: str | None,
    ) -> None:
        self.coquina_definition = self
        self._min_confidence, self._default = min_confidence, default
        able = {n: _listed(each.capabilities, "capabilities", n) for n, each in members.items()}
        about = {name: each.description for name, each in members.items()}
        self._keywords = {
            name: pattern
            for name, each in members.items()
            if by != "model"
            and (pattern := keyword_pattern(_listed(each.keywords, "keywords", name), plurals=True))
        }
        texts = {name: " ".join([name, about[name], *able[name]]) for name in members}
        self._stems = {} if by == "model" else _telling_stems(texts)
        self._classifier: Performer | None = None
        if by == "keywords":
            return
        if isinstance(model := resolve_model(model), LocalModel):
            examples = [(text, n) for n in members for text in (about[n], *able[n]) if text]
            self._classifier = Classifier(about, model, examples=examples).coquina_definition
        else:
            labels = {name: " ".join([about[name], "; ".join(able[name])]) for name in members}
            self._classifier = Classifier(labels | {_NOBODY: ""}, model).coquina_definition

    @property
    def profile(self) -> Profile:
        return Profile("route")

    async def perform(self, item: Any, caller: Caller, options: PassedOptions) -> Outcome[Any]:
        text = as_text(item)
        hits = Counter({name: len(words.findall(text)) for name, words in self._keywords.items()})
        name = _clear_winner(hits)
        hinted = _clear_winner(Counter(filter(None, map(self._stems.get, _stems(text)))))
        outcome: Outcome[Any] = Outcome(name, source="local", prompt_version="")
        if name is None and self._classifier:
            # A run's model is for the agents.
            outcome = await self._classifier.perform(text, caller, options | {"model": None})
            if outcome.failure and outcome.failure.kind not in _ABOUT_THE_TEXT:
                return outcome
            confidence = (outcome.confidence or 0) if outcome.source == "local" else 1
            if confidence >= self._min_confidence and outcome.value != _NOBODY:
                name = outcome.value
            if confidence < _GUESSING:
                name = hinted or name
        elif name is None:
            name = hinted
        name = name or self._default
        return replace(outcome, value=name, failure=None if name else _POOR_MATCH, review_reason="")


def _listed(texts: Sequence[str], attribute: str, member: str) -> list[str]:
    # A bare text would be read letter by letter.
    if texts and isinstance(texts, str):
        raise ConfigurationError(f"The `{attribute}` of {member} must be a list of texts.")
    return list(texts or ())


def _stems(text: str) -> set[str]:
    words = re.findall(r"[^\W\d_]{3,}", text.casefold())
    return {word.removesuffix("s")[:_STEM] for word in words if word not in FUNCTION_WORDS}


def _telling_stems(texts: Mapping[str, str]) -> dict[str, str]:
    """Map each word that describes only one agent to that agent."""
    stems = {name: _stems(text) for name, text in texts.items()}
    counts = Counter(stem for own in stems.values() for stem in own)
    return {stem: name for name, own in stems.items() for stem in own if counts[stem] == 1}


def _clear_winner(hits: Counter[str]) -> str | None:
    (best, most), (_, second) = [*hits.most_common(2), ("", 0), ("", 0)][:2]
    return best if most > second else None
