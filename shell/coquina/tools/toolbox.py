"""Runs the calls of one run: restored on the way in, and masked on the way back."""

import asyncio
import json
import math
import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from time import monotonic
from typing import Any

from coquina import telemetry
from coquina.concurrency import gather, is_fault, sharing_the_loop
from coquina.errors import Failure, FailureKind
from coquina.events import Emit, ToolEnded, ToolStarted
from coquina.listeners import notify
from coquina.loop.context import RunContext
from coquina.loop.items import Question, is_json, json_data, masked_json
from coquina.loop.performer import ToolRecord
from coquina.models import Message, Reply, ToolCall
from coquina.models.protocol import ToolSpec
from coquina.outcome import ToolUse
from coquina.results.parsing import InvalidReply, decoded, loads
from coquina.tools.functions import plain
from coquina.tools.protocol import (
    ApprovalRequest,
    Approver,
    Tool,
    ToolContext,
    ToolError,
    is_approved,
    summary_of,
)
from coquina_privacy import Masked, PlaceholderError, Session
from coquina_privacy.private import holds_marker

_MOST_CHARACTERS = 100_000
_MOST_CALLS_IN_A_ROUND = 64
_REFUSED = "A person refused this call. Do not try it again."
_NOT_RUN = "The run ended before this call was made."
_NO_RESULT = "The run ended without this call's result. It may have taken effect."
_GO_ON = "You were interrupted here. Go on, and do not repeat a call that has been made."

# Masked with the rest and then dropped, so that the cut leaves no half of a value.
_OVERHANG = 5_000
_CUT = "\n[The rest was left out. Ask for less.]"
_PART_OF_A_PLACEHOLDER = re.compile(r"\[\w{0,80}\Z")
# pydantic and SQLAlchemy quote their input with its middle left out, and half a value is not found.
_SHORTENED = re.compile(r", input_value=.*, input_type=|\[parameters: .*")


@dataclass(frozen=True, repr=False)
class _Written:
    """A result as text, or as JSON data, which is masked value by value with its keys as cues."""

    content: Any
    is_text: bool

    def masked(self, session: Session) -> Masked:
        if not self.is_text:
            return masked_json(self.content, session)
        masked = session.mask(self.content)
        if len(self.content) <= _MOST_CHARACTERS + _OVERHANG:
            return masked
        return Masked(_PART_OF_A_PLACEHOLDER.sub("", masked[:-_OVERHANG]) + _CUT)


def _written(result: object, annotation: Any, session: Session) -> _Written:
    """Also declares its `Private` values. Raises `ToolError` if it cannot go to a model."""
    from pydantic_core import to_json

    session.declare(result, annotation)
    met: list[object] = []
    simplify = partial(plain, meet=met.append)

    def fallback(value: object) -> object:
        return str(value) if (simple := simplify(value)) is value else simple

    try:
        result = simplify(result)
        text = (
            b""
            if isinstance(result, str)
            else to_json(result, fallback=fallback, inf_nan_mode="null")
        )
    except Exception as error:
        problem = f"The tool ran, but reading its result raised {type(error).__name__}."
        raise ToolError(problem) from None
    if met:
        session.declare(met)
        session.declare(result, annotation)
    if isinstance(result, str):
        # A text that is private as a whole would not be found once it was taken apart.
        is_divisible = len(result) <= _MOST_CHARACTERS and not holds_marker(annotation)
        if is_divisible and (data := json_data(result)):
            return _Written(data, is_text=False)
        return _Written(result[: _MOST_CHARACTERS + _OVERHANG + 1], is_text=True)
    if len(text.decode()) > _MOST_CHARACTERS:
        raise ToolError(f"The result is over {_MOST_CHARACTERS:,} characters. Ask for less.")
    return _Written(result if is_json(result) else json.loads(text), is_text=False)


def _error_text(error: BaseException) -> str:
    kind = "" if isinstance(error, ToolError) else f"{type(error).__name__}: "
    try:
        return kind + _SHORTENED.sub(" ", str(error))
    except Exception:
        return type(error).__name__


@dataclass(repr=False)
class _Round:
    """The calls of one reply, and by its place, what the model is to be told of each."""

    reply: Reply
    states: list[Message]
    ended: dict[int, ToolUse] = field(default_factory=dict)
    has_started: bool = False

    def results(self) -> list[Message]:
        pairs = zip(self.reply.calls, self.states, strict=True)
        return [replace(state, call_id=call.id) for call, state in pairs]

    def size(self) -> float:
        """The characters to mask. A result that is not text may turn out to have any number."""
        said = (use.result if use.ok else use.error for use in self.ended.values())
        return sum(len(each) if isinstance(each, str) else math.inf for each in said)

    def messages(self) -> list[Message]:
        return [Message("assistant", Masked(self.reply.text), self.reply.calls), *self.results()]


class Toolbox:
    """The tools of one run, with the rounds of calls that its model has made."""

    def __init__(
        self,
        context: RunContext,
        question: Question,
        tools: Mapping[str, Tool],
        *,
        max_steps: int,
        approver: Approver | None,
        services: object,
        emit: Emit | None,
        record: ToolRecord | None = None,
    ) -> None:
        self._context, self._question, self._tools = context, question, tools
        self._max_steps, self._approver, self._emit = max_steps, approver, emit
        self._given = ToolContext(
            context.client, context.user, context.request_id, services, (context, question)
        )
        self._one_approval_at_a_time = asyncio.Lock()
        # A run that is cancelled masks its round again, while a thread may still be at it.
        self._masking = threading.Lock()
        self._steps = 0
        self._rounds: list[_Round] = []
        self._round: _Round | None = None
        self._record, earlier = record, record.earlier if record else ()
        # What the model is shown of an attempt that failed or crashed.
        self.resumed = [*earlier, Message("user", Masked(_GO_ON))] if earlier else []
        self._results = {
            _identity(call): result
            for place, message in enumerate(earlier, 1)
            for call, result in zip(message.calls, earlier[place:], strict=False)
            if not result.is_error or result.text == _NO_RESULT
        }
        self._before_retry = dict(self._results)
        if unsure := [name for (name, _), result in self._results.items() if result.is_error]:
            question.doubt = f"A call to {unsure[0]} was cut short, and may have taken effect."

    @property
    def _session(self) -> Session:
        # Not kept, since an agent that is a tool renews it.
        return self._question.session

    def specs(self) -> tuple[ToolSpec, ...]:
        has_numbers = self._question.has_masked_numbers()
        return tuple(
            ToolSpec(each.name, each.description, each.parameters(has_numbers))
            for each in self._tools.values()
        )

    async def call(self, reply: Reply, *, is_retry: bool) -> Sequence[Message] | Failure:
        """Make a reply's calls together, and return their masked results or why the run ends."""
        self._steps += 1
        if self._steps > self._max_steps or len(reply.calls) > _MOST_CALLS_IN_A_ROUND:
            return Failure(
                FailureKind.STEP_LIMIT,
                f"The model went past {self._max_steps} rounds of tool calls, or "
                f"{_MOST_CALLS_IN_A_ROUND} calls in one. `max_steps` sets the rounds.",
            )
        if is_retry:
            # A model that is asked again may start over, and what it did before has been done.
            self._before_retry = dict(self._results)
        done = [self._before_retry.get(_identity(call)) for call in reply.calls]
        states = [result or Message("tool", Masked(_NOT_RUN), is_error=True) for result in done]
        self._round = round_ = _Round(reply, states)
        self._rounds.append(round_)
        await gather(self._use(round_, place) for place, result in enumerate(done) if not result)
        try:
            results = await sharing_the_loop(round_.size(), partial(self._masked, round_))
        except Exception as error:
            message = f"Masking a tool's result raised {type(error).__name__}. It was not sent."
            return Failure(FailureKind.MASKING, message)
        self._round = None
        self._results |= zip(map(_identity, reply.calls), results, strict=True)
        if any(use.ok and self._tools[use.name].ends_run for use in round_.ended.values()):
            return Failure(FailureKind.HANDED_OFF, "The agent passed the work to another.")
        await self._save()
        return results

    def ended(self) -> tuple[ToolUse, ...]:
        """The calls that have ended, those of a round that was cut short too."""
        return tuple(use for round_ in self._rounds for _, use in sorted(round_.ended.items()))

    def cut_short(self) -> list[Message]:
        """Return the round that the run ended in, if a tool had started, as far as it got."""
        if not ((round_ := self._round) and round_.has_started):
            return []
        with suppress(Exception):
            self._masked(round_)
        return round_.messages()

    async def _save(self) -> None:
        if self._record:
            made = (message for round_ in self._rounds for message in round_.messages())
            await self._record.save([*self.resumed, *made])

    async def _use(self, round_: _Round, place: int) -> None:
        call = round_.reply.calls[place]
        tool = self._tools.get(call.name)
        use = ToolUse(call.id, call.name, request_id=self._context.request_id)
        try:
            if tool is None:
                raise InvalidReply(f"there is no such tool; use {', '.join(self._tools)}")
            use = replace(use, arguments=self._arguments(tool, call))
        except InvalidReply as invalid:
            use = replace(use, status="invalid", error=f"The call was not valid: {invalid}.")
        if self._emit:
            self._emit(ToolStarted(use.id, use.name, use.arguments))
        if tool and use.ok:
            if tool.approval and not await self._is_approved(use):
                use = replace(use, status="refused", error=_REFUSED)
            else:
                round_.has_started = True
                if not tool.ends_run:
                    round_.states[place] = Message("tool", Masked(_NO_RESULT), is_error=True)
                    await self._save()
                use = await self._run(tool, use)
        round_.ended[place] = use
        if self._emit:
            self._emit(ToolEnded(use))
        await notify(self._context.listeners, [use])

    def _arguments(self, tool: Tool, call: ToolCall) -> dict[str, Any]:
        try:
            data = decoded(loads(call.arguments.strip() or "{}"))
            # Half of a surrogate pair cannot be sent, and would end an MCP server's connection.
            json.dumps(data, ensure_ascii=False, default=str).encode()
        except ValueError:
            data = None
        if not isinstance(data, dict):
            raise InvalidReply("its arguments are not a JSON object")

        def restore(text: str) -> str:
            real = self._session.restore(text, strict=True)
            return real if tool.trusted else text

        try:
            return tool.arguments(data, restore)
        except PlaceholderError:
            raise InvalidReply("it has a placeholder that was not given to you") from None

    async def _is_approved(self, use: ToolUse) -> bool:
        summary = summary_of(use.name, use.arguments, self._session)
        async with self._one_approval_at_a_time:
            request = ApprovalRequest(use.name, use.arguments, summary, self._given)
            return await is_approved(self._approver, request)

    async def _run(self, tool: Tool, use: ToolUse) -> ToolUse:
        started, limit = monotonic(), asyncio.timeout(tool.timeout)
        about = {"gen_ai.tool.name": tool.name, "gen_ai.tool.call.id": use.id}
        with telemetry.operation("execute_tool", tool.name, about) as traced:
            try:
                async with limit:
                    use = replace(use, result=await tool.run(dict(use.arguments), self._given))
            except BaseException as error:
                if not is_fault(error):
                    raise
                if limit.expired():
                    problem = f"No result came in {tool.timeout:g} s. It may still take effect."
                    use = replace(use, status="timeout", error=problem)
                else:
                    use = replace(use, status="error", error=_error_text(error))
                traced.failed("timeout" if limit.expired() else type(error).__name__)
        return replace(use, seconds=monotonic() - started)

    def _masked(self, round_: _Round) -> list[Message]:
        with self._masking:
            return self._mask(round_)

    def _mask(self, round_: _Round) -> list[Message]:
        pending: dict[int, _Written] = {}
        for place, use in sorted(round_.ended.items()):
            problem = use.error
            if use.status in ("ok", "error"):
                result, hint = (
                    (use.result, self._tools[use.name].returns) if use.ok else (problem, None)
                )
                try:
                    pending[place] = _written(result, hint, self._session)
                    continue
                except ToolError as error:
                    problem = str(error)
            round_.states[place] = Message("tool", Masked(problem), is_error=True)  # Our own words.
        contents = [each.content for each in pending.values()]
        if contents and self._context.caller.maskers:
            # What the run's session has once replaced, the agent hides too.
            for masker in self._context.caller.maskers:
                masker.session(joining=self._session).mask_data(contents)
            own, first = self._context.masker, self._context.session
            self._question.session = own.session(shared=first, joining=self._session)
        while self._given.surroundings:
            self._session.notice(self._given.surroundings.pop())
        # They go out together, so what one shows to be personal is hidden in those before it too.
        for content in contents[1:]:
            self._session.notice(content)
        for place, each in pending.items():
            use = round_.ended[place]
            # A tool that was given pseudonyms may quote them.
            session = self._session if self._tools[use.name].trusted else self._session.echoing()
            round_.states[place] = Message("tool", each.masked(session), is_error=not use.ok)
        return round_.results()


def _identity(call: ToolCall) -> tuple[str, str]:
    try:
        return call.name, json.dumps(json.loads(call.arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return call.name, call.arguments
