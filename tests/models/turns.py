"""Replies that think, speak and call tools, in each wire format, whole or as a stream."""

import json
from dataclasses import dataclass

from models.wire import Raw


def pieces(text):
    return [text[at : at + 3] for at in range(0, len(text), 3)]


@dataclass
class Turn:
    """`calls` are (name, arguments). A stream stops after `events`, or then sends `error`."""

    text: str = ""
    calls: tuple = ()
    thinking: str = ""
    events: int | None = None
    error: dict | None = None

    def __call__(self, seen):
        self._ids = [f"call_{len(json.dumps(seen.body))}_{n}" for n in range(len(self.calls))]
        path = seen.path.partition("?")[0].rpartition("/")[2]
        whole, events = getattr(self, f"_{path}")()
        if not seen.body.get("stream"):
            return Raw(200, whole)
        events = events[: self.events] + ([{"type": "error", **self.error}] if self.error else [])
        lines = [
            f"event: {e.get('type')}\n" * ("type" in e) + f"data: {json.dumps(e)}\n\n"
            for e in events
        ]
        done = "data: [DONE]\n\n" * (path == "completions" and self.events is None)
        return Raw(200, ("".join(lines) + done).encode(), {"Content-Type": "text/event-stream"})

    def _named(self):
        return [(id, *call) for id, call in zip(self._ids, self.calls, strict=True)]

    def _completions(self):
        signed = {"extra_content": {"google": {"thought_signature": "SIGNED"}}}
        calls = [
            {"id": id, "function": {"name": name, "arguments": json.dumps(given)}, **signed}
            for id, name, given in self._named()
        ]
        message = {"content": self.text, "reasoning_content": self.thinking, "tool_calls": calls}
        ending = {"finish_reason": "tool_calls" if calls else "stop"}
        usage = {"prompt_tokens": 30, "completion_tokens": 5}
        deltas = [{"reasoning_content": piece} for piece in pieces(self.thinking)]
        deltas += [{"content": piece} for piece in pieces(self.text)]
        for index, call in enumerate(calls):
            opening = call | {"function": {"name": call["function"]["name"], "arguments": ""}}
            rest = [{"function": {"arguments": p}} for p in pieces(call["function"]["arguments"])]
            deltas += [{"tool_calls": [{"index": index, **part}]} for part in (opening, *rest)]
        events = [{"choices": [{"delta": delta}]} for delta in deltas]
        events += [{"choices": [{"delta": {}, **ending}]}, {"choices": [], "usage": usage}]
        return {"choices": [{"message": message, **ending}], "usage": usage}, events

    def _responses(self):
        summary = [{"type": "summary_text", "text": self.thinking}]
        output = [{"type": "reasoning", "summary": summary, "encrypted_content": "SIGNED"}]
        if self.text:
            content = [{"type": "output_text", "text": self.text}]
            output.append({"type": "message", "role": "assistant", "content": content})
        output += [
            {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(given)}
            for id, name, given in self._named()
        ]
        usage = {"input_tokens": 30, "output_tokens": 5}
        whole = {"status": "completed", "error": None, "output": output, "usage": usage}
        events = [
            {"type": f"response.{kind}.delta", "delta": piece}
            for kind, text in (
                ("reasoning_summary_text", self.thinking),
                ("output_text", self.text),
            )
            for piece in pieces(text)
        ]
        return whole, [*events, {"type": "response.completed", "response": whole}]

    def _messages(self):
        blocks = [{"type": "thinking", "thinking": self.thinking, "signature": "SIGNED"}]
        blocks += [{"type": "text", "text": self.text}]
        blocks += [
            {"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in self._named()
        ]
        ending = {"stop_reason": "tool_use" if self.calls else "end_turn"}
        opening = {"type": "message", "content": [], "usage": {"input_tokens": 30}}
        events = [{"type": "message_start", "message": opening}, {"type": "ping"}]
        for index, block in enumerate(blocks):
            texts = {
                name: block[name] for name in ("thinking", "signature", "text") if name in block
            }
            empty = block | dict.fromkeys(texts, "")
            if "input" in block:
                texts, empty = {"partial_json": json.dumps(block["input"])}, block | {"input": {}}
            events.append({"type": "content_block_start", "index": index, "content_block": empty})
            events += [
                {"type": "content_block_delta", "index": index, "delta": {name: piece}}
                for name, text in texts.items()
                for piece in pieces(text)
            ]
            events.append({"type": "content_block_stop", "index": index})
        events += [{"type": "message_delta", "delta": ending, "usage": {"output_tokens": 5}}]
        usage = {"input_tokens": 30, "output_tokens": 5}
        whole = opening | ending | {"content": blocks, "usage": usage}
        return whole, [*events, {"type": "message_stop"}]


def in_order(server, *replies):
    """Give these replies one after another. Each is a `Turn`, a `Raw` or a function."""
    first = len(server.calls)

    def reply(seen):
        chosen = replies[min(len(server.calls) - first, len(replies)) - 1]
        return chosen(seen) if callable(chosen) else chosen

    server.reply = reply
