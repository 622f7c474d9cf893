"""A team's steps and edges, checked once."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any

from coquina.errors import ConfigurationError
from coquina.loop.options import checked_number
from coquina.loop.performer import Defined
from coquina.outcome import Outcome
from coquina.teams.expressions import BUILT_IN, condition, references, shapes_at
from coquina.teams.steps import END, EarlyExit, Edge, Gate, Source, Step, named
from coquina.tools import Tool, tool

MAX_STEPS = 1000


@dataclass(frozen=True)
class Route:
    """An edge that is ready to be tested. `label` is for the picture."""

    targets: tuple[str, ...]
    applies: Callable[[Any], object] | None = None
    label: str = ""
    is_check: bool = False


class Handoffs:
    """The ways on that a step's agent chooses for itself, and the tools by which it does."""

    def __init__(self, step: Step, steps: Mapping[str, Step | Gate]) -> None:
        self._step = step
        self._targets: dict[str, str] = {}
        self.tools: list[Tool] = []
        for name in step.handoff:
            self._offer(_transfer, f"transfer_to_{name}", steps[name])
        for name in step.delegate:
            self._offer(_ask, f"ask_{name}", steps[name])

    def _offer(self, function: Callable[..., Any], name: str, target: Step | Gate) -> None:
        about = target.performer.profile.description if isinstance(target, Step) else ""
        made = tool(function, name=name, description=f"{function.__doc__} {about}".strip())
        made.ends_run = True
        self.tools.append(made)
        self._targets[name] = target.name

    def chosen(self, outcome: Outcome[Any]) -> dict[str, str | None]:
        """Return whom the agent chose, each with its task. A classifier chooses by its label."""
        if outcome.ok:
            is_label = self._step.performer.classifies
            return {outcome.value: None} if is_label and outcome.value in self._step.handoff else {}
        chosen: dict[str, str | None] = {}
        for call in outcome.tool_calls:
            if call.ok and (name := self._targets.get(call.name)):
                if name in self._step.handoff:
                    return {name: None}  # The work can be in only one pair of hands.
                chosen[name] = "\n\n".join(filter(None, [chosen.get(name), call.arguments["task"]]))
        return chosen


async def _transfer() -> None:
    """Hand the whole request over to this colleague."""


async def _ask(task: str) -> None:
    """Give this colleague a task, with all that they need to know. You will see their answer."""


class Graph:
    """Raises `ConfigurationError` for an unknown or unreachable step, or a cycle with no bound.

    `max_steps` bounds the whole run, and so every cycle. `output` stands for the last step's.
    """

    def __init__(
        self,
        steps: Sequence[object],
        start: Sequence[str] | None = None,
        max_steps: int | None = None,
        output: Source | None = None,
    ) -> None:
        if not 0 < len(steps) <= MAX_STEPS:
            raise ConfigurationError(f"A team needs from 1 to {MAX_STEPS:,} steps.")
        self.max_steps, self.output = checked_number("max_steps", max_steps, least=1), output
        self.steps: dict[str, Step | Gate] = {}
        self.routes: dict[str, list[Route]] = {}
        for step in named(steps):
            self._add(step)
        self.start = tuple(start or [next(iter(self.steps))])
        self.successors = {name: self._successors(step) for name, step in self.steps.items()}
        for name, targets in {"start": self.start, **self.successors}.items():
            for target in targets:
                if target not in self.steps:
                    raise ConfigurationError(
                        f"{name} leads to {target}, which is not a step. "
                        f"The steps are {', '.join(self.steps)}."
                    )
        # The steps whose output picks the way on.
        self.choosers = {n for n, routes in self.routes.items() if any(r.is_check for r in routes)}
        self.reach = {name: self._reached_from(self.successors[name]) for name in self.steps}
        self._check_paths()
        self.working = [step for step in self.steps.values() if isinstance(step, Step)]
        self.variables = self._checked_references()
        self.handoffs = {
            s.name: Handoffs(s, self.steps) for s in self.working if s.handoff or s.delegate
        }
        # The plan of each step that is a team.
        self.teams = {
            s.name: s.work.coquina_definition for s in self.working if s.performer.kind == "team"
        }
        has_own_gates = len(self.working) < len(self.steps)
        self.has_gates = has_own_gates or any(team.can_wait for team in self.teams.values())

    @cached_property
    def fingerprint(self) -> str:
        """The same for graphs among which a saved run can go on."""
        edges = {
            name: [sorted(self.successors[name]), [(r.targets, r.label) for r in routes]]
            for name, routes in self.routes.items()
        }
        shape = json.dumps([self.start, edges])
        return blake2b(shape.encode(), digest_size=8).hexdigest()

    def ready(self, pending: Collection[str]) -> list[str]:
        """A step waits for every branch that may still lead to it."""
        if len(pending) == 1:
            return list(pending)
        reach = self.reach
        ahead = set().union(*(reach[name] for name in pending))
        return [
            name
            for name in pending
            if name not in ahead
            or not any(name in reach[other] and other not in reach[name] for other in pending)
        ]

    def _add(self, step: Step | Gate) -> None:
        name = step.name
        if (
            name in self.steps
            or name in (*BUILT_IN, END)
            or references(f"{{{{{name}}}}}") != [[name]]
        ):
            raise ConfigurationError(
                f"{name!r} cannot name a step. Use letters, digits, _ and -, and no name twice."
            )
        self.steps[name] = step
        try:
            checked_number("max_visits", step.max_visits, least=1)
            routes = self._branches(step) if isinstance(step, Gate) else _routes(step)
        except ConfigurationError as error:
            raise ConfigurationError(f"Step {name}: {error}") from None
        self.routes[name] = routes

    def _branches(self, gate: Gate) -> list[Route]:
        routes = []
        # A rejection that led straight to the end would make an answer of what was rejected.
        reject = None if gate.reject == END else gate.reject
        for label, to in (("approve", gate.approve or END), ("reject", reject)):
            if to is not None and not isinstance(to, str):
                self._add(side := named([to])[0])
                to = side.name
            if to is not None:
                routes.append(Route(Edge(to).targets, (label == "approve").__eq__, label))
        return routes

    def _successors(self, step: Step | Gate) -> tuple[str, ...]:
        chosen = (*step.handoff, *step.delegate) if isinstance(step, Step) else ()
        routed = (target for route in self.routes[step.name] for target in route.targets)
        return tuple(dict.fromkeys((*routed, *chosen)))

    def _reached_from(self, names: Iterable[str], avoiding: Collection[str] = ()) -> set[str]:
        found: set[str] = set()
        waiting = list(names)
        while waiting:
            if (name := waiting.pop()) not in found and name not in avoiding:
                found.add(name)
                waiting += self.successors[name]
        return found

    def _check_paths(self) -> None:
        reached = self._reached_from(self.start)
        bounded = {name for name, step in self.steps.items() if step.max_visits}
        for name in self.steps:
            if name not in reached:
                raise ConfigurationError(f"No edge leads to step {name}, so it would never run.")
            is_unbounded = name in self.reach[name] and self.max_steps is None
            if is_unbounded and name in self._reached_from(self.successors[name], bounded):
                raise ConfigurationError(
                    f"Step {name} is in a cycle with no end. Give one of its steps `max_visits`."
                )

    def _checked_references(self) -> set[str]:
        """Check the templates, and return the names that a run's variables must supply."""
        sources: list[tuple[str, Source | None]] = [(END, self.output)]
        for step in self.working:
            sources += [(step.name, source) for source in (step.input, *step.variables.values())]
        variables = set()
        for name, source in sources:
            for first, *path in references(source):
                if (earlier := self.steps.get(first)) is None:
                    variables |= {first} - {*BUILT_IN}
                elif name != END and name not in self.reach[first]:
                    raise ConfigurationError(
                        f"Step {name} reads {first}, which never comes before it."
                    )
                elif isinstance(earlier, Step):
                    try:
                        shapes_at(path, earlier.performer.result_types())
                    except ConfigurationError as error:
                        raise ConfigurationError(
                            f"Step {name} reads {first}, but {error}"
                        ) from None
        return variables


def _routes(step: Step) -> list[Route]:
    work, performer = step.work, step.performer
    is_a_class = isinstance(work, type) and issubclass(work, Defined)
    if is_a_class or (performer.kind == "function" and not callable(work)):
        raise ConfigurationError("its work must be an agent object, a team or a function.")
    if isinstance(step.handoff, str) or isinstance(step.delegate, str):
        raise ConfigurationError("`handoff` and `delegate` are lists of steps.")
    if not performer.converses and (step.delegate or (step.handoff and not performer.classifies)):
        raise ConfigurationError(
            "only an Agent can choose the next step, or a Classifier hand off."
        )
    checked_number("timeout", step.timeout, least=0.001, kind=int | float)
    given = step.ways_on()
    # Bare names go together, and edges are tried in order.
    names = [each for each in given if isinstance(each, str)]
    edges = [each for each in given if isinstance(each, Edge)] + ([Edge(names)] if names else [])
    return [
        Route(edge.targets)
        if edge.when is None
        else Route(
            edge.targets,
            condition(edge.when, performer.result_types()),
            _label(edge.when),
            not isinstance(edge, EarlyExit),
        )
        for edge in edges
    ]


def _label(when: object) -> str:
    if isinstance(when, str):
        return when
    if isinstance(when, Sequence):
        return " and ".join(when)
    return getattr(when, "__name__", "").strip("<>")


def mermaid_lines(graph: Graph) -> Iterator[str]:
    # Numbered, since a name may be one of Mermaid's own words.
    ids = {name: f"s{number}" for number, name in enumerate(graph.steps, 1)}
    yield 'start(["start"])'
    for name, step in graph.steps.items():
        is_team = name in graph.teams
        opens, closes = ("{", "}") if isinstance(step, Gate) else ("[[", "]]") if is_team else "[]"
        yield f"{ids[name]}{opens}{_quoted(name)}{closes}"
    yield 'finish(["end"])'
    yield from (f"start --> {ids[name]}" for name in graph.start)
    for name, step in graph.steps.items():
        for route in graph.routes[name]:
            arrow = f"-->|{_quoted(route.label)}|" if route.label else "-->"
            for target in [ids[target] for target in route.targets] or ["finish"]:
                yield f"{ids[name]} {arrow} {target}"
        if isinstance(step, Step):
            yield from (f"{ids[name]} -.-> {ids[to]}" for to in (*step.handoff, *step.delegate))
            if all(route.applies for route in graph.routes[name]):
                yield f"{ids[name]} --> finish"


def _quoted(text: str) -> str:
    safe = (c if c.isalnum() or c in " _-.,=!" else f"#{ord(c)};" for c in text)
    return f'"{"".join(safe)}"'
