"""Agents and data that many tests use."""

import os
import subprocess
import sys
from typing import Any, Literal

from pydantic import BaseModel

from coquina import Agent, BatchAgent
from coquina.models import OpenAIModel
from forking import warm_python

LABELS = ["billing", "technical", "other"]


class Verdict(BaseModel):
    label: Literal["billing", "technical", "other"]
    reason: str


def agent_for(result, base=Agent, **members):
    """Return an agent class with this result type, whose fallback value is None."""

    class Made(base[Any, result]):
        key = "test.agent"
        fallback_prompt = "Do the task."

        def on_failure(self, item):
            return None

    return type("Made", (Made,), members)


Writer = agent_for(str)
Judge = agent_for(Verdict)
Triage = agent_for(Verdict, BatchAgent)


def model_at(provider, **options):
    return OpenAIModel("sim", base_url=provider.url, api_key="test-key", **options)


def tickets(count):
    """Distinct texts, each starting with its true label."""
    return [f"{LABELS[n * n % 7 % 3]} question about error E{n}" for n in range(count)]


def true_labels(texts):
    return [text.split()[0] for text in texts]


def values(outcomes):
    return [outcome.value for outcome in outcomes]


def kinds(outcomes):
    return [outcome.failure and outcome.failure.kind for outcome in outcomes]


def command(*arguments):
    """The words that start the real command in a new interpreter, which takes seconds."""
    return [sys.executable, "-m", "coquina", *map(str, arguments)]


def forked_command(*arguments):
    """The same with the imports done. `Popen` gets a stand-in, which passes signals on."""
    return [*warm_python(), "-m", "coquina", *map(str, arguments)]


def python(*arguments, env=None, **options):
    """Run a script, `-c CODE` or `-m MODULE` in a process of its own, with the imports done."""
    environment = {name: str(value) for name, value in (os.environ | (env or {})).items()}
    # What `preexec_fn` sets would reach only the process that asks for the fork.
    start = [sys.executable] if "preexec_fn" in options else warm_python(environment)
    return subprocess.run(
        [*start, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=environment,
        timeout=180,
        **options,
    )


def coquina(*arguments, env=None, **options):
    """Run the real command."""
    return python("-m", "coquina", *arguments, env=env, **options)
