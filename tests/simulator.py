"""A simulated Chat Completions provider on loopback, for tests and benchmarks."""

import asyncio
import json
import math
import random
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from aiohttp import web

TRANSPORT_FAULTS = ("500", "503", "reset", "hang", "html")
REPLY_FAULTS = ("fence", "truncate", "drop", "reorder", "repeat", "invalid")


@dataclass
class Call:
    body: dict
    headers: Mapping
    at: float = field(default_factory=time.monotonic)

    @property
    def system(self):
        return self.body["messages"][0]["content"]

    @property
    def text(self):
        """Every message, decoded."""
        return "\n".join(message.get("content") or "" for message in self.body["messages"])

    @property
    def tokens(self):
        """Four characters each, the schema included."""
        schema = self.body.get("response_format") or self.body.get("tools") or ""
        return (len(self.text) + len(json.dumps(schema, separators=(",", ":")))) // 4

    @property
    def is_lone(self):
        return "keyed by id" not in self.system

    @property
    def pack(self):
        """The items by id. A lone item has none, and is given 1."""
        asked = self.body["messages"][-1]["content"]
        return {"1": asked} if self.is_lone else json.loads(asked)

    @property
    def schema(self):
        return self.body["response_format"]["json_schema"]["schema"]


def completion(content, finish_reason="stop", **message):
    if content is not None and not isinstance(content, str):
        content = json.dumps(content)
    message = {"role": "assistant", "content": content, **message}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "sim",
        "choices": [choice],
    }


def error(status, message="", headers=None, **fields):
    body = {"error": {"message": message, **fields}}
    return web.json_response(body, status=status, headers=headers)


def first_word(item):
    """The default teacher: an item's label is its first word."""
    return {"label": item.split()[0]}


class RateLimit:
    """Requests and tokens a minute, with a burst of some seconds, told in OpenAI's headers."""

    def __init__(self, requests, tokens, burst=2.0, headers=True):
        self.limits = {"requests": requests, "tokens": tokens}
        self.burst, self.headers = burst, headers
        self.levels = {unit: limit / 60 * burst for unit, limit in self.limits.items()}
        self.filled_at = time.monotonic()
        self.refusals = 0

    def admit(self, tokens):
        """Return whether the call may go, and the headers for its response."""
        now, costs = time.monotonic(), {"requests": 1, "tokens": tokens}
        rates = {unit: limit / 60 for unit, limit in self.limits.items()}
        for unit, rate in rates.items():
            self.levels[unit] = min(
                self.levels[unit] + (now - self.filled_at) * rate, rate * self.burst
            )
        self.filled_at = now
        wait = max((costs[unit] - self.levels[unit]) / rate for unit, rate in rates.items())
        headers = {"retry-after-ms": str(math.ceil(wait * 1000))} if wait > 0 else {}
        self.refusals += wait > 0
        for unit, rate in rates.items():
            self.levels[unit] -= costs[unit] * (wait <= 0)
            reset = self.burst - self.levels[unit] / rate
            headers[f"x-ratelimit-limit-{unit}"] = str(int(self.limits[unit]))
            headers[f"x-ratelimit-remaining-{unit}"] = str(int(self.levels[unit]))
            headers[f"x-ratelimit-reset-{unit}"] = f"{reset * 1000:.0f}ms"
        return wait <= 0, headers if self.headers else {}


class Provider:
    """Answers packs with `answer(item)`.

    Set `intercept` to a function of the call, plain or async, that returns a completion, a
    response, or None for the usual reply. Items that hold `poison` draw a content filter.
    `rate_limit` takes a `RateLimit`, and `seconds_for` a function from usage to latency.
    """

    def __init__(self, answer=first_word, *, fault_rate=0.0, seed=0, latency=0.0):
        self.answer, self.fault_rate, self.latency = answer, fault_rate, latency
        self.intercept = None
        self.rate_limit = None
        self.seconds_for = None
        self.poison = "POISON"
        self.calls = []
        self.billed = {"prompt_tokens": 0, "completion_tokens": 0}
        self.in_flight = self.most_in_flight = 0
        self._random = random.Random(seed)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *exc_info):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_post("/v1/chat/completions", self._handle)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    @property
    def items_asked(self):
        return [item for call in self.calls for item in call.pack.values()]

    async def _handle(self, request):
        raw = await request.read()
        call = Call(json.loads(raw), request.headers)
        self.calls.append(call)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.latency)
            reply = self.intercept(call) if self.intercept else None
            if asyncio.iscoroutine(reply):
                reply = await reply
            if reply is None:
                reply = await self._usual_reply(call, request)
        finally:
            self.in_flight -= 1
        if isinstance(reply, web.StreamResponse):
            return reply
        headers = {}
        if reply.get("choices"):
            content = reply["choices"][0]["message"]["content"] or ""
            counted = {"prompt_tokens": call.tokens, "completion_tokens": len(content) // 4}
            usage = reply.setdefault("usage", {**counted, "total_tokens": sum(counted.values())})
            if self.rate_limit:
                is_admitted, headers = self.rate_limit.admit(sum(counted.values()))
                if not is_admitted:
                    return error(429, "Slow down.", headers, code="rate_limit_exceeded")
            for name in self.billed:
                self.billed[name] += usage.get(name, 0)
            if self.seconds_for:
                await asyncio.sleep(self.seconds_for(usage))
        return web.json_response(reply, headers=headers)

    def entries(self, call):
        return [{"id": int(key), **self.answer(item)} for key, item in call.pack.items()]

    async def _usual_reply(self, call, request):
        if self.poison in call.text:
            return error(400, "The prompt was filtered.", code="content_filter")
        fault = None
        if self._random.random() < self.fault_rate:
            fault = self._random.choice(TRANSPORT_FAULTS + REPLY_FAULTS)
        if fault in TRANSPORT_FAULTS:
            return await self._break_transport(fault, request)
        if call.is_lone and fault is None:
            return completion(self.answer(call.pack["1"]))
        return self._spoil(self.entries(call), fault)

    async def _break_transport(self, fault, request):
        if fault == "html":
            return web.Response(text="<html>Bad gateway</html>", content_type="text/html")
        if fault == "hang":
            await asyncio.sleep(600)
        if fault == "reset":
            request.transport.abort()
        return error(503 if fault == "503" else 500, "Something broke.")

    def _spoil(self, entries, fault):
        victim = self._random.randrange(len(entries))
        if fault == "drop":
            del entries[victim]
        elif fault == "reorder":
            self._random.shuffle(entries)
        elif fault == "repeat":
            entries.append({**self._random.choice(entries), "id": entries[victim]["id"]})
        elif fault == "invalid":
            entries[victim]["label"] = "no such label"
        content = json.dumps({"answers": entries}, separators=(",", ":"))
        if fault == "fence":
            content = f"Here you are:\n```json\n{content}\n```"
        if fault == "truncate":
            return completion(content[: self._random.randrange(len(content))], "length")
        return completion(content)
