"""The start of a run: from an agent and a run's options to its context."""

from __future__ import annotations

import asyncio
import os
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from coquina.concurrency import sharing_the_loop
from coquina.cost import Budget
from coquina.cost.budget import as_budget, spending_wrappers
from coquina.errors import ConfigurationError
from coquina.loop.context import RunContext, masking_failure
from coquina.loop.options import SAMPLING, RunOptions, check_run_options
from coquina.loop.prompts import (
    STORE_DOWN,
    STORE_NEEDED,
    NoModel,
    as_configuration_error,
    checked_client,
    filled_text,
    look_up,
)
from coquina.models.protocol import is_deferred
from coquina.models.specs import AnyModel, refuse_settings
from coquina.results.result_type import result_type_for
from coquina_privacy import Masked, Session
from coquina_prompts import Prompt, PromptsUnavailable

if TYPE_CHECKING:
    from coquina.loop.base import Shell


async def start(
    agent: Shell[Any, Any], session: Session | None, within: tuple[Budget, ...], options: RunOptions
) -> RunContext:
    check_run_options(options)
    client, stored, doubt = checked_client(options.get("client")), None, ""
    context_of = partial(
        RunContext,
        client=client,
        masker=agent._masker,
        shape_input=agent.shape_input,
        on_failure=agent.on_failure,
        session=session,
        listeners=agent.listeners,
        agent=agent.key or type(agent).__name__,
        request_id=options.get("request_id") or os.urandom(8).hex(),
        user=options.get("user"),
    )
    try:
        if agent._prompts is not None:
            stored = await look_up(agent._prompts, agent.key, client)
    except PromptsUnavailable:
        # The store may name a model for this client, and no other may see its data.
        has_model = options.get("model") is not None or agent._model is not None
        if not (has_model and agent._can_do_without_store()):
            nothing = NoModel(STORE_NEEDED)
            return context_of(model=nothing, result=result_type_for(str), blocked=STORE_NEEDED)
        doubt = STORE_DOWN
    prompt = agent._complete(stored)
    result = agent._result_type(prompt)
    with as_configuration_error():
        model = await _model(agent, stored, client, options.get("model"))
        if agent._spellings.is_new(client):
            # The stores are asked first, so that a slip cannot lock the right spelling out.
            if agent._journal:
                await asyncio.to_thread(agent._journal.check_spelling, client)
            agent._spellings.add(client)
    sampling = _sampling(agent, prompt, options)
    refuse_settings(model, (name for name, value in sampling.items() if value is not None))
    meter, budget = options.get("meter") or agent._meter, options.get("budget")
    budget = agent._budget if budget is None else budget
    budgets = within if budget is None else (*within, as_budget(budget))
    retries = options.get("retries")
    context = context_of(
        model=model,
        result=result,
        prompt=prompt,
        prompt_version=stored.version_label if stored else "fallback",
        item_type=agent._item_type(),
        parse=agent._checked_parse if agent._overrides_parse() else None,
        retries=agent.retries if retries is None else retries,
        wrappers=spending_wrappers(model, client, meter, budgets) if meter or budgets else (),
        meter=meter,
        budgets=budgets,
        doubt=doubt,
        input_checks=agent.input_checks,
        output_checks=agent.output_checks,
        **sampling,
    )
    values = options.get("system"), *(options.get("variables") or {}).values()
    size = sum(len(value) for value in values if isinstance(value, str))
    return await sharing_the_loop(size, partial(_instructed, agent, context, options))


async def _model(
    agent: Shell[Any, Any], stored: Prompt | None, client: str | None, given: AnyModel | str | None
) -> AnyModel:
    model = agent._choose_model(stored) if given is None else agent._usable(given)
    if is_deferred(model) and checked_client(vars(model)["client"]) != client:
        raise ConfigurationError("This model keeps one client's records. Run it for that client.")
    if agent._credentials and client:
        model = await asyncio.to_thread(agent._credentials.apply, model, client)
    if check := getattr(model, "check", None):
        check()
    return model


def _sampling(agent: Shell[Any, Any], prompt: Prompt, options: RunOptions) -> dict[str, Any]:
    """The run's, else the constructor's, else the stored prompt's, else the class's."""
    sampling = {
        name: agent._given_sampling.get(name, prompt.settings.get(name, getattr(agent, name)))
        for name in SAMPLING
    }
    limit = options.get("max_output_tokens")
    return sampling | {"max_output_tokens": limit} if limit else sampling


def _instructed(agent: Shell[Any, Any], context: RunContext, options: RunOptions) -> RunContext:
    """Write the system message. Stored and built-in text is all that is sent as written."""
    prompt, system = context.prompt, options.get("system")
    has_values = system is not None or "{{" in prompt.text
    # What a whole pack shares has placeholders that no item can have.
    session = context.session or agent._masker.session(prefix="VAR") if has_values else None

    def instruct() -> Masked:
        text = prompt.text
        if session and system is not None:
            text = session.mask(system)
        elif session:
            text = filled_text(text, options.get("variables") or {}, session)
        return Masked(text)

    try:
        instructions, guide = instruct(), agent._guide(prompt)
    except ConfigurationError:
        raise
    except Exception as error:
        return replace(context, blocked=masking_failure(error))
    return replace(
        context,
        instructions=instructions,
        guide=guide,
        instruct=instruct if has_values else None,
        variables=session if session and session.values() else None,
        prompt_version=context.prompt_version if system is None else "override",
    )
