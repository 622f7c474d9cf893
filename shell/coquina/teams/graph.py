"""A team's steps and edges, checked once."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

from coquina.agent import Agent
from coquina.batch.classifier import Classifier
from coquina.errors import ConfigurationError
from coquina.loop.options import checked_number
from coquina.teams.expressions import BUILT_IN, condition, references, shapes_at
from coquina.teams.members import is_agent, result_types
from coquina.teams.steps import END, EarlyExit, Edge, Gate, Source, Step, named

MAX_STEPS = 1000


@dataclass(frozen=True)
class Route:
    """An edge that is ready to be tested. `label` is for the picture."""

    targets: tuple[str, ...]
    applies: Callable[[Any], object] | None = None
    label: str = ""
    is_check: bool = False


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
                    raise ConfigurationError(f"{name} leads to {self._unknown(target)}")
        # The steps whose output picks the way on.
        self.choosers = {n for n, routes in self.routes.items() if any(r.is_check for r in routes)}
        self.reach = {name: self._reached_from(self.successors[name]) for name in self.steps}
        self._check_paths()
        self.variables = self._checked_references()

    @property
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
        for name, step in self.steps.items():
            if isinstance(step, Step):
                sources += [(name, source) for source in (step.input, *step.variables.values())]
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
                        shapes_at(path, result_types(earlier.work))
                    except ConfigurationError as error:
                        raise ConfigurationError(
                            f"Step {name} reads {first}, but {error}"
                        ) from None
        return variables

    def _unknown(self, name: str) -> str:
        return f"{name}, which is not a step. The steps are {', '.join(self.steps)}."


def _routes(step: Step) -> list[Route]:
    work = step.work
    is_usable = not isinstance(work, type) if is_agent(work) else callable(work)
    if not is_usable:
        raise ConfigurationError("its work must be an agent object, a team or a function.")
    if isinstance(step.handoff, str) or isinstance(step.delegate, str):
        raise ConfigurationError("`handoff` and `delegate` are lists of steps.")
    if (step.handoff and not isinstance(work, Agent | Classifier)) or (
        step.delegate and not isinstance(work, Agent)
    ):
        raise ConfigurationError(
            "only an Agent can choose the next step, or a Classifier hand off."
        )
    checked_number("timeout", step.timeout, least=0.001, kind=int | float)
    given = step.ways_on()
    # Bare names go together, and edges are tried in turn.
    names = [each for each in given if isinstance(each, str)]
    edges = [each for each in given if isinstance(each, Edge)] + ([Edge(names)] if names else [])
    return [
        Route(edge.targets)
        if edge.when is None
        else Route(
            edge.targets,
            condition(edge.when, result_types(work)),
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


def mermaid(graph: Graph) -> str:
    return "\n".join(["flowchart TD", *(f"    {line}" for line in _lines(graph))])


def _lines(graph: Graph) -> Iterator[str]:
    # Numbered, since a name may be one of Mermaid's own words.
    ids = {name: f"s{number}" for number, name in enumerate(graph.steps, 1)}
    yield 'start(["start"])'
    for name, step in graph.steps.items():
        is_team = isinstance(step, Step) and hasattr(step.work, "graph")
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
