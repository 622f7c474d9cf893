"""Wrote `state/`, with invented data. It is a record of how: never run it over that folder again.

git worktree add ../old befd36e && python -m venv ../old/.venv
../old/.venv/bin/pip install -e '../old[dev,azure]'
PYTHONPATH=tests ../old/.venv/bin/python -m release_0_1.write NEW_FOLDER
"""

import json
import os
import shutil
import sys
import threading
from contextlib import contextmanager
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest.mock import patch

from PIL import Image
from review import conftest as review

from batch.deferred.conftest import BatchProvider
from coquina import Decisions
from coquina.models import ModelError
from coquina.testing import ScriptedModel, calling
from coquina_prompts import Prompt
from release_0_1 import programs, surroundings
from release_0_1.programs import LABELS, TEXTS
from simulator import completion
from tables.documents.test_azure import Service, analysis

FILES = {
    "in.csv": "account,text\n"
    "acme,billing question from Emeka Obuya at emeka@example.com\n"
    "globex,technical trouble with the export\n"
    "acme,other thoughts on your logo\n",
    "batch.csv": "text\nbilling by batch\ntechnical by batch\n",
    "desk/writer/system-prompt.md": "Write the reply.\n",
    "desk/refund/team.yaml": "pattern: sequential\n"
    "steps: [{agent: writer, name: draft}, {gate: check}, {agent: writer, name: send}]\n",
}


def run(line, code=0, **options):
    ran = programs.coquina(line, **options)
    assert ran.returncode == code, (line, ran.stderr)
    return ran.stdout


def edit(name, old, new):
    before = Path(name).read_bytes()
    assert old.encode() in before
    Path(name).write_bytes(before.replace(old.encode(), new.encode()))


class PromptService(BaseHTTPRequestHandler):
    reply, log_message = Service.reply, Service.log_message

    def do_GET(self):
        prompt = Prompt("served", "From the server.", 4, "acme", dict.fromkeys(LABELS, ""))
        self.reply(200, prompt.to_json())


@contextmanager
def serving(handler):
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        server.url, server.uploads = f"http://127.0.0.1:{server.server_port}", []
        server.result = {"status": "succeeded", "analyzeResult": analysis()}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.url
        server.shutdown()


def write_with_commands(provider):
    facts = {"token": run("vault tokenise Kim@example.com --kind email --client acme").strip()}
    run(f"vault reveal {facts['token']} --client acme")
    run("vault rotate --yes")
    run(
        f"credentials set openai --client tyrell --base-url {surroundings.OWN}/v1", input="own-4242"
    )

    run("prompts set triage 'Sort them.' --labels billing,technical,other --model openai:gpt-4o")
    run("prompts set triage 'Sort them twice.' --note Careful")
    run("prompts rollback triage")
    run("prompts set triage 'Sort them for Umbrella.' --client umbrella")
    served = f"--key served --prompts {surroundings.PROMPTS} --client acme --model openai:gpt-4o"
    run(f"classify batch.csv {served} -o -")

    for name, line in programs.CLASSIFY.items():
        is_multi = name == "several labels"
        provider.answer = lambda text, is_multi=is_multi: (
            {"labels": [text.split()[0]]} if is_multi else {"label": text.split()[0]}
        )
        run(f"{line} -o '{name}.csv'")
    edit("stored prompt.csv", "logo,other", "logo,billing")
    run("correct 'stored prompt.csv'")

    run(f"classify in.csv --column text {programs.SIM} --client cyberdyne -o reviewed.csv")
    shutil.copy("reviewed.csv", "open in a spreadsheet.csv")
    runner = sys.executable, surroundings.__file__
    with patch.object(review, "forked_command", lambda *arguments: [*runner, *arguments]):
        page = review.Review("reviewed.csv")
    page.call("decide", position=0, labels=["other"])
    page.stop()

    run(f"{programs.ON_LOCAL} -o local.csv")
    Image.new("L", (100, 100), "white").save("page.png")
    facts["scan"] = run(programs.WITH_OCR)
    run(programs.BY_BATCH, code=3)

    provider.intercept = lambda call: completion(f"Re: {call.body['messages'][-1]['content']}")
    team = "run desk/refund 'Refund Lise Aubert' --client acme --model openai:gpt-4o --json"
    facts["command run"] = json.loads(run(team, code=3))["run_id"]
    chat = "chat desk/writer --client acme --user u9 --conversation friday --model openai:gpt-4o"
    run(chat, input="I am lise@example.com\n")
    provider.intercept = None
    return facts | {"usage": json.loads(run("usage --json"))}


def write_with_python(vault):
    for job in programs.journalled_jobs(vault, []).values():
        assert all(job())
    Decisions(vault, labels=LABELS, client="people").record([(TEXTS[0], "other")])
    tags = Decisions(vault, key="tags", client="people")
    tags.record([(TEXTS[1], ["billing", "other"])])
    programs.by_batch(vault)

    # Repeated rows make a job large enough for the cascade, and leave it only twelve lessons.
    topics = [f"Help with {topic}" for some in programs.TOPICS.values() for topic in some]
    assert all(programs.cascade(vault, topics * 20))

    def confused_by_packs(request):
        pack = json.loads(request.messages[-1].text)
        return {n: text.split()[0] if len(pack) <= 12 else "other" for n, text in pack.items()}

    # Forgetting the one address drops the thousand answers, and leaves the verdict.
    rows = [f"{LABELS[n % 2]} E{n} from gone@example.com" for n in range(1000)]
    programs.checking_packs(vault, ScriptedModel(confused_by_packs)).run_sync(rows, client="packs")
    vault.forget(["gone@example.com"], client="packs")

    def looking_up():
        return ScriptedModel(calling(("find_order", {"email": "[EMAIL_1]"})), "Sorry, [PERSON_1].")

    assert programs.helper(vault, looking_up()).run_sync(TEXTS[0], **programs.WHOSE)
    team, how = programs.refund_team(vault, looking_up(), str), {"client": "acme", "user": "u17"}
    waiting = team.run_sync(TEXTS[0], variables={"limit": Decimal("50")}, **how)
    assert waiting.status == "waiting"
    down = programs.refund_team(vault, ScriptedModel(ModelError("refused", "No.")), str)
    return {
        "waiting run": waiting.run_id,
        "failed run": down.run_sync(TEXTS[1], **how).run_id,
        "decided at": tags.export()[0].decided_at.isoformat(),
        "text": vault.tokenise_text(TEXTS[0], client="acme"),
    }


def main(folder):
    folder.mkdir()
    os.chdir(folder)
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    with BatchProvider() as provider, serving(PromptService) as prompts, serving(Service) as ocr:
        servers = {
            surroundings.SHARED: provider.url,
            surroundings.PROMPTS: prompts,
            surroundings.OCR: ocr,
        }
        with surroundings.surroundings(surroundings.WRITTEN_AT, servers):
            facts = write_with_commands(provider)
            with programs.open_vault() as vault:
                facts |= write_with_python(vault)
        facts |= {"files": provider.files, "batches": provider.batches}
    Path("home/jobs.lock").unlink()
    Path("facts.json").write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
