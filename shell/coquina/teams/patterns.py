"""The usual shapes of a team."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from coquina.errors import ConfigurationError
from coquina.loop.items import as_text
from coquina.loop.options import checked_number
from coquina.teams.steps import END, EarlyExit, Edge, Gate, Source, State, Step, When, named
from coquina.teams.team import Team, TeamOptions


class Sequential(Team):
    """One step after another, each given the output of the one before.

    A member is an agent, a team, a function, a `Step` or a `Gate`. A step's own edges come first,
    and if none applies the sequence goes on. See `Team` for `output` and the other options.
    """

    def __init__(
        self, *members: object, output: Source | None = None, **options: Unpack[TeamOptions]
    ) -> None:
        steps = named(members)
        following = [*(step.name for step in steps[1:]), END]
        super().__init__(*map(_leading_to, steps, following), output=output, **options)


class Parallel(Team):
    """All on the same input at once. Their outputs, by name, are the answer or go to `join`.

    One failure fails the run. With `keep_going`, that member's name is missing from the outputs.
    """

    def __init__(
        self, *members: object, join: object = None, **options: Unpack[TeamOptions]
    ) -> None:
        steps = named(members if join is None else [*members, join])
        branches, last = steps[: len(members)], steps[len(members) :]
        led = [_leading_to(step, last[0].name if last else END) for step in branches]
        super().__init__(*led, *last, start=[step.name for step in branches], **options)


class Handoff(Team):
    """The first agent answers, or hands over to one of the targets that its `Step` declares.

    If no step declares any, the first may hand over to each of the others. The target gets
    the same input. A run that wants more than `max_transfers` gives up, with no answer.
    """

    def __init__(
        self, *members: object, max_transfers: int = 3, **options: Unpack[TeamOptions]
    ) -> None:
        first, *others = steps = agent_steps(members)
        if not any(step.handoff for step in steps):
            first = replace(first, handoff=[step.name for step in others])
        most = checked_number("max_transfers", max_transfers, least=1) + 1
        super().__init__(first, *others, max_steps=most, **options)


class HubAndSpoke(Team):
    """The hub gives tasks to its spokes and reads their answers, for up to `max_rounds` rounds.

    The first member is the hub, which must be an `Agent`, and its answer is the team's. If it is
    still giving tasks after the last round, the run gives up.
    """

    def __init__(
        self, *members: object, max_rounds: int = 5, **options: Unpack[TeamOptions]
    ) -> None:
        hub, *spokes = agent_steps(members)
        visits = checked_number("max_rounds", max_rounds, least=1) + 1
        names = [spoke.name for spoke in spokes]
        hub = replace(hub, delegate=names, input=hub.input or _transcript, max_visits=visits)
        spokes = [replace(spoke, next=hub.name, max_visits=max_rounds) for spoke in spokes]
        super().__init__(hub, *spokes, **options)


class GroupChat(Team):
    """Each speaks in order, having read all that was said. The last message is the answer.

    It ends after `max_rounds` rounds, or once a message meets the condition `until`. Either way
    the run is `done`, so that alone does not mean that they agreed.
    """

    def __init__(
        self,
        *members: object,
        max_rounds: int = 3,
        until: When | None = None,
        **options: Unpack[TeamOptions],
    ) -> None:
        steps = agent_steps(members)
        checked_number("max_rounds", max_rounds, least=1)
        agreed = [] if until is None else [EarlyExit(END, until)]
        speakers = [
            replace(
                step,
                input=step.input or _transcript,
                next=[*agreed, Edge(after.name), Edge(END)],
                max_visits=max_rounds,
            )
            for step, after in zip(steps, [*steps[1:], steps[0]], strict=True)
        ]
        super().__init__(*speakers, **options)


def _transcript(state: State) -> object:
    """The request, and what each step has said or asked for since."""
    lines = []
    for step in state.history:
        lines += [f"{step.name} asked {name}: {task}" for name, task in step.handed_to.items()]
        if not step.handed_to:
            lines.append(f"{step.name}: {as_text(step.output) if step.ok else '(no answer)'}")
    return "\n\n".join([f"Request: {as_text(state.input)}", *lines]) if lines else state.input


def agent_steps(members: Sequence[object]) -> list[Step]:
    steps = [step for step in named(members) if isinstance(step, Step) and step.next is None]
    if len(steps) != len(members) or len(steps) < 2:
        raise ConfigurationError(
            "This pattern takes two or more agents, with no gate and no `next`. Nest it in a "
            "sequence to add a gate, or write a graph."
        )
    return steps


def _leading_to(step: Step | Gate, following: str) -> Step | Gate:
    if isinstance(step, Gate):
        return replace(step, approve=step.approve or following)
    if step.next is None:
        return replace(step, next=following)
    # Its own edges come first, and if none applies the sequence goes on.
    own = step.ways_on()
    is_open = all(isinstance(edge, Edge) and edge.when is not None for edge in own)
    return replace(step, next=[*own, Edge(following)]) if is_open else step
