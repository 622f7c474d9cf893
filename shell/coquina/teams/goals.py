"""A goal: a worker that tries again until a checker accepts."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from time import monotonic
from typing import Any, Unpack

from coquina.batch.agent import checked_items
from coquina.concurrency import call_plain_or_async, run_blocking
from coquina.cost.budget import as_budget
from coquina.loop.items import as_text
from coquina.loop.options import checked_number
from coquina.loop.performer import Caller
from coquina.outcome import Outcome
from coquina.teams.expressions import field_of
from coquina.teams.graph import Graph
from coquina.teams.patterns import agent_steps
from coquina.teams.results import StepResult, TeamOutcome
from coquina.teams.steps import END, Edge, State, Step
from coquina.teams.team import Team, TeamOptions, TeamRunOptions
from coquina_privacy import Masker, Session

_CHARACTERS_A_LESSON = 1000
_ACCEPTED = "ACCEPTED"
_HOW_TO_JUDGE = f"If the attempt does the task, reply {_ACCEPTED} and no more. If not, say why."


@dataclass(frozen=True)
class Judgement:
    """A checker's answer, which also serves as the result type of a checking agent.

    If it is not `accepted`, `lesson` tells the worker what to do otherwise.
    """

    accepted: bool
    lesson: str = field(default="", repr=False)


class Goal(Team):
    """The worker tries again, shown its last attempt and the lessons, until the checker accepts.

    `checker` is an agent, or a function of the attempt, or of the task and the attempt. It gives
    True, False, a `Judgement` or text. Any text but `ACCEPTED` is a lesson, and does not accept.
    A worker that does not take text sees lessons only where its prompt has `{{lessons}}`.

    The outcome's status is `done`, `timed_out`, `gave_up` (out of rounds or budget) or `failed`.
    An attempt that was not accepted is never the value. A run may override `max_rounds`.
    """

    def __init__(
        self,
        worker: object,
        checker: object,
        *,
        max_rounds: int = 5,
        max_lessons: int = 5,
        **options: Unpack[TeamOptions],
    ) -> None:
        self.__rounds = rounds = _Rounds(worker, checker, max_lessons)
        super().__init__(*rounds.steps(max_rounds), output=rounds.answer, **options)
        self.coquina_definition.graph_makers["max_rounds"] = rounds.graph

    async def run_queue(
        self, tasks: Iterable[Any], **options: Unpack[TeamRunOptions]
    ) -> list[TeamOutcome[Any]]:
        """Work through tasks in order, carrying the lessons on. Time and cost are for all of them.

        `tasks` is read one at a time, so a list may grow meanwhile.
        """
        team, started = self.coquina_definition, monotonic()
        terms = team.overridden(options).terms
        if terms.budget is not None:
            options["budget"] = as_budget(terms.budget)
        outcomes: list[TeamOutcome[Any]] = []
        variables, session = dict(options.get("variables") or {}), Masker().session()
        for task in checked_items(tasks):
            if terms.timeout:
                options["timeout"] = max(terms.timeout - (monotonic() - started), 0.001)
            options["variables"] = variables
            outcomes.append(outcome := await team.run(task, Caller(session), options))
            variables = variables | {"lessons": self.__rounds.lessons(variables, outcome.steps)}
            session = _carried(variables["lessons"], session)
        return outcomes

    def run_queue_sync(
        self, tasks: Iterable[Any], **options: Unpack[TeamRunOptions]
    ) -> list[TeamOutcome[Any]]:
        """`run_queue`, from any thread."""
        return run_blocking(self.run_queue(tasks, **options))


class _Rounds:
    """A goal's two steps, and what each is told of the rounds before."""

    def __init__(self, worker: object, checker: object, max_lessons: int) -> None:
        self._worker, self._checker = agent_steps([worker, checker])
        self._max_lessons = checked_number("max_lessons", max_lessons, least=1)
        judge = self._checker.performer
        texts = [result.is_text for result in judge.result_types().values()]
        self._writes_text = all(texts) if texts else judge.output_type is str

    def graph(self, rounds: int) -> Graph:
        return Graph(self.steps(rounds), output=self.answer)

    def steps(self, rounds: int) -> list[Step]:
        worker, checker = self._worker, self._checker
        learned = {"lessons": self._lessons_as_text}
        is_function = checker.performer.kind == "function"

        def accepted(output: object) -> bool:
            return _judgement(output).accepted

        return [
            replace(
                worker,
                input=worker.input or self._task,
                variables={**learned, **worker.variables},
                next=Edge(checker.name, lambda attempt: True),
                max_visits=checked_number("max_rounds", rounds, least=1),
            ),
            replace(
                checker,
                work=self._check if is_function else checker.work,
                input=checker.input or self._attempt,
                next=[Edge(END, accepted), Edge(worker.name)],
            ),
        ]

    def answer(self, state: State) -> Any:
        return state.outputs[self._worker.name]

    def lessons(self, variables: Any, steps: Iterable[StepResult]) -> list[str]:
        given = (step.output for step in steps if step.name == self._checker.name and step.ok)
        new = (_judgement(output).lesson for output in given)
        earlier = variables.get("lessons", ())
        earlier = [earlier] if isinstance(earlier, str) else earlier
        lessons = list(dict.fromkeys(filter(None, [*earlier, *new])))[-self._max_lessons :]
        # Whole lessons go, since half of a private value would escape masking.
        while lessons[1:] and sum(map(len, lessons)) > self._max_lessons * _CHARACTERS_A_LESSON:
            del lessons[0]
        return lessons

    def _lessons_as_text(self, state: State) -> str:
        return "\n".join(f"- {each}" for each in self.lessons(state.variables, state.history))

    def _task(self, state: State) -> Any:
        """A worker that takes text is told of its last attempt, and of the lessons."""
        parts = {
            "Your last attempt was not accepted": state.outputs.get(self._worker.name),
            "Lessons so far": self._lessons_as_text(state),
        }
        told = [f"{title}:\n{as_text(part)}" for title, part in parts.items() if part]
        if not told or self._worker.performer.item_type not in (str, None):
            return state.input
        return "\n\n".join([as_text(state.input), *told])

    def _attempt(self, state: State) -> Any:
        both = {"task": state.input, "attempt": state.previous}
        return both | {"how to reply": _HOW_TO_JUDGE} if self._writes_text else both

    async def _check(self, given: dict[str, Any]) -> Any:
        function = self._checker.work
        needed = [
            p for p in inspect.signature(function).parameters.values() if p.default is p.empty
        ]
        arguments = [given["task"], given["attempt"]][-max(len(needed), 1) :]
        said = await call_plain_or_async(partial(function, *arguments))
        return said if isinstance(said, Outcome) else _judgement(said)


def _judgement(output: object) -> Judgement:
    """Only a plain yes accepts. Any other text is the lesson."""
    if isinstance(output, str):
        is_accepted = output.strip(" \n.*").upper() == _ACCEPTED
        return Judgement(is_accepted, "" if is_accepted else output)
    accepted = _is_true(output) or _is_true(field_of(output, ["accepted"]))
    return Judgement(accepted, str(field_of(output, ["lesson"]) or ""))


def _carried(lessons: object, session: Session) -> Session:
    """Start a session that knows only those of this one's values that the lessons hold."""
    masker = Masker()
    met = masker.session(shared=masker.session(joining=session))
    met.mask_data(lessons)
    return masker.session(resuming=met.state())


def _is_true(value: object) -> bool:
    # A comparison of scores often gives numpy's own True.
    return type(value).__name__ in ("bool", "bool_") and bool(value)
