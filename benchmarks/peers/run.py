"""Coquina beside openai, instructor and pydantic-ai, on a simulated provider.

    python benchmarks/peers/run.py --peer-python PYTHON [--presidio-python PYTHON]

PYTHON needs instructor, pydantic-ai-slim[openai] and openai[aiohttp]. It takes about six minutes.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import workload

HERE = Path(__file__).parent
simulator = runpy.run_path(str(HERE.parents[1] / "tests/simulator.py"))


def measure(python, name, count, *, limited=False, latency=0.0, faults=0.0, **options):
    def answer(item):
        return {"label": workload.true_label(item)}

    def answer_singles(call):
        text = call.body["messages"][-1]["content"]
        if options.get("tool"):
            return use_the_tool(call.body["messages"])
        return None if text.startswith("{") else simulator["completion"](answer(text))

    with simulator["Provider"](answer, fault_rate=faults) as provider:
        # Coquina always sends a pack, and under faults only packing peers are run.
        provider.intercept = answer_singles
        provider.seconds_for = lambda usage: workload.seconds_for(usage) * latency
        if limited:
            limits = workload.REQUESTS_A_MINUTE, workload.TOKENS_A_MINUTE
            provider.rate_limit = simulator["RateLimit"](*limits, workload.BURST_SECONDS)
        task = json.dumps({"name": name, "url": provider.url, "count": count, **options})
        done = subprocess.run([python, HERE / "client.py", task], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    refused = provider.rate_limit.refusals / len(provider.calls) if limited else 0
    return {**json.loads(done.stdout.splitlines()[-1]), "refused": refused}


def use_the_tool(messages):
    ticket = next(message["content"] for message in messages if message["role"] == "user")
    if messages[-1]["role"] == "tool":
        return simulator["completion"](workload.true_label(ticket))
    function = {"name": "find_orders", "arguments": '{"customer": "Dana Whitlock"}'}
    calls = [{"id": "call_1", "type": "function", "function": function}]
    return simulator["completion"](None, "tool_calls", tool_calls=calls)


def row(measure_name, ours, peer_name, theirs, unit=""):
    ratio = f"{ours / theirs:.2f}" if theirs else ""
    cells = (
        measure_name,
        f"{round(ours, 1):,g}{unit}",
        peer_name,
        f"{round(theirs, 1):,g}{unit}",
        ratio,
    )
    print("|", " | ".join(cells), "|", flush=True)


def under_the_limit(peers, _):
    rivals = [(name, 1, 1200) for name in ("openai", "pydantic-ai", "instructor")]
    rivals += [("instructor", 12, 6000), ("instructor", 100, 10_000)]
    limited = partial(measure, limited=True, latency=1)
    # Each has a provider of its own and mostly waits, so they can all run at once.
    with ThreadPoolExecutor(len(rivals)) as pool:
        runs = [pool.submit(limited, peers, n, count, pack=p, paced=True) for n, p, count in rivals]
        ours = limited(sys.executable, "coquina", 10_000)
    for (name, pack, _), run in zip(rivals, runs, strict=True):
        theirs = run.result()
        row("Items/s under the limit", ours["rate"], f"{name}, {pack} a call", theirs["rate"])
    row("429s, share of requests", ours["refused"] * 100, "the same", theirs["refused"] * 100, "%")


def no_limit(peers, _):
    ours = measure(sys.executable, "coquina", 20_000, latency=1)
    for concurrency in (64, 200, 1000):
        theirs = measure(peers, "instructor", 20_000, latency=1, pack=12, concurrency=concurrency)
        name = f"instructor, 12 a call, {concurrency} at once"
        row("Items/s with no limit", ours["rate"], name, theirs["rate"])


def faults(peers, _):
    faulty = {"faults": 0.2, "poisoned": 5, "seconds": 1}
    ours = measure(sys.executable, "coquina", 2000, **faulty)
    theirs = measure(peers, "instructor", 2000, pack=12, **faulty)
    for figure in ("lost", "wrong"):
        row(f"Items {figure} to faults", ours[figure], "instructor, 12 a call", theirs[figure])


def cpu(peers, presidio):
    def microseconds(*arguments, **options):
        return min(measure(*arguments, **options)["cpu"] for _ in range(2)) * 1e6

    packed = microseconds(peers, "instructor", 10_000, pack=100)
    unmasked = microseconds(sys.executable, "coquina", 10_000, masking=False)
    row("CPU an item, masking off", unmasked, "instructor, 100 a call", packed, " µs")
    if presidio:
        found = subprocess.check_output(
            [presidio, HERE.parent / "masking_worker.py", "presidio"],
            input=json.dumps(workload.tickets(400)).encode(),
            env=os.environ | {"TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS": ""},
        )
        both = packed + json.loads(found)["seconds"] / 400 * 1e6
        masked = microseconds(sys.executable, "coquina", 10_000)
        row("CPU an item, masking on", masked, "the same and Presidio", both, " µs")
    single = microseconds(sys.executable, "coquina", 1000, masking=False, single=True)
    parse = microseconds(peers, "openai", 1000, concurrency=1)
    row("CPU a single call, masking off", single, "openai's parse", parse, " µs")


def tools(peers, _):
    def microseconds(*arguments, **options):
        runs = [measure(*arguments, 500, tool=True, **options) for _ in range(2)]
        if any(run["lost"] or run["wrong"] for run in runs):
            raise SystemExit("A tool run went wrong.")
        return min(run["cpu"] for run in runs) * 1e6

    theirs = microseconds(peers, "pydantic-ai")
    for masking in (True, False):
        ours = microseconds(sys.executable, "coquina", masking=masking)
        name = f"CPU a two-step tool run, masking {'on' if masking else 'off'}"
        row(name, ours, "pydantic-ai", theirs, " µs")


def start_up(peers, _):
    def milliseconds(*command):
        def once():
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            return time.perf_counter() - started

        return min(once() for _ in range(5)) * 1000

    theirs = milliseconds(peers, "-c", "import instructor; instructor.from_openai")
    for name, arguments in (
        ("`from coquina import Agent`", ("-c", "from coquina import Agent")),
        ("`coquina --help`", ("-m", "coquina", "--help")),
    ):
        row(name, milliseconds(sys.executable, *arguments), "importing instructor", theirs, " ms")


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (under_the_limit, no_limit, faults, cpu, tools, start_up)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--presidio-python")
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    given = parser.parse_args()
    print("| Measure | Coquina | Peer | Its figure | Ratio |\n|---|---|---|---|---|")
    for name in given.only:
        parts[name](given.peer_python, given.presidio_python)
