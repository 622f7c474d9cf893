"""A stand-in for OpenAI's /files and /batches on loopback, and a job to run against it."""

import asyncio
import itertools
import json
import threading
import time

import pytest
from aiohttp import web

from coquina import Classifier
from coquina.batch.journal import Journal
from coquina.models.batch_api import BatchApiModel
from coquina_privacy import Vault
from simulator import Call, Provider, completion, error
from support import LABELS, model_at


class BatchProvider(Provider):
    """Batches stay open until `finish`, or with `prompt`, until they are first looked at.

    `script(call)` may return a completion, or a status and an error, in place of the usual reply.
    `before` and `after` map a step's name to a function that may return a response in its place.
    `calls` holds the requests that were run, and so paid for.
    """

    def __init__(self):
        super().__init__()
        self.files, self.batches, self.uploads = {}, {}, []
        self.before, self.after = {}, {}
        self.script, self.prompt = lambda call: None, False
        self.hung = threading.Event()
        self._ids = itertools.count(1)

    async def _start(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_post("/v1/chat/completions", self._handle)
        for method, path, step in [
            ("POST", "files", self.upload),
            ("GET", "files", self.list_files),
            ("GET", "files/{id}/content", self.download),
            ("DELETE", "files/{id}", self.delete),
            ("POST", "batches", self.create),
            ("GET", "batches", self.list_batches),
            ("GET", "batches/{id}", self.retrieve),
        ]:
            app.router.add_route(method, f"/v1/{path}", self._hooked(step))
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    def _hooked(self, step):
        async def handle(request):
            response = None
            for stage in (self.before.get(step.__name__), step, self.after.get(step.__name__)):
                result = stage(request) if stage else None
                result = await result if asyncio.iscoroutine(result) else result
                if result is not None and stage is not step:
                    return result
                response = response if result is None else result
            return response

        return handle

    async def hang(self, request):
        self.hung.set()
        await asyncio.sleep(600)

    def _add_file(self, name, purpose, content, **more):
        file_id = f"file-{next(self._ids)}"
        self.files[file_id] = {
            "id": file_id,
            "object": "file",
            "filename": name,
            "purpose": purpose,
            "bytes": len(content),
            "created_at": int(time.time()),
            "status": "processed",
            "content": content,
            **more,
        }
        return file_id

    async def upload(self, request):
        form = await request.post()
        name, content = form["file"].filename, form["file"].file.read().decode()
        form["file"].file.close()
        seconds = int(form["expires_after[seconds]"])
        assert name.endswith(".jsonl") and form["purpose"] == "batch"
        assert form["expires_after[anchor]"] == "created_at" and 3600 <= seconds <= 2592000
        file = self.files[self._add_file(name, "batch", content)]
        self.uploads.append(file)
        return web.json_response(file)

    async def list_files(self, request):
        wanted = [f for f in self.files.values() if f["purpose"] == request.query["purpose"]]
        return _page(request, wanted)

    async def download(self, request):
        file = self.files.get(request.match_info["id"])
        return web.Response(body=file["content"].encode()) if file else error(404, "No such file")

    async def delete(self, request):
        file = self.files.pop(request.match_info["id"], None)
        if not file:
            return error(404, "No such file")
        return web.json_response({"id": file["id"], "object": "file", "deleted": True})

    async def create(self, request):
        body = await request.json()
        assert body["completion_window"] == "24h"
        assert 3600 <= body["output_expires_after"]["seconds"] <= 2592000
        lines = list(map(json.loads, self.files[body["input_file_id"]]["content"].splitlines()))
        assert len({line["custom_id"] for line in lines}) == len(lines)
        assert {(line["method"], line["url"]) for line in lines} == {("POST", body["endpoint"])}
        batch = {**body, "id": f"batch_{next(self._ids)}", "object": "batch", "lines": lines}
        batch |= {"status": "in_progress", "created_at": int(time.time())}
        self.batches[batch["id"]] = batch
        return web.json_response(batch)

    async def list_batches(self, request):
        return _page(request, list(reversed(self.batches.values())))

    async def retrieve(self, request):
        if self.prompt:
            self.finish()
        batch = self.batches.get(request.match_info["id"])
        return web.json_response(batch) if batch else error(404, "No such batch")

    def finish(self, status="completed", *, run=None, code="invalid_request"):
        """End the open batches, having run `run` requests of each, or all."""
        for batch in [b for b in self.batches.values() if b["status"] == "in_progress"]:
            batch["status"] = status
            if status == "failed":
                batch["errors"] = {"object": "list", "data": [{"code": code, "message": "SECRET"}]}
                continue
            results = {"output_file_id": [], "error_file_id": []}
            for number, line in enumerate(batch["lines"]):
                result = {"custom_id": line["custom_id"], "response": None, "error": None}
                if run is None or number < run:
                    result["response"] = self._run(line)
                elif status == "expired":
                    result["error"] = {"code": "batch_expired", "message": "Not run in time."}
                else:
                    continue
                ok = result["response"] and result["response"]["status_code"] == 200
                results["output_file_id" if ok else "error_file_id"].append(json.dumps(result))
            for field, lines in results.items():
                if lines:
                    content = "\n".join(reversed(lines)) + "\n"
                    batch[field] = self._add_file("out.jsonl", "batch_output", content)

    def _run(self, line):
        body = line["body"]
        if line["url"] == "/v1/responses":
            answers = json.dumps({"answers": self.entries(Call({"messages": body["input"]}, {}))})
            output = [{"type": "message", "content": [{"type": "output_text", "text": answers}]}]
            return {"status_code": 200, "body": {"status": "completed", "output": output}}
        call = Call(body, {})
        reply = self.script(call)
        if reply is None and self.poison in call.text:
            reply = 400, {"code": "content_filter", "message": call.text}
        if isinstance(reply, tuple):
            return {"status_code": reply[0], "body": {"error": reply[1]}}
        self.calls.append(call)
        reply = reply or completion({"answers": self.entries(call)[::-1]})
        usage = {"prompt_tokens": len(call.text) // 4, "completion_tokens": 7 * len(call.pack)}
        for name, count in usage.items():
            self.billed[name] += count
        return {"status_code": 200, "body": {**reply, "usage": usage}}


def _page(request, rows):
    """One row to a page, so that every search has to turn pages."""
    after = request.query.get("after")
    rows = rows[[row["id"] for row in rows].index(after) + 1 :] if after else rows
    return web.json_response({"object": "list", "data": rows[:1], "has_more": len(rows) > 1})


@pytest.fixture
def provider():
    with BatchProvider() as running:
        yield running


class Job:
    """Each run has new objects, as a new process would."""

    masker = None

    def __init__(self, provider, path):
        self.url, self.key = f"sqlite:///{path}", Vault.new_key()
        self.provider, self.path, self.vault = provider, path, Vault(self.url, key=self.key)

    def model(self, **options):
        options = {"gather_seconds": 20, **options}  # Longer than a busy machine stalls.
        return BatchApiModel(model_at(self.provider), self.vault, **options)

    def run(self, texts, *, pack_size=4, client=None, fresh=False, journal=True, **options):
        model = self.model(client=client, fresh=fresh, **options)
        journal = Journal(self.vault, fresh=fresh) if journal else None
        classifier = Classifier(
            LABELS, model, pack_size=pack_size, journal=journal, masker=self.masker
        )
        outcomes = classifier.run_sync(texts, client=client)
        self.pending = model.pending
        return outcomes

    def run_to_the_end(self, texts, **options):
        for _ in range(15):
            outcomes = self.run(texts, **options)
            if not self.pending:
                return outcomes
            self.provider.finish()
        raise AssertionError("The job never ends.")


@pytest.fixture
def job(provider, tmp_path, clock):
    made = Job(provider, tmp_path / "vault.db")
    with made.vault:
        yield made
